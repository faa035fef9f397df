"""`load_kernels` of a file from a torch extension. Its host code must compile, and never runs."""

import dataclasses
from collections.abc import Callable, Sequence

from jitcu._extension import installed_torch
from jitcu._extension.gaps import GapError, find_gap
from jitcu._extension.loading import generator_version
from jitcu._extension.torch_names import LEAN_DIR
from jitcu._extension.units import lean_macros
from jitcu_core import CompilationError
from jitcu_core._cache import Export
from jitcu_core._load import KERNELS, Loaded, is_cached
from jitcu_core._request import Request, Unit

_DEFINES = "#define TORCH_EXTENSION_NAME jitcu_kernels\n#define TORCH_API_INCLUDE_EXTENSION_H 1\n"


def obtain_with_torch(request: Request, obtain: Callable[[Request], Loaded]) -> Loaded:
    """Tries torch's flags, and then without those that trim the halves, as many projects undo them."""
    trimmed, whole = (_ways(request, flags) for flags in (installed_torch.HALF_FLAGS, ()))
    # An earlier choice is remembered by its entry in the cache.
    if earlier := next(filter(is_cached, [*trimmed, *whole]), None):
        return obtain(earlier)
    try:
        return _lean_or_full(trimmed, obtain)
    except CompilationError as error:
        if "half" not in error.log and "bfloat16" not in error.log:
            raise
    return _lean_or_full(whole, obtain)


def _ways(request: Request, flags: Sequence[str]) -> list[Request]:
    """With the lean headers, and for a GPU also with torch's own."""
    lean = dataclasses.replace(
        _with_flags(request, flags),
        kind=KERNELS._replace(write_units=_write_lean_units),
        include_paths=(*request.include_paths, LEAN_DIR),
    )
    if request.backend.name == "cpu":
        return [lean]
    full = [*flags, *installed_torch.compile_flags()]
    full.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")  # a torch for the CPU lacks that file
    return [lean, _with_flags(request, full)]


def _lean_or_full(ways: Sequence[Request], obtain: Callable[[Request], Loaded]) -> Loaded:
    for lean in ways[:-1]:
        try:
            return obtain(lean)
        except GapError:
            pass
        except CompilationError as error:
            if not find_gap(lean, error):
                raise
    return obtain(ways[-1])


def _with_flags(request: Request, more: Sequence[str]) -> Request:
    given = request.settings["extra_cuda_cflags"]
    flags = [*more, *given]
    has_standard = any(flag.startswith(("-std", "--std")) for flag in given)
    if not has_standard and request.options.cxx_standard <= 17:
        flags.append(installed_torch.STANDARD_FLAG)
    return dataclasses.replace(
        request,
        settings={**request.settings, "extra_cuda_cflags": tuple(flags)},
        defines=f"// {generator_version()}\n{_DEFINES}{request.defines}",  # the cache key covers these
    )


def _write_lean_units(request: Request, paths: Sequence[str]) -> tuple[list[Unit], list[Export]]:
    (unit,), exports = KERNELS.write_units(request, paths)
    macros = ["#define JITCU_LEAN_ONLY_KERNELS", *lean_macros(request, paths)]
    return [unit._replace(prologue="\n".join([*macros, unit.prologue]))], exports
