"""A load's arguments, checked and resolved into everything that decides what is built."""

import dataclasses
import json
import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jitcu_core._interface import (
    Backend,
    CommonOptions,
    Compiler,
    FoundLib,
    Toolchain,
    Translator,
    defines_method,
    find_library,
    flag_list,
    get_registry,
    launcher_of,
    merge_options,
)
from jitcu_core._request.defines import define_lines
from jitcu_core._request.sources import Source, checked_path, read_sources
from jitcu_core._request.specs import Spec
from jitcu_core._system import (
    INCLUDE_DIR,
    MAX_NAME_BYTES,
    Code,
    digest_of,
    host_features,
    is_enabled,
    lazy,
)
from jitcu_core.errors import ToolchainNotFoundError

PathLike = str | os.PathLike[str]
ExternalLibs = Iterable[str] | Mapping[str, PathLike | None] | None


@dataclass(frozen=True)
class Request:
    name: str
    backend: Backend
    toolchain: Toolchain
    compiler: Compiler
    code: Code
    sources: tuple[Source, ...]
    targets: tuple[str, ...]
    options: CommonOptions
    settings: Mapping[str, Any]
    functions: Mapping[str, Spec | None] | None = field(default_factory=dict)
    trust_specs: bool = False  # call by the spec, whatever the real signature is
    defines: str = ""
    include_paths: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    launched: bool = False  # kernels for the backend's launcher, not a shared object
    translated: Any = None  # a Translator's payload, which follows from its text

    @lazy
    def environment(self) -> dict[str, str]:
        return {key: os.environ[key] for key in self.toolchain.environment if key in os.environ}

    @lazy
    def flags(self) -> tuple[str, ...]:
        """Every argument that the user passes on to a compiler, by any route."""
        lists = [value for value in self.settings.values() if isinstance(value, tuple)]
        lists += [tuple(value.split()) for value in self.environment.values()]
        return sum(lists, self.compiler.command[1:] + self.cflags + self.ldflags)

    @lazy
    def cpu_features(self) -> tuple[str, ...]:
        """This CPU's features if the build is tuned to it."""
        return host_features() if any("=native" in flag for flag in self.flags) else ()

    @lazy
    def key_inputs(self) -> dict[str, Any]:
        """What the cache key covers. Entries store it, to explain the next rebuild."""
        return {
            "name": self.name,
            "backend": [self.backend.name, self.toolchain.name, platform.machine()],
            "compiler": [
                self.compiler.command,
                dict(self.compiler.helpers),
                self.compiler.identity,
            ],
            "sources": [
                [source.path, source.suffix, digest_of(source.data)] for source in self.sources
            ],
            "functions": [self.functions, self.trust_specs, self.launched],
            "defines": self.defines,
            "targets": self.targets,
            "options": vars(self.options) | dict(self.settings) | {"dump_dir": None},
            "include paths": self.include_paths,
            "flags": [self.cflags, self.ldflags],
            "environment": self.environment,
            "CPU features": self.cpu_features,
        }

    @lazy
    def key(self) -> str:
        return digest_of(json.dumps(self.key_inputs).encode())


def make_request(
    name: str,
    sources: object,
    *,
    backend: str,
    functions: Mapping[str, Spec | None] | None = None,
    trust_specs: bool = False,
    launched: bool = False,
    toolchain: str | None = None,
    options: CommonOptions | str | None = None,
    defines: Mapping[str, object] | None = None,
    example_args: object = None,
    arches: object = None,
    external_libs: ExternalLibs = None,
    extra_cflags: object = None,
    extra_ldflags: object = None,
    extra_include_paths: object = None,
    backend_options: Mapping[str, object] | None = None,
    use_environment: bool = True,
) -> Request:
    """`use_environment` is off for jitcu's own helpers, which the user's switches are not for."""
    _check_name(name)
    plugins = get_registry()
    chosen = plugins.backend(backend)
    default = launcher_of(chosen).default_toolchain if launched else None
    tools = plugins.toolchain(chosen, toolchain or default)
    every = plugins.toolchains.values()
    loader, method = ("load_kernels", "plan_kernels") if launched else ("load_ops", "plan")
    if not defines_method(tools, method):
        able = [t.name for t in every if t.backend == chosen.name and defines_method(t, method)]
        raise ValueError(
            f"The {tools.name} toolchain does not build for {loader}. Use "
            f"{'load_ops' if launched else 'load_kernels'}, or one of these toolchains: "
            f"{', '.join(able) or 'none'}."
        )

    common, given, arch_options = merge_options(
        options,
        backend_options or {},
        {key: default for other in every for key, default in other.options.items()},
        os.environ.get("JITCU_OPTIONS", "") if use_environment else "",
    )
    settings = {key: given.get(key, default) for key, default in tools.options.items()}
    libraries = find_libraries(external_libs)
    for key, flags in (item for found in libraries for item in found.settings.items()):
        if key in settings:
            settings[key] += flags
    settings = tools.adjust(settings)

    read: tuple[Source, ...] = ()
    macros = ""
    if not isinstance(tools, Translator):
        if example_args is not None or (callable(sources) and not isinstance(sources, os.PathLike)):
            able = [t.name for t in every if isinstance(t, Translator) and t.backend == chosen.name]
            raise TypeError(
                f"The {tools.name} toolchain takes text and files, not a Python function or "
                f"example_args. These {chosen.name} toolchains do: {', '.join(able) or 'none'}."
            )
        read = read_sources(sources, tools.suffixes, tuple(s for t in every for s in t.suffixes))
        macros = define_lines(defines, chosen, launched)
    if use_environment and is_enabled("JITCU_ENABLE_PROFILER"):
        macros += "#ifndef JC_ENABLE_PROFILER\n#define JC_ENABLE_PROFILER 1\n#endif\n"
    if isinstance(extra_include_paths, str | os.PathLike):
        extra_include_paths = [extra_include_paths]
    includes = [
        INCLUDE_DIR,
        *flag_list("extra_include_paths", extra_include_paths),
        *(os.fspath(path) for found in libraries for path in found.include_paths),
    ]
    try:
        compiler = tools.find(settings)
    except ToolchainNotFoundError as error:
        error.args = (f'Cannot build "{name}" for {chosen.name}: {error}',)
        raise
    return Request(
        name=name,
        backend=chosen,
        toolchain=tools,
        compiler=compiler,
        code=plugins.code_of(chosen, tools),
        sources=read,
        targets=chosen.targets(arch_options or arches, settings),
        options=common,
        settings=settings,
        functions=functions,
        trust_specs=trust_specs,
        launched=launched,
        defines=macros,
        include_paths=tuple(checked_path(path, "include path") for path in includes),
        cflags=sum((found.cflags for found in libraries), flag_list("extra_cflags", extra_cflags)),
        ldflags=sum(
            (found.ldflags for found in libraries),
            flag_list("extra_ldflags", extra_ldflags)
            + tuple(map(_link_flag, common.link_libraries)),
        ),
    )


def find_libraries(wanted: ExternalLibs) -> list[FoundLib]:
    if isinstance(wanted, str):
        wanted = [wanted]
    paths = wanted if isinstance(wanted, Mapping) else dict.fromkeys(wanted or ())
    return [find_library(get_registry().library(name), path) for name, path in paths.items()]


def with_sources(request: Request, sources: tuple[Source, ...]) -> Request:
    return request if sources == request.sources else dataclasses.replace(request, sources=sources)


def _link_flag(library: str) -> str:
    if "/" in library:
        return os.path.abspath(library)
    is_file_name = re.search(r"\.(a|so)(\.\d+)*$", library)
    return f"-l:{library}" if is_file_name else f"-l{library.removeprefix('-l')}"


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {name!r}.")
    if not name.strip(".") or "/" in name or not name.isprintable():
        raise ValueError(f'name must be a plain label such as "ops", with no slash; got {name!r}.')
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"name is longer than the limit of {MAX_NAME_BYTES} bytes.")
