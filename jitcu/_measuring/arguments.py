"""Saves the arrays among a call's arguments, so that it can run many times and leave no trace.

They are reset in place, which preserves aliases, alignment and any address that a candidate holds.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy
import torch

from jitcu._measuring.closeness import (
    assert_close,
    differ,
    difference_at_scale,
    is_rounding_error,
    tensors_in,
)
from jitcu._measuring.devices import Place, find_place
from jitcu._measuring.integer_outputs import lowered, may_write, overlap, surely_writes
from jitcu._measuring.reached_arrays import arrays_reached_by
from jitcu._measuring.stopwatch import Work
from jitcu_core._interface import dtype_name

_INTEGER_OF_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_SCRUBBED_BLOCKS = 4
_RESULT = "The result"
_LARGE_BYTES = 16 << 20  # the copy of a smaller array costs next to nothing
_CHECKSUM_ROW = 4096
_DLPACK_MANAGED = 13


def is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__")


def as_tensor(array: Any) -> Any:
    """Returns a torch tensor of the array's own memory."""
    if isinstance(array, torch.Tensor):
        return array
    kind, index = array.__dlpack_device__()
    if kind == _DLPACK_MANAGED:  # which torch's DLPack refuses
        return torch.as_tensor(array, device=torch.device("cuda", index))
    return torch.from_dlpack(array)


def parts_of(value: Any) -> Mapping[Any, Any] | None:
    """Returns the items of a container by index or name, and None for anything else."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, slice | range):
        return {"start": value.start, "stop": value.stop, "step": value.step}
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and not is_array(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def arrays_in(value: object, name: str) -> Iterator[tuple[str, Any]]:
    """Yields each array with its name, also from inside containers."""
    if is_array(value):
        yield name, value
    else:
        for key, item in (parts_of(value) or {}).items():
            yield from arrays_in(item, f"{name}[{key!r}]")


def device_of(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array.device
    if isinstance(array, numpy.ndarray):
        return torch.device("cpu")
    return _bits_of(array, "An argument")[0].device


def place_of(named: Mapping[str, object], backend: str | None) -> Place:
    return find_place(backend, [device_of(array) for _, array in arrays_in(named, "")])


class _SavedArray(NamedTuple):
    name: str
    memory: Any  # the array's own memory, as _bits_of views it
    dtype: Any
    saved: Any
    source: Any  # the array as it was passed

    def reset(self) -> None:
        self.memory.copy_(self.saved)

    def poison(self) -> None:
        self.memory.fill_(-1)  # NaN in every float type

    def nudge(self, pattern: int = 0) -> None:
        """Changes the last bit of every float, or for another `pattern` of a scattered half."""
        nudged = _nudged(self.saved)
        if pattern:
            generator = torch.Generator(nudged.device).manual_seed(pattern)
            chosen = torch.empty_like(nudged, dtype=torch.bool).bernoulli_(generator=generator)
            nudged = torch.where(chosen, nudged, self.saved)
        self.memory.copy_(nudged)

    def values(self, memory: Any) -> Any:
        return memory.contiguous().view(self.dtype).squeeze(-1)


class _UnsavedArray(NamedTuple):
    name: str
    memory: Any
    source: Any
    checksum: Any  # None until a call is trusted not to write it

    def has_changed(self) -> bool:
        return self.checksum is not None and not torch.equal(self.checksum, _checksum(self.memory))


class Expected(NamedTuple):
    """What the reference left in each array, and what it returned."""

    reference: Work
    memories: list[Any]
    returned: object
    spoilers: list[Work]  # these put wrong values in the outputs, which the reference overwrites
    held: list[_SavedArray]  # outputs that are no arguments, such as a buffer in a closure
    only_returns: bool  # it returns its result, and writes to no argument


class Arguments:
    """Leaving the `with` block restores every array, and torch's random state.

    With `defer_large`, large arrays are saved only by `save_all_but`, which must then precede the
    first call of each function.
    """

    def __init__(
        self, named: Mapping[str, object], place: Place, defer_large: bool = False
    ) -> None:
        self._place, self._arrays = place, []
        self._unsaved: list[_UnsavedArray] = []
        self._given = [pair for key, value in named.items() for pair in arrays_in(value, key)]
        self._reseed = place.keep_random_state()
        place.backend.synchronize()
        for name, array in self._given:
            if not _is_writable(array):
                continue
            if defer_large and _is_large_and_dense(memory := _bits_of(array, name)[0]):
                self._unsaved.append(_UnsavedArray(name, memory, array, None))
            else:
                self._arrays.append(_save(name, array))
        self._originals = [array.saved for array in self._arrays]
        place.backend.synchronize()

    def __enter__(self) -> "Arguments":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            self.reset()
        except Exception:
            if error is None:  # else the device is lost, and the first error says how
                raise

    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def save_all_but(self, read_only: Sequence[Any]) -> None:
        """Saves the deferred arrays, except those in `read_only` that overlap no other array."""
        trusted = set(map(id, read_only))
        arrays: list[_SavedArray | _UnsavedArray] = [*self._arrays, *self._unsaved]
        written = [a.memory for a in arrays if id(a.source) not in trusted]
        self._place.backend.synchronize()
        for array in list(self._unsaved):
            # One that has changed stays, so that `changed_unsaved` reports it.
            if any(overlap(array.memory, other) for other in written) and not array.has_changed():
                self._arrays.append(_save(array.name, array.source))
                self._originals.append(self._arrays[-1].saved)
                self._unsaved = [other for other in self._unsaved if other is not array]
        self._unsaved = [
            array._replace(checksum=_checksum(array.memory)) if array.checksum is None else array
            for array in self._unsaved
        ]
        self._place.backend.synchronize()

    def changed_unsaved(self) -> str:
        """Returns the name of a trusted array that was written all the same, or else ""."""
        return next((array.name for array in self._unsaved if array.has_changed()), "")

    def reset(self) -> None:
        self._reseed()
        for array in self._changed(self._originals):
            array.reset()
        self._place.backend.synchronize()

    def run(self, call: Work, steps: Iterable[Work] = ()) -> object:
        """Restores the arrays, runs the steps, and then makes one call."""
        self.reset()
        for step in steps:
            step()
        return self._call_and_wait(call)

    def expect(self, reference: Work) -> Expected:
        """Runs the reference, and finds the arrays whose earlier contents it ignores."""
        returned = self.run(reference)
        is_given = [any(a is b for _, b in self._given) for _, a in arrays_in(returned, "")]
        is_new = not all(is_given) if is_given else returned is not None
        only_returns = is_new and not self._changed(self._originals)
        memories = [array.memory.clone() for array in self._arrays]
        expected = Expected(reference, memories, copy_result(returned), [], [], False)

        def ignores(change: Work) -> bool:
            try:
                returned = copy_result(self.run(reference, [change]))
                return not (self._changed(expected.memories) or differ(returned, expected.returned))
            except Exception:
                return False

        # An integer may be an index, so only floats are changed. NaN in an input could trip an
        # assert on the device, so a harmless change rules the inputs out first.
        floats = [array for array in self._arrays if array.dtype.is_floating_point]
        outputs = [a for a in floats if a.memory.numel() and ignores(a.nudge) and ignores(a.poison)]
        spoilers: list[Work] = [array.poison for array in outputs]
        pairs = zip(self._arrays, memories, strict=True)
        unchanged = [array for array, memory in pairs if torch.equal(array.saved, memory)]
        others = [
            a for a in unchanged if a.dtype.is_floating_point and not any(a is o for o in outputs)
        ]

        def spoiler(array: _SavedArray, other: Any) -> Work | None:
            spoil = self._partial_spoiler(array, reference, other)
            return spoil if spoil and ignores(spoil) else None

        # A jitcu function counts every array that is not const as written, and an invented integer
        # in an input could crash it. So such an array must first show that it is an output.
        integers = [a for a in unchanged if not a.dtype.is_floating_point and a.memory.numel()]
        doubted = [array for array in integers if may_write(self.run, reference, array.source)]
        is_sole = len(doubted) == 1 and len(unchanged) == len(memories) and not (outputs or is_new)
        for array in doubted:
            gentle = lowered(array.saved)
            is_output = is_sole or (gentle is not None and spoiler(array, gentle))
            if is_output or surely_writes(self.run, reference, array.source):
                others.append(array)
        spoilers += filter(None, (spoiler(array, _wrong_values(array)) for array in others))
        return expected._replace(
            spoilers=spoilers,
            held=self._held_outputs(reference, returned) if is_new else [],
            only_returns=only_returns and not spoilers,
        )

    def _partial_spoiler(self, array: _SavedArray, reference: Work, other: Any) -> Work | None:
        """Gives `other` to the elements that the reference writes, in an array that is right already."""
        try:
            self.run(reference, [functools.partial(array.memory.copy_, other)])
        except Exception:
            return None
        written = ((array.memory == array.saved).all(-1) & (other != array.saved).any(-1))[
            ..., None
        ]
        if not written.any():
            return None
        return functools.partial(array.memory.copy_, torch.where(written, other, array.saved))

    def _held_outputs(self, reference: Work, returned: object) -> list[_SavedArray]:
        """Finds the float buffers that the reference overwrites and returns at every call."""
        held = []
        pairs = zip(arrays_in(returned, ""), arrays_in(self.run(reference), ""), strict=False)
        for (name, first), (_, second) in pairs:
            if first is not second or any(first is given for _, given in self._given):
                continue
            if not _is_writable(first):
                continue
            with contextlib.suppress(TypeError):  # it is not dense
                array = _save(name, first)
                if array.dtype.is_floating_point:
                    try:
                        self.run(reference, [array.nudge])
                        if torch.equal(array.memory, array.saved):
                            held.append(array)
                    finally:
                        array.reset()
        return held

    def check(
        self, call: Work, expected: Expected | None, rtol: float | None, atol: float | None
    ) -> str:
        """Makes one call. Returns how it differs from the reference, if there is one, or else ""."""
        if expected is None:
            self.run(call)
            return ""
        starts: list[Any] = []

        def prepare() -> None:
            starts.extend(array.memory.clone() for array in self._arrays)
            _scrub_free_memory(expected.returned)

        # The outputs start wrong, since they may hold the right answer already.
        spoilers = [*expected.spoilers, *(array.poison for array in expected.held)]
        try:
            returned = copy_result(self.run(call, [*spoilers, prepare]))
        finally:
            for array in expected.held:
                array.reset()
        if returned is None and expected.only_returns:
            return "It returns nothing, and the reference writes to no argument. Make them alike."
        compared: list[tuple[str, Any, Any]] = []
        try:
            for array, start, wanted in zip(self._arrays, starts, expected.memories, strict=True):
                if not torch.equal(array.memory, wanted):
                    compared.append((array.name, array.values(array.memory), array.values(wanted)))
                    assert_close(*compared[-1], rtol, atol)
                    if torch.equal(array.memory, start) and differ(*compared[-1][1:]):
                        return f"{array.name} is left as it was, and the reference writes it."
            if returned is not None and expected.returned is not None:
                compared.append((_RESULT, returned, expected.returned))
                assert_close(*compared[-1], rtol, atol)
            elif not self._arrays:
                return "There is nothing to compare: no array was passed or returned."
        except AssertionError as error:
            return str(error)
        return self._difference_at_scale(compared, expected, is_default=rtol is None)

    def _difference_at_scale(
        self, compared: list[tuple[str, Any, Any]], expected: Expected, is_default: bool
    ) -> str:
        doubts = [
            (name, index, got, wanted, why)
            for name, *results in compared
            for index, (got, wanted) in enumerate(zip(*map(tensors_in, results), strict=False))
            if (why := difference_at_scale(got, wanted, is_default))
        ]
        if not doubts:
            return ""
        # Where the true result is near zero, the reference's own rounding error gives no scale.
        inputs = [*self._arrays, *self._hidden_inputs(expected.reference)]
        floats = [array for array in inputs if array.dtype.is_floating_point]
        wide = [array for array in floats if array.dtype.itemsize >= 4]
        for arrays, pattern in ((wide, 0), (wide, 1), (wide, 2), (floats, 3), (floats, 4)):
            nudged = self._results_of_nudged_inputs(expected.reference, arrays, pattern)
            doubts = [
                (name, index, got, wanted, why)
                for name, index, got, wanted, why in doubts
                if index >= len(nudged.get(name, []))
                or not is_rounding_error(got, wanted, nudged[name][index], arrays is wide)
            ]
            if not doubts:
                return ""
        return (
            f"{doubts[0][0]} differs from the reference's. {doubts[0][-1]} If those are only the "
            "rounding error of a sum that cancels, pass the sum's inputs as arguments."
        )

    def _hidden_inputs(self, reference: Work) -> list[_SavedArray]:
        """Saves the arrays that the reference has at hand, as in its closure, and is not passed."""
        saved = []
        for array in arrays_reached_by(
            reference, lambda value: [a for _, a in arrays_in(value, "")]
        ):
            if _is_writable(array) and not any(array is given for _, given in self._given):
                with contextlib.suppress(TypeError, MemoryError, RuntimeError):
                    saved.append(_save("", array))
        return [a for a in saved if not any(overlap(a.memory, b.memory) for b in self._arrays)]

    def _results_of_nudged_inputs(
        self, reference: Work, arrays: list[_SavedArray], pattern: int
    ) -> dict[str, list[Any]]:
        """Runs the reference with the last bit of these floats changed, and undoes its writes."""
        kept = [array.memory.clone() for array in self._arrays]
        try:
            nudges = [functools.partial(array.nudge, pattern) for array in arrays]
            returned = copy_result(self.run(reference, nudges))
            results = {array.name: [array.values(array.memory.clone())] for array in self._arrays}
            return results | {_RESULT: list(tensors_in(returned))}
        except Exception:
            return {}
        finally:
            for array in arrays:
                array.reset()
            for array, memory in zip(self._arrays, kept, strict=True):
                array.memory.copy_(memory)

    def resets_between(self, call: Work) -> list[Work]:
        """Returns the resets that make each call see what the first did. One call was just made.

        A float array needs no reset if the call overwrites a small change to what it wrote there.
        """
        written = [(array, array.memory.clone()) for array in self._changed(self._originals)]
        for array, memory in written:
            if array.dtype.is_floating_point:
                array.memory.copy_(torch.where(memory == array.saved, memory, _nudged(memory)))
            else:  # a counter that is left to grow could send the very next call out of bounds
                array.reset()
        self._call_and_wait(call)
        return [
            array.reset
            for array, memory in written
            if not (array.dtype.is_floating_point and torch.equal(array.memory, memory))
        ]

    def _call_and_wait(self, call: Work) -> object:
        self._place.backend.synchronize()
        returned = call()
        self._place.backend.synchronize()
        return returned

    def _changed(self, memories: list[Any]) -> list[_SavedArray]:
        self._place.backend.synchronize()
        pairs = zip(self._arrays, memories, strict=True)
        return [array for array, memory in pairs if not torch.equal(array.memory, memory)]


def _nudged(bits: Any) -> Any:
    """Returns each float's neighbour toward zero, and for a zero the smallest float above it."""
    return (bits - 1).masked_fill_(bits << 1 == 0, 1)


def _wrong_values(array: _SavedArray) -> Any:
    if array.dtype.is_floating_point:
        return _nudged(array.saved)
    other = torch.zeros_like(array.saved)  # 0 and 1 are the safest of indexes
    other[..., 0] = ~array.saved.bool().any(-1)
    return other


def _is_writable(array: Any) -> bool:
    """torch has no flag for a tensor that lies in a read-only file, and a write to it is fatal."""
    if isinstance(array, numpy.ndarray):
        return bool(array.flags.writeable)
    if not isinstance(array, torch.Tensor) or not array.is_cpu:
        return True
    with contextlib.suppress(RuntimeError, OSError):  # it has no storage, or there is no /proc
        storage = array.untyped_storage()
        if not storage.resizable():  # else torch allocated it
            with open("/proc/self/maps", "rb") as maps:
                for span, permissions, *_ in map(bytes.split, maps):
                    start, end = (int(address, 16) for address in span.split(b"-"))
                    if start <= storage.data_ptr() < end:
                        return b"w" in permissions
    return True


def _save(name: str, array: Any) -> _SavedArray:
    memory, dtype = _bits_of(array, name)
    return _SavedArray(name, memory, dtype, memory.clone(), array)


def _is_large_and_dense(memory: Any) -> bool:
    order = sorted(range(memory.ndim), key=memory.stride, reverse=True)
    return bool(memory.nbytes >= _LARGE_BYTES and memory.permute(order).is_contiguous())


def _checksum(memory: Any) -> Any:
    """Sums a dense array's bits by rows and by columns, so that moving an element shows too.

    The sums wrap around in the array's own type, since torch would copy it to widen it.
    """
    flat = memory.as_strided((memory.numel(),), (1,))
    whole = len(flat) - len(flat) % _CHECKSUM_ROW
    rows = flat[:whole].view(-1, _CHECKSUM_ROW)
    return torch.cat([rows.sum(0, dtype=flat.dtype), rows.sum(1, dtype=flat.dtype), flat[whole:]])


def _scrub_free_memory(result: object) -> None:
    """Overwrites the blocks that `empty` would return next, which may hold an earlier result."""
    for tensor in tensors_in(result):
        size, blocks = tensor.nbytes, list[Any]()
        with contextlib.suppress(MemoryError, RuntimeError):
            for _ in range(_SCRUBBED_BLOCKS):
                blocks.append(torch.full((size,), -1, dtype=torch.int8, device=tensor.device))
                if tensor.device.type == "cpu":
                    blocks.append(numpy.full(size, -1, numpy.int8))


def _bits_of(array: Any, name: str) -> tuple[Any, Any]:
    """Returns a view of the array's memory as integers, and the array's dtype for torch.

    An added last dimension holds each element's bits. Autograd does not see the view, and a
    broadcast element appears in it only once.
    """
    try:
        # NumPy and CuPy, some of whose dtypes and strides torch lacks.
        if hasattr(array, "strides"):
            dtype = getattr(torch, dtype_name(array.dtype), torch.uint8)
            forward = array[(*(slice(None, None, -1 if s < 0 else 1) for s in array.strides), None)]
            tensor = as_tensor(forward.view("int8"))
        else:
            tensor = as_tensor(array)
            dtype, size = tensor.dtype, tensor.itemsize
            if tensor.is_nested or tensor.untyped_storage().device.type == "meta":
                raise TypeError("it is nested, or has no data")
            tensor = torch.empty(0, dtype=torch.int8, device=tensor.device).set_(
                tensor.untyped_storage(),
                tensor.storage_offset() * size,
                (*tensor.shape, size),
                (*(stride * size for stride in tensor.stride()), 1),
            )
    except Exception as error:
        raise TypeError(
            f"{name} cannot be saved and reset between runs ({error}). Pass a dense array with "
            "memory of its own."
        ) from error
    if dtype.itemsize in _INTEGER_OF_SIZE and not tensor.data_ptr() % dtype.itemsize:
        with contextlib.suppress(RuntimeError):  # strides that are no whole elements
            tensor = tensor.view(_INTEGER_OF_SIZE[dtype.itemsize])
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())], dtype


def copy_result(value: Any) -> Any:
    """Copies the arrays in a result to torch tensors, since the next call may overwrite them."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if is_array(value):
        memory, dtype = _bits_of(value.copy() if hasattr(value, "strides") else value, "A result")
        return memory.clone(memory_format=torch.contiguous_format).view(dtype).squeeze(-1)
    parts = parts_of(value)
    return value if parts is None else {key: copy_result(item) for key, item in parts.items()}
