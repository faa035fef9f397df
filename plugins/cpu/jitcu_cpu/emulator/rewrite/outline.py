"""Splits a source into its declarations, and says on which side each function runs."""

from collections.abc import Iterator
from typing import NamedTuple

from jitcu_cpu.emulator.rewrite.source import ATTRIBUTES, NAME, Source

DEVICE_WORDS = frozenset({"__device__", "__global__"})
_NOT_CALLED = (*ATTRIBUTES, "__launch_bounds__", "__cluster_dims__", "requires", "explicit")
_INTEGERS = ("int", "unsigned", "long", "size_t", "uint32_t", "int32_t", "int64_t", "auto")


class Declaration(NamedTuple):
    """One in a namespace or a class. The head and the closing brace of those count as one each."""

    first: int
    last: int
    parameters: int | None = None  # of a function's definition: the opening bracket
    body: int | None = None
    may_be_for_device: bool = False  # an earlier declaration of its name has __device__

    def head(self, source: Source) -> list[str]:
        return source.words[self.first : self.body]

    def runs_on_host(self, source: Source) -> bool:
        head = self.head(source)
        return self.body is not None and ("__host__" in head or DEVICE_WORDS.isdisjoint(head))

    def runs_on_device(self, source: Source) -> bool:
        head = self.head(source)  # nvcc can let kernels call any constexpr function
        is_marked = "constexpr" in head or not DEVICE_WORDS.isdisjoint(head)
        return self.body is not None and (is_marked or self.may_be_for_device)


def declarations(source: Source) -> Iterator[Declaration]:
    words, first, at = source.words, 0, 0
    device_names: set[str] = set()
    while at < len(words):
        if words[at] == "{" and at in source.closers:
            parameters = parameter_list(source, first, at)
            if parameters is not None and not _starts_member_value(source, parameters, at):
                is_known = words[parameters - 1] in device_names
                yield Declaration(first, source.closers[at], parameters, at, is_known)
                first = source.closers[at] + 1
            elif parameters is None and _opens_scope(source, first, at):
                yield Declaration(first, at)
                first = at = at + 1
                continue
        elif words[at] in (";", "}"):
            if "__device__" in words[first:at] and (opening := parameter_list(source, first, at)):
                rest = source.outside_brackets(opening, at)  # as in `int f(), g();`
                device_names.update(words[each - 1] for each in rest if words[each] == "(")
            yield Declaration(first, at)
            first = at + 1
        at = source.closers.get(at, at) + 1


def outside_angles(source: Source, first: int, end: int) -> Iterator[int]:
    """Like Source.outside_brackets, and also passes over template parameters and arguments."""
    depth, values = 0, {"value"}  # a < after one of these names compares
    for at in source.outside_brackets(first, end):
        word, before = source.words[at], source.word(at - 1)
        is_operator = source.touches_next(at) and source.word(at + 1) in ("<", "=")
        if depth and word in (",", ">", "=") and source.word(at - 2) in _INTEGERS:
            values.add(before)
        is_operator |= before == "operator" or (depth > 0 and before in values)
        if word == "<" and NAME.fullmatch(before) and not is_operator:
            depth += 1
        elif word == ">" and depth:
            depth -= 1
        elif not depth:
            yield at


def parameter_list(source: Source, first: int, end: int) -> int | None:
    """The opening bracket of the parameters, if these tokens start a function's declaration."""
    is_operator = False
    for at in outside_angles(source, first, end):
        word, before = source.words[at], source.word(at - 1)
        is_operator |= word == "operator"
        if word == "(" and before not in _NOT_CALLED:
            return at
        is_access = before in ("public", "protected", "private")
        if (word == "=" and not is_operator) or (word == ":" and not is_access):
            break
    return None


def _starts_member_value(source: Source, parameters: int, brace: int) -> bool:
    """As in a constructor's `: size{4}`."""
    has_list = any(source.words[at] == ":" for at in source.outside_brackets(parameters, brace))
    return has_list and source.words[brace - 1] not in (")", "}", ".")


def _opens_scope(source: Source, first: int, brace: int) -> bool:
    head = [source.words[at] for at in outside_angles(source, first, brace)]
    if head[-2:] in (["extern", '"C"'], ["extern", '"C++"']):
        return True
    kinds = {"namespace", "struct", "class", "union"}
    return not kinds.isdisjoint(head) and {"enum", "="}.isdisjoint(head)


def device_lambdas(source: Source, function: Declaration) -> Iterator[tuple[int, int]]:
    """The ranges of a host function that are marked __device__, from that word to a closing brace."""
    assert function.body is not None
    for at in range(function.body, function.last):
        if source.words[at] == "__device__":
            yield at, source.closer(source.find(at, ("{", ";")))
