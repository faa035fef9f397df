"""The notation of the instruction table, and how an instruction's modifiers are matched to it."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

# The bits of each type. The C++ type has the same name, with an underscore after it.
WIDTHS = {
    "pred": 1,
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    **dict.fromkeys(["f16", "bf16", "e4m3x2", "e5m2x2"], 16),
    **dict.fromkeys(["f32", "tf32", "f16x2", "bf16x2"], 32),
    "f64": 64,
}
_GROUPS = {
    "BITS": "b16|b32|b64",
    "SIGNED": "s16|s32|s64",
    "INTEGERS": "u16|u32|u64|s16|s32|s64",
    "WORDS": "u32|u64|s32|s64",
    "FLOATS": "f32|f64",
    "HALVES": "f16|f16x2|bf16|bf16x2",
    "SCALARS": "b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64",
    "ROUNDINGS": "rn|rz|rm|rp",
    "SHARED": "shared|shared::cta",
    "SCOPES": "cta|gpu|sys",
}
# The modifiers that the enum Modifier_ in registers.h has.
_FLAG = re.compile(
    r"r[zmp]|rna|r[nzmp]i|ftz|sat|satfinite|relu|NaN|xorsign|hi|cc|shiftamt|clamp"
    r"|acquire|release|acq_rel|cta|noinc|trans"
)


class Form(NamedTuple):
    """One form of an instruction, such as Form("shl T=BITS", "T = T u32", "shift_left_({0}, {1})").

    `syntax` has the opcode, and then a word for each modifier with its choices. A word that ends
    in ? is optional, and one that starts with `name=` lets the other two fields use the modifier.
    Capitals stand for a group of choices. Modifiers may come in any order, as for ptxas, and each
    goes to the first word that can take it.

    `operands` has the result before an equals sign, if there is one, and then the sources. Each is
    a type, a vector `type*count`, or an address `[space]`. `wide` and `narrow` have twice and half
    the width of T. A type that ends in + may be in a wider register, and a source that ends in ?
    may be left out. A result `a|b` is written `d` or `d|p`.

    `code` is a C++ expression, and a name in it that ends in an underscore is of the namespace
    jitcu_ptx. {0} is the first source, {all} is all of them, and {how} is the set of modifiers.
    """

    syntax: str
    operands: str
    code: str


class _Slot(NamedTuple):
    name: str
    choices: frozenset[str]
    is_optional: bool


@functools.cache
def _slots(syntax: str) -> list[_Slot]:
    slots = []
    for word in syntax.split()[1:]:
        name, _, choices = word.removesuffix("?").rpartition("=")
        spelled = "|".join(_GROUPS.get(choice, choice) for choice in choices.split("|"))
        slots.append(_Slot(name, frozenset(spelled.split("|")), word.endswith("?")))
    return slots


def match(form: Form, modifiers: Sequence[str]) -> dict[str, str] | None:
    """Returns the modifier of each named word, or "" for an absent one. None means no match."""
    free = list(_slots(form.syntax))
    named = {slot.name: "" for slot in free}
    for modifier in modifiers:
        slot = next((slot for slot in free if modifier in slot.choices), None)
        if slot is None:
            return None
        free.remove(slot)
        named[slot.name] = modifier
    if not all(slot.is_optional for slot in free):
        return None
    named.pop("", None)
    if sized := re.fullmatch(r"([bus])(\d+)", named.get("T", "")):
        kind, bits = sized[1], int(sized[2])
        named |= {"wide": f"{kind}{2 * bits}", "narrow": f"{kind}{bits // 2}"}
    return named


def count_in(modifier: str) -> int:
    """Reads the count of a modifier such as v4 or x2, which is 1 if there is none."""
    return int(modifier.lstrip("vx") or 1)


def flags(modifiers: Sequence[str]) -> str:
    return " | ".join(f"{modifier}_" for modifier in filter(_FLAG.fullmatch, modifiers)) or "0"
