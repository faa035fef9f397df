"""load_cuda_ops, with the original jitcu's two signatures, flags and leniency."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jitcu._compat.arguments import lone_text, take_functions
from jitcu_core import CommonOptions
from jitcu_core._cache import file_label, writable_root
from jitcu_core._call import Library, bind
from jitcu_core._interface import flag_list
from jitcu_core._load import ShortTraceback, obtain, prepare
from jitcu_core._request import ExternalLibs, PathLike

_OPTIONS = CommonOptions(fast_math=True, generate_line_info=True)


def load_cuda_ops(
    name: str, sources: PathLike | Sequence[PathLike], *args: Any, **kwargs: Any
) -> Library:
    """Builds CUDA sources as the original jitcu does. New code is better served by `load_ops`.

        load_cuda_ops(name, sources, func_names, func_params, arches=None, ...)
        load_cuda_ops(name, sources, func_specs, arches=None, ...)

    The further parameters are extra_cflags, extra_cuda_cflags, extra_ldflags, extra_include_paths,
    external_libs, build_directory, nvcc_keep, force_recompile and verbose.

    A lone string is source text, and list items are paths. Fast math is on, tensors may be on any
    device, and each function is called by its spec, whatever its C++ signature says.
    """
    rest = list(args)
    functions = take_functions("load_cuda_ops", rest, kwargs)
    with ShortTraceback():
        return _load(name, sources, functions, *rest, **kwargs)


def _load(
    name: str,
    sources: PathLike | Sequence[PathLike],
    functions: Any,
    /,
    arches: Iterable[int | str] | None = None,
    extra_cflags: Iterable[str] | None = None,
    extra_cuda_cflags: Iterable[str] | None = None,
    extra_ldflags: Iterable[str] | None = None,
    extra_include_paths: Iterable[PathLike] | None = None,
    external_libs: ExternalLibs = None,
    build_directory: PathLike | None = None,
    nvcc_keep: bool = False,
    force_recompile: bool = False,
    verbose: bool = False,
) -> Library:
    includes = list(flag_list("extra_include_paths", extra_include_paths))
    if isinstance(sources, str):
        items, beside = lone_text(sources, build_directory)
        includes += beside
    else:
        items = [
            Path(item) for item in ([sources] if isinstance(sources, os.PathLike) else sources)
        ]
    flags = (
        *flag_list("extra_cuda_cflags", extra_cuda_cflags),
        *flag_list("extra_ldflags", extra_ldflags),
        *flag_list("extra_cflags", extra_cflags),
    )
    has_usage_level = any("register-usage-level" in flag for flag in flags)
    request = prepare(
        name,
        items,
        backend="cuda",
        functions=functions,
        trust_specs=True,
        options=_OPTIONS,
        arches=arches or "auto",
        external_libs=external_libs,
        extra_include_paths=includes,
        backend_options={
            "extra_cuda_cflags": flags,
            "ptxas_options": () if has_usage_level else ("--register-usage-level=10",),
            "nvcc_keep": bool(nvcc_keep),
        },
    )
    if build_directory is None and request.settings["nvcc_keep"]:
        build_directory = Path(writable_root(), "cached_ops", file_label(name))
    loaded = obtain(
        request, force=force_recompile, verbose=verbose, build_directory=build_directory
    )
    return bind(loaded, request.backend, strict=False, release_gil=True)


_load.__qualname__ = "load_cuda_ops"  # the name in Python's errors about its arguments
