"""Descriptors for the tensor memory accelerator (TMA)."""

import ctypes
import operator
from collections.abc import Sequence
from typing import Any

from jitcu_cuda.device import driver

_BYTES = 128
# CUtensorMapDataType. A copy treats any other dtype as unsigned integers of its size.
_DTYPES = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_UNSIGNED = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_PROMOTE_128_BYTES = 2


def tensor_map(
    array: Any, box: Sequence[int], *, swizzle: int = 0
) -> "ctypes.Array[ctypes.c_ubyte]":
    """A `CUtensorMap` of a torch or CuPy array, to pass by value. It keeps the array alive.

    `box` is the shape of one tile, in the array's own order of dimensions. `swizzle` is 0, 32, 64
    or 128 bytes. Elements outside the array read as zero. Raises ValueError for what TMA cannot do.
    """
    address, strides, itemsize, device = _layout(array)
    shape, box = tuple(array.shape), tuple(map(operator.index, box))
    rank = len(shape)
    if not 1 <= rank <= 5 or len(box) != rank:
        raise ValueError(f"TMA needs rank 1 to 5 and a box of that rank, not {shape} and {box}.")
    row, outer = box[-1] * itemsize, strides[:-1]
    rules = {
        "elements of at most 8 bytes": itemsize in _UNSIGNED,
        "sizes from 1 to 2**32": all(1 <= size <= 1 << 32 for size in shape),
        "an address that is a multiple of 16": address % 16 == 0,
        "a contiguous last dimension": strides[-1] == itemsize or shape[-1] == 1,
        "strides that are multiples of 16 bytes": all(s >= 0 and s % 16 == 0 for s in outer),
        "box sizes from 1 to 256": all(1 <= size <= 256 for size in box),
        "a box whose rows are a multiple of 16 bytes": row % 16 == 0,
        "a swizzle of 0, 32, 64 or 128": swizzle in _SWIZZLES,
        "a box whose rows are no longer than the swizzle": not swizzle or row <= swizzle,
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise ValueError(
            f"TMA needs {broken[0]}. Got shape {shape}, strides of {strides} bytes, address "
            f"{address:#x}, box {box} and swizzle {swizzle}."
        )

    room = bytearray(2 * _BYTES)  # twice the size, so that an aligned descriptor fits
    padding = -ctypes.addressof(ctypes.c_char.from_buffer(room)) % _BYTES
    result: Any = (ctypes.c_ubyte * _BYTES).from_buffer(room, padding)
    result.array = array
    with driver.on_device(device):
        driver.call(  # the driver counts dimensions from the innermost
            "cuTensorMapEncodeTiled",
            result,
            _DTYPES.get(str(array.dtype).removeprefix("torch."), _UNSIGNED[itemsize]),
            rank,
            ctypes.c_void_p(address),
            (ctypes.c_uint64 * rank)(*reversed(shape)),
            (ctypes.c_uint64 * rank)(*reversed(outer)),
            (ctypes.c_uint32 * rank)(*reversed(box)),
            (ctypes.c_uint32 * rank)(*[1] * rank),
            0,  # no interleave
            _SWIZZLES[swizzle],
            _PROMOTE_128_BYTES,
            0,  # fill with zeros
        )
    return result  # type: ignore[no-any-return]


def _layout(array: Any) -> tuple[int, tuple[int, ...], int, int]:
    """The address, the strides in bytes, the size of an element, and the device."""
    if getattr(array, "is_cuda", False):
        if array.is_conj() or array.is_neg():
            raise ValueError("TMA cannot read a conj or neg view. Resolve it first.")
        size = array.element_size()
        return array.data_ptr(), tuple(s * size for s in array.stride()), size, array.device.index
    if hasattr(getattr(array, "data", None), "device_id"):
        return array.data.ptr, tuple(array.strides), array.itemsize, array.data.device_id
    where = f" on {array.device}" if hasattr(array, "device") else ""
    raise TypeError(
        f"tensor_map takes a torch or CuPy array on a GPU, not {type(array).__name__}{where}."
    )
