"""Maps a built library into the process, or says why it cannot be."""

import ctypes
import os
import re
from collections.abc import Sequence

from jitcu_core import _native
from jitcu_core._build import build_error
from jitcu_core._cache import Record
from jitcu_core._interface import Backend, Binary, NativeKernel, launcher_of
from jitcu_core._system import demangle
from jitcu_core.errors import JitcuError

# A file of kernels has no dlopen handle, so its handle is the id of what the launcher returned.
_kernels: dict[int, Sequence[NativeKernel | None]] = {}


def opened_kernels(handle: int) -> Sequence[NativeKernel | None]:
    return _kernels[handle]


def load_library(
    path: str, record: Record, backend: Backend, *, bundled: bool = False, shared: bool = False
) -> int:
    backend.prepare_load(
        Binary(
            record.name,
            tuple(record.targets),
            record.toolchain_version,
            tuple(record.needed),
            tuple(record.undefined),
            bundled,
        )
    )
    if record.launched:
        try:
            kernels = launcher_of(backend).open(path)
        except OSError as error:
            if error.errno:  # else it is the dynamic loader's
                raise
            raise _failure(error, path, record) from None
        _kernels[id(kernels)] = kernels
        return id(kernels)
    if "__asan_init" in record.undefined and not hasattr(ctypes.CDLL(None), "__asan_init"):
        # Its runtime would end the process on finding that it was not loaded first.
        raise JitcuError(
            f'Cannot load "{record.name}": it is built with AddressSanitizer. Start Python with '
            "LD_PRELOAD set to that runtime, which `c++ -print-file-name=libasan.so` names."
        )
    try:
        return _native.open_library(path, shared)
    except OSError as error:
        raise _failure(error, path, record) from None


def _failure(error: OSError, path: str, record: Record) -> Exception:
    if not os.path.exists(path):
        return FileNotFoundError(2, "The library was removed from the cache", path)
    return _explain(str(error), path, record)


def _explain(message: str, path: str, record: Record) -> JitcuError:
    if symbol := re.search(r"undefined symbol: ([^\s,]+)", message):
        return build_error(
            f"error: undefined symbol: {demangle(symbol[1])}\nFix: Define it, add the source that "
            "does to sources, or link its library through external_libs or extra_ldflags. A C "
            'function must be declared extern "C".',
            f'"{record.name}" for {record.backend}',
            tuple(record.commands[-1]) if record.commands else (),
            record.toolchain_version,
            tuple(record.targets),
            record.log + message,
        )

    if version := re.search(
        r"(\S[^:]*): version [`']((GLIBCXX|CXXABI|\w+?)_[\d.]+)' not found", message
    ):
        remedy = (
            # Left visible, the copy's locale data would be merged with the old runtime's.
            "Build with extra_ldflags=['-static-libstdc++', '-Wl,--exclude-libs,libstdc++.a'], or "
            "upgrade that runtime (in conda: conda install -c conda-forge libstdcxx-ng)."
            if version[3] in ("GLIBCXX", "CXXABI")
            else "Build it on this system, or on one that is no newer."
        )
        why = f"it needs {version[2]}, which the runtime in use, {version[1]}, lacks. {remedy}"
    elif missing := re.match(r"(.+): cannot open shared object file", message):
        why = (
            f"it needs {missing[1]}, which was not found. Add that library's folder to "
            "LD_LIBRARY_PATH, or build with extra_ldflags=['-Wl,-rpath,/folder']."
        )
    elif "failed to map segment" in message and os.statvfs(path).f_flag & os.ST_NOEXEC:
        why = (
            f"{path} is on a file system mounted noexec. Set JITCU_CACHE_DIR to a folder from "
            "which programs may run."
        )
    else:
        why = message
    return JitcuError(f'Cannot load "{record.name}": {why}')
