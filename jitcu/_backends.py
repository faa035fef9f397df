"""Tells which backends can build and run on this machine."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jitcu_core import Backend, Compiler, Status, Toolchain
from jitcu_core._interface import DLPACK_CPU, get_registry

_DLPACK_EXTENSION = 12  # kDLExtDev, which all devices that DLPack does not know share


@dataclass(frozen=True)
class BackendStatus:
    """What a backend can do here. Each answer is true or false, and has a `reason` in words.

    Attributes:
        can_build: Whether the compiler of its default toolchain was found.
        can_run: Whether it has a device to run on.
    """

    can_build: Status
    can_run: Status


def backends() -> dict[str, BackendStatus]:
    """Returns the status of each backend by name. It runs no compiler, but may start a driver."""
    return {name: _status(backend) for name, backend in sorted(get_registry().backends.items())}


def backend_for_cuda() -> str:
    """The backend that runs CUDA source here. It tells the user if that is the CPU."""
    if status := get_registry().backend("cuda").can_run():
        return "cuda"
    print(f"jitcu: running on the CPU, since {status.reason}", file=sys.stderr)
    return "cpu"


def serves(backend: Backend, device: Any) -> bool:
    """Whether torch's device has the backend's kind of memory. Its name does not tell: ROCm's is "cuda"."""
    has_its_name = bool(device.type == backend.torch_device)
    if has_its_name and backend.array_reader("torch"):  # a reader has its own codes
        return True
    if (code := _dlpack_type(device)) is None:
        return has_its_name
    return code in backend.device_types and (has_its_name or code != _DLPACK_EXTENSION)


def _dlpack_type(device: Any) -> int | None:
    import torch

    if device.type == "cpu":  # torch would ask whether it is pinned, which may start a driver
        return DLPACK_CPU
    try:
        return int(torch.empty(0, device=device).__dlpack_device__()[0])
    except Exception:  # torch has no code for it, or cannot use it
        return None


def _status(backend: Backend) -> BackendStatus:
    def can_build() -> Status:
        return Status(True, find_compiler(get_registry().toolchain(backend, None))[1])

    return BackendStatus(guarded(can_build), guarded(backend.can_run))


def find_compiler(toolchain: Toolchain) -> tuple[Compiler, str]:
    """Returns the compiler for the default options, and where it was found in words."""
    compiler = toolchain.find(toolchain.adjust(dict(toolchain.options)))
    return compiler, f"{' '.join(compiler.command)} (from {compiler.origin})"


def guarded(check: Callable[[], Status]) -> Status:
    """Turns an exception into a false status, so that one plugin's failure hides no other."""
    try:
        return check()
    except Exception as error:
        return Status(False, str(error) or repr(error))
