"""load_ascend_ops, with the original jitcu's signatures, flags and leniency."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jitcu._compat.arguments import lone_text, take_functions
from jitcu_core import CommonOptions
from jitcu_core._call import Library, bind
from jitcu_core._interface import flag_list
from jitcu_core._load import ShortTraceback, obtain, prepare
from jitcu_core._request import PathLike

_OPTIONS = CommonOptions(generate_line_info=True)
_LLVM_SETTINGS = (
    "-cce-aicore-stack-size=0x8000",
    "-cce-aicore-function-stack-size=0x8000",
    "-cce-aicore-record-overflow=true",
    "-cce-aicore-dcci-insert-for-scalar=false",
)
# The positional parameters of two older releases.
_FIRST = ("soc_version", "extra_cflags", "extra_ldflags", "extra_include_paths")
_WITH_CPU_MODE = (*_FIRST, "build_directory", "force_recompile", "use_cpu_mode", "verbose")
_WITH_CCE_ARCH = (*_FIRST, "extra_library_paths", "build_directory", "force_recompile", "verbose")


def load_ascend_ops(
    name: str, sources: PathLike | Sequence[PathLike], *args: Any, **kwargs: Any
) -> Library:
    """Builds Ascend C as the original jitcu does. New code is better served by `load_ops`.

        load_ascend_ops(name, sources, func_names, func_params, soc_version=None, ...)
        load_ascend_ops(name, sources, func_specs, soc_version=None, ...)

    The further parameters are extra_cflags, extra_ldflags, extra_include_paths, build_directory,
    force_recompile and verbose.

    A lone string is source text. Tensors may be on any device and in any format, and each function
    is called by its spec, whatever its C++ signature says.
    """
    rest = list(args)
    functions = take_functions("load_ascend_ops", rest, kwargs)
    older: tuple[str, ...] = ()
    if rest and re.match(r"dav-[a-z]", str(rest[0])):
        older = _WITH_CCE_ARCH
    elif len(rest) == len(_WITH_CPU_MODE) or ("verbose" in kwargs and len(rest) == 7):
        older = _WITH_CPU_MODE
    named: dict[str, Any] = dict(zip(older, rest, strict=False))
    with ShortTraceback():
        return _load(name, sources, functions, *rest[len(named) :], **dict(**named, **kwargs))


def _load(
    name: str,
    sources: PathLike | Sequence[PathLike],
    functions: Any,
    /,
    soc_version: str | None = None,
    extra_cflags: Iterable[str] | None = None,
    extra_ldflags: Iterable[str] | None = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    build_directory: PathLike | None = None,
    force_recompile: bool = False,
    verbose: bool = False,
    *,
    cce_aicore_arch: str | None = None,
    extra_library_paths: Iterable[PathLike] | None = None,
    use_cpu_mode: bool = False,
) -> Library:
    if use_cpu_mode:
        raise ValueError("jitcu has no CPU debug mode for Ascend C. Leave use_cpu_mode out.")
    includes = list(flag_list("extra_include_paths", extra_include_paths))
    if isinstance(sources, str):
        items, beside = lone_text(sources, build_directory)
        includes += beside
    else:
        listed = [sources] if isinstance(sources, os.PathLike) else sources
        items = [Path(item) if os.path.isfile(item) else item for item in listed]

    cflags = flag_list("extra_cflags", extra_cflags)
    for setting in _LLVM_SETTINGS:
        if not any(flag.startswith(setting.partition("=")[0]) for flag in cflags):
            cflags = ("-mllvm", setting, *cflags)
    folders = flag_list("extra_library_paths", extra_library_paths)
    request = prepare(
        name,
        items,
        backend="ascend",
        functions=functions,
        trust_specs=True,
        options=_OPTIONS,
        extra_cflags=cflags,
        extra_ldflags=[*(f"-L{f}" for f in folders), *flag_list("extra_ldflags", extra_ldflags)],
        extra_include_paths=includes,
        backend_options={"soc_version": soc_version or cce_aicore_arch},
    )
    loaded = obtain(
        request, force=force_recompile, verbose=verbose, build_directory=build_directory
    )
    backend = getattr(request.backend, "lenient", request.backend)
    return bind(loaded, backend, strict=False, release_gil=True)


_load.__qualname__ = "load_ascend_ops"  # the name in Python's errors about its arguments
