"""The dtypes that arrays may have, numbered as jc::DataType is."""

import functools
from typing import NamedTuple


class Dtype(NamedTuple):
    name: str  # as torch and NumPy spell it
    itemsize: int
    cxx: str | None = None  # None where the type is the backend's to name


DTYPES = (
    Dtype("uint64", 8, "uint64_t"),
    Dtype("int64", 8, "int64_t"),
    Dtype("float64", 8, "double"),
    Dtype("uint32", 4, "uint32_t"),
    Dtype("int32", 4, "int32_t"),
    Dtype("float32", 4, "float"),
    Dtype("uint16", 2, "uint16_t"),
    Dtype("int16", 2, "int16_t"),
    Dtype("float16", 2),
    Dtype("bfloat16", 2),
    Dtype("uint8", 1, "uint8_t"),
    Dtype("int8", 1, "int8_t"),
    Dtype("float8_e4m3fn", 1),
    Dtype("float8_e4m3fnuz", 1),
    Dtype("float8_e5m2", 1),
    Dtype("float8_e5m2fnuz", 1),
    Dtype("bool", 1, "bool"),
    Dtype("complex32", 4),
    Dtype("complex64", 8),
    Dtype("complex128", 16),
    Dtype("float8_e8m0fnu", 1),
    Dtype("float4_e2m1fn_x2", 1),
)
CODES = {dtype.name: code for code, dtype in enumerate(DTYPES)}
ANY_DTYPE = (1 << len(DTYPES)) - 1


def dtype_name(dtype: object) -> str:
    """The name of a torch dtype, a NumPy dtype or a NumPy scalar type."""
    return (
        dtype.__name__.rstrip("_") if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    )


@functools.lru_cache(maxsize=256)
def dtype_code(dtype: object) -> int:
    """Its number in jc::DataType, or -1."""
    return CODES.get(dtype_name(dtype), -1)


def dtype_mask(*names: str) -> int:
    return sum({1 << CODES[name] for name in names})


def mask_names(mask: int) -> list[str]:
    return [dtype.name for code, dtype in enumerate(DTYPES) if mask >> code & 1]
