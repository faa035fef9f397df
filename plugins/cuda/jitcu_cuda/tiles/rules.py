"""Turns what a compiler assumed into the rules of rules.h, each with its error message."""

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitcu_cuda.tiles.parameters import Extent, Parameter

# The enum of rules.h.
Check = enum.IntEnum("Check", "EQUALS MULTIPLE AT_MOST SAME OFFSETS DISTINCT APART", start=0)
_Word = tuple[int, int]  # the index of an argument, and of a 64-bit word in it
_RELOAD = "Load it with example_args like these arguments."


class Rule(NamedTuple):
    numbers: list[int]  # a jitcu_rule
    message: str  # %lld stands for the number that broke it


class Rules(list[Rule]):
    """A function's rules. Those about a single parameter come first, since the others rely on them."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        for arg, parameter in enumerate(parameters):
            if parameter.constant is not None:
                text = f"must be {parameter.constant}, the constant that was compiled in. {_RELOAD}"
                self._add(Check.EQUALS, parameter.bits, (arg, 0), text)
            if parameter.alignment > max(parameter.dtype.size, 1):
                text = (
                    f"must be aligned to {parameter.alignment} bytes, as its example was. Pass a "
                    "copy, or load it with a misaligned example."
                )
                self._add(Check.MULTIPLE, parameter.alignment, (arg, 0), text)
            for word, (extent, subject) in enumerate(_extents(parameter), 1):
                self._add_extent(extent, (arg, word), subject)

    def same_as_size(self, arg: int, word: int, other: int, other_word: int) -> None:
        extent, subject = list(_extents(self.parameters[arg]))[word - 1]
        text = (
            f"{subject}, which must equal the size of {self.parameters[other].name} in dimension "
            f"{other_word - 1}."
        )
        self._add(Check.SAME, extent.divisor, (arg, word), text, (other, other_word))

    def narrow_offsets(self, arg: int, dims: Sequence[int]) -> None:
        text = "spans %lld elements, too many for its 32-bit offsets. Load it with 64-bit sizes."
        self._add(Check.OFFSETS, sum(1 << dim for dim in dims), (arg, 0), text)

    def distinct(self, arg: int) -> None:
        text = f"is written, and has elements that share memory, unlike its example. {_RELOAD}"
        self._add(Check.DISTINCT, 0, (arg, 0), text)

    def apart(self, arg: int, other: int) -> None:
        text = (
            f"overlaps {self.parameters[other].name}, and one of them is written. To allow that, "
            "load it with examples that overlap."
        )
        self._add(Check.APART, 0, (arg, 0), text, (other, 0))

    def _add_extent(self, extent: Extent, at: _Word, subject: str) -> None:
        if extent.constant is not None:
            text = f"{subject}, and was compiled for {extent.constant}. {_RELOAD}"
            self._add(Check.EQUALS, extent.constant, at, text)
            return
        fix = "Pass a copy if it is reversed"
        if extent.bits == 32:
            fix += ", or use 64-bit indices"
        self._add(
            Check.AT_MOST, extent.limit, at, f"{subject}, outside 0 to {extent.limit}. {fix}."
        )
        if extent.divisor > 1:
            text = f"{subject}, and was compiled for multiples of {extent.divisor}. {_RELOAD}"
            self._add(Check.MULTIPLE, extent.divisor, at, text)

    def _add(self, kind: Check, value: int, at: _Word, text: str, other: _Word = (0, 0)) -> None:
        numbers = [int(kind), value, *self._place(*at), *self._place(*other)]
        self.append(Rule(numbers, f"argument {at[0] + 1} ({self.parameters[at[0]].name}) {text}"))

    def _place(self, arg: int, word: int) -> tuple[int, int, int, int]:
        parameter = self.parameters[arg]
        rank = parameter.rank if parameter.layout else -1
        return arg, word, rank, 8 if parameter.is_pointer else parameter.dtype.size


def _extents(parameter: Parameter) -> Iterator[tuple[Extent, str]]:
    for what, extents in zip(("size", "stride"), parameter.layout or (), strict=False):
        for dim, extent in enumerate(extents):
            yield extent, f"has {what} %lld in dimension {dim}"
