"""Saves the arrays among a call's arguments, so that it can run many times and leave no trace.

They are reset in place, which preserves aliases, alignment and any address that a candidate holds.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy
import torch

from jitcu._measuring.devices import Place, find_place
from jitcu._measuring.stopwatch import Work
from jitcu_core._interface import dtype_name

_INTEGER_OF_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__")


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

    def reset(self) -> None:
        self.memory.copy_(self.saved)

    def poison(self) -> None:
        self.memory.fill_(-1)  # NaN in every float type

    def nudge(self) -> None:
        self.memory.copy_(_nudged(self.saved))

    def values(self, memory: Any) -> Any:
        return memory.contiguous().view(self.dtype).squeeze(-1)


class Expected(NamedTuple):
    """What the reference left in each array, and what it returned."""

    memories: list[Any]
    returned: object
    outputs: list[_SavedArray]  # the float arrays that it overwrites whole
    only_returns: bool  # it returns its result, and writes to no argument


class Arguments:
    """Leaving the `with` block restores every array, and torch's random state."""

    def __init__(self, named: Mapping[str, object], place: Place) -> None:
        self._place, self._arrays = place, []
        self._given = [pair for key, value in named.items() for pair in arrays_in(value, key)]
        self._reseed = place.keep_random_state()
        place.backend.synchronize()
        for name, array in self._given:
            if not isinstance(array, numpy.ndarray) or array.flags.writeable:
                memory, dtype = _bits_of(array, name)
                self._arrays.append(_SavedArray(name, memory, dtype, memory.clone()))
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

    def reset(self) -> None:
        self._reseed()
        for array in self._changed(self._originals):
            array.reset()
        self._place.backend.synchronize()

    def run(self, call: Work, steps: Iterable[Callable[[], None]] = ()) -> object:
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
        expected = Expected([a.memory.clone() for a in self._arrays], _copy(returned), [], False)

        def ignores(change: Callable[[], None]) -> bool:
            try:
                returned = _copy(self.run(reference, [change]))
                if self._changed(expected.memories):
                    return False
                _assert_close("", returned, expected.returned, 0, 0)
            except Exception:
                return False
            return True

        # An integer may be an index, so only floats are changed. NaN in an input could trip an
        # assert on the device, so a harmless change rules the inputs out first.
        floats = [array for array in self._arrays if array.dtype.is_floating_point]
        outputs = [a for a in floats if a.memory.numel() and ignores(a.nudge) and ignores(a.poison)]
        return expected._replace(outputs=outputs, only_returns=only_returns and not outputs)

    def check(
        self, call: Work, expected: Expected | None, rtol: float | None, atol: float | None
    ) -> str:
        """Makes one call. Returns how it differs from the reference, if there is one, or else ""."""
        if expected is None:
            self.run(call)
            return ""
        # The outputs start as NaN, since they may hold the right answer already.
        returned = self.run(call, [array.poison for array in expected.outputs])
        if returned is None and expected.only_returns:
            return "It returns nothing, and the reference writes to no argument. Make them alike."
        try:
            for array, wanted in zip(self._arrays, expected.memories, strict=True):
                if not torch.equal(array.memory, wanted):
                    got = array.values(array.memory)
                    _assert_close(array.name, got, array.values(wanted), rtol, atol)
            if returned is not None and expected.returned is not None:
                _assert_close("The result", _copy(returned), expected.returned, rtol, atol)
            elif not self._arrays:
                return "There is nothing to compare: no array was passed or returned."
        except AssertionError as error:
            return str(error)
        return ""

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


def _assert_close(name: str, got: Any, wanted: Any, rtol: float | None, atol: float | None) -> None:
    # torch takes no tolerance for 8-bit floats.
    dtypes = [dtype_name(x.dtype) if isinstance(x, torch.Tensor) else "" for x in (got, wanted)]
    if rtol is not None and all(dtype.startswith("float8") for dtype in dtypes):
        got, wanted = got.float(), wanted.float()
    try:
        torch.testing.assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)
    except (AssertionError, TypeError) as error:
        why = " ".join(str(error).split())
        raise AssertionError(f"{name} differs from the reference's. {why}") from None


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
            tensor = torch.from_dlpack(forward.view("int8"))
        else:
            tensor = array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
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


def _copy(value: Any) -> Any:
    """Copies the arrays in a result to torch tensors, since the next call may overwrite them."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if is_array(value):
        memory, dtype = _bits_of(value.copy() if hasattr(value, "strides") else value, "A result")
        return memory.clone(memory_format=torch.contiguous_format).view(dtype).squeeze(-1)
    parts = parts_of(value)
    return value if parts is None else {key: _copy(item) for key, item in parts.items()}
