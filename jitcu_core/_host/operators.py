"""The operators of TORCH_LIBRARY, which go to torch's dispatcher through torch.library."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from jitcu_core import _native
from jitcu_core._host.numbering import decode
from jitcu_core._host.overloads import Pattern

_SCHEMA_TYPES = {
    _native.JITCU_IS_BOOL: "bool",
    _native.JITCU_IS_INT: "int",
    _native.JITCU_IS_FLOAT: "float",
    _native.JITCU_IS_TEXT: "str",
    _native.JITCU_IS_TENSOR: "Tensor",
    _native.JITCU_IS_DTYPE: "ScalarType",
    _native.JITCU_IS_DEVICE: "Device",
    _native.JITCU_IS_LAYOUT: "Layout",
    _native.JITCU_IS_MEMORY_FORMAT: "MemoryFormat",
    _native.JITCU_IS_SCALAR: "Scalar",
    _native.JITCU_IS_INTS: "int[]",
    _native.JITCU_IS_LIST: "{}[]",
    _native.JITCU_IS_TUPLE: "({})",
    _native.JITCU_IS_OPTIONAL: "{}?",
}


class Operators:
    """What one block, such as a TORCH_LIBRARY, asks for. The headers call "Operators.<name>"."""

    def __init__(self, kind: str, space: str, key: str) -> None:
        self.kind, self.space, self.key = kind, space.partition("::")[0], key
        self.schemas: list[tuple[str, str]] = []  # each with its kind of alias analysis
        self.kernels: list[tuple[str, str, _native.Closure]] = []

    def define(self, text: str, closure: _native.Closure | None = None) -> None:
        text = text.strip().removeprefix(f"{self.space}::")
        if closure and "(" not in text:
            self.schemas.append((text + _inferred_schema(closure), "CONSERVATIVE"))
        else:
            self.schemas.append((text, ""))
        if closure:
            self.implement(text.partition("(")[0].strip(), "", closure)

    def implement(self, name: str, key: str, closure: _native.Closure) -> None:
        key = key or self.key or "CompositeImplicitAutograd"
        self.kernels.append((name.removeprefix(f"{self.space}::"), key, closure))


_registered: dict[str, tuple[Sequence[Operators], list[Any]]] = {}  # by the extension's name


def register(extension: str, blocks: Sequence[Operators]) -> None:
    """Replaces the operators of the extension's earlier build, so an edit needs no new process."""
    earlier, libraries = _registered.get(extension, (None, []))
    if earlier is blocks:
        return
    while libraries:
        libraries.pop()._destroy()
    _registered[extension] = blocks, libraries
    try:
        for block in blocks:
            libraries.append(torch.library.Library(block.space, block.kind))
            for schema, alias_analysis in block.schemas:
                libraries[-1].define(schema, alias_analysis)
        keys = {(block.space, name, key) for block in blocks for name, key, _ in block.kernels}
        for block, library in zip(blocks, libraries, strict=True):
            for name, key, closure in block.kernels:
                if (block.space, name, f"!{key}") not in keys:  # see DispatchKey in library.h
                    library.impl(name, _kernel(f"{block.space}::{name}", closure), key.lstrip("!"))
    except BaseException:
        register(extension, [])
        raise


def _kernel(name: str, closure: _native.Closure) -> Callable[..., Any]:
    @functools.cache
    def defaults() -> list[tuple[str, Any]]:
        packet, _, overload = name.partition(".")
        return [(p.name, _default(p)) for p in torch._C._get_schema(packet, overload).arguments]

    def kernel(*args: Any, **keywords: Any) -> Any:
        # The dispatcher leaves out what has its default value.
        args += tuple(keywords.get(*each) for each in defaults()[len(args) :])
        result = closure.attempt(args, _native.TRUSTED, 0)
        if result is NotImplemented:
            raise RuntimeError(
                f"The schema of {name} does not fit its C++ kernel, which is "
                f"{_inferred_schema(closure)}. Make the two agree."
            )
        return result

    return kernel


def _default(parameter: Any) -> Any:
    """A schema holds the default of a dtype, a layout or a memory format as its number."""
    value, kind = parameter.default_value, str(parameter.real_type)
    for tag in (_native.JITCU_IS_DTYPE, _native.JITCU_IS_LAYOUT, _native.JITCU_IS_MEMORY_FORMAT):
        if isinstance(value, int) and _SCHEMA_TYPES[tag] in kind:
            return decode(tag, value)
    return value


def _inferred_schema(closure: _native.Closure) -> str:
    (_, parameters), result = closure.patterns
    tag, parts = result
    results = parts if tag in (_native.JITCU_IS_TUPLE, _native.JITCU_IS_NONE) else [result]
    taken, given = (
        ", ".join(f"{_schema_type(each)} _{index}" for index, each in enumerate(patterns))
        for patterns in (parameters, results)
    )
    return f"({taken}) -> ({given})"


def _schema_type(pattern: Pattern) -> str:
    tag, parts = pattern
    return _SCHEMA_TYPES.get(tag, "Any").format(", ".join(map(_schema_type, parts)))
