"""Asks torch and CuPy for their current CUDA stream."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

from jitcu_core import NativeFunction


def stream_getter(framework: str | None) -> Callable[[int], int] | NativeFunction | None:
    if framework is None:
        return _without_arrays
    if framework == "torch":
        return _torch_getter(sys.modules["torch"])
    if framework == "cupy":
        get_stream = sys.modules["cupy"].cuda.get_current_stream
        return lambda device: get_stream(device).ptr
    return None


def _torch_getter(torch: Any) -> Callable[[int], int] | NativeFunction | None:
    try:
        # Part of torch's stable C ABI.
        getter = ctypes.CDLL("libtorch_cuda.so", os.RTLD_NOLOAD).aoti_torch_get_current_cuda_stream
    except (OSError, AttributeError):
        return getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return NativeFunction(ctypes.cast(getter, ctypes.c_void_p).value or 0)


def _without_arrays(device: int) -> int:
    """For a call that passes only addresses: the stream of a framework that is using the GPU."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    stream = 0
    if torch and torch.cuda.is_initialized():
        stream = torch._C._cuda_getCurrentRawStream(-1)
    if not stream and cupy:
        try:
            stream = cupy.cuda.get_current_stream().ptr
        except RuntimeError:  # CuPy asks for the current device, and there may be none
            return 0
    return int(stream)
