"""Calls into the driver for launches, in each device's primary context, which torch and CuPy use."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator

from jitcu_core import BackendUnavailableError, KernelError
from jitcu_cuda.device import driver

_RELAXED_CAPTURE = 2


@functools.cache
def started() -> ctypes.CDLL:
    library = driver.library()
    if library is None:
        raise BackendUnavailableError("No GPU is usable: there is no NVIDIA driver (libcuda.so.1).")
    if status := library.cuInit(0):
        raise BackendUnavailableError(f"No GPU is usable: the driver reports {describe(status)}.")
    if not hasattr(library, "cuLaunchKernelEx"):
        raise BackendUnavailableError("Launching kernels needs a driver for CUDA 12. Upgrade it.")
    return library


def describe(status: int) -> str:
    name, text = ctypes.c_char_p(), ctypes.c_char_p()
    if library := driver.library():
        library.cuGetErrorName(status, ctypes.byref(name))
        library.cuGetErrorString(status, ctypes.byref(text))
    return f"{name.value.decode()}: {(text.value or b'').decode()}" if name.value else str(status)


def call(function: str, *arguments: object) -> None:
    if status := getattr(started(), function)(*arguments):
        raise KernelError(f"{function} failed with {describe(status)}.")


def ask(function: str, *arguments: object) -> int:
    """For a function whose first parameter receives an int."""
    value = ctypes.c_int()
    call(function, ctypes.byref(value), *arguments)
    return value.value


def create(function: str, *arguments: object) -> ctypes.c_void_p:
    """For a function whose first parameter receives a handle."""
    handle = ctypes.c_void_p()
    call(function, ctypes.byref(handle), *arguments)
    return handle


@functools.cache
def attribute(device: int, which: int) -> int:
    return ask("cuDeviceGetAttribute", which, ask("cuDeviceGet", device))


@functools.cache
def _primary(device: int) -> ctypes.c_void_p:
    return create("cuDevicePrimaryCtxRetain", ask("cuDeviceGet", device))


@contextlib.contextmanager
def on_device(device: int) -> Iterator[ctypes.c_void_p]:
    """Makes the device's context current, and lets set-up calls pass during a graph capture."""
    mode = ctypes.c_int(_RELAXED_CAPTURE)
    context = _primary(device)
    call("cuCtxPushCurrent_v2", context)
    try:
        call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        try:
            yield context
        finally:
            started().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    finally:
        started().cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
