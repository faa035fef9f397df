"""Opens a library of emulated CUDA kernels, and turns its failed launches into exceptions."""

import contextlib
import functools
import itertools
import os
import re
import signal
import subprocess
from collections.abc import Sequence, Set
from pathlib import Path
from types import MappingProxyType

from jitcu_core import ElementType, KernelError, Launcher, NativeKernel, find_programs

# The vector types of vectors.h, such as uint4, by their names without the length.
_VECTORS = {"char": "int8", "short": "int16", "int": "int32", "long": "int64", "longlong": "int64"}
_VECTORS |= {f"u{name}": f"u{dtype}" for name, dtype in _VECTORS.items()}
_VECTORS |= {"float": "float32", "double": "float64"}
_FP8 = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "e8m0": "float8_e8m0fnu"}
_LIBRARY_CODE = re.compile(r"/cuda_include/|/include/jitcu/|/include/c\+\+/|^\?\?")


class CpuLauncher(Launcher):
    default_toolchain = "cxx"
    suffix = ".so"
    entry_code = "#include <emulator/entry.h>\n// JITCU_SOURCES"
    element_types = MappingProxyType(
        {
            **{
                name + length: ElementType((dtype,))
                for name, dtype in _VECTORS.items()
                for length in ("1", "2", "3", "4", "4_16a", "4_32a")
            },
            "float2": ElementType(("complex64", "float32"), "cuComplex.h"),
            "double2": ElementType(("complex128", "float64"), "cuComplex.h"),
            "__half": ElementType(("float16",), "cuda_fp16.h"),
            "__half2": ElementType(("float16",)),
            "__nv_bfloat16": ElementType(("bfloat16",), "cuda_bf16.h"),
            "__nv_bfloat162": ElementType(("bfloat16",)),
            **{f"__nv_fp8_{name}": ElementType((_FP8[name],), "cuda_fp8.h") for name in _FP8},
            **{f"__nv_fp8x{n}_{name}": ElementType((_FP8[name],)) for name in _FP8 for n in (2, 4)},
        }
    )

    def is_kernel(self, specifiers: Set[str]) -> bool:
        return "__global__" in specifiers

    def open(self, path: str) -> Sequence[NativeKernel | None]:
        from jitcu_cpu import _runtime  # late, as it loads the C++ standard library

        kernels, is_debug = _runtime.open_library(path)
        # Errors of a debug build need its line table, even after the cache has dropped the file.
        image = Path(path).read_bytes() if is_debug else b""
        recover = functools.partial(_raise_failure, image)
        return [
            NativeKernel(kernel[0], _runtime.launcher, kernel[1], recover) if kernel else None
            for kernel in kernels
        ]


def _raise_failure(image: bytes, *status_device_and_shape: object) -> None:
    from jitcu_cpu import _runtime

    is_refusal, text, file, line, calls = _runtime.failure()
    message = text.decode(errors="replace")
    if file:
        message += _quote_line(os.fsdecode(file), line)
    elif calls:
        message += _quote_innermost_call(image, calls)
    if is_refusal:
        raise ValueError(message)
    raise KernelError(message)


# The runtime calls these two.


def explain_launch(library: bytes) -> bytes:
    """The message for a launch from host code that has just failed."""
    image = b""
    with contextlib.suppress(OSError):  # the cache may have dropped it
        image = Path(os.fsdecode(library)).read_bytes()
    try:
        _raise_failure(image)
    except (KernelError, ValueError) as error:
        return str(error).encode(errors="replace")
    return b""


def does_ctrl_c_raise() -> bytes:
    return b"yes" if signal.getsignal(signal.SIGINT) is signal.default_int_handler else b""


def _quote_line(path: str, line: int) -> str:
    place = f"\n{os.fsencode(path).decode(errors='replace')}:{line}"
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = next(itertools.islice(file, max(line - 1, 0), None), "").rstrip()
    except OSError:
        return place
    return f"{place}\n{line:5} | {text[:400]}"


def _quote_innermost_call(image: bytes, calls: Sequence[int]) -> str:
    """Quotes the source line of the innermost call that lies in the user's own code."""
    programs = [*find_programs("addr2line"), *find_programs("llvm-addr2line")]
    if not programs:
        return "\nInstall binutils, whose addr2line finds the source line."
    with open(os.memfd_create("kernels"), "wb") as copy:
        copy.write(image)
        copy.flush()
        command = [programs[0], "-i", "-e", f"/proc/self/fd/{copy.fileno()}", *map(hex, calls)]
        listing = subprocess.run(command, capture_output=True, pass_fds=[copy.fileno()]).stdout
    for path, line in re.findall(r"^(.*):(\d+)(?: \(.*\))?$", os.fsdecode(listing), re.M):
        if int(line) and not _LIBRARY_CODE.search(path):
            return _quote_line(path, int(line))
    return ""
