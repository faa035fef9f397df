"""Tensors: real memory, read and written through a layout."""

import dataclasses
import numbers
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, final

from jitcu.layout._layout import (
    IntTuple,
    Layout,
    Shaped,
    all_offsets,
    checked,
    cosize,
    library_swizzle,
    mode_sizes,
    notation,
    pairs,
    size,
    swizzled,
    unswizzled,
)
from jitcu.layout._make import from_torch, make_layout
from jitcu.layout._slicing import Coordinate, as_coordinate, slice_and_offset
from jitcu.layout._value import (
    TensorValue,
    as_bytes,
    by_index,
    checked_dtype,
    common_shape,
    gathered,
    kind_of,
    spread,
    type_name,
)

if TYPE_CHECKING:
    import torch

_MEMORY_SPACES = ("gmem", "smem", "rmem", "tmem", "generic")
_MOST_ELEMENTS = 1 << 28  # at once, since each takes an offset of 8 bytes


@final
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Tensor(Shaped):
    """Memory seen through a layout. Make one with `make_tensor` or `make_fragment_like`.

    `tensor[i, j]` is one element, as a Python number. With `None` or `:` for some modes, it is a
    tensor of those modes on the same memory. You can assign to either. A coordinate outside the
    shape raises `IndexError`, and so does reading or writing an element outside the memory.

    Attributes:
        memspace: The kind of memory that it stands for, such as `"gmem"`. It is only a label.
    """

    # An element lies at _start + swizzle(_inner + its offset without the swizzle).
    _memory: "torch.Tensor"
    _layout: Layout
    memspace: str
    _start: int = 0
    _inner: int = 0

    @property
    def shape(self) -> IntTuple:
        """The layout's shape."""
        return self._layout.shape

    @property
    def stride(self) -> IntTuple:
        """The layout's stride."""
        return self._layout.stride

    @property
    def layout(self) -> Layout:
        """The layout. A slice that starts inside a swizzle's pattern has none, and raises `ValueError`."""
        if self._inner:
            raise ValueError(
                f"{self} has an offset inside its swizzle, which a Layout cannot hold. Use its "
                "shape and stride, or the layout of the tensor that it was cut from."
            )
        return self._layout

    @property
    def dtype(self) -> "torch.dtype":
        """The type of the elements."""
        return self._memory.dtype

    def load(self) -> TensorValue:
        """Returns a copy of all the elements."""
        return TensorValue(self.to_torch(), self.shape)

    def to_torch(self) -> "torch.Tensor":
        """Returns a copy of all the elements, with one dimension for each top-level mode."""
        return gathered(self._memory, self._positions(), self)

    def store(self, value: "TensorValue | torch.Tensor | complex") -> None:
        """Writes a `TensorValue`, a number, or a torch tensor that is shaped as `to_torch()` is.

        It converts to this tensor's dtype, but raises `TypeError` where that would drop a fraction.
        Of several elements that share an address, the one with the highest index stays.
        """
        import numpy as np
        import torch

        values = self._as_values(value).to(self._memory.device)
        if not torch.can_cast(values.dtype, self.dtype):
            raise TypeError(
                f"Cannot store {type_name(values.dtype)} in {self}. Convert it with .to({self.dtype})."
            )
        positions, last = np.unique(self._positions()[::-1], return_index=True)
        rows = as_bytes(by_index(values.to(self.dtype)).resolve_conj().resolve_neg())
        as_bytes(self._memory)[positions] = rows[size(self) - 1 - last]

    def __getitem__(self, coordinate: Coordinate) -> Any:
        part, is_element = self._part(coordinate)
        return part.to_torch().item() if is_element else part

    def __iter__(self) -> Iterator[Any]:
        # Python's default would take an element outside the memory for the end.
        return iter(self.load())

    def __setitem__(self, coordinate: Coordinate, value: Any) -> None:
        self._part(coordinate)[0].store(value)

    def __repr__(self) -> str:
        layout = str(unswizzled(self._layout))
        if self._layout.swizzle:
            layout = f"{self._layout.swizzle} o {self._inner} o {layout}"
        return f"tensor<ptr<{type_name(self.dtype)}, {self.memspace}> o {layout}>"

    def _part(self, coordinate: Coordinate) -> tuple["Tensor", bool]:
        """Returns the slice, and whether the coordinate names a single element."""
        kept, offset = slice_and_offset(self._layout, as_coordinate(coordinate))
        swizzle, offset = self._layout.swizzle, self._inner + offset
        # A swizzle repeats itself, so whole periods can move the start instead.
        inner = offset % (1 << swizzle.bits + swizzle.base + abs(swizzle.shift)) if swizzle else 0
        layout = swizzled(kept or Layout(1, 0), swizzle)
        start = self._start + offset - inner
        return Tensor(self._memory, layout, self.memspace, start, inner), kept is None

    def _positions(self) -> Any:
        """Returns where in the memory each index lies, as a NumPy array."""
        if size(self) > _MOST_ELEMENTS or cosize(self._layout) >= 1 << 62:
            raise ValueError(
                f"{self} is too large to read or write at once: the limits are {_MOST_ELEMENTS:,} "
                "elements and offsets of 62 bits. Take a part of it with local_tile."
            )
        offsets = self._inner + all_offsets(self._layout)
        if self._layout.swizzle:
            offsets = library_swizzle(self._layout.swizzle)(offsets)
        positions = self._start + offsets
        outside = (positions < 0) | (positions >= len(self._memory))
        if outside.any():
            index = int(outside.argmax())
            raise IndexError(
                f"Element {index} of {self} lies at offset {positions[index]}, outside its memory of "
                f"{len(self._memory)} elements, so a kernel would need a predicate there. Index the "
                "elements that lie inside, or pad the array to whole tiles."
            )
        return positions

    def _as_number(self, value: Any) -> "torch.Tensor":
        """In this dtype where it fits, since torch's default would round a double."""
        import torch

        if not isinstance(value, int) or isinstance(value, bool):
            own = torch.tensor(value).dtype
            return torch.tensor(value, dtype=self.dtype if torch.can_cast(own, self.dtype) else own)
        if self.dtype.is_floating_point or self.dtype.is_complex:
            return torch.tensor(float(value), dtype=self.dtype)
        dtype = torch.int64 if self.dtype == torch.bool else self.dtype
        if not torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max:
            raise OverflowError(f"{value} is out of range for {self}.")
        return torch.tensor(value, dtype=dtype)

    def _as_values(self, value: Any) -> "torch.Tensor":
        import numpy as np
        import torch

        sizes = mode_sizes(self)
        if isinstance(value, TensorValue):
            if mode_sizes(common_shape(self.shape, value.shape)) == sizes:
                return spread(value, self.shape)
        elif isinstance(value, torch.Tensor):
            if value.shape == sizes or not value.dim():
                return value.detach().expand(sizes)
        elif isinstance(value, numbers.Complex | np.bool_):
            return self._as_number(value.item() if isinstance(value, np.generic) else value).expand(
                sizes
            )
        else:
            hint = " Use its load()." if isinstance(value, Tensor) else ""
            raise TypeError(
                "A tensor stores a TensorValue, a torch tensor or a number, not "
                f"{type(value).__name__}.{hint}"
            )
        raise ValueError(
            f"Cannot store the shape {notation(value.shape)} in {self}. Its modes have the sizes {sizes}."
        )


def make_tensor(array: Any, layout: Layout | IntTuple = None, memspace: str = "gmem") -> Tensor:
    """Returns a tensor on the memory of a torch tensor or a NumPy array, which it shares.

    The default layout is the array's own. Another layout, or a shape for a column-major one, counts
    its offsets from the array's first element, and raises `ValueError` if it reaches past the last.
    `memspace` is one of `"gmem"`, `"smem"`, `"rmem"`, `"tmem"` and `"generic"`.
    """
    import numpy as np
    import torch

    if memspace not in _MEMORY_SPACES:
        raise ValueError(f"memspace must be one of {', '.join(_MEMORY_SPACES)}, not {memspace!r}.")
    if isinstance(array, np.ndarray):
        if not array.flags.writeable:
            raise ValueError("The array is read-only, and a tensor can be written. Pass a copy.")
        array = torch.from_numpy(array)
    if not isinstance(array, torch.Tensor):
        raise TypeError(
            f"make_tensor takes a torch tensor or a NumPy array, not {kind_of(array)}. For a "
            "tensor with memory of its own, use make_fragment_like(layout, dtype)."
        )
    own = from_torch(array)
    if array.is_conj() or array.is_neg() or array.is_quantized:
        raise ValueError(
            "The memory of a conjugated, negated or quantized view does not hold its values. Pass "
            "its clone(), or its dequantize()."
        )
    if not isinstance(layout, Layout):
        layout = own if layout is None else make_layout(layout)
    goes_back = any(extent > 1 and stride < 0 for extent, stride in pairs(layout))
    if goes_back or cosize(layout) > cosize(own):
        raise ValueError(
            f"{layout} reaches outside the array's memory, which has the offsets 0 to "
            f"{cosize(own) - 1}. Use a larger array, and no negative stride."
        )
    return Tensor(array.detach().as_strided((cosize(own),), (1,)), layout, memspace)


def new_fragment(layout: Layout, like: Layout | Tensor | TensorValue, dtype: object) -> Tensor:
    """Returns a tensor of zeros, by default of the dtype and on the device of `like`."""
    import torch

    model = torch.empty(0)
    if not isinstance(like, Layout):
        model = like._memory if isinstance(like, Tensor) else like._values
    chosen = model.dtype if dtype is None else checked_dtype(dtype)
    return Tensor(model.new_zeros(cosize(layout), dtype=chosen), layout, "rmem")


LayoutOrTensor = TypeVar("LayoutOrTensor", Layout, Tensor)


def rearranged(value: LayoutOrTensor, change: Callable[[Layout], Layout]) -> LayoutOrTensor:
    """Applies `change` to a layout, or to a tensor's layout to give a tensor on the same memory."""
    if not isinstance(value, Tensor):
        return change(checked(value))
    return Tensor(value._memory, change(value._layout), value.memspace, value._start, value._inner)
