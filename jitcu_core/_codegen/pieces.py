"""The pieces of C++ that the units of functions and of kernels share."""

import textwrap
from collections.abc import Iterable

from jitcu_core._codegen.scan import Declaration

AFTER_SOURCE = "#include <jitcu/detail/after_source.h>"
_SOURCES_MARK = "// JITCU_SOURCES"


def split_at_sources(code: str) -> tuple[str, str]:
    """Splits a plugin's C++ into the parts that come before and after the user's sources."""
    before, _, after = code.rpartition(_SOURCES_MARK)
    # Indented, because toolchains take a unit's first unindented #include "..." for the source.
    return textwrap.indent(before, "  "), after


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
