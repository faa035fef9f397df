"""The operations that the lean headers ask for by a plain name. Bundles store these names."""

import ctypes
import os
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from jitcu_core._host.numbering import options_of

_streams: dict[tuple[str, int, int], Any] = {}  # by device type, device and handle


def same(value: object) -> object:
    return value


def warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def find_function(library: str, name: str) -> int:
    """The address of a function in a library that is already loaded, or 0."""
    try:
        function = getattr(ctypes.CDLL(library, os.RTLD_NOLOAD), name)
    except (OSError, AttributeError):
        return 0
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def is_contiguous(tensor: Any, memory_format: Any) -> Any:
    return tensor is not None and tensor.is_contiguous(memory_format=memory_format)


def suggest_memory_format(tensor: Any, exact: bool) -> Any:
    suggested = torch._prims_common.suggest_memory_format(tensor)
    if exact and suggested is not torch.contiguous_format:
        canonical = torch.empty(tensor.shape, device="meta", memory_format=suggested)
        return suggested if canonical.stride() == tensor.stride() else torch.contiguous_format
    return suggested


# With a number on the left, C++ keeps the tensor's dtype.
def _filled_like(tensor: Any, number: Any) -> Any:
    return torch.empty_like(tensor, memory_format=torch.preserve_format).fill_(number)


def subtract_from_number(tensor: Any, number: Any) -> Any:
    return _filled_like(tensor, number).sub_(tensor)


def divide_number(tensor: Any, number: Any) -> Any:
    return _filled_like(tensor, number).div_(tensor)


def remainder_of_number(tensor: Any, number: Any) -> Any:
    return _filled_like(tensor, number).remainder_(tensor)


def index(tensor: Any, indices: Sequence[Any]) -> Any:
    return tensor[_indices(indices)]


def index_put(tensor: Any, indices: Sequence[Any], value: Any) -> None:
    tensor[_indices(indices)] = value


def _indices(given: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        slice(*each) if isinstance(each, list) else ... if isinstance(each, str) else each
        for each in given
    )


def tensor(data: Any, given_type: Any, packed: int) -> Any:
    options = dict(options_of(packed))
    usual = {torch.int32: torch.int64, torch.float32: None, torch.float64: None}
    dtype = options.get("dtype") or usual.get(given_type, given_type) or torch.get_default_dtype()
    made = torch.tensor(data, dtype=given_type, device="cpu").to(options.get("device"), dtype)
    return _with_requires_grad(made, options)


def _with_requires_grad(tensor: Any, options: dict[str, Any]) -> Any:
    return torch.ops.aten.requires_grad_(tensor) if "requires_grad" in options else tensor


def from_blob(
    address: int, shape: Sequence[int], strides: Sequence[int] | None, packed: int
) -> Any:
    options = options_of(packed)
    made = torch.empty(0, dtype=options.get("dtype"), device=options.get("device", "cpu"))
    if strides is None:
        form = options.get("memory_format", torch.contiguous_format)
        strides = torch.empty(shape, device="meta", memory_format=form).stride()
    count = 0 if 0 in shape else 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))
    storage = torch._C._construct_storage_from_data_pointer(
        address, made.device, count * made.itemsize
    )
    return _with_requires_grad(made.set_(storage, 0, shape, strides), options)


def stream_from_pool(kind: str, device: int, priority: int) -> int:
    return _remember(kind, device, getattr(torch, kind).Stream(device, priority))


def set_stream(kind: str, device: int, handle: int) -> None:
    """C++ knows a stream by its handle alone, and torch would take its own for a foreign one."""
    module = getattr(torch, kind)
    _remember(kind, device, module.default_stream(device))
    _remember(kind, device, module.current_stream(device))
    known = _streams.get((kind, device, handle))
    module.set_stream(module.ExternalStream(handle, device) if known is None else known)


def _remember(kind: str, device: int, stream: Any) -> int:
    handle: int = getattr(stream, f"{kind}_stream")
    _streams[kind, device, handle] = stream
    return handle
