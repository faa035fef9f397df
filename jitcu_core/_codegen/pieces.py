"""The pieces of C++ that the units of functions and of kernels share."""

import re
import textwrap
from collections.abc import Iterable

from jitcu_core._codegen.scan import Declaration

AFTER_SOURCE = "#include <jitcu/detail/after_source.h>"
_SOURCES_MARK = "// JITCU_SOURCES"
# #undef refuses these. A macro's value may hold them, as in -DOPS=add,xor.
_NO_MACRO_NAME = r"defined|compl|bit(and|or)|(and|or|xor|not)(_eq)?"


def split_at_sources(code: str) -> tuple[str, str]:
    """Splits a plugin's C++ into the parts that come before and after the user's sources."""
    before, _, after = code.rpartition(_SOURCES_MARK)
    # Indented, because toolchains take a unit's first unindented #include "..." for the source.
    return textwrap.indent(before, "  "), after


def without_macros_of(flags: Iterable[str], code: str) -> str:
    """Wraps entry code so that the macros of -D flags do not reach it.

    Those in capitals or with a leading underscore stay, since they may be meant to configure it.
    """
    # Some compilers take a list, as in -Da=1,b=2. To set aside a name that is no macro does no harm.
    lists = re.findall(r"(?:^|[\s,=])(?:-D|--define-macro)[\s,=]*(\S+)", " ".join(flags))
    found = (name for text in lists for name in re.findall(r"(?:^|,(?:-D)?)([A-Za-z]\w*)", text))
    names = sorted({n for n in found if not n.isupper() and not re.fullmatch(_NO_MACRO_NAME, n)})
    before = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in names)
    return before + code + "".join(f'#pragma pop_macro("{name}")\n' for name in names)


def undefine_later_macros(declarations: Iterable[Declaration]) -> list[str]:
    """Removes the macros that took the name of a function or its namespace after its definition."""
    names = {name for item in declarations for name in item.later_macros}
    return [f"#undef {name}" for name in sorted(names)]


def stand_in(name: str, namespaces: tuple[str, ...], index: int) -> str:
    """Declares a fallback for a name, which lookup finds only if an #if leaves the real one out."""
    return within(namespaces, f"JITCU_STAND_IN_({index}, {name})")


def within(namespaces: tuple[str, ...], code: str) -> str:
    return "".join(f"namespace {name} {{ " for name in namespaces) + code + " }" * len(namespaces)


def qualified(namespaces: tuple[str, ...], name: str) -> str:
    """The name with its namespaces. Lookup passes through unnamed ones."""
    return "::".join([*filter(None, namespaces), name])
