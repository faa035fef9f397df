"""The CPU backend. It has no streams and no device to guard."""

import platform
import re
import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from jitcu_core import Backend, Binary, Device, ElementType, JitcuError, Status
from jitcu_cpu.emulator.launcher import CpuLauncher
from jitcu_cpu.processor import describe_processor

_DLPACK_CPU, _DLPACK_PINNED = 1, 3
_OPENMP_RUNTIME = re.compile(r"\blib(gomp|omp|iomp5)\b[^/\s]*\.so[.\d]*")


class CpuBackend(Backend):
    name = "cpu"
    default_toolchain = "cxx"
    device_types = (_DLPACK_CPU, _DLPACK_PINNED)
    element_types = MappingProxyType(
        {
            "jitcu::Half": ElementType(("float16",), "jitcu/half.h"),
            "jitcu::BFloat16": ElementType(("bfloat16",), "jitcu/half.h"),
        }
    )
    launcher = CpuLauncher()

    def can_run(self) -> Status:
        return Status(True, platform.machine())

    def describe_device(self) -> Device:
        return describe_processor()

    def targets(self, arches: object, settings: Mapping[str, Any]) -> tuple[str, ...]:
        return (platform.machine(),)

    def prepare_load(self, binary: Binary) -> None:
        for wanted in filter(None, map(_OPENMP_RUNTIME.fullmatch, binary.needed)):
            with open("/proc/self/maps", errors="replace") as maps:
                loaded = {match[0]: match[1] for match in _OPENMP_RUNTIME.finditer(maps.read())}
            for other, family in loaded.items():
                # torch's own runtime stays the right one, whatever was loaded after it.
                if family == wanted[1] or (wanted[1] == "gomp" and "gomp" in loaded.values()):
                    continue
                message = (
                    f'"{binary.name}" uses the OpenMP runtime {wanted[0]}, and this process already '
                    f"has {other}, which torch or NumPy brought. Two runtimes share neither threads "
                    "nor the thread count. Set CXX to a compiler that uses the second (g++ uses "
                    "libgomp, clang++ libomp)."
                )
                # LLVM's and Intel's runtimes abort the process when they meet.
                if "gomp" not in (family, wanted[1]):
                    raise JitcuError(message)
                warnings.warn(message, RuntimeWarning, stacklevel=2)
