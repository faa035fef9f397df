"""The registers of one `asm` statement, and the C++ that reads and writes them.

A register is an unsigned integer of its width, whatever type an instruction then sees in it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jitcu_cpu.emulator.ptx import Operand, UnsupportedError
from jitcu_cpu.emulator.ptx.forms import WIDTHS
from jitcu_cpu.emulator.ptx.parser import (
    Address,
    Declaration,
    Float,
    Integer,
    Name,
    Operation,
    Value,
)
from jitcu_cpu.emulator.ptx.table import SPECIAL_REGISTERS

_CONSTRAINTS = {"h": 16, "r": 32, "f": 32, "l": 64, "d": 64}
_PTX = "::jitcu_ptx::"
_OWN_NAME = re.compile(r"(?<![\w.:])(?<!->)[A-Za-z]\w*_\b")


class MismatchError(Exception):
    """An operand does not fit one form of its instruction. It may yet fit another."""


class _Register(NamedTuple):
    variable: str
    width: int | None  # None for a constant


def qualify(code: str) -> str:
    """Puts the names that end in an underscore in jitcu_ptx, where a user's names cannot hide them."""
    return _OWN_NAME.sub(rf"{_PTX}\g<0>", code)


def _storage(width: int) -> str:
    return "bool" if width == 1 else f"{_PTX}u{width}_"


class Registers:
    def __init__(self, operands: Sequence[Operand]) -> None:
        self.before: list[str] = []  # C++ for the start of the statement, and for its end
        self.after: list[str] = []
        self.scopes: list[dict[str, _Register]] = [{}]
        self.families: list[list[Declaration]] = [[]]
        for index, operand in enumerate(operands):
            self.scopes[0][f"%{index}"] = self._bind(index, operand)

    def _bind(self, index: int, operand: Operand) -> _Register:
        variable, expression = f"jitcu_{index}", f"({operand.expression})"
        letter = operand.constraint.lstrip("=+&")
        if operand.constraint == "n":
            self.before.append(
                f"[[maybe_unused]] const auto {variable} = {_PTX}constant_({expression});"
            )
            return _Register(variable, None)
        if letter not in _CONSTRAINTS:
            raise UnsupportedError(
                f'inline PTX with the constraint "{operand.constraint}" cannot run on the CPU'
            )
        self._define(variable, _CONSTRAINTS[letter])
        is_float = "true" if letter in "fd" else "false"
        if operand.constraint.startswith(("=", "+")):
            self.before.append(f"auto& {variable}_out = {expression};")
            self.after.append(f"{_PTX}output_<{is_float}>({variable}_out, {variable});")
            expression = f"{variable}_out"
        if not operand.constraint.startswith("="):
            self.before.append(f"{_PTX}input_<{is_float}>({variable}, {expression});")
        return _Register(variable, _CONSTRAINTS[letter])

    def _define(self, variable: str, width: int) -> None:
        """Every bit is set, as in new shared memory, so a register that nothing wrote shows."""
        self.before.append(f"[[maybe_unused]] auto {variable} = {_storage(width)}(-1);")

    def open_scope(self) -> None:
        self.scopes.append({})
        self.families.append([])

    def close_scope(self) -> None:
        del self.scopes[-1], self.families[-1]

    def declare(self, declaration: Declaration) -> None:
        if declaration.type not in WIDTHS:
            raise UnsupportedError(
                f"a PTX register of the type .{declaration.type} cannot run on the CPU"
            )
        if declaration.size is None:
            self._add(self.scopes[-1], declaration.name, declaration.type)
        else:  # its members are defined as they are used, since there may be thousands
            self.families[-1].append(declaration)

    def _add(self, scope: dict[str, _Register], name: str, kind: str) -> None:
        scope[name] = _Register(f"jitcu_own{len(self.before)}", WIDTHS[kind])
        self._define(scope[name].variable, WIDTHS[kind])

    def _find(self, name: str) -> _Register:
        for scope, families in zip(self.scopes[::-1], self.families[::-1], strict=True):
            for family in families:
                number = re.fullmatch(rf"{re.escape(family.name)}(\d{{1,9}})", name)
                if name not in scope and number and int(number[1]) < (family.size or 0):
                    self._add(scope, name, family.type)
            if name in scope:
                return scope[name]
        if name in SPECIAL_REGISTERS:
            return _Register(f"({qualify(SPECIAL_REGISTERS[name])})", None)
        if name[1:].isdecimal() and name[0] == "%":
            raise MismatchError(f"the asm statement has no operand {name}")
        raise MismatchError(
            f"{name} is neither declared in the same asm statement, nor a special register that "
            "the emulator has"
        )

    def _sized(self, name: str, kind: str) -> _Register:
        register, width = self._find(name), WIDTHS[kind.removesuffix("+")]
        found = register.width or width
        if found < width or (found > width and not kind.endswith("+")):
            raise MismatchError(f"{name} has {found} bits, and must have {width}")
        return register

    def _constant(self, value: Value) -> str:
        """Returns a C++ expression of 64 bits."""
        if isinstance(value, Integer):
            if value.value >> 64:
                raise MismatchError(f"{value.value} has more than 64 bits")
            return f"{value.value}ull" if value.value >> 63 else f"{value.value}ll"
        if isinstance(value, Operation):
            *left, right = map(self._constant, value.operands)
            return f"({' '.join([*left, value.operator, right])})"
        if isinstance(value, Name) and not (register := self._find(value.text)).width:
            return register.variable
        raise MismatchError("an operand is not of the kind that the instruction takes")

    def read(self, value: Value, kind: str) -> str:
        """Returns a C++ expression of the type that `kind` names."""
        name = kind.removesuffix("+")
        target = f"{_PTX}{name}_"
        if isinstance(value, Operation) and len(value.operands) == 1:
            (inner,) = value.operands
            if value.operator == "!" and kind == "pred":
                return f"(!{self.read(inner, kind)})"
            if value.operator == "-" and isinstance(inner, Float):
                value = inner._replace(bits=inner.bits ^ 1 << inner.width - 1)
        if isinstance(value, Float):
            literal = f"{_PTX}get_<{_PTX}f{value.width}_>({value.bits}ull)"
            if name in ("f32", "f64"):
                return f"{target}({literal})"
            if name == f"b{value.width}":
                return f"{target}({value.bits}ull)"
            raise MismatchError(f"a floating-point constant stands for a .{name}")
        if isinstance(value, Name) and (register := self._sized(value.text, kind)).width:
            return f"{_PTX}get_<{target}>({register.variable})"
        constant = self._constant(value)
        if not re.fullmatch(r"[bus]\d+|pred", name):
            raise MismatchError(f"an integer constant stands for a .{name}")
        return f"{target}({constant})"

    def write(self, value: Value, kind: str, result: str) -> str:
        if value == Name("_"):
            return ""
        if not isinstance(value, Name) or not (register := self._sized(value.text, kind)).width:
            raise MismatchError("its result must go to a register")
        return f"{_PTX}put_({register.variable}, {result});"

    def address(self, value: Value, space: str) -> str:
        """Returns a C++ expression for a pointer."""
        if not isinstance(value, Address):
            raise MismatchError("an address must be in square brackets")
        base, offset = value.place, ""
        while isinstance(base, Operation) and base.operator in "+-" and len(base.operands) == 2:
            offset = f" {base.operator} {self._constant(base.operands[1])}{offset}"
            base = base.operands[0]
        is_shared = space.startswith("shared")
        width = self._find(base.text).width if isinstance(base, Name) else None
        kind = "u32" if is_shared and width == 32 else "u64"
        place = f"{_PTX}{kind}_({self.read(base, kind)}{offset})"
        return f"{_PTX}shared_({place})" if is_shared else f"(char*){place}"
