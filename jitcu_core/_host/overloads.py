"""The functions of m.def: their overloads, keywords, defaults and errors, as pybind11 has them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jitcu_core import _native

Pattern = tuple[int, Sequence[Any]]  # a tag, and the patterns of its parts

_TYPE_NAMES = {
    _native.JITCU_IS_NONE: "None",
    _native.JITCU_IS_BOOL: "bool",
    _native.JITCU_IS_INT: "int",
    _native.JITCU_IS_UINT: "int",
    _native.JITCU_IS_FLOAT: "float",
    _native.JITCU_IS_TEXT: "str",
    _native.JITCU_IS_TENSOR: "torch.Tensor",
    _native.JITCU_IS_DTYPE: "torch.dtype",
    _native.JITCU_IS_DEVICE: "torch.device",
    _native.JITCU_IS_LAYOUT: "torch.layout",
    _native.JITCU_IS_MEMORY_FORMAT: "torch.memory_format",
    _native.JITCU_IS_SCALAR: "int | float | complex | bool",
    _native.JITCU_IS_INTS: "tuple[int, ...]",
    _native.JITCU_IS_LIST: "list[{}]",
    _native.JITCU_IS_TUPLE: "tuple[{}]",
    _native.JITCU_IS_OPTIONAL: "{} | None",
}


class _Parameter(NamedTuple):
    name: str
    has_default: bool
    default: object


class Overload:
    """One m.def. The headers call its public methods, as "Overload.<name>"."""

    def __init__(self, closure: _native.Closure) -> None:
        self.closure, self.doc, self.is_exclusive = closure, "", True
        self.parameters: list[_Parameter] = []  # empty without py::arg
        self.exact = 0  # a bit for each parameter that has noconvert()

    def set_doc(self, doc: str) -> None:
        self.doc = doc

    def release_gil(self) -> None:
        self.is_exclusive = False

    def add_parameter(self, name: str, is_exact: bool, has_default: bool, default: object) -> None:
        self.exact |= is_exact << len(self.parameters)
        self.parameters.append(_Parameter(name, has_default, default))


class Overloads(tuple[Any, ...]):
    """The general form of a call. Its one item is what `_native.make_function` tries first."""

    name: str
    overloads: Sequence[Overload]
    owner: Any  # the module, as which it is pickled

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        passes = [_native.CONVERTING]
        if len(self.overloads) > 1:
            passes.insert(0, _native.EXACT)
        for leniency in passes:
            for overload in self.overloads:
                if (arranged := _arrange(overload, args, keywords)) is not None:
                    result = overload.closure.attempt(arranged, leniency, overload.exact)
                    if result is not NotImplemented:
                        return result
        raise TypeError(self._mismatch(args, keywords))

    def __reduce__(self) -> Any:
        return self.owner.__reduce__()

    def _mismatch(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> str:
        listed = "".join(f"    {n}. {_signature(o)}\n" for n, o in enumerate(self.overloads, 1))
        given = [", ".join(map(repr, args))] if args else []
        if keywords:
            given.append("kwargs: " + ", ".join(f"{k}={v!r}" for k, v in keywords.items()))
        return (
            f"{self.name}(): incompatible function arguments. The following argument types are "
            f"supported:\n{listed}\nInvoked with: {'; '.join(given)}"
        )


def make_function(name: str, overloads: Sequence[Overload], owner: Any, keeps_gil: bool) -> Any:
    for overload in overloads:
        if overload.is_exclusive:
            overload.closure.make_exclusive(keeps_gil)
    first, *others = overloads
    general = Overloads([None if others or first.exact else first.closure])
    general.name, general.overloads, general.owner = name, overloads, owner
    docs = [f"{name}{_signature(o)}\n" + (f"\n{o.doc}\n" if o.doc else "") for o in overloads]
    if others:
        numbered = (f"{number}. {doc}" for number, doc in enumerate(docs, 1))
        docs = [f"{name}(*args, **kwargs)\nOverloaded function.\n", *numbered]
    return _native.make_function(name, "\n".join(docs), general, owner.__name__)


def _arrange(
    overload: Overload, args: tuple[Any, ...], keywords: Mapping[str, Any]
) -> tuple[Any, ...] | None:
    """All the arguments in order, or None if one is missing or a keyword is left over."""
    left = dict(keywords)
    for parameter in overload.parameters[len(args) :]:
        if parameter.name not in left and not parameter.has_default:
            return None
        args += (left.pop(parameter.name, parameter.default),)
    return None if left else args


def _signature(overload: Overload) -> str:
    (_, patterns), result = overload.closure.patterns
    unnamed = [_Parameter(f"arg{index}", False, None) for index in range(len(patterns))]
    parameters = (
        f"{each.name}: {_type_name(pattern)}" + (f" = {each.default!r}" if each.has_default else "")
        for each, pattern in zip(overload.parameters or unnamed, patterns, strict=False)
    )
    return f"({', '.join(parameters)}) -> {_type_name(result)}"


def _type_name(pattern: Pattern) -> str:
    tag, parts = pattern
    return _TYPE_NAMES.get(tag, "object").format(", ".join(map(_type_name, parts)))
