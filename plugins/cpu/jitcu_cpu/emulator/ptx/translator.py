"""Writes the C++ for a parsed `asm` statement, from the table's form of each instruction."""

import re
from collections.abc import Sequence

from jitcu_cpu.emulator.ptx import Operand, UnsupportedError, forms
from jitcu_cpu.emulator.ptx.parser import (
    Block,
    Declaration,
    Instruction,
    Label,
    Name,
    Operation,
    Value,
    Vector,
    parse,
)
from jitcu_cpu.emulator.ptx.registers import MismatchError, Registers, qualify
from jitcu_cpu.emulator.ptx.table import FORMS


class _CountError(MismatchError):
    """An instruction has too many or too few operands."""


def translate(code: str, operands: Sequence[Operand]) -> str:
    """Returns one line of C++ that is a statement once a semicolon follows it.

    `operands` has the outputs and then the inputs.
    """
    translator = _Translator(Registers(operands))
    body = translator.block(parse(code))
    # __label__ keeps a label from clashing with those of other statements in the function.
    labels = [f"__label__ {label};" for label in translator.all_labels]
    registers = translator.registers
    return " ".join(["do {", *labels, *registers.before, body, *registers.after, "} while (0)"])


def _elements(value: Value, count: int) -> tuple[Value, ...]:
    elements = value.elements if isinstance(value, Vector) else (value,)
    if len(elements) != count:
        raise MismatchError(f"a vector has {len(elements)} elements, and must have {count}")
    return elements


def _fill_in(kind: str, named: dict[str, str]) -> str:
    """Replaces the names in one of a form's operands by the instruction's modifiers."""
    return re.sub(r"\w+", lambda word: named.get(word[0], word[0]), kind)


class _Translator:
    def __init__(self, registers: Registers) -> None:
        self.registers = registers
        self.labels: dict[str, str] = {}  # those in scope
        self.all_labels: list[str] = []

    def block(self, block: Block) -> str:
        outer, self.labels = self.labels, dict(self.labels)
        names = [label.name for label in block.statements if isinstance(label, Label)]
        if len(set(names)) < len(names):
            raise UnsupportedError("this inline PTX defines a label twice")
        for name in names:
            self.labels[name] = f"jitcu_label{len(self.all_labels)}"
            self.all_labels.append(self.labels[name])
        self.registers.open_scope()
        code = []
        for statement in block.statements:
            if isinstance(statement, Block):
                code.append(self.block(statement))
            elif isinstance(statement, Declaration):
                self.registers.declare(statement)
            elif isinstance(statement, Label):
                code.append(f"{self.labels[statement.name]}: __attribute__((unused));")
            else:
                code.append(self._guarded(statement))
        self.registers.close_scope()
        self.labels = outer
        return " ".join(code)

    def _guarded(self, instruction: Instruction) -> str:
        try:
            code = f"{{ {self._instruction(instruction)} }}"
            if instruction.guard is None:
                return code
            return f"if ({self.registers.read(instruction.guard, 'pred')}) {code}"
        except MismatchError as error:
            raise UnsupportedError(
                f"the PTX instruction {instruction.name} cannot run on the CPU: {error}"
            ) from None

    def _instruction(self, instruction: Instruction) -> str:
        if instruction.name in ("bra", "bra.uni"):
            return self._branch(instruction.operands)
        mismatches = []
        for form in FORMS.get(instruction.opcode, []):
            if (named := forms.match(form, instruction.modifiers)) is not None:
                try:
                    return self._apply(form, named, instruction)
                except MismatchError as error:
                    mismatches.append(error)
        if mismatches:  # a form that has the right number of operands says more
            raise min(mismatches, key=lambda error: isinstance(error, _CountError))
        raise UnsupportedError(f"the PTX instruction {instruction.name} cannot run on the CPU")

    def _branch(self, operands: Sequence[Value]) -> str:
        match operands:
            case [Name(label)] if label in self.labels:
                return f"goto {self.labels[label]};"
        raise MismatchError("its label must be in the same asm statement")

    def _apply(self, form: forms.Form, named: dict[str, str], instruction: Instruction) -> str:
        result, _, kinds = (part.strip() for part in form.operands.rpartition("="))
        values = instruction.operands[bool(result) :]
        most = len(kinds.split()) + bool(result)
        if not most - kinds.count("?") <= len(instruction.operands) <= most:
            raise _CountError(
                f"the emulator has no form of it with {len(instruction.operands)} operands"
            )
        # Sources are read first, since an instruction may also write to one of them.
        sources = [f"jitcu_in{i}" for i in range(len(values))]
        code = [
            f"[[maybe_unused]] const auto {source} = {self._read(value, _fill_in(kind, named))};"
            for source, value, kind in zip(
                sources, values, kinds.replace("?", "").split(), strict=False
            )
        ]
        fields = {name: f"{modifier}_" for name, modifier in named.items()}
        fields |= {
            "count": str(forms.count_in(named.get("count", ""))),
            "how": forms.flags(instruction.modifiers),
            "all": ", ".join(sources),
            "rest": ", ".join(sources[1:]),
        }
        expression = qualify(form.code.format(*sources, **fields))
        if result:
            code += self._write(instruction.operands[0], _fill_in(result, named), expression)
        else:
            code.append(f"(void)({expression});")
        return " ".join(code)

    def _read(self, value: Value, kind: str) -> str:
        if kind.startswith("["):
            return self.registers.address(value, kind[1:-1])
        element, is_vector, count = kind.partition("*")
        elements = _elements(value, forms.count_in(count))
        code = ", ".join(self.registers.read(each, element) for each in elements)
        if is_vector:
            return qualify(f"Vector_<{element.rstrip('+')}_, {len(elements)}>") + f"{{{{{code}}}}}"
        return code

    def _write(self, value: Value, kind: str, expression: str) -> list[str]:
        element, is_vector, count = kind.partition("*")
        if is_vector:
            elements = _elements(value, forms.count_in(count))
            declared = "auto"
            parts = [(each, element, f".at_[{i}]") for i, each in enumerate(elements)]
        elif "|" in kind:
            first, second = kind.split("|")
            is_pair = isinstance(value, Operation) and value.operator == "|"
            values = value.operands if isinstance(value, Operation) and is_pair else (value,)
            declared = qualify(f"Both_<{first}_>")
            parts = list(zip(values, (first, second), (".first_", ".second_"), strict=False))
        else:
            declared = qualify(f"{kind.rstrip('+')}_")
            expression = f"{declared}({expression})"
            parts = [(_elements(value, 1)[0], kind, "")]
        return [
            f"[[maybe_unused]] const {declared} jitcu_result = {expression};",
            *(self.registers.write(to, of, f"jitcu_result{part}") for to, of, part in parts),
        ]
