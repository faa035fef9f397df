"""How the sizes of an argument count in a key: exactly, by their bucket, or not at all."""

import math
import operator
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

ALL_DIMS = (1 << 64) - 1
# The attributes of an array whose use reads none of its sizes.
SIZELESS = ("device", "dim", "dtype", "element_size", "is_cuda", "itemsize", "ndim")


class Rule(NamedTuple):
    """Each mask has a bit for each dimension, and an integer counts as dimension 0.

    A size that is neither rounded nor exact does not count. native/selector.c applies rules too.
    """

    exact: int = 0
    rounded: int = 0
    rounded_from_end: int = 0
    read: int = 0  # the sizes that a builder may read, which also count by `alignment_of`
    read_from_end: int = 0
    is_coarse: bool = False  # whether only a tile language's compiler reads them

    def rounds(self, dim: int, ndim: int) -> bool:
        return bool((self.rounded >> dim | self.rounded_from_end >> (ndim - 1 - dim)) & 1)

    def keeps(self, dim: int, ndim: int) -> bool:
        return bool(self.exact >> dim & 1) and not self.rounds(dim, ndim)

    def is_read(self, dim: int, ndim: int) -> bool:
        return bool((self.read >> dim | self.read_from_end >> (ndim - 1 - dim)) & 1)

    def for_items_of(self, container: object, fields: Container[object]) -> "Rule":
        """A container's own `dim` or `shape` may be any size, unlike an array's."""
        names = (*SIZELESS, "shape", "size")
        if any(name in fields or hasattr(type(container), name) for name in names):
            return self._replace(read=ALL_DIMS)
        return self

    def alignment_of(self, size: int, stride: int) -> tuple[int, ...]:
        """Returns what a candidate may assume of a dimension that its builder reads."""
        if self.is_coarse:
            return size == 1, size % 16 == 0, stride == 1, math.gcd(stride, 16)
        return size == 1, size & -size, stride == 1, stride & -stride

    def apply(self, sizes: Sequence[int]) -> tuple[int | str, ...]:
        def counted(dim: int, size: int) -> int | str:
            if self.rounds(dim, len(sizes)):
                return _bucket_of(size)
            return size if self.exact >> dim & 1 else "any"

        return tuple(counted(dim, int(size)) for dim, size in enumerate(sizes))


EXACT, FREE, ROUNDED = Rule(exact=ALL_DIMS), Rule(), Rule(rounded=ALL_DIMS)


class Bucket:
    """What `bucket` returns."""

    def __init__(self, name: str, dims: tuple[int, ...] | None) -> None:
        self.name, self.dims = name, dims
        self.rule = ROUNDED
        if dims is not None:
            front = sum({1 << dim for dim in dims if dim >= 0})
            self.rule = Rule(ALL_DIMS, front, sum({1 << ~dim for dim in dims if dim < 0}))

    def __repr__(self) -> str:
        if self.dims is None:
            return f"bucket({self.name!r})"
        return f"bucket({self.name!r}, dim={self.dims[0] if len(self.dims) == 1 else self.dims})"


def bucket(name: str, dim: int | Iterable[int] | None = None) -> Bucket:
    """Stands for an argument in the `key` of `autotune`, with its sizes rounded up to powers of two.

    ```python
    @autotune(configs, key=[bucket("x", dim=0), "causal"], dynamic=True)
    ```

    An array also counts by its dtype, its kind of device and whether it is contiguous.

    Args:
        name: The name of an argument that is an array or an integer, or that holds some.
        dim: The dimension of the array to round, or several. The others then count exactly. A
            negative one counts from the end. By default, all are rounded.
    """
    if not isinstance(name, str):
        raise TypeError(
            f'bucket takes the name of an argument, as in key=[bucket("x")], not {type(name).__name__}.'
        )
    if dim is None:
        return Bucket(name, None)
    try:
        dims = tuple(map(operator.index, dim if isinstance(dim, Iterable) else [dim]))
    except TypeError:
        raise TypeError(f"dim must be an integer or a list of integers, not {dim!r}.") from None
    if not dims or not all(-64 <= each < 64 for each in dims):
        raise ValueError(f"dim must name at least one dimension, from -64 to 63, not {dim!r}.")
    return Bucket(name, dims)


def order_of(shape: Sequence[int], strides: Sequence[int]) -> str:
    """Says what stays true of an array's strides, in elements, while its sizes change."""
    is_contiguous, expected, adjacent = True, 1, None
    for dim in reversed(range(len(shape))):
        if shape[dim] > 1:
            is_contiguous &= strides[dim] == expected
            if adjacent is None and strides[dim] == 1:
                adjacent = dim
        expected *= shape[dim]
    if is_contiguous or not expected:
        return "contiguous"
    return "strided" if adjacent is None else f"strided except in dim{adjacent}"


def _bucket_of(size: int) -> str:
    bound = 1 << (abs(size) - 1).bit_length() if size else 0
    return f">=-{bound}" if size < 0 else f"<={bound}"
