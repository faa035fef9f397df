"""What the NVIDIA driver says, asked once per process. Nothing here creates a context."""

import ctypes
import functools
import os
from typing import Any, NamedTuple


class Devices(NamedTuple):
    capabilities: tuple[int, ...] = ()  # of each GPU, as 90 for 9.0
    names: tuple[str, ...] = ()
    problem: str = ""


@functools.cache
def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


@functools.cache
def version() -> tuple[int, int] | None:
    """The newest CUDA release that the driver supports. Asking does not start it, so fork is safe."""
    found, number = library(), ctypes.c_int()
    if found is None or found.cuDriverGetVersion(ctypes.byref(number)) or not number.value:
        return None
    return number.value // 1000, number.value % 1000 // 10


def share_symbols() -> None:
    """Lets libraries that are loaded later call the driver API without linking to it."""
    ctypes.CDLL("libcuda.so.1", os.RTLD_GLOBAL)


@functools.cache
def devices() -> Devices:
    if library() is None:
        return Devices(problem="there is no NVIDIA driver (libcuda.so.1)")
    try:
        from cuda.bindings import driver
    except ImportError:
        return _ask_torch()
    try:
        return _ask_bindings(driver)
    except RuntimeError as error:
        return Devices(problem=f"the NVIDIA driver reports {error}")


def _ask_bindings(driver: Any) -> Devices:
    def checked(result: tuple[Any, ...]) -> Any:
        if result[0]:
            raise RuntimeError(result[0].name)
        return result[-1]

    checked(driver.cuInit(0))
    attributes = driver.CUdevice_attribute
    capabilities, names = [], []
    for index in range(checked(driver.cuDeviceGetCount())):
        device = checked(driver.cuDeviceGet(index))
        major, minor = (
            checked(driver.cuDeviceGetAttribute(attribute, device))
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        capabilities.append(10 * major + minor)
        names.append(checked(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode())
    return Devices(tuple(capabilities), tuple(names), "" if names else "no GPU is visible")


def _ask_torch() -> Devices:
    import torch

    if not torch.cuda.is_available():
        return Devices(
            problem="torch sees no GPU, and cuda-python (the cuda extra) is not installed"
        )
    found = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    return Devices(
        tuple(10 * gpu.major + gpu.minor for gpu in found), tuple(gpu.name for gpu in found)
    )
