"""The ways to make a layout."""

import math
import sys
from typing import Any

from jitcu.layout._layout import IntTuple, Layout, as_int_tuple, as_shape, join, notation, size
from jitcu.layout._library import library


def make_layout(
    shape: IntTuple | Layout, stride: IntTuple | Layout = None, *more: Layout
) -> Layout:
    """Returns a layout of that shape, which is column-major unless a stride is given.

    Given layouts, as in `make_layout(a, b)`, it returns the layout that has them as its modes.
    """
    if isinstance(shape, Layout):
        return join([shape] if stride is None and not more else [shape, stride, *more])
    if more:
        raise TypeError("make_layout takes a shape and a stride. Write each as one tuple.")
    return Layout(shape, compact(as_shape(shape)) if stride is None else stride)


def make_ordered_layout(shape: IntTuple, order: IntTuple) -> Layout:
    """Returns a compact layout whose strides grow as `order` does, so `(1, 0)` is row-major."""
    shape, order = as_shape(shape), as_int_tuple(order, "An order")
    if not library.weakly_congruent(order, shape):
        raise ValueError(
            f"The order {notation(order)} is not nested as the shape {notation(shape)} is."
        )

    def sizes(part: IntTuple, place: IntTuple) -> list[tuple[int, int]]:
        if isinstance(place, int):
            return [(place, size(part))]
        return [item for pair in zip(part, place, strict=True) for item in sizes(*pair)]

    def strides(part: IntTuple, place: IntTuple) -> IntTuple:
        if isinstance(place, int):
            return compact(part, math.prod(n for other, n in sizes(shape, order) if other < place))
        return tuple(map(strides, part, place))

    return Layout(shape, strides(shape, order))


def from_torch(tensor: Any) -> Layout:
    """Returns the layout of a torch tensor, in elements from its `data_ptr()`.

    A scalar gives `1:0`. A sparse, nested or empty tensor raises `ValueError`.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(tensor, torch.Tensor):
        raise TypeError(
            f"from_torch takes a torch tensor, not {type(tensor).__name__}. For another array, "
            "use make_layout with its strides in elements."
        )
    if tensor.layout != torch.strided or tensor.is_nested:
        raise ValueError("A sparse or nested tensor has no strides. Make it dense first.")
    return Layout(tensor.shape, tensor.stride()) if tensor.dim() else Layout(1, 0)


def compact(shape: IntTuple, first: int = 1) -> IntTuple:
    """Returns column-major strides. CuTe gives every extent of 1 the stride 0, unlike the library."""
    strides = library.prefix_product(shape, first)
    return library.zip_transform(shape, strides, lambda extent, step: 0 if extent == 1 else step)
