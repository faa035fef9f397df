"""Calls the NVIDIA driver through ctypes.

`library`, `version` and `supports` do not start the driver, so after them a process may still fork.
`devices` starts it. Only `on_device` creates a context: the primary one, which torch and CuPy use.
"""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from jitcu_core import BackendUnavailableError, KernelError

_MAJOR, _MINOR = 75, 76  # CUdevice_attribute
_RELAXED_CAPTURE = 2  # CUstreamCaptureMode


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
    """The newest CUDA release that the driver supports."""
    found, number = library(), ctypes.c_int()
    if found is None or found.cuDriverGetVersion(ctypes.byref(number)) or not number.value:
        return None
    return number.value // 1000, number.value % 1000 // 10


def supports(major: int) -> bool:
    """Whether code from that major release of CUDA can run. Without a driver, any release will do."""
    supported = version()
    return supported is None or supported[0] >= major


@functools.cache
def _start() -> str:
    """Starts the driver. Returns why it cannot be started, or an empty string."""
    found = library()
    if found is None:
        return "there is no NVIDIA driver (libcuda.so.1)"
    status = found.cuInit(0)
    return f"the NVIDIA driver reports {describe(status)}" if status else ""


@functools.cache
def devices() -> Devices:
    if problem := _start():
        return Devices(problem=problem)
    try:
        indices = range(ask("cuDeviceGetCount"))
        capabilities, names = tuple(map(capability, indices)), tuple(map(_name, indices))
    except KernelError as error:
        return Devices(problem=str(error).rstrip("."))
    return Devices(capabilities, names, "" if names else "no GPU is visible")


def _name(device: int) -> str:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), ask("cuDeviceGet", device))
    return name.value.decode()


def describe(status: int) -> str:
    name, text = ctypes.c_char_p(), ctypes.c_char_p()
    if found := library():
        found.cuGetErrorName(status, ctypes.byref(name))
        found.cuGetErrorString(status, ctypes.byref(text))
    return f"{name.value.decode()}: {(text.value or b'').decode()}" if name.value else str(status)


def function(name: str) -> Any:
    """One of the driver's functions, for a caller that deals with its status itself."""
    if problem := _start():
        raise BackendUnavailableError(f"No GPU is usable: {problem}.")
    if not hasattr(library(), name):
        raise BackendUnavailableError(f"{name} needs a driver for CUDA 12. Upgrade the driver.")
    return getattr(library(), name)


def call(name: str, *arguments: object) -> None:
    if status := function(name)(*arguments):
        raise KernelError(f"{name} failed with {describe(status)}.")


def ask(name: str, *arguments: object) -> int:
    """Calls a function whose first parameter receives an int, and returns the int."""
    value = ctypes.c_int()
    call(name, ctypes.byref(value), *arguments)
    return value.value


def create(name: str, *arguments: object) -> ctypes.c_void_p:
    """Calls a function whose first parameter receives a handle, and returns the handle."""
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


@functools.cache
def attribute(device: int, which: int) -> int:
    return ask("cuDeviceGetAttribute", which, ask("cuDeviceGet", device))


def capability(device: int) -> int:
    return 10 * attribute(device, _MAJOR) + attribute(device, _MINOR)


@functools.cache
def _primary_context(device: int) -> ctypes.c_void_p:
    return create("cuDevicePrimaryCtxRetain", ask("cuDeviceGet", device))


@contextlib.contextmanager
def on_device(device: int) -> Iterator[ctypes.c_void_p]:
    """Makes the device's context current, and lets set-up calls pass during a graph capture."""
    mode, context = ctypes.c_int(_RELAXED_CAPTURE), _primary_context(device)
    with contextlib.ExitStack() as undo:
        call("cuCtxPushCurrent_v2", context)
        undo.callback(function("cuCtxPopCurrent_v2"), ctypes.byref(ctypes.c_void_p()))
        call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        undo.callback(function("cuThreadExchangeStreamCaptureMode"), ctypes.byref(mode))
        yield context
