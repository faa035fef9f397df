"""Reads the declarations of kernel templates.

The text only decides which arguments are offered to the compiler, which does the deduction. Each
launch is still checked against the real types of the instance, so a misreading ends in an error.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from jitcu_core._codegen.declarators import CLOSING, OPENING, QUALIFIERS, TYPE_WORDS
from jitcu_core._codegen.parameters import Parameter as Written
from jitcu_core._codegen.parameters import split_parameters
from jitcu_core._codegen.pieces import qualified
from jitcu_core._codegen.scan import Declaration, doubt_about_names, scan
from jitcu_core._codegen.tokens import IDENTIFIER, split_tokens

Tokens = tuple[str, ...]


class TemplateParameter(NamedTuple):
    name: str  # "" if it has none
    is_type: bool
    has_default: bool


class Parameter(NamedTuple):
    """A parameter of the kernel, as its text shows it."""

    text: str  # without a default value
    form: str  # "pointer" for T*, "view" for View<T, N>, "value" for T, and else ""
    element: str  # the template parameter in the place of T, or ""
    rank: str  # the one in the place of N, or ""
    mentions: frozenset[str]  # all the template parameters in it
    default: str  # its text, or ""


class Template(NamedTuple):
    """A kernel template. Bundles store these fields."""

    name: str
    namespaces: Sequence[str]
    header: str  # what is between the angle brackets after `template`
    parameter_text: str
    parameter_names: Sequence[str]
    is_overloaded: bool
    doubt: str  # why the names may be wrong, or ""

    @property
    def full_name(self) -> str:
        return qualified(tuple(self.namespaces), self.name)

    @property
    def obstacle(self) -> str:
        """Why a launch cannot infer its arguments, or ""."""
        if self.is_overloaded:
            return "is overloaded"
        if "..." in self.header:
            return "has a parameter pack"
        return "has an #if among its parameters" if self.doubt == "list" else ""

    def template_parameters(self) -> list[TemplateParameter]:
        return [_template_parameter(item) for item in _items(self.header)]

    def parameters(self) -> list[Parameter]:
        names = {parameter.name for parameter in self.template_parameters()}
        items = _items(self.parameter_text)
        return [_parameter(item, names) for item in items if item.tokens != ("void",)]


class InstanceName(NamedTuple):
    """A name such as ns::scale<float, 2>, taken apart."""

    template: str
    arguments: Tokens


def find_templates(
    texts: Sequence[bytes], is_kernel: Callable[[Set[str]], bool]
) -> dict[str, Template]:
    """The kernel templates that the texts define, by the names under which they are bound."""
    declared: dict[str, list[Declaration]] = {}
    plain = set()  # C++ would prefer one of these to a template of its name
    for text in texts if any(b"template" in text for text in texts) else ():
        for item in scan(text):
            if is_kernel(item.specifiers) and not item.is_template:
                plain.add(qualified(item.namespaces, item.name))
            elif is_kernel(item.specifiers) and header_of(item):
                declared.setdefault(qualified(item.namespaces, item.name), []).append(item)
    templates = [
        _template(items, name in plain)
        for name, items in declared.items()
        if any(item.is_definition for item in items)
    ]
    uses = Counter(template.name for template in templates)
    return {t.name if uses[t.name] == 1 else t.full_name: t for t in templates}


def with_full_name(name: str, templates: Mapping[str, Template]) -> Template | None:
    return next((each for each in templates.values() if each.full_name == name), None)


def split_instance_name(name: str) -> InstanceName | None:
    found = re.fullmatch(r"\s*(?:::)?([\w:]+)\s*(?:<(.*)>\s*)?", name, re.S)
    if not found:
        return None
    return InstanceName(found[1], tuple(join(item.tokens) for item in _items(found[2] or "")))


def join(tokens: Sequence[str]) -> str:
    """The tokens as C++, spaced in one way whatever the source had."""
    text = ""
    for before, token in zip(("", *tokens), tokens, strict=False):
        is_after_type = before in ("*", "&", ">") or IDENTIFIER.fullmatch(f"_{before[-1:]}")
        is_word = IDENTIFIER.fullmatch(f"_{token[0]}")
        is_apart = before in (",", "=") or token == "=" or before + token in ("<::", "--", "++")
        text += f" {token}" if text and (is_apart or (is_after_type and is_word)) else token
    return text


def _template(declarations: list[Declaration], has_plain_overload: bool) -> Template:
    definitions = [item for item in declarations if item.is_definition]
    # Default template arguments are on the first declaration.
    shown = next((item for item in declarations if "=" in header_of(item)), definitions[0])
    return Template(
        name=shown.name,
        namespaces=shown.namespaces,
        header=join(header_of(shown)),
        parameter_text=join(shown.tokens),
        parameter_names=definitions[0].parameters,
        is_overloaded=has_plain_overload
        or len({(header_of(item), item.tokens) for item in definitions}) > 1,
        doubt=doubt_about_names(definitions),
    )


def header_of(item: Declaration) -> Tokens:
    """Empty for an explicit specialization."""
    after = item.head[item.head.index("template") + 2 :]
    brackets = angles = 0
    for at, (before, token) in enumerate(zip(("", *after), after, strict=False)):
        brackets += (token in OPENING) - (token in CLOSING)
        if not brackets:
            angles += (token == "<" and bool(IDENTIFIER.fullmatch(before))) - (token == ">")
        if brackets + angles < 0:
            return after[:at]
    return ()


def names_in_header(header: Tokens) -> set[str]:
    """The names of the template parameters."""
    return {_template_parameter(item).name for item in split_parameters(header)}


def _items(text: str) -> list[Written]:
    tokens = split_tokens(text)
    return split_parameters(tokens) if tokens else []


def _template_parameter(item: Written) -> TemplateParameter:
    words = item.declared
    is_named = len(words) > 1 and words[-2] != "::" and words[-1] not in (*TYPE_WORDS, "class")
    name = words[-1] if is_named and IDENTIFIER.fullmatch(words[-1]) else ""
    is_type = words[:1] in (("class",), ("typename",)) and len(words) <= 2
    return TemplateParameter(name, is_type, bool(item.default))


def _parameter(item: Written, names: Set[str]) -> Parameter:
    # No function but a kernel may have that attribute.
    declared = [word for word in item.declared if word != "__grid_constant__"]
    words = [word for word in declared if word not in QUALIFIERS]
    used = (word for before, word in zip(["", *words], words, strict=False) if before != "::")
    mentions, spelt = frozenset(used) & frozenset(names), " ".join(words)
    form = element = rank = ""
    if found := re.fullmatch(r"(\w+)(?: \*(?: \w+)*|(?: \w+)? \[[^][]*\])", spelt):
        form, element = "pointer", found[1]
    elif found := re.fullmatch(r"(?:(?::: )?jc :: )?View < ([^,]+) , ([^,]+) >(?: \w+)?", spelt):
        form, element, rank = "view", found[1], found[2]
    elif found := re.fullmatch(r"(\w+)(?: \w+)?", spelt):
        form, element = "value", found[1]
    element, rank = (name if name in mentions else "" for name in (element, rank))
    return Parameter(join(declared), form, element, rank, mentions, join(item.default))
