"""Gets what a `load_kernels` module needs after its load, such as an instance of a template.

Each addition is a build of its own, through the pipeline, of the text that the module was loaded from.
"""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jitcu_core._cache.entry import Entry
from jitcu_core._codegen.templates import Template, find_templates, with_full_name
from jitcu_core._interface.backend import Backend, launcher_of
from jitcu_core._interface.options import CommonOptions
from jitcu_core._interface.registry import get_registry
from jitcu_core._load.bundle import load_bundled, pack_bundle
from jitcu_core._load.kinds import KERNELS
from jitcu_core._load.loader import Loaded
from jitcu_core._load.pipeline import build_only, obtain
from jitcu_core._load.second_toolchain import obtain_with_either
from jitcu_core._request.request import Addition, Request
from jitcu_core._request.sources import OBJECT_SUFFIXES, Source, reread
from jitcu_core._system.code_version import package_path
from jitcu_core._system.files import INCLUDE_DIR, digest_of, file_digest
from jitcu_core._system.forks import lazy
from jitcu_core._system.settings import are_packs_involved, may_compile
from jitcu_core.errors import CompilationError, JitcuError

_VERSION = 1  # of the index, in bundles and pickles
_INDEX = "additions.json"
_COPIED = ("defines", "targets", "include_paths", "cflags", "ldflags")

# The module that uses each opened addition, by their folders. Two must not share one's variables.
_owners: dict[str, str] = {}


class Additions:
    """The later builds of one opened module."""

    def __init__(self, loaded: Loaded, backend: Backend) -> None:
        self.entry, self.backend, self.name = loaded.entry, backend, loaded.entry.record.name
        self._request, self._manner = loaded.request, loaded.manner
        self._loaded = loaded
        self._files = loaded.packed.files if loaded.packed else _digests(loaded.entry)
        self._recipe: dict[str, Any] | None = None  # a request from a pickle
        self._packed = loaded.packed.additions() if loaded.packed else {}  # bundles, by label
        assert loaded.library
        self._built = loaded.library.additions
        self._included: dict[str, Template | None] = {}  # the answers of the headers, by name
        self._rebuilt: Additions | None = None  # for a module from a pack
        named = self._request.functions if self._request else None
        self.kernel_names = None if named is None else list(named)

    @lazy
    def templates(self) -> dict[str, Template]:
        texts = [source.data for source in self._request.sources] if self._request else []
        return find_templates(texts, launcher_of(self.backend).is_kernel)

    def template(self, name: str) -> Template | None:
        """A template of the sources or of their headers. Only the sources' may leave out namespaces."""
        if found := with_full_name(name, self.templates):
            return found
        # Python and IPython ask every object for many attributes such as _repr_html_.
        if name not in self._included and re.fullmatch(r"(?!_.*_$)[\w:]+", name):
            is_kernel, word = launcher_of(self.backend).is_kernel, name.rpartition("::")[2]
            texts = [text for text in self._texts_with(word) if is_kernel(_words(text))]
            self._included[name] = with_full_name(name, find_templates(texts, is_kernel))
        return self._included.get(name) or self.templates.get(name)

    def get(self, addition: Addition, is_probe: bool = False) -> Loaded:
        """A probe only asks the compiler a question, so it gives no warnings and gets no second try."""
        if addition.label not in self._built:
            copy = 0
            while True:
                loaded = self._open(addition._replace(copy=copy), is_probe)
                if _owners.setdefault(loaded.entry.folder, self.entry.folder) == self.entry.folder:
                    break
                copy += 1
            self._built.setdefault(addition.label, loaded)
            if are_packs_involved():
                from jitcu_core._load.packs.recording import record_additions

                record_additions(self._loaded, build_only)
        return self._built[addition.label]

    def can_get(self, addition: Addition) -> bool:
        if self._loaded.packed and not (self._loaded.packed.build and may_compile()):
            return addition.label in self._packed
        return bool(self._request or self._recipe) or addition.label in self._packed

    def labels(self) -> list[str]:
        return list(self._packed | self._built)

    def attachments(self, with_sources: bool) -> dict[str, bytes]:
        """The members that a bundle of the module needs. With the sources, it can build more."""
        built = {label: pack_bundle(each.entry) for label, each in list(self._built.items())}
        packed = self._packed | built
        recipe = self._recipe or self._to_recipe() if with_sources else None
        for name in (*(self.kernel_names or ()), *self.templates):  # a bundle has no headers to ask
            self.template(name.partition("<")[0])
        included = {name: each._asdict() for name, each in list(self._included.items()) if each}
        if not (packed or self.templates or included or recipe):
            return {}
        index = {
            "version": _VERSION,
            "templates": {name: each._asdict() for name, each in self.templates.items()},
            "included": included,
            "kernel_names": self.kernel_names,
            "builds": list(packed),
            "recipe": recipe,
        }
        members = {f"additions/{n}.jitcu": data for n, data in enumerate(packed.values())}
        return {_INDEX: json.dumps(index, indent=1).encode(), **members}

    def adopt(self, attachments: Mapping[str, bytes]) -> None:
        """Takes what `attachments` wrote."""
        try:
            index = json.loads(attachments[_INDEX])
            if index["version"] != _VERSION:
                raise JitcuError(f'"{self.name}" was stored by a later jitcu. Upgrade jitcu.')
            templates = {name: Template(**each) for name, each in index["templates"].items()}
            self._included |= {n: Template(**each) for n, each in index["included"].items()}
            labels = enumerate(index["builds"])
            self._packed |= {label: attachments[f"additions/{n}.jitcu"] for n, label in labels}
            self.kernel_names, self._recipe = index["kernel_names"], self._recipe or index["recipe"]
        except (KeyError, TypeError, ValueError) as error:
            raise JitcuError(
                f'The bundle of "{self.name}" is damaged ({error!r}). Export it again.'
            ) from error
        vars(self)["templates"] = templates

    def _texts_with(self, word: str) -> Iterator[bytes]:
        """The sources, and the headers that are still as the load read them, which have this word."""
        if self._request:
            texts, files = [source.data for source in self._request.sources], self._files
        elif self._recipe:
            texts = [text.encode("latin-1") for _, _, text in self._recipe["sources"]]
            files = self._recipe["files"]
        else:
            return
        wanted = word.encode()
        yield from (text for text in texts if wanted in text)
        for path, digest in files.items():
            with contextlib.suppress(OSError):
                text = b"" if path.endswith(OBJECT_SUFFIXES) else Path(path).read_bytes()
                if wanted in text and digest_of(text) == digest and text not in texts:
                    yield text

    def _open(self, addition: Addition, is_probe: bool) -> Loaded:
        if data := self._packed.get(addition.label):
            return load_bundled(f'of "{self.name}"', data, copy=addition.copy)[0]
        if self._loaded.packed:
            return self._without_pack(addition)._open(addition, is_probe)
        if self._recipe and not self._request:
            self._request, self._files = (
                _from_recipe(self._recipe, self.entry),
                self._recipe["files"],
            )
        if not self._request:
            raise JitcuError(
                f'"{self.name}" was loaded without its source, and lacks {addition.label}. Use that '
                "once before you export the module"
                + ("." if is_probe else ", or name the instance in kernel_names.")
            )
        if self._request.environment != dataclasses.replace(self._request).environment:
            raise self._stale(addition, "the compiler's environment")
        try:
            loaded = self._build(self._request, addition, is_probe)
        except CompilationError as error:
            if changed := self._changed_header(self._request):
                raise self._stale(addition, changed) from None
            summary, gap, details = str(error).partition("\n\n")
            error.args = (f"{summary}\nThat build was for {addition.label}.{gap}{details}",)
            raise
        if changed := self._other_header(loaded.entry) or self._changed_folder(self._request):
            raise self._stale(addition, changed)
        return loaded

    def _without_pack(self, addition: Addition) -> "Additions":
        """Builds the module itself here, since only that shows which fallbacks its source needs."""
        assert self._loaded.packed and self._request
        build = self._loaded.packed.build
        if not build or not may_compile():
            why = "JITCU_COMPILE=0 forbids building it" if build else "it cannot be built here"
            kind = type(self._request.obstacle) if self._request.obstacle else JitcuError
            raise kind(
                f'The pack of "{self.name}" lacks {addition.label}, and {why}. It has: '
                f"{', '.join(self._packed) or 'no later builds'}. Use it while you record the pack."
                + (f"\n{self._request.obstacle}" if self._request.obstacle else "")
            )
        edited = (s.path for s in self._request.sources if s.path and _is_edited(s))
        if changed := next(edited, None) or self._changed_header(self._request):
            raise self._stale(addition, changed)
        self._rebuilt = self._rebuilt or Additions(build(), self.backend)
        return self._rebuilt

    def _build(self, base: Request, addition: Addition, is_probe: bool) -> Loaded:
        def get(request: Request) -> Loaded:
            force, verbose = self._manner.force, self._manner.verbose
            return obtain(request, force=force, verbose=verbose, warn=not is_probe)

        def build(edited: list[Source]) -> Loaded:
            folders = [os.path.dirname(source.path) for source in edited if source.path]
            request = dataclasses.replace(
                base,
                sources=tuple(_as_text(s) if s in edited else s for s in base.sources),
                include_paths=(*base.include_paths[:1], *folders, *base.include_paths[1:]),
                functions=None,
                defines=addition.includes + base.defines,
                addition=addition,
            )
            if self._manner.may_fall_back and not is_probe:
                force = self._manner.force
                loaded = obtain_with_either(request, lambda n: _moved(request, n), get, force)
            else:
                loaded = get(request)
            assert loaded.request
            # The pipeline follows a file that is edited during its build.
            is_same = loaded.request.sources == request.sources
            return loaded if is_same else build([s for s in base.sources if s.path])

        if any(source.is_object for source in base.sources):
            raise JitcuError(
                f'"{self.name}" is compiled code, so jitcu cannot build {addition.label}. Load its '
                "source instead."
            )
        return build([source for source in base.sources if _is_edited(source)])

    def _changed_header(self, request: Request) -> str | None:
        sources = {os.path.normpath(source.path or "") for source in request.sources}
        headers = (path for path in self._files if path not in sources)
        return next((p for p in headers if _digest_or_none(p) != self._files[p]), None)

    def _other_header(self, entry: Entry) -> str | None:
        """A header that the addition read in another state, or in the place of one of the module's."""
        read, is_alike = _digests(entry), entry.record.toolchain == self.entry.record.toolchain
        new = {os.path.basename(path): path for path in read if path not in self._files}
        for path, digest in self._files.items():
            now = path if path in read or not is_alike else new.get(os.path.basename(path), path)
            if read.get(now, digest) != digest:
                return now
        return None

    def _changed_folder(self, request: Request) -> str | None:
        """A searched folder that has gained or lost a file, which __has_include could notice."""
        gone = (s.path for s in request.sources if s.path and not os.path.exists(s.path))
        folder = self.entry.inputs.changed_folder({os.path.dirname(path) for path in gone})
        return folder and f"the list of headers in {folder}"

    def _stale(self, addition: Addition, changed: str) -> JitcuError:
        return JitcuError(
            f'Cannot build {addition.label}: {changed} has changed since "{self.name}" was loaded, '
            "so it would not match the other kernels. Call load_kernels again."
        )

    def _to_recipe(self) -> dict[str, Any] | None:
        request = self._request
        if not request or request.kind != KERNELS or request.translated is not None:
            return None
        if any(source.is_object for source in request.sources):
            return None
        return {name: getattr(request, name) for name in _COPIED} | {
            "sources": [[s.path, s.suffix, s.data.decode("latin-1")] for s in request.sources],
            "options": vars(request.options) | {"dump_dir": None},
            "settings": dict(request.settings),
            # jitcu's own headers may be those of a later release.
            "files": {p: d for p, d in self._files.items() if not _is_installed(p, request)},
        }


def _digests(entry: Entry) -> dict[str, str]:
    return {os.path.normpath(p): digest for p, digest in entry.inputs.file_digests().items()}


def _words(text: bytes) -> set[str]:
    return set(re.findall(r"\w+", text.decode("latin-1")))


def _digest_or_none(path: str) -> str | None:
    try:
        return file_digest(path)
    except OSError:
        return None


def _is_installed(path: str, request: Request) -> bool:
    plugin = package_path(type(request.toolchain).__module__)
    return path.startswith((f"{INCLUDE_DIR}/", f"{plugin}/"))


def _is_edited(source: Source) -> bool:
    try:
        return reread(source) != source
    except (OSError, ValueError):
        return True


def _as_text(source: Source) -> Source:
    """A file as the load read it. Errors and __FILE__ still name the file."""
    line = b'#line 1 "%s"\n' % os.fsencode(source.path or "")
    return Source(None, source.suffix, line + source.data.removeprefix(b"\xef\xbb\xbf"))


def _tool_fields(backend_name: str, toolchain: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a request that follow from its toolchain."""
    plugins = get_registry()
    backend = plugins.backend(backend_name)
    tools = plugins.toolchain(backend, toolchain)
    settings = tools.adjust({key: given.get(key, value) for key, value in tools.options.items()})
    return {
        "backend": backend.for_toolchain(toolchain),
        "toolchain": tools,
        "compiler": tools.find(settings),
        "code": plugins.code_of(backend, tools),
        "settings": settings,
    }


def _moved(request: Request, toolchain: str) -> Request:
    fields = _tool_fields(request.backend.name, toolchain, request.settings)
    return dataclasses.replace(request, **fields)


def _from_recipe(recipe: Mapping[str, Any], entry: Entry) -> Request:
    def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

    record, fields = entry.record, with_tuples({name: recipe[name] for name in _COPIED})
    fields["include_paths"] = (INCLUDE_DIR, *fields["include_paths"][1:])
    return Request(
        name=record.name,
        kind=KERNELS,
        sources=tuple(Source(p, end, text.encode("latin-1")) for p, end, text in recipe["sources"]),
        options=CommonOptions(**with_tuples(recipe["options"])),
        **_tool_fields(record.backend, record.toolchain, with_tuples(recipe["settings"])),
        **fields,
    )
