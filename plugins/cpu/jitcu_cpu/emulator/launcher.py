"""Opens a library of emulated CUDA kernels, and words the errors of its launches."""

import functools
import itertools
import os
import re
import subprocess
from collections.abc import Sequence, Set
from types import MappingProxyType

from jitcu_core import ElementType, KernelError, Launcher, LaunchShape, NativeKernel, find_programs

_BASES = {"char": "int8", "short": "int16", "int": "int32", "long": "int64", "longlong": "int64"}
_BASES |= {f"u{name}": f"u{dtype}" for name, dtype in _BASES.items()}
_BASES |= {"float": "float32", "double": "float64"}
_LIBRARY_CODE = re.compile(r"/cuda_include/|/include/jitcu/|/include/c\+\+/|^\?\?")


class CpuLauncher(Launcher):
    default_toolchain = "cxx"
    suffix = ".so"
    entry_code = "#include <emulator/entry.h>"
    element_types = MappingProxyType(
        {
            **{
                base + lanes: ElementType((dtype,))
                for base, dtype in _BASES.items()
                for lanes in ("1", "2", "3", "4", "4_16a", "4_32a")
            },
            "float2": ElementType(("complex64", "float32"), "cuComplex.h"),
            "double2": ElementType(("complex128", "float64"), "cuComplex.h"),
            "__half": ElementType(("float16",), "cuda_fp16.h"),
            "__half2": ElementType(("float16",)),
            "__nv_bfloat16": ElementType(("bfloat16",), "cuda_bf16.h"),
            "__nv_bfloat162": ElementType(("bfloat16",)),
        }
    )

    def is_kernel(self, specifiers: Set[str]) -> bool:
        return "__global__" in specifiers

    def open(self, path: str) -> Sequence[NativeKernel | None]:
        from jitcu_cpu import _runtime

        kernels, is_debug = _runtime.open_library(path)
        image = b""
        if is_debug:  # its lines are wanted even after the cache has dropped the file
            with open(path, "rb") as file:
                image = file.read()
        recover = functools.partial(_raise_failure, image)
        return [
            found and NativeKernel(found[0], _runtime.launcher, found[1], recover)
            for found in kernels
        ]


def _raise_failure(image: bytes, status: int, device: int, shape: LaunchShape) -> None:
    from jitcu_cpu import _runtime

    is_refusal, text, file, line, calls = _runtime.failure()
    place = _quote(os.fsdecode(file), line) if file else _find_line(image, calls) if calls else ""
    raise (ValueError if is_refusal else KernelError)(text.decode(errors="replace") + place)


def _quote(path: str, line: int) -> str:
    place = f"\n{os.fsencode(path).decode(errors='replace')}:{line}"
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = next(itertools.islice(file, max(line - 1, 0), None), "").rstrip()
    except OSError:
        return place
    return f"{place}\n{line:5} | {text[:400]}"


def _find_line(image: bytes, calls: Sequence[int]) -> str:
    """The innermost of the calls that is in the user's own code."""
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
            return _quote(path, int(line))
    return ""
