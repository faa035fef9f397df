"""Finds the name and the parameter list of a function among the tokens of one declaration."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from jitcu_core._codegen.tokens import IDENTIFIER


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


OPENING, CLOSING = ("(", "[", "{"), (")", "]", "}")
TYPE_WORDS = _words("bool char double float int long short signed unsigned void")
QUALIFIERS = _words("const volatile struct class enum union __restrict __restrict__")
# These take parentheses, and say nothing about what is declared.
ATTRIBUTES = _words(
    """__attribute__ __attribute __declspec alignas __align__ asm __asm __asm__ noexcept throw
    _Pragma __launch_bounds__ __cluster_dims__ __maxnreg__"""
)
_TYPE_OPERATORS = _words("decltype __decltype typeof __typeof __typeof__")
_SPECIFIERS = QUALIFIERS | _words(
    """extern "C" "C++" static inline __inline __inline__ constexpr typename __extension__
    __global__ __host__ __device__ __forceinline__ __noinline__"""
)
_KEYWORDS = TYPE_WORDS | _SPECIFIERS | _TYPE_OPERATORS | _words("auto catch requires static_assert")
_NO_FUNCTION = ("=", "typedef", "using", "operator")


class Declarator(NamedTuple):
    """Where a function is in a declaration, as positions among its tokens."""

    name: int
    qualifiers: tuple[str, ...]  # the a and b of a::b::f, after a "" if it starts with ::
    parameters: slice


def find_declarators(tokens: Sequence[str], macros: Set[str]) -> list[Declarator]:
    """The functions that the tokens declare. `macros` are the names known to take arguments."""
    parser = _Parser(tokens, macros)
    items = parser.items(0, len(tokens))
    words = [tokens[at] for at in items]
    is_template = "template" in words
    if not is_template and any(word in _NO_FUNCTION for word in words):
        return []

    # Commas separate the functions of `int f(), g();`.
    parts: list[list[int]] = [[]]
    angles, has_auto, is_trailing = 0, False, False
    for at, word, before in zip(items, words, ["", *words], strict=False):
        has_auto |= word == "auto"
        if before == "(" and (word == "requires" or (word == "->" and (has_auto or not angles))):
            is_trailing = True
        angles = max(0, angles + (word == "<") - (word == ">"))
        if word == "," and not angles and parts[-1] and (before == "(" or is_trailing):
            parts.append([])
            is_trailing = False
        elif not is_trailing:
            parts[-1].append(at)
    found = [parser.declarator(part, has_type=index > 0) for index, part in enumerate(parts)]
    return [declarator for declarator in found if declarator]


class _Parser:
    def __init__(self, tokens: Sequence[str], macros: Set[str]) -> None:
        self._tokens, self._macros = tokens, macros
        self._closers: dict[int, int] = {}
        opened = []
        for at, token in enumerate(tokens):
            if token in OPENING:
                opened.append(at)
            elif token in CLOSING and opened:
                self._closers[opened.pop()] = at

    def items(self, at: int, end: int) -> list[int]:
        """The positions of what is outside brackets. An opening bracket stands for all that it holds.

        Attributes, array bounds and the operand of decltype are left out.
        """
        items, before = [], ""
        while at < end:
            token = self._tokens[at]
            is_operand = token == "(" and (before in ATTRIBUTES or before in _TYPE_OPERATORS)
            if not (is_operand or token == "[" or token in ATTRIBUTES):
                items.append(at)
            at, before = self._closers.get(at, at) + 1, token
        return items

    def _inside(self, bracket: int) -> list[int]:
        return self.items(bracket + 1, self._closers.get(bracket, bracket))

    def declarator(self, items: list[int], has_type: bool) -> Declarator | None:
        """Reads from the right, because macro calls and any type may come before a function."""
        parameters = None
        while items:
            words = [self._tokens[at] for at in items]
            if parameters and "(" not in words:
                # This is the f of (f)(...). With more in it, as in (*f)(...), it is a variable.
                first, found = self._named(items, len(items) - 1, parameters)
                return found if first == 0 else None
            last = self._last_parentheses(words)
            if last is None or items[last] not in self._closers:
                return None
            own = slice(items[last] + 1, self._closers[items[last]])
            if last and words[last - 1] == "(":
                if last > 1 and self._is_macro(words[last - 2]):
                    return None  # as in NAME(f)(...)
                if last > 1 and self._is_name(words[last - 2]) and self._is_typed(words, last - 2):
                    return None  # a type comes before it, so this too is a macro
                items, parameters = self._inside(items[last - 1]), own
            elif last and self._is_name(words[last - 1]):
                first, found = self._named(items, last - 1, own)
                if has_type or self._is_typed(words, first):
                    return found
                if self._is_macro(words[last - 1]):
                    return None
                items, parameters = self._inside(items[last]), None  # as in T (f(...))
            else:
                items = self._inside(items[last])  # as in int (f(...))
            has_type = True
        return None

    def _last_parentheses(self, words: list[str]) -> int | None:
        """Finds the parentheses that end a function's declarator, before any words like `try`."""
        last = len(words) - 1
        while True:
            while last >= 0 and IDENTIFIER.fullmatch(words[last]):
                last -= 1
            if last < 0 or words[last] != "(":
                return None
            # In `f(...) ATTRIBUTE(...)`, the second is a macro.
            follows_a_list = last > 2 and words[last - 2] == "(" and self._is_name(words[last - 3])
            if not (follows_a_list and self._is_macro(words[last - 1])):
                return last
            if self._is_macro(words[last - 3]) and words[last - 1] not in self._macros:
                return last
            last -= 2

    def _named(
        self, items: list[int], name: int, parameters: slice
    ) -> tuple[int, Declarator | None]:
        """The declarator whose name is `items[name]`, and the index where its qualified name starts."""
        first, qualifiers = name, []
        while first and self._tokens[items[first - 1]] == "::":
            if first == 1 or not self._is_name(self._tokens[items[first - 2]]):
                qualifiers.append("")
                first -= 1
                break
            first -= 2
            qualifiers.append(self._tokens[items[first]])
        if not self._is_name(self._tokens[items[name]]):
            return first, None
        return first, Declarator(items[name], tuple(reversed(qualifiers)), parameters)

    def _is_typed(self, words: list[str], at: int) -> bool:
        """Whether a type can come before the word at `at`, which then is not the type itself."""
        if at and words[at - 1] in ("::", ",", ":"):
            return False
        return not _SPECIFIERS.issuperset(words[:at])

    def _is_name(self, word: str) -> bool:
        return word not in _KEYWORDS and bool(IDENTIFIER.fullmatch(word))

    def _is_macro(self, word: str) -> bool:
        """A header's macros are known only by their capitals. A wrong answer leaves a name unbound."""
        return word in self._macros or (len(word) > 1 and word.isupper())
