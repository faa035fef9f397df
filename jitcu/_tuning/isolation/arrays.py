"""Copies arrays to a worker with their strides, their alignment and their overlaps with each other.

The worker gets memory of its own, through a file. Shared memory would let it damage the user's.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy
import torch

from jitcu._measuring.arguments import as_tensor

_MARGIN = 4 << 20  # of the memory around a view, where a kernel may expect a halo
_ALIGNMENT = _GUARD = 4096
_GUARD_BYTE = 0xA5
_CHUNK = 32 << 20


class Memory:
    """The bytes in and around one array, as a torch tensor. A pickle refers to it by number."""

    def __init__(self, data: Any, owner: object) -> None:
        self.data, self._owner = data, owner


class Block(NamedTuple):
    """Memories that overlap, as one range of the file."""

    device: str
    is_pinned: bool
    address: int  # in the user's process
    size: int
    position: int
    members: list[tuple[int, int, int]]  # each memory's number, offset and size


def reduce_array(array: Any) -> tuple[Any, ...] | None:
    """Returns how to pickle a dense array, and None for anything that must pickle itself."""
    cupy = sys.modules.get("cupy")
    if isinstance(array, torch.Tensor):
        return _reduce_tensor(array)
    if isinstance(array, numpy.ndarray) and array.size and not array.dtype.hasobject:
        return _reduce_numpy(array) if array.itemsize else None
    if cupy and isinstance(array, cupy.ndarray) and array.size:
        allocation = array.data.mem
        start, end = _around(
            array.data.ptr, array, allocation.ptr, allocation.ptr + allocation.size
        )
        pointer = cupy.cuda.MemoryPointer(allocation, start - allocation.ptr)
        with array.device:
            data = as_tensor(cupy.ndarray((end - start,), "uint8", pointer))
        layout = array.data.ptr - start, array.shape, array.strides, array.dtype
        return _make_cupy, (cupy, Memory(data, array), *layout)
    return None


def _reduce_tensor(tensor: Any) -> tuple[Any, ...] | None:
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if is_wrapper or tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return None
    if tensor.is_meta or not tensor.numel():
        return None
    whole = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    first = tensor.storage_offset() * tensor.itemsize
    strides = [stride * tensor.itemsize for stride in tensor.stride()]
    start = max(first - _MARGIN, 0)
    end = _span(first, tensor.shape, strides, tensor.itemsize)[1] + _MARGIN
    layout = first - start, tuple(tensor.shape), tensor.stride(), tensor.dtype
    flags = tensor.requires_grad, tensor.is_conj(), tensor.is_neg()
    arguments = type(tensor), Memory(whole[start:end], tensor), *layout, *flags
    return _make_tensor, arguments, vars(tensor) or None, None, None, _set_attributes


def _reduce_numpy(array: Any) -> tuple[Any, ...]:
    root = array
    while isinstance(root.base, numpy.ndarray):
        root = root.base
    address = array.ctypes.data
    bounds = _span(root.ctypes.data, root.shape, root.strides, root.itemsize)
    start, end = _around(address, array, *bounds)
    data = torch.frombuffer((ctypes.c_char * (end - start)).from_address(start), dtype=torch.uint8)
    kind = numpy.ndarray if isinstance(array, numpy.memmap) else type(array)
    layout = address - start, array.shape, array.strides, array.dtype
    arguments = kind, Memory(data, array), *layout, array.flags.writeable
    attributes = None if kind is numpy.ndarray else getattr(array, "__dict__", None)
    return _make_numpy, arguments, attributes or None, None, None, _set_attributes


def _span(first: int, shape: Sequence[int], strides: Sequence[int], size: int) -> tuple[int, int]:
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return first + sum(min(r, 0) for r in reaches), first + sum(max(r, 0) for r in reaches) + size


def _around(address: int, array: Any, lowest: int, highest: int) -> tuple[int, int]:
    """The array's span, with a margin as far as its allocation is known to reach."""
    start, end = _span(address, array.shape, array.strides, array.itemsize)
    if not lowest <= start <= end <= highest:
        return start, end
    return max(start - _MARGIN, lowest), min(end + _MARGIN, highest)


def _make_tensor(
    kind: Any,
    data: Any,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: Any,
    requires_grad: bool,
    is_conj: bool,
    is_neg: bool,
) -> Any:
    storage, offset = data.untyped_storage(), data.storage_offset() + offset
    if offset % dtype.itemsize:
        storage, offset = storage[offset:], 0
    tensor = torch.empty(0, dtype=dtype, device=data.device)
    tensor.set_(storage, offset // dtype.itemsize, shape, strides)
    tensor = tensor.conj() if is_conj else tensor
    tensor = tensor._neg_view() if is_neg else tensor
    return torch.Tensor._make_subclass(kind, tensor, requires_grad)


def _make_numpy(
    kind: Any, data: Any, offset: int, shape: Any, strides: Any, dtype: Any, is_writable: bool
) -> Any:
    array = numpy.ndarray(shape, dtype, data.numpy(), offset, strides).view(kind)
    array.flags.writeable = is_writable
    return array


def _make_cupy(cupy: Any, data: Any, offset: int, shape: Any, strides: Any, dtype: Any) -> Any:
    with cupy.cuda.Device(data.device.index):
        return cupy.ndarray(shape, dtype, cupy.from_dlpack(data).data + offset, strides)


def _set_attributes(array: object, attributes: dict[str, Any]) -> None:
    vars(array).update(attributes)


def write(memories: Sequence[Memory], file: BinaryIO) -> list[Block]:
    """Appends each byte of the memories to the file once."""
    blocks: list[Block] = []
    places = [(str(each.data.device), each.data.data_ptr()) for each in memories]
    for number in sorted(range(len(memories)), key=places.__getitem__):
        data, (device, address) = memories[number].data, places[number]
        last = blocks[-1] if blocks else None
        if not last or last.device != device or address >= last.address + last.size:
            blocks.append(
                Block(device, data.is_cpu and data.is_pinned(), address, 0, file.tell(), [])
            )
        block, offset = blocks[-1], address - blocks[-1].address
        for start in range(block.size - offset, len(data), _CHUNK):
            file.write(data[start : start + _CHUNK].cpu().numpy().data)
        block.members.append((number, offset, len(data)))
        blocks[-1] = block._replace(size=max(block.size, offset + len(data)))
    return blocks


class Copies:
    """The worker's memories, by number. Each block lies between two guards."""

    def __init__(self, blocks: Sequence[Block], descriptor: int) -> None:
        self.memories: dict[int, Any] = {}
        self._guards: dict[str, list[Any]] = {}
        for block in blocks:
            size = block.size + 2 * _GUARD + _ALIGNMENT
            whole = torch.empty(
                size, dtype=torch.uint8, device=block.device, pin_memory=block.is_pinned
            )
            start = _GUARD + (block.address - whole.data_ptr()) % _ALIGNMENT
            data = whole[start : start + block.size]
            for done in range(0, block.size, _CHUNK):
                _read(descriptor, block.position + done, data[done : done + _CHUNK])
            guards = whole[:start], whole[start + block.size :]
            self._guards.setdefault(block.device, []).extend(g.fill_(_GUARD_BYTE) for g in guards)
            self.memories |= {n: data[at : at + length] for n, at, length in block.members}

    def were_overrun(self) -> bool:
        return any(bool((torch.cat(each) != _GUARD_BYTE).any()) for each in self._guards.values())


def _read(descriptor: int, position: int, target: Any) -> None:
    host = target if target.is_cpu else torch.empty_like(target, device="cpu")
    rest = host.numpy().data
    while rest:
        if not (count := os.preadv(descriptor, [rest], position)):
            raise EOFError("The file of arrays is too short.")
        rest, position = rest[count:], position + count
    target.copy_(host)
