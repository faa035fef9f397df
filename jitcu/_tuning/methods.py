"""Binds a tuned function to an object. Each object has its own candidates."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jitcu._tuning import keys
from jitcu._tuning.decision import Tuning

_ATTRIBUTE = "_jitcu_tuned"


def takes_self(function: Any) -> bool:
    """Tells whether a Python function calls its first parameter `self`."""
    if not inspect.isfunction(function):
        return False
    return list(inspect.signature(function).parameters)[:1] == ["self"]


class _Methods(dict[object, Any]):
    """One object's tuned methods. It is kept in the object, and is left out of copies of it."""

    def __init__(self, instance: object) -> None:
        self.owner = weakref.ref(instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


class BoundTuned:
    """A tuned method of one object. Like any bound method, it keeps that object alive."""

    def __init__(self, unbound: Any, own: Any, instance: object, name: str) -> None:
        self._unbound, self._own, self.__self__, self._name = unbound, own, instance, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._tuned_for(args, kwargs)(*args, **kwargs)

    def best_config(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._tuned_for(args, kwargs).best_config(*args, **kwargs)

    def results(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._tuned_for(args, kwargs).results(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self._name)

    def __repr__(self) -> str:
        return repr(self._own)

    def _tuned_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Programs for release 0.1.0, which bound nothing, pass the object too: `obj.f(obj, x)`."""
        if args and args[0] is self.__self__:
            with contextlib.suppress(TypeError):
                self._unbound.__signature__.bind(*args, **kwargs)
                return self._unbound
        return self._own


def bind(tuned: Any, instance: object, name: str) -> BoundTuned:
    methods = getattr(instance, "__dict__", {}).get(_ATTRIBUTE)
    if type(methods) is not _Methods or methods.owner() is not instance:  # as in a shallow copy
        try:
            methods = vars(instance)[_ATTRIBUTE] = _Methods(instance)
        except TypeError:
            raise TypeError(
                f"{name}() is tuned, so its object must hold its candidates. Add '__dict__' and "
                f"'__weakref__' to the __slots__ of {type(instance).__name__}."
            ) from None
    if tuned not in methods:
        function, owner = tuned.__wrapped__, methods.owner
        methods[tuned] = type(tuned)(_builder(function, owner), _tuning(tuned._tuning, owner))
        methods[tuned]._label = tuned._label
    return BoundTuned(tuned, methods[tuned], instance, name)


def _with_self(function: Any, owner: Callable[[], object]) -> Any:
    """Passes the object to a function that takes `self`, without keeping the object alive."""
    if not takes_self(function):
        return function
    return lambda *args, **kwargs: function(owner(), *args, **kwargs)


def _builder(function: Any, owner: Callable[[], object]) -> Callable[..., Any]:
    @functools.wraps(function)
    def build(*args: Any, **kwargs: Any) -> Any:
        return _with_self(function(owner(), *args, **kwargs), owner)

    whole = inspect.signature(function)
    vars(build)["__signature__"] = whole.replace(parameters=list(whole.parameters.values())[1:])
    return build


def _tuning(tuning: Tuning, owner: Callable[[], object]) -> Tuning:
    if isinstance(tuning.key, list) and "self" in tuning.key:
        tuning = replace(
            tuning,
            key=[name for name in tuning.key if name != "self"],
            version=[tuning.version, keys.as_json(owner(), "The key self")],
        )
    return replace(
        tuning,
        key=_with_self(tuning.key, owner),
        prune=_with_self(tuning.prune, owner),
        settings=replace(tuning.settings, reference=_with_self(tuning.settings.reference, owner)),
    )
