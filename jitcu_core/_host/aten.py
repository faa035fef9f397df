"""Turns a name such as "aten::sum.dim_IntList(self,dim,keepdim,dtype)" into a function of those arguments.

A parameter named `options` is a TensorOptions. Names in "torch::" are the factories that honour
requires_grad in it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from jitcu_core._host.numbering import options_of

# Python's own functions are several times as quick as torch.ops, and nearly every kernel needs one.
_ALLOCATORS = {
    "empty.memory_format": torch.empty,
    "zeros": torch.zeros,
    "ones": torch.ones,
    "empty_like": torch.empty_like,
    "zeros_like": torch.zeros_like,
    "ones_like": torch.ones_like,
}


def find_operator(spelling: str) -> Callable[..., Any]:
    space, _, rest = spelling.removesuffix(")").partition("::")
    name, _, listed = rest.partition("(")
    parameters = listed.split(",") if listed else []
    packet, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
    run: Callable[..., Any] = operator._op  # the operator's own __call__ would double the time
    if "options" in parameters:
        general = _with_options(operator, parameters, may_require_grad=space == "torch")
        return _Allocator(_ALLOCATORS[name], general) if name in _ALLOCATORS else general
    positional = [each.name for each in operator._schema.arguments if not each.kwarg_only]
    if parameters == positional[: len(parameters)]:
        return run
    return lambda *args: run(**dict(zip(parameters, args, strict=True)))


def _with_options(
    operator: Any, parameters: list[str], may_require_grad: bool
) -> Callable[..., Any]:
    takes_format = any(each.name == "memory_format" for each in operator._schema.arguments)

    def run(*args: Any) -> Any:
        keywords = dict(zip(parameters, args, strict=True))
        options = dict(options_of(keywords.pop("options")))
        requires_grad = options.pop("requires_grad", False)
        if requires_grad and takes_format and not may_require_grad:
            raise RuntimeError(
                "Operators taking TensorOptions cannot take a TensorOptions with "
                "options.requires_grad set as true. This isn't implemented yet."
            )
        if not takes_format:
            options.pop("memory_format", None)
        elif "memory_format" in options and keywords.get("memory_format") is not None:
            raise RuntimeError(
                "Cannot set memory_format both in TensorOptions and explicit argument; please "
                "delete the redundant setter."
            )
        result = operator._op(**keywords | options)
        return (
            torch.ops.aten.requires_grad_(result) if requires_grad and may_require_grad else result
        )

    return run


class _Allocator(dict[int, Callable[[Any], Any]]):
    """Takes a shape or a model, packed options and perhaps a memory format.

    It keeps a function of the first alone for each set of options, and the native table calls that.
    """

    def __init__(self, function: Callable[..., Any], general: Callable[..., Any]) -> None:
        self._function, self._general = function, general

    def __call__(self, shape_or_model: Any, packed: int, *rest: Any) -> Any:
        options = dict(options_of(packed))
        if options.keys() - {"dtype", "device", "layout"} or (rest and rest[0] is not None):
            return self._general(shape_or_model, packed, *rest)
        if not self._function.__name__.endswith("_like"):
            options.setdefault("device", torch.device("cpu"))  # Python has another default
            if options.get("layout") is torch.strided:
                del options["layout"]
        quick = functools.partial(self._function, **options) if options else self._function
        return self.setdefault(packed, quick)(shape_or_model)
