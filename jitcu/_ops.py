"""load_ops, and what it says about a build."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from jitcu_core import CommonOptions
from jitcu_core._call import Library, bind
from jitcu_core._load import BuildInfo, obtain, prepare
from jitcu_core._request import ExternalLibs, read_functions

PathLike = str | os.PathLike[str]


def load_ops(
    name: str,
    sources: PathLike | Sequence[PathLike] | Callable[..., object],
    func_names: Iterable[str] | None = None,
    func_params: Iterable[str] | None = None,
    *,
    backend: str,
    func_specs: Mapping[str, str] | None = None,
    toolchain: str | None = None,
    options: CommonOptions | str | None = None,
    defines: Mapping[str, object] | None = None,
    example_args: Sequence[object] | None = None,
    arches: int | str | Iterable[int | str] | None = None,
    external_libs: ExternalLibs = None,
    extra_cflags: Iterable[str] | None = None,
    extra_ldflags: Iterable[str] | None = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    build_directory: PathLike | None = None,
    force_recompile: bool = False,
    verbose: bool = False,
    strict: bool = True,
    release_gil: bool = True,
    **backend_options: object,
) -> Library:
    """Builds the sources, or finds them built, and returns their functions.

    A source is a file if it is a path object or a one-line string with a source suffix, and text
    otherwise. Each function is `extern "C" R fn(jc::Stream, args...)`; the stream is passed for
    you, and every argument is checked against the C++ signature.

        lib = load_ops("ops", 'extern "C" int twice(void*, int x) { return 2 * x; }', backend="cpu")
        lib.twice(21)

    Raises CompilationError, ToolchainNotFoundError or BackendUnavailableError, and TypeError or
    ValueError for a bad argument. docs/loading.md describes each argument.
    """
    request = prepare(
        name,
        sources,
        backend=backend,
        functions=read_functions(func_names, func_params, func_specs),
        toolchain=toolchain,
        options=options,
        defines=defines,
        example_args=example_args,
        arches=arches,
        external_libs=external_libs,
        extra_cflags=extra_cflags,
        extra_ldflags=extra_ldflags,
        extra_include_paths=extra_include_paths,
        backend_options=backend_options,
    )
    loaded = obtain(
        request, force=force_recompile, verbose=verbose, build_directory=build_directory
    )
    return bind(loaded, request.backend, strict, release_gil)


def build_info(lib: Library) -> BuildInfo:
    """How a library was built: its path, commands, log, kernels' resources and kept files."""
    if not isinstance(lib, Library):
        raise TypeError(f"build_info takes what load_ops returned, not {type(lib).__name__}.")
    return lib._info
