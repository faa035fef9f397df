"""Runs a C++ torch::autograd::Function as a Python one. The headers ask for these as "Node.<name>"."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from jitcu_core import _native
from jitcu_core._system.binaries import demangle


class _Parts(NamedTuple):
    name: str
    forward: _native.Closure
    backward: _native.Closure
    is_tensor: Sequence[int]  # for each input in C++


def apply(
    mangled_name: str,
    forward: _native.Closure,
    backward: _native.Closure,
    is_tensor: Sequence[int],
    inputs: Sequence[Any],
) -> Any:
    function = _function(mangled_name)
    return function.apply(
        _Parts(function._backward_cls.__name__, forward, backward, is_tensor), *inputs
    )


@functools.cache
def _function(mangled_name: str) -> Any:
    name = demangle(f"_ZTS{mangled_name.lstrip('*')}").removeprefix("typeinfo name for ")
    methods = {"forward": staticmethod(_forward), "backward": staticmethod(_backward)}
    function: Any = type(torch.autograd.Function)(name, (torch.autograd.Function,), methods)
    function._backward_cls.__name__ = (
        f"torch::autograd::CppNode<{name}>"  # errors and profiles show it
    )
    return function


def _forward(node: Any, parts: _Parts, *inputs: Any) -> tuple[Any, ...]:
    node.parts = parts
    return tuple(parts.forward.attempt((node,), _native.TRUSTED, 0))


def _backward(node: Any, *gradients: Any) -> tuple[Any, ...]:
    name, _, backward, is_tensor = node.parts
    results = backward.attempt((node, gradients), _native.TRUSTED, 0)
    if any(each is not None for each in results[len(is_tensor) :]) or len(results) < len(is_tensor):
        raise RuntimeError(
            f"function {name} returned an incorrect number of gradients (expected "
            f"{len(is_tensor)}, got {len(results)})"
        )
    pairs = list(zip(results, is_tensor, strict=False))
    for place, (result, wanted) in enumerate(pairs, 1):
        if result is not None and not wanted:
            raise RuntimeError(
                f"function {name} returned a gradient different that is defined at position "
                f"{place}, but the corresponding forward input was not a Variable"
            )
    return None, *(result for result, wanted in pairs if wanted)


def save(node: Any, tensors: Sequence[Any]) -> None:
    node.save_for_backward(*tensors)


def saved(node: Any) -> Any:
    return node.saved_tensors


def needs_grad(node: Any, index: int) -> Any:
    return node.needs_input_grad[1 + index]


def mark_dirty(node: Any, tensors: Sequence[Any]) -> None:
    node.mark_dirty(*tensors)


def mark_non_differentiable(node: Any, tensors: Sequence[Any]) -> None:
    node.mark_non_differentiable(*tensors)


def set_materialize_grads(node: Any, wanted: bool) -> None:
    node.set_materialize_grads(wanted)
