"""Converts between torch's Python objects and the numbers that stand for them in C++."""

import functools
import sys
from typing import Any

import numpy
import torch

from jitcu_core import _native

_FIRST_DTYPES = """uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128
    bool qint8 quint8 qint32 bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16
    float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64"""
_DTYPE_NAMES = dict(enumerate(_FIRST_DTYPES.split())) | {
    44: "float8_e8m0fnu",
    45: "float4_e2m1fn_x2",
}
_LAYOUT_NAMES = "strided sparse_coo sparse_csr _mkldnn sparse_csc sparse_bsr sparse_bsc jagged"
_FORMAT_NAMES = "contiguous_format preserve_format channels_last channels_last_3d"
# To the pybind11 of these releases, an int fits a float without conversion, which decides overloads.
_INT_IS_EXACT_FLOAT = torch.__version__ >= "2.14"
_OBJECTS = {
    tag: {number: getattr(torch, name) for number, name in names if hasattr(torch, name)}
    for tag, names in (
        (_native.JITCU_IS_DTYPE, _DTYPE_NAMES.items()),
        (_native.JITCU_IS_LAYOUT, enumerate(_LAYOUT_NAMES.split())),
        (_native.JITCU_IS_MEMORY_FORMAT, enumerate(_FORMAT_NAMES.split())),
    )
}
_NUMBERS = {
    tag: {id(each): number for number, each in objects.items()} for tag, objects in _OBJECTS.items()
}


def decode(tag: int, number: int) -> Any:
    if tag == _native.JITCU_IS_DEVICE:
        return _device(number % 256, number // 256 - 1)
    if number not in _OBJECTS[tag]:
        raise RuntimeError(f"torch {torch.__version__} has no dtype or layout number {number}.")
    return _OBJECTS[tag][number]


def encode(tag: int, value: Any) -> Any:
    """Returns None for a value of another kind."""
    if tag == _native.JITCU_IS_SCALAR:
        plain = value.item() if isinstance(value, numpy.number | numpy.bool_) else value
        return plain if isinstance(plain, int | float | complex) else None
    if tag == _native.JITCU_IS_FLOAT:
        return float(value) if _INT_IS_EXACT_FLOAT and abs(value) <= sys.float_info.max else None
    if tag != _native.JITCU_IS_DEVICE:
        return _NUMBERS[tag].get(id(value))
    if not isinstance(value, torch.device):
        return None
    return device_type_number(value.type) + 256 * (0 if value.index is None else value.index + 1)


@functools.cache
def _device_types() -> dict[int, str]:
    members = torch._C._autograd.DeviceType.__members__
    private = torch._C._get_privateuse1_backend_name()
    return {
        int(member): private if name == "PrivateUse1" else name.lower()
        for name, member in members.items()
    }


def _device(kind: int, index: int) -> Any:
    return torch.device(_device_types()[kind], None if index < 0 else index)


def device_type_number(name: str) -> int:
    return next(number for number, each in _device_types().items() if each == name)


@functools.cache
def options_of(packed: int) -> dict[str, Any]:
    """The keywords for a TensorOptions; options.h gives its bytes. Callers must not change them."""
    dtype, kind, index, layout, requires_grad, pinned, form = (
        byte - 1 for byte in packed.to_bytes(7, "little")
    )
    options = {
        "dtype": None if dtype < 0 else decode(_native.JITCU_IS_DTYPE, dtype),
        "device": None if kind < 0 else _device(kind, index),
        "layout": None if layout < 0 else decode(_native.JITCU_IS_LAYOUT, layout),
        "requires_grad": None if requires_grad < 1 else True,
        "pin_memory": None if pinned < 0 else bool(pinned),
        "memory_format": None if form < 0 else decode(_native.JITCU_IS_MEMORY_FORMAT, form),
    }
    return {name: value for name, value in options.items() if value is not None}
