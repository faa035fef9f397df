"""Translates inline PTX into C++. translator.py is the way in."""

from typing import NamedTuple


class Operand(NamedTuple):
    constraint: str  # such as "=r"
    expression: str  # C++


class UnsupportedError(ValueError):
    """The statement cannot run on the CPU. That fails a build only if the statement is reached."""
