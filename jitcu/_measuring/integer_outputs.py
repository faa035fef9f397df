"""Tells an integer output that is right already from an input, which may be an index or a divisor."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from jitcu._measuring.stopwatch import Work

_Run = Callable[[Work], object]  # restores the arrays, and makes a call
_NUMPY_WRITE = r"(assignment destination|output array) is read-only"


def may_write(run: _Run, call: Work, array: Any) -> bool:
    """Tells whether a call counts an array as written, without changing what it may read there."""
    if isinstance(array, numpy.ndarray):
        return _error_if_read_only(run, call, array) is not None
    if not isinstance(array, torch.Tensor):
        return False
    if array.is_inference():  # it has no version
        return surely_writes(run, call, array)
    version = array._version
    run(call)
    return bool(array._version != version)


def surely_writes(run: _Run, call: Work, array: Any) -> bool:
    """Tells whether NumPy or torch itself writes the array. Unlike jitcu, they do so only if asked."""
    if isinstance(array, numpy.ndarray):
        return bool(re.search(_NUMPY_WRITE, _error_if_read_only(run, call, array) or ""))
    # Before torch 2.6, a compiled function that meets a dispatch mode may stay uncompiled for good.
    if not isinstance(array, torch.Tensor) or not hasattr(torch.compiler, "set_stance"):
        return False
    watch = _Writes(array)

    def watched() -> None:
        with torch.compiler.set_stance("force_eager"), watch:
            call()

    with contextlib.suppress(Exception):
        run(watched)
    return watch.is_written


def overlap(first: Any, second: Any) -> bool:
    """Tells whether the ranges of addresses that two tensors span have a byte in common."""
    (start, end), (other_start, other_end) = _span(first), _span(second)
    return start < other_end and other_start < end


def _span(tensor: Any) -> tuple[int, int]:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    count = 1 + sum((size - 1) * stride for size, stride in steps) if tensor.numel() else 0
    return tensor.data_ptr(), tensor.data_ptr() + count * tensor.itemsize


def _starts_in(part: Any, whole: Any) -> bool:
    """Tells whether one tensor's first element is among another's, and not just between them."""
    offset = part.data_ptr() - whole.data_ptr()
    for stride, size in sorted(zip(whole.stride(), whole.shape, strict=True), reverse=True):
        if step := stride * whole.itemsize:
            offset -= max(0, min(offset // step, size - 1)) * step
    return bool(part.numel() and whole.numel() and offset == 0)


def lowered(bits: Any) -> Any:
    """Returns integers that are as safe an input as these can be, or None if there are no others.

    Each takes the least of its own and its neighbours' values. That keeps the range and any order,
    and no sum grows. If all are alike and above 1, they lose 1.
    """
    rows = bits.reshape(-1, bits.shape[-1])
    least = rows
    for neighbours in torch.cat([rows[:1], rows[:-1]]), torch.cat([rows[1:], rows[-1:]]):
        least = torch.where(neighbours[:, -1:] < least[:, -1:], neighbours, least)
    if torch.equal(least, rows):
        return bits - 1 if rows.shape[1] == 1 and rows[0, 0] > 1 else None
    return least.reshape(bits.shape)


def _error_if_read_only(run: _Run, call: Work, array: numpy.ndarray[Any, Any]) -> str | None:
    try:
        array.flags.writeable = True
    except ValueError:  # its memory is another library's, so the flag could not be restored
        return None
    array.flags.writeable = False
    try:
        with warnings.catch_warnings():  # torch warns of read-only arrays
            warnings.simplefilter("ignore")
            run(call)
    except Exception as error:
        return str(error)
    finally:
        array.flags.writeable = True
    return None


class _Writes(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, array: Any) -> None:
        super().__init__()
        self._array, self.is_written = array, False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.namespace == "aten":  # a custom op may only say that it writes
            written = _written_by(op, args, kwargs or {})
            self.is_written |= any(
                _starts_in(t, self._array) or _starts_in(self._array, t) for t in written
            )
        return op(*args, **(kwargs or {}))


def _written_by(op: Any, args: Any, kwargs: dict[str, Any]) -> Iterator[Any]:
    for place, argument in enumerate(op._schema.arguments):
        value = args[place] if place < len(args) else kwargs.get(argument.name)
        if argument.alias_info and argument.alias_info.is_write and isinstance(value, torch.Tensor):
            yield value
