"""The autotune decorator, and the function that it makes."""

import contextlib
import contextvars
import functools
import inspect
import os
import pathlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy
import torch

from jitcu._measuring.arguments import arrays_in
from jitcu._measuring.checks import check_amount, check_callable, check_tolerances
from jitcu._tuning import keys
from jitcu._tuning.calls import Call, Parameters
from jitcu._tuning.config import Config, Trial
from jitcu._tuning.decision import Tuning, decide
from jitcu._tuning.records import StoredWinner, digest
from jitcu._tuning.search import Settings
from jitcu._tuning.store import Store
from jitcu_core import JitcuError, _native
from jitcu_core._cache import cache_root, file_label
from jitcu_core._call import hide_from_tracing, start_shim
from jitcu_core._system import ForkSafeLock
from jitcu_core.errors import suggest

_MAX_KINDS = 4096  # of arguments that have a built candidate
_at_work: contextvars.ContextVar[tuple["Tuned", ...]] = contextvars.ContextVar("tuned", default=())

Key = Sequence[str] | Callable[..., object] | None


def autotune(
    configs: Iterable[Config],
    key: Key = None,
    *,
    prune: Callable[..., bool] | None = None,
    reference: Callable[..., object] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    budget_s: float | None = None,
    cold: bool = False,
    backend: str | None = None,
    cache_path: str | os.PathLike[str] | None = None,
    version: object = None,
    group: Any = None,
    verbose: bool = False,
) -> Callable[[Callable[..., Any]], "Tuned"]:
    """Makes a function that builds a candidate into one that calls the fastest candidate.

        @autotune(Config.grid(BLOCK=[128, 256, 512]), key=["x"])
        def softmax(out, x, *, BLOCK):
            return load_ops("softmax", source, backend="cuda", defines={"BLOCK": BLOCK}).softmax

        softmax(out, x)

    It tunes once for each key and device model, and the winner is kept between processes. The
    function runs in several threads at once. If no candidate works, the call raises a JitcuError
    that says why. docs/autotune.md describes each argument.
    """
    if callable(configs) or not isinstance(configs, Iterable):
        raise TypeError(
            "autotune takes a list of Configs, as in @autotune(Config.grid(BLOCK=[64, 128]))."
        )
    for name, function in (("prune", prune), ("reference", reference)):
        check_callable(name, function, optional=True)
    check_tolerances(rtol, atol)
    check_amount("budget_s", budget_s)
    if cache_path is not None:
        cache_path = os.path.abspath(os.path.expanduser(cache_path))
        if os.path.exists(cache_path) and not os.path.isfile(cache_path):
            raise ValueError(f"cache_path must be a file, such as {cache_path}/tuned.json.")
    settings = Settings(reference, rtol, atol, budget_s, cold, verbose)
    tuning = Tuning(_distinct(configs), prune, settings, group)
    options = _Options(_checked_key(key), backend, cache_path, keys.as_json(version, "version"))

    def decorate(function: Callable[..., Any]) -> Tuned:
        check_callable("What autotune decorates", function)
        return Tuned(function, tuning, options)

    return decorate


@dataclass(frozen=True)
class _Options:
    key: Key
    backend: str | None
    cache_path: str | None
    version: Any


class _Decided(NamedTuple):
    trials: list[Trial]  # the winner first
    record: StoredWinner


class Tuned(_native.Selector):
    """Calls the winner for its arguments' key, tuning first if there is none."""

    _table: dict[Any, Callable[..., Any]]

    def __new__(cls, *args: Any) -> "Tuned":
        table: dict[Any, Callable[..., Any]] = {}
        self = super().__new__(cls, table, torch.Tensor, numpy.ndarray)
        self._table = table
        return self

    def __init__(self, function: Callable[..., Any], tuning: Tuning, options: _Options) -> None:
        self._tuning, self._options = tuning, options
        self._parameters = Parameters(function, tuning.configs)
        functools.update_wrapper(self, function, updated=())
        self.__signature__ = self._parameters.signature
        self._label = _label(function)
        texts = sorted(config._text for config in tuning.configs)
        self._configs_digest = digest([texts, *tuning.settings.deciding()])
        self._decided: dict[str, _Decided] = {}
        self._built: dict[object, Callable[..., Any]] = {}
        self._lock = ForkSafeLock()
        for name in () if callable(options.key) else options.key or ():
            if name not in self.__signature__.parameters:
                raise ValueError(
                    f"key names {name!r}, which is no argument of {self._parameters.name}(). "
                    f"{suggest(name, self.__signature__.parameters)}"
                )
        hide_from_tracing(Tuned._choose, keys.describe)

    def best_config(self, *args: Any, **kwargs: Any) -> Config:
        """The winner for these arguments. It tunes if need be, and leaves them as they are."""
        return self.results(*args, **kwargs)[0].config

    def results(self, *args: Any, **kwargs: Any) -> list[Trial]:
        """What became of each config, the winner first. It tunes as `best_config` does."""
        with self._locked():
            return list(self._decide(self._call(args, kwargs)).trials)

    def clear_cache(self) -> None:
        """Forgets this function's winners, here and in its tuning file. Built code stays cached."""
        with self._locked():
            for table in (self._table, self._built, self._decided):
                table.clear()
            if os.path.exists((store := self._store()).path):
                store.update(lambda entries: [e for e in entries if e["function"] != self._label])

    def __repr__(self) -> str:
        return f"<jitcu tuned function {self._parameters.name}{self.__signature__}>"

    def __reduce__(self) -> str:
        return str(vars(self)["__qualname__"])  # by name, as a function is pickled

    # The dispatcher calls these two.

    _describe = staticmethod(keys.describe)

    def _choose(self, fingerprint: object, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        with self._locked():
            call, key = self._call(args, kwargs), self._options.key
            if callable(key) or not keys.is_told_by_kind([call.named[name] for name in key or ()]):
                chosen = self._by_key()
            else:
                chosen = self._resolve(call)
            chosen = self._parameters.adapt(chosen, len(args), list(kwargs))
            if any(isinstance(array, torch.Tensor) for _, array in arrays_in(call.named, "")):
                start_shim(torch)  # a candidate that is not jitcu's has not done so
            return _remember(self._table, fingerprint, chosen)

    def _by_key(self) -> Callable[..., Any]:
        """For one kind of arguments, whose key may still differ from call to call."""
        key = self._options.key
        known: dict[object, Callable[..., Any]] = {}

        def named(*args: Any, **kwargs: Any) -> object:
            return self._key(self._parameters.bind(args, kwargs).arguments)

        def choose(value: object, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
            with self._locked():
                return _remember(known, value, self._resolve(self._call(args, kwargs)))

        compute: Callable[..., Any] = key if callable(key) else named
        hide_from_tracing(compute, keys.frozen, choose)
        return _native.by_key(compute, keys.frozen, known, choose)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        if self in _at_work.get():  # from a building thread, it would wait for itself for ever
            raise JitcuError(
                f"{self._parameters.name}() is called by one of its own candidates, or while one is "
                "built. Call the kernel there, or another tuned function."
            )
        token = _at_work.set((*_at_work.get(), self))
        try:
            with self._lock:
                yield
        finally:
            _at_work.reset(token)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(self._parameters, args, kwargs, self._options.backend)

    def _resolve(self, call: Call) -> Callable[..., Any]:
        return self._candidate(call, self._decide(call))

    def _candidate(self, call: Call, decided: _Decided) -> Callable[..., Any]:
        winner = decided.trials[0].config
        kind = winner, keys.describe(call.named)
        if kind not in self._built:
            _remember(self._built, kind, call.build(winner).candidate)
            decided.record.add_build(call, winner)
        return self._built[kind]

    def _key(self, named: dict[str, Any]) -> dict[str, Any]:
        if self._options.key is None:
            return keys.default_key(named)
        assert not callable(self._options.key)
        return {name: keys.as_json(named[name], f"The key {name}") for name in self._options.key}

    def _decide(self, call: Call) -> _Decided:
        key = self._options.key
        with call.place.current():
            identity = {
                "function": self._label,
                "device": call.place.backend.describe_device().model,
                "key": keys.as_json(call.applied(key)(), "The key")
                if callable(key)
                else self._key(call.named),
                "version": self._options.version,
                "configs": self._configs_digest,
            }
            if (text := keys.text_of(identity)) not in self._decided:
                record = StoredWinner(self._store(), identity, self._tuning.configs)
                self._decided[text] = _Decided(decide(self._tuning, call, record), record)
                self._candidate(call, self._decided[text])  # while the winner is still built
        return self._decided[text]

    def _store(self) -> Store:
        path = self._options.cache_path
        name = file_label(self._label.partition("#")[0])[-200:]
        return Store(path or f"{cache_root()}/tuning/{name}.json")


def _checked_key(key: Any) -> Key:
    if key is None or callable(key):
        return key  # type: ignore[no-any-return]
    names = list(key) if isinstance(key, Iterable) and not isinstance(key, str) else [key]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"key must be a list of arguments' names, or a function, not {key!r}.")
    return names


def _distinct(configs: Iterable[Config]) -> list[Config]:
    found: dict[Config, Config] = {}
    for config in configs:
        if not isinstance(config, Config):
            raise TypeError(f"configs must hold jitcu.Config objects, not {config!r}.")
        first = found.setdefault(config, config)
        if any(repr(value) != repr(first.kwargs[name]) for name, value in config.kwargs.items()):
            raise ValueError(
                f"{first!r} and {config!r} would look alike in a tuning file. Add a name to each, "
                "or look such values up by a name."
            )
    if not found:
        raise ValueError("configs is empty. Give at least one jitcu.Config.")
    return list(found)


def _label(function: Any) -> str:
    """The same whether its file is run or imported, and another for each that a factory makes."""
    suffix = f"#{digest(values)[:8]}" if (values := keys.made_with(function)) else ""
    while isinstance(function, functools.partial):
        function = function.func
    module = function.__module__ or ""
    if module in ("__main__", "__mp_main__"):
        # Under a debugger or a profiler, sys.modules has another main module.
        main = getattr(inspect.unwrap(function), "__globals__", None) or vars(sys.modules[module])
        script = pathlib.Path(main.get("__file__") or "__main__").stem
        module = getattr(main.get("__spec__"), "name", script)
    return f"{module}.{getattr(function, '__qualname__', type(function).__qualname__)}{suffix}"


def _remember(table: dict[Any, Any], key: object, value: Callable[..., Any]) -> Callable[..., Any]:
    if len(table) >= _MAX_KINDS:
        del table[next(iter(table))]
    table[key] = value
    return value
