"""One load, start to end: look the key up, build on a miss, publish, and map the library."""

import contextlib
import errno
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jitcu_core._build import FULL_DISK_FIX, Build, Builder, translate
from jitcu_core._cache import (
    Entry,
    Slot,
    Snapshot,
    account_for,
    cache_root,
    discard,
    folder_size,
    remove_leftovers,
    scratch_folder,
    writable_root,
)
from jitcu_core._interface import Backend, Translator
from jitcu_core._load.build_info import BuildInfo, describe_entry, run_hooks
from jitcu_core._load.dump_dir import show_artifacts, show_build
from jitcu_core._load.load_observer import note_load
from jitcu_core._load.loader import load_library
from jitcu_core._load.rebuild_reason import remember_load, why_new_key
from jitcu_core._process import check_abandoned, watch_for_ctrl_c
from jitcu_core._request import PathLike, Request, make_request, reread, with_sources
from jitcu_core._system import Reporter, build_timeout_s, is_enabled, log, max_cache_bytes
from jitcu_core.errors import CompilationError, CompilerWarning, JitcuError

_ATTEMPTS = 3

# The entries that this process has mapped, by folder. Their inputs are still checked at each load.
_mapped: dict[str, tuple[Entry, int]] = {}


class Loaded(NamedTuple):
    entry: Entry
    handle: int  # 0 if it was only built
    info: BuildInfo


def prepare(name: str, sources: object, **arguments: Any) -> Request:
    """Checks a load's arguments, which are those of `make_request`, and resolves them."""
    request = make_request(name, sources, **arguments)
    if isinstance(tools := request.toolchain, Translator):
        examples, defines = arguments.get("example_args"), arguments.get("defines")
        return translate(request, tools, sources, examples, defines)
    return request


def obtain(
    request: Request,
    *,
    force: bool = False,
    verbose: bool = False,
    build_directory: PathLike | None = None,
    load: bool = True,
) -> Loaded:
    """The request's library, from the cache or from a build."""
    reporter = Reporter(request.name, verbose or is_enabled("JITCU_VERBOSE"))
    chosen = request.options.dump_dir or build_directory
    dump_dir = os.path.abspath(chosen) if chosen else None

    def use(entry: Entry) -> int:
        if dump_dir:
            show_artifacts(entry, dump_dir)
        if build_directory is not None:
            show_build(request, entry, os.path.abspath(build_directory))
        return map_entry(entry, request.backend) if load else 0

    load_ = _Load(request, reporter, use)
    entry, handle = load_.run(force or is_enabled("JITCU_FORCE_RECOMPILE"))
    note_load(load_.request.key, entry)
    remember_load(request.name, entry)
    info = describe_entry(entry, not load_.compiled, dump_dir)
    if load_.compiled:
        run_hooks(info)
    if load_.warnings:
        warnings.warn(f'In "{request.name}":\n{load_.warnings}', CompilerWarning, stacklevel=3)
    return Loaded(entry, handle, info)


def load_helper(name: str, sources: object, *, shared: bool = False, **arguments: Any) -> int:
    """Builds and maps a plugin's own library, which has no stub, and returns its dlopen handle.

    `arguments` are those of `load_ops` that describe a build. With `shared`, libraries that are
    loaded later can use its symbols.
    """
    request = prepare(name, sources, functions={}, use_environment=False, **arguments)
    reporter = Reporter(name, quiet=True)
    return _Load(request, reporter, lambda entry: map_entry(entry, request.backend, shared)).run(
        False
    )[1]


def map_entry(entry: Entry, backend: Backend, shared: bool = False, bundled: bool = False) -> int:
    if entry.folder not in _mapped:
        handle = load_library(entry.library, entry.record, backend, shared=shared, bundled=bundled)
        _mapped[entry.folder] = (entry, handle)
    return _mapped[entry.folder][1]


@contextlib.contextmanager
def cache_errors(root: str) -> Iterator[None]:
    """Gives a failed write to the cache its cause and fix."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise JitcuError(f"Cannot write to the cache {root}. {FULL_DISK_FIX}") from error
        if not str(error.filename).startswith(f"{root}/"):
            raise
        raise JitcuError(
            f"Cannot use the cache: {error}. Set JITCU_CACHE_DIR to a folder that you can write to."
        ) from error


class _Load:
    def __init__(self, request: Request, reporter: Reporter, use: Callable[[Entry], int]) -> None:
        self.request, self.reporter, self.use = request, reporter, use
        self.reason = ""
        self.compiled = False
        self.warnings = ""
        self.earlier: Snapshot | None = None
        self.check_interrupt: Callable[[], None] = lambda: None

    def run(self, force: bool) -> tuple[Entry, int]:
        if not force and (hit := self._look_up(self._slot(cache_root()))):
            return hit
        max_cache_bytes()  # a bad setting is refused before the build, not after it
        try:
            with watch_for_ctrl_c(not self.reporter.quiet) as self.check_interrupt:
                for attempts_left in reversed(range(_ATTEMPTS)):
                    if found := self._attempt(force, last=not attempts_left):
                        return found
        finally:
            self.reporter.clear()
        raise AssertionError("the last attempt returns or raises")

    def _attempt(self, force: bool, last: bool) -> tuple[Entry, int] | None:
        root = writable_root()
        slot = self._slot(root)
        # Held until the library is mapped, so that a prune cannot take it first.
        with cache_errors(root), slot.lock(build_timeout_s(), self._waiting):
            remove_leftovers(root)
            if force:
                self.reason = "a rebuild was forced"
            elif hit := self._look_up(slot):
                return hit
            reason = self.reason or why_new_key(self.request, slot)
            self.reporter.say("%s: building, because %s", self.request.name, reason)
            with (
                scratch_folder(root, slot.key) as scratch,
                slot.watch_for_removal() as pruned,
            ):
                try:
                    build = self._build(slot, scratch, reason, force, last)
                    return build and self._store(slot, build)
                except (CompilationError, OSError) as error:
                    # Where locks do nothing, a prune can take the source text or the new entry.
                    if last or not (_is_gone(error) or pruned()):
                        account_for(root, self._text_bytes())
                        raise
                    return None

    def _text_bytes(self) -> int:
        """Source text stays in the cache even if its build fails, for the error to point at."""
        return sum(len(source.data) for source in self.request.sources if source.path is None)

    def _slot(self, root: str) -> Slot:
        return Slot(root, self.request.name, self.request.key)

    def _waiting(self) -> None:
        check_abandoned()
        self.check_interrupt()
        self.reporter.tick("waiting for another process to build")

    def _look_up(self, slot: Slot) -> tuple[Entry, int] | None:
        reasons = []
        for folder in slot.builds():
            is_mapped = folder in _mapped
            entry = _mapped[folder][0] if is_mapped else Entry.read(folder)
            if entry is None or not entry.is_whole():
                if os.path.isdir(folder):  # else it was pruned a moment ago
                    reasons.append("its cache entry was damaged, or is of another release")
                    discard(slot.root, folder)
                continue
            stamps = entry.inputs.stamps, entry.code_stamp
            if change := entry.change(self.request.code):
                reasons.append(change)
                continue
            try:
                handle = self.use(entry)
            except OSError as error:
                if _is_gone(error):
                    continue
                raise
            if (entry.inputs.stamps, entry.code_stamp) != stamps:
                slot.refresh(entry)
            slot.mark_used(folder)
            self.reporter.say("%s: cached, %s", self.request.name, entry.library)
            return entry, handle
        self.reason = self.reason or next(iter(reasons), "")
        return None

    def _build(
        self, slot: Slot, scratch: str, reason: str, force: bool, last: bool
    ) -> Build | None:
        """None if an input changed meanwhile, so that the result may be of neither version."""
        request, folder = self.request, _working_directory()
        builder = Builder(request, slot, scratch, self.reporter, self.check_interrupt, not force)
        build = builder.build(reason)
        self.request = with_sources(request, tuple(map(reread, request.sources)))
        unsettled = build.snapshot.unsettled(build.started_ns, self.earlier)
        if self.request is not request:
            unsettled = unsettled or "a source"
        if folder != _working_directory() and not all(map(os.path.isabs, build.snapshot.kinds)):
            unsettled = "the working directory"
        if unsettled and not last:
            self.reason, self.earlier = f"{unsettled} changed during the build", build.snapshot
            return None
        if unsettled or not build.tracked:
            what = unsettled or "the headers"
            log.warning("Cannot keep track of %s, so %s is not cached.", what, request.name)
            build.entry.inputs = build.snapshot.inputs(never_valid=True)
        self.compiled, self.warnings = True, build.warnings
        return build

    def _store(self, slot: Slot, build: Build) -> tuple[Entry, int]:
        entry = build.entry
        entry.write()
        size = folder_size(entry.folder) + self._text_bytes()
        try:
            entry.folder = slot.publish(entry.folder)
        except OSError as error:
            log.warning(
                "Cannot store %s in the cache (%s); using it uncached.", self.request.name, error
            )
        account_for(slot.root, size)
        return entry, self.use(entry)


def _working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _is_gone(error: Exception) -> bool:
    """NFS calls a file that another host has removed stale."""
    return isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ESTALE)
