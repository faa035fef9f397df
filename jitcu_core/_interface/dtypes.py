"""The dtypes that arrays may have, numbered as jc::DataType is."""

import functools

from jitcu_core import _native
from jitcu_core._system.frozen import NamedTuple


class Dtype(NamedTuple):
    name: str  # as torch and NumPy spell it
    itemsize: int
    cxx: str | None  # the C++ type, or None if each backend has its own


DTYPES = tuple(Dtype(*row) for row in _native.DTYPES)
DTYPE_CODES = {dtype.name: code for code, dtype in enumerate(DTYPES)}
ANY_DTYPE = (1 << len(DTYPES)) - 1


def dtype_name(dtype: object) -> str:
    """The name of a torch dtype, a NumPy dtype or a NumPy scalar type."""
    if isinstance(dtype, type):
        return dtype.__name__.rstrip("_").replace("longlong", "int64")
    return str(dtype).removeprefix("torch.")


@functools.lru_cache(maxsize=256)
def dtype_code(dtype: object) -> int:
    """The dtype's number in jc::DataType, or -1 if it has none."""
    return DTYPE_CODES.get(dtype_name(dtype), -1)


def dtype_mask(*names: str) -> int:
    return sum({1 << DTYPE_CODES[name] for name in names})


def mask_names(mask: int) -> list[str]:
    return [dtype.name for code, dtype in enumerate(DTYPES) if mask >> code & 1]
