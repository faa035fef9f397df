"""Turns arguments and settings into keys: text for tuning files, and quick keys for dicts."""

import contextlib
import enum
import functools
import json
import math
import numbers
import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy
import torch

from jitcu._measuring.arguments import as_tensor, device_of, is_array, parts_of
from jitcu._tuning.sizes import EXACT, Bucket, Rule, order_of
from jitcu_core._interface import dtype_name

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_DTYPES = (torch.dtype, numpy.dtype)


def as_json(value: Any, what: str) -> Any:
    """Describes an array by its shape, strides, dtype and device, and anything else by its value."""
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, numpy.generic) and value.dtype.kind in "biuU":
        return value.item()
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, _DTYPES):
        return dtype_name(value)
    if is_array(value):
        return _array_text(value)
    if isinstance(value, list | tuple):
        return [as_json(item, what) for item in value]
    if (parts := parts_of(value)) is not None:
        return {str(key): as_json(item, what) for key, item in parts.items()}
    if isinstance(value, Bucket):
        raise TypeError(f"{what} holds {value!r}, which works only in a list, as key=[{value!r}].")
    if isinstance(value, Set):
        return sorted((as_json(item, what) for item in value), key=text_of)
    if isinstance(getattr(value, "__qualname__", None), str):  # a class or a function
        return value.__qualname__
    if _ADDRESS.search(repr(value)):
        raise TypeError(
            f"{what} is {value!r}, which another process could not recognize. Use a number, a "
            "string, or an object whose repr shows its value."
        )
    return repr(value)


def captured_values(function: Any) -> list[Any]:
    """Returns the plain values that a closure or a partial has given a function."""
    values: list[Any] = []
    while isinstance(function, functools.partial):
        values += [*function.args, *function.keywords.items()]
        function = function.func
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # it is assigned later
            values.append(cell.cell_contents)
    return plain_values(values)


def plain_values(values: list[Any]) -> list[Any]:
    return [as_json(value, "") for value in values if _is_plain(value)]


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, (str, numbers.Real, enum.Enum, *_DTYPES))


def text_of(data: Any) -> str:
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def hashable(key: Any) -> Any:
    """Turns a key function's result into a dict key that is valid in this process only."""
    if isinstance(key, tuple | list):
        return None, *map(hashable, key)
    if key is None or isinstance(key, int | float | str | torch.dtype):
        return key
    return describe(key) if is_array(key) else (text_of(as_json(key, "The key")), None)


def specialization(value: Any, rule: Rule = EXACT) -> Any:
    """Returns what a candidate may depend on: `as_json`, with floats and other objects by type."""
    if isinstance(value, list | tuple):
        return [specialization(item, rule) for item in value]
    if (parts := parts_of(value)) is not None:
        return {str(key): specialization(item, rule) for key, item in parts.items()}
    if _is_function(value):
        return value.__name__
    if is_array(value):
        return _array_text(value, rule)
    if rule != EXACT and is_size(value):
        return rule.apply([value])[0]
    return as_json(value, "An argument") if _counts_by_value(value) else f"<{type(value).__name__}>"


def default_key(named: Mapping[str, Any], rule: Rule) -> dict[str, Any]:
    """Returns the key of the arguments that are, or hold, arrays or integers."""
    return {name: specialization(item, rule) for name, item in named.items() if _has_a_size(item)}


def bucketed(value: Any, bucket: Bucket) -> Any:
    """Returns the key of an argument whose sizes are rounded."""
    _check_fit(value, bucket)
    return specialization(value, bucket.rule)


def _check_fit(value: Any, bucket: Bucket) -> None:
    if (parts := parts_of(value)) is not None:
        for item in parts.values():
            if _has_a_size(item) or not _has_a_size(value):
                _check_fit(item, bucket)
    elif is_array(value):
        ndim = len(value.shape)
        if not all(-ndim <= dim < ndim for dim in bucket.dims or ()):
            raise ValueError(f"The key has {bucket!r}, and {bucket.name} has {ndim} dimension(s).")
    elif value is not None and not (is_size(value) and bucket.dims is None):
        wanted = "an array or an integer" if bucket.dims is None else "an array"
        raise TypeError(
            f"The key has {bucket!r}, so {bucket.name} must be {wanted}, not {type(value).__name__}."
        )


def is_size(value: object) -> bool:
    return isinstance(value, int | numpy.integer) and not isinstance(value, bool | enum.Enum)


def _has_a_size(value: Any) -> bool:
    if (parts := parts_of(value)) is not None:
        return any(map(_has_a_size, parts.values()))
    return isinstance(value, numbers.Integral | numpy.bool_) or is_array(value)


def is_fully_specialized(value: Any) -> bool:
    """Tells whether `specialization` keeps everything that `as_json` does."""
    if (parts := parts_of(value)) is not None:
        return all(map(is_fully_specialized, parts.values()))
    return _counts_by_value(value)


def describe(value: Any, rule: Rule = EXACT) -> Any:
    """Is a quick, hashable `specialization` for this process, which adds a device's index."""
    if isinstance(value, torch.Tensor) and value.layout is torch.strided:
        if rule is EXACT:
            return value.shape, value.stride(), value.dtype, value.device
        return _counted_layout(value, rule), value.dtype, value.device
    if hasattr(value, "strides") and is_array(value):
        device = getattr(getattr(value, "device", None), "id", None)
        if rule is EXACT:
            return value.shape, value.strides, value.dtype, device
        return _counted_layout(value, rule), value.dtype, device
    if is_array(value):
        return _array_text(value, rule), device_of(value)
    if (parts := parts_of(value)) is not None:
        rule = rule if rule is EXACT else rule.for_items_of(value, parts)
        return type(value), *((key, describe(item, rule)) for key, item in parts.items())
    if rule is not EXACT and is_size(value):
        counts = rule.is_read(0, 1) and not rule.is_coarse
        return type(value), rule.apply([value]), counts and rule.alignment_of(int(value), 1)
    if _is_function(value):  # by its code, so that a lambda made anew for each call is the same
        return getattr(value, "__code__", value)
    return (type(value), value) if _counts_by_value(value) else type(value)


def _is_function(value: object) -> bool:
    return callable(value) and hasattr(value, "__name__") and not isinstance(value, type)


def _counts_by_value(value: object) -> bool:
    types = (str, numbers.Integral, numpy.bool_, enum.Enum, type, torch.device, *_DTYPES)
    return value is None or isinstance(value, types) or is_array(value)


def layout_of(array: Any) -> tuple[Sequence[int], Sequence[int]]:
    """Returns the shape, and the strides in elements. A sparse tensor has none."""
    if hasattr(array, "strides"):
        return array.shape, [stride // (array.itemsize or 1) for stride in array.strides]
    array = as_tensor(array)
    return array.shape, array.stride() if array.layout is torch.strided else []


def _counted_layout(array: Any, rule: Rule) -> tuple[Sequence[int | str], str]:
    shape, strides = layout_of(array)
    if rule == EXACT:
        return tuple(shape), f"strides [{','.join(map(str, strides))}]"
    order = order_of(shape, strides) if len(strides) == len(shape) else "sparse"
    for dim, stride in enumerate(strides):
        if rule.is_read(dim, len(shape)):
            order += f" {rule.alignment_of(shape[dim], stride)}"
    return rule.apply(shape), order


def _array_text(array: Any, rule: Rule = EXACT) -> str:
    device = device_of(array).type
    if not hasattr(array, "strides"):
        array = as_tensor(array)
    sizes, order = _counted_layout(array, rule)
    return f"{dtype_name(array.dtype)}[{','.join(map(str, sizes))}] {order} on {device}"
