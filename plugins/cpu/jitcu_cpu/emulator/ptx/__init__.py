"""Translates inline PTX into C++."""

from collections.abc import Sequence
from typing import NamedTuple


class Operand(NamedTuple):
    constraint: str  # such as "=r"
    expression: str  # C++


class UnsupportedError(ValueError):
    """The statement cannot run on the CPU. That fails a build only if the statement is reached."""


def translate(code: str, operands: Sequence[Operand] | None) -> str:
    """Returns one line of C++ that is a statement once a semicolon follows it.

    `operands` has the outputs and then the inputs. It is None for an `asm` without a colon.
    """
    from jitcu_cpu.emulator.ptx import parser, translator  # late, as most sources have no PTX

    return translator.translate_block(parser.parse(code), operands or ())
