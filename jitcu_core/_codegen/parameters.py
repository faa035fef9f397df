"""Splits a parameter list into its parameters, and reads each one's name and default value.

A macro can add parameters, and a `<` that is misread can join two, but neither can make the list
longer than it is. So if the compiler counts as many parameters, each name is in its right place.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jitcu_core._codegen.declarators import CLOSING, OPENING, QUALIFIERS, TYPE_WORDS
from jitcu_core._codegen.tokens import IDENTIFIER


class Parameter(NamedTuple):
    declared: tuple[str, ...]  # the tokens before any =
    default: tuple[str, ...]
    tokens: tuple[str, ...]  # both, with the =

    @property
    def words(self) -> list[str]:
        """Its type and name, without qualifiers, attributes and what is in brackets."""
        words: list[str] = []
        brackets = angles = 0
        for token, after in zip(self.declared, (*self.declared[1:], ""), strict=False):
            brackets += token in OPENING
            angles += token == "<" and not brackets
            is_attribute = after == "(" and words and token not in ("*", "&", *TYPE_WORDS)
            if not (brackets or angles or token in QUALIFIERS or is_attribute):
                words.append(token)
            angles = max(0, angles - (token == ">" and not brackets))
            brackets = max(0, brackets - (token in CLOSING))
        return words

    @property
    def name(self) -> str:
        """Empty if it has none."""
        words = self.words
        if len(words) < 2 or words[-2] == "::" or words[-1] in TYPE_WORDS:
            return ""
        if words[-1].isupper() and self.declared[-1] == ")":  # as in `void* RESTRICT UNUSED(x)`
            return ""
        return words[-1] if IDENTIFIER.fullmatch(words[-1]) else ""

    @property
    def type(self) -> tuple[str, ...]:
        name = self.name
        return tuple(token for token in self.declared if token != name)


def split_parameters(tokens: Sequence[str]) -> list[Parameter]:
    """Also splits the parameters or the arguments of a template. No tokens give one empty parameter."""
    commas: list[int] = []
    equals: list[int] = []
    # For each < that may be a bracket: the count of commas that its > keeps, and the token before it.
    angles: list[tuple[int, str]] = []
    depth = 0
    for at, token in enumerate(tokens):
        depth = max(0, depth + (token in OPENING) - (token in CLOSING))
        if depth:
            continue
        if token == ",":
            commas.append(at)
        elif token == "<":
            before = tokens[at - 1] if at else ""
            # In A<B, sizeof(C) < 4>, the > closes the outer one.
            may_compare = angles and not IDENTIFIER.fullmatch(before)
            angles.append((angles[-1][0] if may_compare else len(commas), before))
        elif token == ">" and angles:
            del commas[angles.pop()[0] :]
        elif token == "=" and not (angles and angles[-1][1] == "template"):
            equals.append(at)
            angles.clear()  # no template argument has an =, so those were comparisons

    parameters, places = [], set(equals)
    for comma, end in zip((-1, *commas), (*commas, len(tokens)), strict=True):
        own = tuple(tokens[comma + 1 : end])
        equal = next((at for at in range(len(own)) if comma + 1 + at in places), len(own))
        parameters.append(Parameter(own[:equal], own[equal + 1 :], own))
    return parameters
