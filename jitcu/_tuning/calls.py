"""The tuned function's parameters, and one call's arguments with the candidates built for them."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from jitcu._measuring.arguments import place_of
from jitcu._system_files import SYSTEM_FILES
from jitcu._tuning.config import Config
from jitcu_core import _native
from jitcu_core._call import compiled_code
from jitcu_core._load import observed_loads
from jitcu_core.errors import suggest

_Parameter = inspect.Parameter


class Built(NamedTuple):
    candidate: Callable[..., Any]
    loads: list[str]  # a digest of each load that building it made
    requests: list[Any]  # and what each of them asked for


class Parameters:
    """The tuned function's parameters. `signature` leaves out those that the configs set."""

    def __init__(self, function: Callable[..., Any], configs: Sequence[Config]) -> None:
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        whole = inspect.signature(function)
        self._tuned = {name for config in configs for name in config.kwargs}
        unknown = sorted(self._tuned - set(whole.parameters))
        if unknown and not any(p.kind == p.VAR_KEYWORD for p in whole.parameters.values()):
            raise TypeError(
                f"A Config sets {unknown[0]}, and {self.name}() has no such parameter. "
                f"{suggest(unknown[0], whole.parameters)}"
            )
        own: list[_Parameter] = []
        follows_a_tuned_one = False
        for name, parameter in whole.parameters.items():
            is_positional = parameter.kind < _Parameter.KEYWORD_ONLY
            if name not in self._tuned:
                if is_positional and follows_a_tuned_one:
                    raise TypeError(
                        f"{self.name}() must take what the configs set last, after a *."
                    )
                own.append(parameter)
                continue
            follows_a_tuned_one = True
            lacking = [config for config in configs if name not in config.kwargs]
            if lacking and parameter.default is _Parameter.empty:
                raise TypeError(
                    f"{lacking[0]!r} lacks {name}, and {self.name}() has no default for it."
                )
        self.signature = whole.replace(parameters=own, return_annotation=inspect.Signature.empty)

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        if tuned := self._tuned.intersection(kwargs):
            raise TypeError(f"{self.name}(): {min(tuned)} is chosen by tuning. Leave it out.")
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}.") from None
        bound.apply_defaults()
        return bound

    def getter(self, names: Sequence[str]) -> Callable[..., object]:
        """Returns a function that picks these from the arguments that a candidate receives."""
        parameters = [self.signature.parameters[name] for name in names]
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            by_name = operator.itemgetter(*names)
            return lambda *args, **kwargs: by_name(self.bind(args, kwargs).arguments)
        order = list(self.signature.parameters)
        places = [order.index(p.name) for p in parameters if p.kind != p.KEYWORD_ONLY]
        keywords = [(p.name, p.default) for p in parameters if p.kind == p.KEYWORD_ONLY]
        if not keywords:
            by_position = operator.itemgetter(*places)
            return lambda *args, **kwargs: by_position(args)
        return lambda *args, **kwargs: (
            *[args[i] for i in places],
            *[kwargs.get(*k) for k in keywords],
        )

    def adapt(
        self, candidate: Callable[..., Any], count: int, names: Sequence[str]
    ) -> Callable[..., Any]:
        """Wraps a candidate for calls with `count` arguments and these keywords.

        It gets the keywords and the defaults by position, since its own names for them may differ.
        """
        positional = [p for p in self.signature.parameters.values() if p.kind < p.VAR_POSITIONAL]
        rest = [(parameter.name, parameter.default) for parameter in positional[count:]]
        if not rest:
            return candidate
        if not names:
            defaults = tuple(default for _, default in rest)
            return lambda *args: candidate(*args, *defaults)

        def by_position(*args: Any, **kwargs: Any) -> Any:
            return candidate(*args, *[kwargs.pop(*item) for item in rest], **kwargs)

        return by_position


class Call:
    def __init__(
        self,
        parameters: Parameters,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        backend: str | None,
    ) -> None:
        bound = parameters.bind(args, kwargs)
        self.name, self.function = parameters.name, parameters.function
        self.named: dict[str, Any] = dict(bound.arguments)
        # A candidate gets a keyword-only argument only if the call names it.
        self.args, self.kwargs = bound.args, {k: v for k, v in bound.kwargs.items() if k in kwargs}
        self.place = place_of(self.named, backend)
        self._built: dict[Config, Built] = {}

    def applied(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(function, *self.args, **self.kwargs)

    def trial(self, candidate: Callable[..., Any]) -> Callable[..., Any]:
        """The candidate's call for timing, without a stream= that would take it from the timed stream."""
        if (own := compiled_code(candidate)) and own._signature.takes_stream:
            kwargs = {name: value for name, value in self.kwargs.items() if name != "stream"}
            return functools.partial(candidate, *self.args, **kwargs)
        return self.applied(candidate)

    def build(self, config: Config) -> Built:
        if config not in self._built:
            with self.place.current(), observed_loads(SYSTEM_FILES, self.function) as loads:
                candidate = self.applied(self.function)(**config.kwargs)
            if not callable(candidate):
                raise TypeError(
                    f"{self.name}() returned {type(candidate).__name__}. It must build a candidate "
                    "and return it, such as lib.add or mod.add[grid, block], without calling it."
                )
            self._built[config] = Built(candidate, sorted(loads), list(loads.values()))
        return self._built[config]

    def build_ahead(self, config: Config) -> Built:
        """Also builds a template's instance, which first calls would do one after another."""
        built = self.build(config)
        launch = built.candidate
        if isinstance(launch, _native.Launch) and launch._kernel._signature.is_template:
            # An empty grid runs nothing. The real call reports a bad argument.
            refused = contextlib.suppress(TypeError, ValueError, OverflowError)
            with self.place.current(), torch.no_grad(), refused:
                self.applied(launch._kernel[0, 1])()
        return built

    def loads(self, config: Config) -> list[str]:
        return self._built[config].loads if config in self._built else []

    def all_loads(self) -> set[str]:
        return {load for built in list(self._built.values()) for load in built.loads}
