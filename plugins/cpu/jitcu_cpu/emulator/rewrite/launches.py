"""Rewrites `kernel<<<configuration>>>(arguments)`, and the kernels that host code launches.

As under nvcc, a launch stores its configuration and then calls the kernel as a plain function, so
the compiler itself picks the overload and converts the arguments. That function makes a closure of
the kernel's body, and hands it to the runtime.
"""

from collections.abc import Set

from jitcu_cpu.emulator.rewrite.outline import outside_angles
from jitcu_cpu.emulator.rewrite.source import DETAIL, NAME, Source

_LAUNCH_CALLS = ("cudaLaunchKernel", "cudaLaunchCooperativeKernel")
_KEYWORDS = ("else", "do", "return", "if", "while", "for", "switch", "constexpr")


def starts_configuration(source: Source, at: int) -> bool:
    """nvcc also takes `<< <`, as some editors space it."""
    is_three = source.words[at : at + 3] == ["<"] * 3
    return is_three and source.word(at - 1) not in ("operator", "<") and source.touches_next(at)


def rewrite_launch(source: Source, at: int, openers: dict[int, int], missing: str | None) -> None:
    """With `missing`, the launch calls that function, and the kernel is not even compiled."""
    first, end = _kernel_start(source, at, openers), _configuration_end(source, at)
    kernel = source.join(first, at - 1)
    source.drop(first, at + 2)
    source.drop(end, end + 2)
    if missing:
        source.replace(at, f"(true ? ::{missing}() : ({DETAIL}Configuration_(")
    else:
        source.replace(at, f"(({DETAIL}Configuration_(")
    source.replace(end, f"), {kernel}")
    source.append(source.closer(end + 3), "))")


def _kernel_start(source: Source, end: int, openers: dict[int, int]) -> int:
    """Finds the start of an expression such as `ns::table[i].kernel<T, 4>`, from its end."""
    at = end - 1
    while at >= 0:
        word = source.words[at]
        if word == ">":
            at = _opening_angle(source, at, openers) - 1
        elif at in openers:
            at = openers[at] - 1
            if word == ")" and not _is_operand_end(source, at, openers):
                return at + 1
        elif NAME.fullmatch(word):
            at -= 2 if source.word(at - 1) == "template" else 1
            if source.word(at) not in ("::", ".", "->"):
                return at + 1
            if not _is_operand_end(source, at - 1, openers):
                return at
            at -= 1
        else:
            break
    raise source.error(end, "expected a kernel before <<<")


def _is_operand_end(source: Source, at: int, openers: dict[int, int]) -> bool:
    word = source.word(at)
    if word == ")":  # not a condition's, or a cast's
        return at in openers and _is_operand_end(source, openers[at] - 1, openers)
    return word in (">", "]") or (bool(NAME.fullmatch(word)) and word not in _KEYWORDS)


def _opening_angle(source: Source, at: int, openers: dict[int, int]) -> int:
    depth, index = 0, at
    while index > 0 and source.words[index] != ";":
        word, after = source.words[index], source.word(index + 1)
        if word == ">" and after != "=":
            depth += 1
        elif word == "<" and NAME.fullmatch(source.words[index - 1]) and after not in ("<", "="):
            depth -= 1
            if not depth and source.word(index - 2) == "<":  # it compares, as in k<N < 4>
                depth = 1
            elif not depth:
                return index
        index = openers.get(index, index) - 1
    raise source.error(at, "expected a kernel before <<<")


def _configuration_end(source: Source, start: int) -> int:
    """The last `>>>(` of the launch, since an earlier one may end nested template arguments."""
    found = None
    for at in source.outside_brackets(start + 3, len(source.words)):
        if source.words[at] in (";", ")", "]", "}") or starts_configuration(source, at):
            break
        if source.words[at : at + 4] == [">", ">", ">", "("]:
            found = at
    if found is None:
        raise source.error(start, "expected >>> and the kernel's arguments after <<<")
    return found


def wrap_kernel(source: Source, parameters: int, body: int, is_plain: bool) -> None:
    """Makes a kernel's definition launch its body. A plain kernel has no barrier in sight."""
    end, last = source.closer(parameters), source.closer(body)
    references = list(dict.fromkeys(_references(source, parameters, end)))
    captures = "".join(f", &{name}" for name in references if name)
    for at in range(body, last):
        if source.words[at] in ("__func__", "__FUNCTION__"):
            source.replace(at, "jitcu_kernel_name")
    # The compiler checks that no reference was overlooked, since the closure would copy its object.
    source.append(
        body,
        f"struct jitcu_like {{ static void jitcu_kernel{source.join(parameters, end)}; }}; "
        f"{DETAIL}expect_references_<{len(references)}>((decltype(&jitcu_like::jitcu_kernel))nullptr); "
        "static constexpr auto& jitcu_kernel_name = __func__; "
        f"{DETAIL}launch_<{int(is_plain)}>(jitcu_kernel_name, [={captures}]() mutable -> void {{",
    )
    source.append(last, "); }")


def _references(source: Source, opening: int, end: int) -> list[str]:
    """The names of the reference parameters."""
    names, is_default = [], False
    for at in outside_angles(source, opening + 1, end):
        word = source.words[at]
        is_default = word == "=" or (is_default and word != ",")
        if word == "&" and not is_default:
            name = source.word(at + 2 if source.word(at + 1).startswith("__restrict") else at + 1)
            names += [name] if NAME.fullmatch(name) else []
    return names


def note_kernel_addresses(source: Source, kernels: Set[str]) -> None:
    """cudaLaunchKernel takes a void*, so each cast that makes one records the kernel's type."""
    words = source.words
    if not any(name in words for name in _LAUNCH_CALLS):
        return
    for at in (
        at for at, word in enumerate(words) if word == "void" and source.word(at + 1) == "*"
    ):
        opening = at - 2 if source.word(at - 1) == "const" else at - 1
        is_named = source.word(opening - 1) == "reinterpret_cast"
        if (source.word(opening), source.word(at + 2)) != (("<", ">") if is_named else ("(", ")")):
            continue
        start = opening - 1 if is_named else opening
        operand = at + 3
        while source.word(operand) in ("(", "&", "::") or source.word(operand + 1) == "::":
            operand += 1
        if source.word(operand) in kernels or source.word(start - 2) in _LAUNCH_CALLS:
            source.drop(start, at + 2)
            source.replace(at, f"(void*)({DETAIL}KernelAddress_)")
