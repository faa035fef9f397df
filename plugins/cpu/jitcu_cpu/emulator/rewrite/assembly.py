"""Hands each asm statement of device code to the translator of PTX."""

from jitcu_cpu.emulator import missing
from jitcu_cpu.emulator.rewrite.source import NAME, Source, string_value


def is_statement(source: Source, at: int, in_function: bool) -> bool:
    """Otherwise it gives a declaration its assembler name."""
    before = source.word(at - 1)
    is_label = NAME.fullmatch(before) and before not in ("else", "do")
    return not (is_label or before == "]" or (before == ")" and not in_function))


def rewrite_asm(source: Source, at: int) -> str | None:
    """Returns the name of the missing function that it calls, if the PTX cannot run here."""
    from jitcu_cpu.emulator import ptx  # late, as most sources have no PTX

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
        source.replace(at, ptx.translate(code, operands if end < last else None))
    except ptx.UnsupportedError as error:
        name = missing.function_for(str(source.error(at, str(error))))
        source.replace(at, f"::{name}()")
        return name
    return None
