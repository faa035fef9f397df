"""Hands each asm statement of device code to the translator of PTX."""

import re

from jitcu_cpu.emulator import missing, ptx
from jitcu_cpu.emulator.rewrite.source import NAME, Source, string_value


def is_statement(source: Source, at: int, in_function: bool) -> bool:
    """Otherwise it gives a declaration its assembler name."""
    before = source.word(at - 1)
    is_label = NAME.fullmatch(before) and before not in ("else", "do")
    return not (is_label or before == "]" or (before == ")" and not in_function))


def needs_lockstep(source: Source, at: int) -> bool:
    """Whether it asks which lanes are active, or has a volatile access that may be to shared memory."""
    words = source.words[at : source.closer(source.find(at, ("(", ";")))]
    code = "".join(string_value(word) for word in words if word.endswith('"'))
    names = [name.split(".") for name in re.findall(r"[\w.]+", code)]
    return any(n[0] == "activemask" or ("volatile" in n and "global" not in n) for n in names)


def rewrite_asm(source: Source, at: int) -> str | None:
    """Returns the name of the missing function that it calls, if the PTX cannot run here."""
    from jitcu_cpu.emulator.ptx.translator import translate  # late, as most sources have no PTX

    opening = source.find(at, ("(", ";"))
    last = source.closer(opening)
    end = min(source.find(opening + 1, (":", "::", ")")), last)
    code = "".join(map(string_value, source.words[opening + 1 : end]))
    operands = [
        ptx.Operand(string_value(source.words[i]), source.join(i + 2, source.closer(i + 1) - 1))
        for i in source.outside_brackets(end, last)
        if source.words[i].startswith('"') and source.word(i + 1) == "("
    ]
    source.drop(at, last)
    if not code.strip():  # only a barrier to the compiler
        source.replace(at, '__asm__ __volatile__("":::"memory")')
        return None
    try:
        source.replace(at, translate(code, operands))
    except ptx.UnsupportedError as error:
        name = missing.function_for(str(source.error(at, str(error))))
        source.replace(at, f"::{name}()")
        return name
    return None
