"""print_from, whose output has the form of jitcu/print.h's."""

from collections.abc import Callable, Sequence
from typing import Any

import cutlass
from cutlass import Boolean, Float32, Float64, Int64, Numeric, Uint64, cute

from jitcu_cuda.cutedsl._place import block_index, device_module, thread_index

# The GPU's buffer for printf is small and drops its oldest text, so a large tensor shows its edges.
_MOST_ITEMS, _EDGE_ITEMS = 1024, 4


def print_value(value: Any, tid: Any, bid: Any) -> None:
    on_device = device_module("print_from()") is not None
    for name, index in (("tid", tid), ("bid", bid)):
        if not cute.is_integer(index):
            raise TypeError(f"{name} must be one integer, a linear index, not {index!r}.")
    if on_device:
        is_chosen = (thread_index() == tid) & (block_index() == bid)
        cutlass.if_generate(is_chosen, lambda: _show(value))
    else:
        _show(value)


def _show(value: Any) -> None:
    if isinstance(value, cute.TensorSSA):
        cute.printf("TensorSSA {}", value.shape)
        # A loop cannot index registers, so the values go to local memory.
        values = value.to(Float32) if value.dtype.is_float and value.dtype.width < 16 else value
        tensor = cute.make_rmem_tensor(values.shape, values.dtype)
        tensor.store(values)
        _table(tensor)
    elif isinstance(value, cutlass.Vector) and len(value.shape) == 1:
        _show(cute.TensorSSA.from_vector(value, dtype=value.dtype))
    elif isinstance(value, cute.Tensor):
        cute.printf("Tensor {}", value.layout)
        _table(value)
    elif _holds_a_table(value):
        for item in value:
            _show(item)
    else:
        _item(value, padded=False)
        _text("\n")


def _holds_a_table(value: Any) -> bool:
    tables = (cute.TensorSSA, cutlass.Vector, cute.Tensor)
    return isinstance(value, tuple | list) and any(
        isinstance(item, tables) or _holds_a_table(item) for item in value
    )


def _text(text: str) -> None:
    # cute.printf has no escape for braces.
    braces = [cutlass.Int32(ord(letter)) for letter in text if letter in "{}"]
    cute.printf(text.translate({37: "%%", 123: "%c", 125: "%c"}), *braces, end="")


def _item(value: Any, padded: bool) -> None:
    if isinstance(value, str) or value is None:
        _text(str(value))
        return
    if isinstance(value, int) and not isinstance(value, bool):
        _text(f" {value:6}" if padded else str(value))
        return
    if isinstance(value, float):
        _text(f"{value:.16g}")
        return
    if isinstance(value, list) or _holds_more_than_indices(value):
        _text("(")
        for index, item in enumerate(value):
            if index:
                _text(",")
            _item(item, padded=False)
        _text(")")
        return
    if isinstance(value, bool) or cute.is_integer(value):
        value = cutlass.as_numeric(value)
    if not isinstance(value, Numeric):  # a layout, a coordinate, a pointer
        cute.printf(" {}" if padded else "{}", value, end="")
    elif value.dtype is Boolean:
        yes, no = ("   true", "  false") if padded else ("true", "false")
        cutlass.if_generate(value, lambda: _text(yes), lambda: _text(no))
    elif value.dtype.is_float:
        alone = "%.16g" if value.dtype is Float64 else "%.7g"
        wide = value if value.dtype is Float64 else value.to(Float32).to(Float64)
        cute.printf(" %10.5g" if padded else alone, wide, end="")
    else:
        form, wide = ("lld", value.to(Int64)) if value.signed else ("llu", value.to(Uint64))
        cute.printf(f" %6{form}" if padded else f"%{form}", wide, end="")


def _holds_more_than_indices(value: Any) -> bool:
    """cute.printf takes a tuple only as a coordinate or a tile."""
    others = (str, float, bool, cutlass.Float, Boolean)
    return isinstance(value, tuple) and any(
        isinstance(item, others) or _holds_more_than_indices(item) for item in value
    )


def _table(tensor: cute.Tensor) -> None:
    """Prints the last mode as a line, and the last two as a table."""
    shape = tensor.shape
    modes = shape if isinstance(shape, tuple) else (shape,)
    if not modes:
        _item(tensor[0], padded=True)
        _text("\n")
        return
    sizes = [cutlass.as_numeric(cute.size(mode)) for mode in modes]
    count = Int64(1)
    for size in sizes:
        count *= Int64(size)

    def read(place: Sequence[Any]) -> Any:
        return tensor[tuple(place) if isinstance(shape, tuple) else place[0]]

    cutlass.if_generate(count > 0, lambda: _mode(read, sizes, (), count > _MOST_ITEMS))


def _mode(
    read: Callable[[Sequence[Any]], Any], sizes: Sequence[Any], place: tuple[Any, ...], cut: Boolean
) -> None:
    """Prints what lies at `place`, which holds the indices of the modes before this one."""
    size, is_last = sizes[len(place)], len(place) == len(sizes) - 1
    if place and len(place) == len(sizes) - 2:
        cute.printf(f"[{'%lld, ' * len(place)}:, :]", *map(Int64, place))
    has_gap = cut & (size > 2 * _EDGE_ITEMS)
    skipped = size.dtype(cutlass.select_(has_gap, size - 2 * _EDGE_ITEMS, size.dtype(0)))
    rolled = cutlass.LoopUnroll(disable=True)
    for step in cutlass.for_generate(size.dtype(0), size - skipped, size.dtype(1), unroll=rolled):
        cutlass.if_generate(
            has_gap & (step == _EDGE_ITEMS), lambda: _text(" ..." if is_last else " ...\n")
        )
        here = (*place, size.dtype(cutlass.select_(step < _EDGE_ITEMS, step, step + skipped)))
        if is_last:
            _item(read(here), padded=True)
        else:
            _mode(read, sizes, here, cut)
        cutlass.yield_out()
    if is_last:
        _text("\n")
