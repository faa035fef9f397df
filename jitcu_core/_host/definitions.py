"""Collects what a lean library defines, by running its entries."""

import re
from collections.abc import Sequence
from typing import Any

from jitcu_core import _native
from jitcu_core._host.operators import Operators, register
from jitcu_core._host.overloads import Overload, make_function

# Code in another thread needs the GIL to use a tensor, so the function that waits for it must not hold it.
_RUNS_IN_OTHER_THREADS = re.compile(
    r"pthread_create|thrd_create|start_thread|GOMP_|kmpc_|HostFunc|HostNode|AddCallback|dlsym"
)


class Definitions:
    """The headers call the methods after `members`, as "Definitions.<name>"."""

    def __init__(self, handle: int) -> None:
        self.module_name: str | None = None
        self._attributes: dict[str, Any] = {}
        self._overloads: dict[str, list[Overload]] = {}
        self._blocks: list[Operators] = []
        for entry in _native.list_entries(_native.find_symbol(handle, "jitcu_entries_2")):
            entry.attempt((self,), _native.TRUSTED, 0)

    def register_operators(self, extension: str) -> None:
        register(extension, self._blocks)

    def members(self, owner: Any, symbols: Sequence[str]) -> dict[str, Any]:
        """`symbols` are those that the library takes from others."""
        keeps_gil = not any(map(_RUNS_IN_OTHER_THREADS.search, symbols))
        functions = {
            n: make_function(n, each, owner, keeps_gil) for n, each in self._overloads.items()
        }
        return self._attributes | functions

    def begin_module(self, name: str) -> None:
        self.module_name = name

    def set_attribute(self, name: str, value: object) -> None:
        self._overloads.pop(name, None)
        self._attributes[name] = value

    def add_overload(self, name: str, closure: _native.Closure) -> Overload:
        self._overloads.setdefault(name, []).append(overload := Overload(closure))
        return overload

    def open_library(self, kind: str, space: str, key: str) -> Operators:
        self._blocks.append(block := Operators(kind, space, key))
        return block
