"""Finds the arrays that a Python function can read without being passed them."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

_MAX_FUNCTIONS = 32


def arrays_reached_by(function: object, arrays_in: Callable[[Any], list[Any]]) -> list[Any]:
    """Looks in its closure, globals and defaults, and in those of the functions there."""
    arrays: dict[int, Any] = {}
    functions = [function]
    for each in functions:
        for value in _held_by(each):
            with contextlib.suppress(RecursionError):  # a list may hold itself
                arrays |= {id(array): array for array in arrays_in(value)}
            is_function = inspect.isroutine(value) or isinstance(value, functools.partial)
            if is_function and len(functions) < _MAX_FUNCTIONS and value not in functions:
                functions.append(value)
    return list(arrays.values())


def _held_by(function: Any) -> Iterator[Any]:
    if isinstance(function, functools.partial):
        yield from (function.func, *function.args, *function.keywords.values())
    elif inspect.isfunction(function):
        yield from (function.__defaults__, function.__kwdefaults__)
        yield from map(function.__globals__.get, function.__code__.co_names)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is empty
                yield cell.cell_contents
    else:  # a bound method, such as x.sum
        owner = getattr(function, "__self__", None)
        if not inspect.ismodule(owner):
            yield from (
                owner,
                getattr(owner, "__dict__", None),
                getattr(function, "__func__", None),
            )
