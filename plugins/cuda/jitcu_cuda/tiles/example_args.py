"""Reads an example argument, of which only the type and the layout count."""

from typing import Any, NamedTuple

from jitcu_cuda.tiles.parameters import Dtype, Extent, Extents, find_dtype

_VECTOR_BYTES = _SIZE_DIVISOR = 16


class Array(NamedTuple):
    dtype: Dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    address: int
    storage: int | None  # identifies a meta tensor's storage, into which `address` is an offset

    @property
    def alignment(self) -> int:
        return self.dtype.size if self.address % _VECTOR_BYTES else _VECTOR_BYTES

    @property
    def layout(self) -> Extents:
        """The unit stride and the divisors of this array that let a compiler load whole vectors."""
        lanes = _VECTOR_BYTES // self.dtype.size
        ones = [(size > 1, dim) for dim, size in enumerate(self.sizes) if self.strides[dim] == 1]
        unit = max(ones)[1] if ones else None
        return Extents(
            tuple(Extent(None, _divisor(size, _SIZE_DIVISOR)) for size in self.sizes),
            tuple(
                Extent(1) if dim == unit else Extent(None, _divisor(stride, lanes))
                for dim, stride in enumerate(self.strides)
            ),
        )

    @property
    def is_distinct(self) -> bool:
        """Whether no two elements share an address, as jitcu_distinct of rules.h decides it."""
        reach = 0
        for stride, size in sorted(zip(self.strides, self.sizes, strict=True)):
            if size > 1 and stride <= reach:
                return 0 in self.sizes
            reach += (size - 1) * stride
        return True

    def overlaps(self, other: "Array") -> bool:
        return self.storage == other.storage and (
            max(self.address, other.address) < min(self._end, other._end)
        )

    @property
    def _end(self) -> int:
        if 0 in self.sizes:
            return self.address
        last = sum((size - 1) * step for size, step in zip(self.sizes, self.strides, strict=True))
        return self.address + (last + 1) * self.dtype.size


def _divisor(number: int, wanted: int) -> int:
    return wanted if number and not number % wanted else 1


def read_array(name: str, example: Any) -> Array | None:
    """Reads a torch, NumPy or CuPy array on any device, or one without data. Else returns None."""
    what, storage = f"The example of {name}", None
    if hasattr(example, "untyped_storage"):
        if str(example.layout) != "torch.strided":
            raise TypeError(f"{what} has the layout {example.layout}. Make it dense.")
        dtype = find_dtype(what, str(example.dtype).removeprefix("torch."))
        memory, strides = example.untyped_storage(), tuple(example.stride())
        if memory.device.type == "meta":
            address, storage = example.storage_offset() * dtype.size, memory._cdata
        else:
            address = example.data_ptr()
    # A NumPy scalar has all but the length.
    elif all(hasattr(example, own) for own in ("dtype", "strides", "__len__")):
        dtype = find_dtype(what, str(example.dtype))
        strides = tuple(stride // dtype.size for stride in example.strides)
        address = example.ctypes.data if hasattr(example, "ctypes") else example.data.ptr
    else:
        return None
    if min(strides, default=0) < 0:
        raise ValueError(
            f"{what} has a negative stride, which tile languages do not take. Copy it."
        )
    return Array(dtype, tuple(example.shape), strides, address, storage)


def read_scalar(name: str, example: Any) -> Dtype:
    own = {bool: "bool", int: "int32", float: "float32"}.get(type(example))
    if own == "int32" and not -(2**31) <= example < 2**31:
        own = "int64"
    if own or type(example).__module__ in ("numpy", "ml_dtypes"):
        return find_dtype(f"The example of {name}", own or type(example).__name__.rstrip("_"))
    raise TypeError(
        f"The example of {name} is a {type(example).__name__}, and an example is a torch, NumPy or "
        "CuPy array, a number or None. Give each array a parameter of its own, and a constant in "
        f"defines={{{name!r}: ...}}."
    )
