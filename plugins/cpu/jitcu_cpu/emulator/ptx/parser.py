"""Parses the text of an `asm` statement. It knows PTX's grammar, and none of its instructions."""

import re
import struct
from typing import NamedTuple, NoReturn

from jitcu_cpu.emulator.ptx import UnsupportedError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_TOKEN = re.compile(
    r"""(?P<float> 0[fF][0-9a-fA-F]{8}\b | 0[dD][0-9a-fA-F]{16}\b
        | \d+ (?: \.\d*(?:[eE][-+]?\d+)? | [eE][-+]?\d+ ) )
    | (?P<integer> (?: 0[xX][0-9a-fA-F]+ | 0[bB][01]+ | 0[0-7]* | [1-9]\d* ) U? \b )
    | (?P<name> %\d+ | (?: %%? )? [A-Za-z_$][\w$]* )
    | (?P<modifier> \.\w+ (?: ::\w+ )* )
    | (?P<sign> << | >> | \S )""",
    re.VERBOSE | re.ASCII,
)
# The binary operators of constant expressions, from the one that binds least.
_PRECEDENCE = (("|",), ("^",), ("&",), ("<<", ">>"), ("+", "-"), ("*", "/"))
_MOST_NESTING = 50


class Name(NamedTuple):
    """A register, a label, an operand of the `asm` such as %1, or the sink _."""

    text: str


class Integer(NamedTuple):
    value: int


class Float(NamedTuple):
    bits: int
    width: int  # 32 for the form 0f..., and otherwise 64


class Operation(NamedTuple):
    operator: str
    operands: "tuple[Value, ...]"


class Address(NamedTuple):
    place: "Value"


class Vector(NamedTuple):
    elements: "tuple[Value, ...]"


Value = Name | Integer | Float | Operation | Address | Vector


class Instruction(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Value, ...]
    guard: Value | None

    @property
    def name(self) -> str:
        return ".".join([self.opcode, *self.modifiers])


class Declaration(NamedTuple):
    type: str
    name: str
    size: int | None  # of a family, such as r<4>


class Label(NamedTuple):
    name: str


class Block(NamedTuple):
    statements: "tuple[Instruction | Declaration | Label | Block, ...]"


def parse(code: str) -> Block:
    # %= makes a label unique, and here every statement has labels of its own.
    return _Parser(_COMMENT.sub(" ", code).replace("%=", "")).block("")


def _float(text: str) -> Float:
    if text[1] in "fFdD":
        return Float(int(text[2:], 16), 4 * len(text[2:]))
    return Float(struct.unpack("Q", struct.pack("d", float(text)))[0], 64)


def _integer(text: str) -> Integer:
    digits = text.removesuffix("U")
    if len(digits) > 66:
        raise UnsupportedError("this inline PTX has a number of more than 64 bits")
    return Integer(int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0))


class _Parser:
    def __init__(self, code: str) -> None:
        self.tokens = [(token.lastgroup, token[0]) for token in _TOKEN.finditer(code)]
        self.tokens.append(("end", ""))
        self.at = self.depth = 0
        self.context = "inline PTX"

    def block(self, closer: str) -> Block:
        self._nest(1)
        statements: list[Instruction | Declaration | Label | Block] = []
        while not self._accept(closer):
            self.context = "inline PTX"
            kind, text = self.tokens[self.at]
            if text in ("", "}"):
                raise UnsupportedError(
                    "on the CPU, the braces of inline PTX must close within one asm statement"
                )
            if self._accept("{"):
                statements.append(self.block("}"))
            elif self._accept(".reg"):
                statements += self._declarations()
            elif self._accept(".pragma"):  # only a hint
                while self.tokens[self.at][1] not in (";", ""):
                    self.at += 1
            elif kind == "modifier":
                raise UnsupportedError(f"the PTX directive {text} cannot run on the CPU")
            elif kind == "name" and self.tokens[self.at + 1][1] == ":":
                statements.append(Label(self._name()))
                self._expect(":")
            elif not self._accept(";"):
                statements.append(self._instruction())
        self._nest(-1)
        return Block(tuple(statements))

    def _nest(self, levels: int) -> None:
        self.depth += levels
        if self.depth > _MOST_NESTING:
            raise UnsupportedError("this inline PTX is nested too deeply")

    def _fail(self, wanted: str) -> NoReturn:
        found = self.tokens[self.at][1]
        raise UnsupportedError(
            f"{self.context} cannot run on the CPU as it is written: "
            f"expected {wanted}, and found {repr(found) if found else 'its end'}"
        )

    def _accept(self, text: str) -> bool:
        is_next = self.tokens[self.at][1] == text
        self.at += is_next
        return is_next

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            self._fail(repr(text))

    def _take(self, kind: str) -> str:
        if self.tokens[self.at][0] != kind:
            self._fail(f"an {kind}" if kind == "integer" else f"a {kind}")
        self.at += 1
        return self.tokens[self.at - 1][1]

    def _name(self) -> str:
        return self._take("name").replace("%%", "%")

    def _modifiers(self) -> tuple[str, ...]:
        modifiers = []
        while self.tokens[self.at][0] == "modifier":
            modifiers.append(self._take("modifier")[1:])
        return tuple(modifiers)

    def _declarations(self) -> list[Declaration]:
        kind = ".".join(self._modifiers())
        declarations: list[Declaration] = []
        while not declarations or self._accept(","):
            name, size = self._name(), None
            if self._accept("<"):
                size = _integer(self._take("integer")).value
                self._expect(">")
            declarations.append(Declaration(kind, name, size))
        self._expect(";")
        return declarations

    def _instruction(self) -> Instruction:
        guard = self._unary() if self._accept("@") else None
        bare = Instruction(self._name(), self._modifiers(), (), guard)
        self.context = f"the PTX instruction {bare.name}"
        return bare if self._accept(";") else bare._replace(operands=self._list(";"))

    def _list(self, closer: str) -> tuple[Value, ...]:
        values = [self._binary()]
        while self._accept(","):
            values.append(self._binary())
        self._expect(closer)
        return tuple(values)

    def _binary(self, level: int = 0) -> Value:
        if level == len(_PRECEDENCE):
            return self._unary()
        value, depth = self._binary(level + 1), self.depth
        while self.tokens[self.at][1] in _PRECEDENCE[level]:
            self._nest(1)
            value = Operation(self._take("sign"), (value, self._binary(level + 1)))
        self.depth = depth
        return value

    def _unary(self) -> Value:
        self._nest(1)
        kind, text = self.tokens[self.at]
        value: Value
        if text in ("-", "+", "~", "!"):
            value = Operation(self._take("sign"), (self._unary(),))
        elif self._accept("("):
            value = self._binary()
            self._expect(")")
        elif self._accept("["):
            value = Address(self._binary())
            self._expect("]")
        elif self._accept("{"):
            value = Vector(self._list("}"))
        elif kind == "name":
            value = Name(".".join([self._name(), *self._modifiers()]))  # as in %tid.x
        elif kind == "integer":
            value = _integer(self._take(kind))
        elif kind == "float":
            value = _float(self._take(kind))
        else:
            self._fail("an operand")
        self._nest(-1)
        return value
