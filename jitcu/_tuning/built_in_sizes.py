"""Looks for sizes that a dynamic candidate has built in, although its key leaves them open.

Such a candidate serves only calls with the same value of those sizes. Only the sizes that the
function may read are looked for. The search goes by value, so a coincidence costs one more build,
and a size that the function has computed with can be missed.
"""

import contextlib
import functools
import inspect
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jitcu._measuring.arguments import is_array, parts_of
from jitcu._tuning.calls import Call
from jitcu._tuning.config import Config
from jitcu._tuning.keys import is_size, layout_of
from jitcu._tuning.sizes import ALL_DIMS, Rule
from jitcu._tuning.translated import Builder
from jitcu_core import _native

_NUMBER = re.compile(rb"(?<![\w.%])\d{1,19}(?!\d|\.\d*[1-9])")  # a whole one, as also in 601.0f
_MAX_DEPTH, _MAX_ITEMS = 7, 64


class BuiltIn(NamedTuple):
    masks: dict[str, int]  # for each argument, a bit for each size; all bits for its strides too
    has_fixed_grid: bool


class _Read(NamedTuple):
    """An array or an integer in the argument `name`, and its open sizes that may be read."""

    name: str
    value: Any
    dims: list[int]


def open_reads(call: Call, rules: Mapping[str, Rule]) -> list[_Read]:
    """Finds the sizes that the rules mark as read, and that the key does not have exactly."""
    found = []
    for name, rule in rules.items():
        argument = call.named[name]
        if (parts := parts_of(argument)) is not None:
            rule = rule.for_items_of(argument, parts)
        for value in _sizes_in(argument):
            ndim = len(value.shape) if is_array(value) else 1
            if dims := [
                d for d in range(ndim) if rule.is_read(d, ndim) and not rule.keeps(d, ndim)
            ]:
                found.append(_Read(name, value, dims))
    return found


def find_built_in(call: Call, config: Config, rules: Mapping[str, Rule]) -> BuiltIn:
    # A tile language's own builder assumes only alignments, and its host code is full of numbers.
    if isinstance(call.function, Builder) or not (reads := open_reads(call, rules)):
        return BuiltIn({}, False)
    built = call.build(config)
    holdings = _Holdings(config)
    owner = getattr(built.candidate, "__self__", built.candidate)
    holdings.add((built.candidate, owner, _attributes_of(owner, config)), _MAX_DEPTH)
    anywhere = {*holdings.numbers, *holdings.floats, *holdings.launch_sizes}
    for text in (*holdings.names, *_texts_of(built.requests, config)):
        anywhere.update(map(int, _NUMBER.findall(text)))
    tiles = {tile for tile in _sizes_in(dict(config.kwargs)) if is_size(tile) and tile > 1}

    def is_built_in(size: int, itemsize: int = 1) -> bool:
        blocks = {-(-size // tile) for tile in tiles}  # the usual grid
        return (
            abs(size) in anywhere
            or size * itemsize in holdings.numbers | holdings.launch_sizes
            or not blocks.isdisjoint(holdings.numbers)
        )

    def mask_of(value: Any, dims: list[int]) -> int:
        shape, strides = layout_of(value) if is_array(value) else ((int(value),), ())
        itemsize = getattr(value, "itemsize", 1) if is_array(value) else 1
        products = {math.prod(shape), math.prod(shape[:-1]), *map(int, strides)} - {0, 1, *shape}
        if holdings.has_fixed_grid or any(is_built_in(size, itemsize) for size in products):
            return ALL_DIMS
        return sum(1 << dim for dim in dims if is_built_in(shape[dim], itemsize))

    masks: dict[str, int] = {}
    for name, value, dims in reads:
        if mask := mask_of(value, dims):
            masks[name] = masks.get(name, 0) | mask
    return BuiltIn(masks, holdings.has_fixed_grid)


class _Holdings:
    """The numbers that a candidate holds in closures, partials and launches."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.numbers: set[int] = set()
        self.floats: set[float] = set()
        self.launch_sizes: set[int] = set()
        self.names: list[bytes] = []  # of kernels, which may have template arguments
        self.has_fixed_grid = False

    def add(self, value: Any, depth: int) -> None:
        if is_size(value):
            self.numbers.add(abs(int(value)))
        elif isinstance(value, float):
            self.floats.add(value)
        elif is_array(value):
            self.numbers.update(size for size in value.shape if is_size(size))
        elif depth:
            for each in self._held_by(value):
                self.add(each, depth - 1)

    def _held_by(self, value: Any) -> Iterator[Any]:
        if isinstance(value, _native.Launch):
            settings = value._settings
            self.has_fixed_grid |= not callable(settings["grid"])
            self.launch_sizes |= {*settings["block"], settings["shared_bytes"]}
            yield from (value._kernel, settings["grid"])
        elif isinstance(value, _native.Kernel | _native.Function):
            self.names.append(value.__name__.encode())
        elif isinstance(value, functools.partial):
            yield from (value.func, *value.args)
            yield from (v for n, v in value.keywords.items() if not _is_setting(n, v, self._config))
        elif hasattr(value, "__closure__") and hasattr(value, "__code__"):
            yield from value.__defaults__ or ()
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # it is assigned later
                    if not _is_setting(name, cell.cell_contents, self._config):
                        yield cell.cell_contents
        elif isinstance(value, tuple | list | dict) and len(value) <= _MAX_ITEMS:
            yield from list(value.values() if isinstance(value, dict) else value)


def _attributes_of(owner: Any, config: Config) -> list[Any]:
    attributes = {} if inspect.ismodule(owner) else getattr(owner, "__dict__", {})
    return [value for name, value in attributes.items() if not _is_setting(name, value, config)]


def _is_setting(name: str, value: object, config: Config) -> bool:
    """The name alone is not enough, as after BLOCK = min(BLOCK, n)."""
    return name in config.kwargs and (not is_size(value) or value == config.kwargs[name])


def _texts_of(requests: list[Any], config: Config) -> Iterator[bytes]:
    for request in requests:
        yield from (source.data for source in request.sources if not source.is_object)
        yield " ".join([*request.cflags, *(request.functions or ())]).encode(errors="replace")
        for define in request.defines.splitlines():
            name, _, text = define.removeprefix("#define ").partition(" ")
            if not _is_setting(name, int(text) if text.isdecimal() else text, config):
                yield define.encode(errors="replace")


def _sizes_in(value: Any) -> Iterator[Any]:
    """Yields the arrays and the integers in an argument."""
    if is_array(value) or is_size(value):
        yield value
    else:
        for item in (parts_of(value) or {}).values():
            yield from _sizes_in(item)
