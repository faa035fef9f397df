"""The autotune decorator, and the function that it makes."""

import contextlib
import contextvars
import functools
import inspect
import os
import pathlib
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from jitcu._measuring.arguments import arrays_in
from jitcu._measuring.checks import check_amount, check_callable, check_tolerances
from jitcu._tuning import keys, methods, sharing
from jitcu._tuning.calls import Call, Parameters
from jitcu._tuning.candidates import Candidate, Candidates, Decided
from jitcu._tuning.config import Config, Trial
from jitcu._tuning.decision import Tuning, decide
from jitcu._tuning.isolation.fork_server import start_server_early
from jitcu._tuning.pruning import Pruning
from jitcu._tuning.search import Settings
from jitcu._tuning.selectors import BySizes, Table, TableSelector, by_place
from jitcu._tuning.size_reads import NO_SIZE, Reads, find_reads
from jitcu._tuning.sizes import EXACT, FREE, ROUNDED, Bucket, Rule
from jitcu._tuning.stand_in import decide_untimed, may_tune
from jitcu._tuning.stored_winner import Space, StoredWinner, digest
from jitcu._tuning.translated import Builder, as_builder
from jitcu._tuning.tuning_file import TuningFile, tuning_file
from jitcu_core import JitcuError, _native
from jitcu_core._cache import cache_root, file_label
from jitcu_core._call import hide_from_tracing, start_fast_path
from jitcu_core._system import ForkSafeLock, are_packs_involved
from jitcu_core.errors import suggest

_in_progress: contextvars.ContextVar[tuple["Tuned", ...]] = contextvars.ContextVar(
    "tuned", default=()
)


def autotune(
    configs: Iterable[Config],
    key: Sequence[str | Bucket] | Bucket | Callable[..., object] | None = None,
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
    dynamic: bool = False,
    grid: Any = None,
    load_args: Mapping[str, Any] | None = None,
    isolate: bool = False,
    timeout_s: float | None = None,
    max_trials: int | None = None,
    seed: int = 0,
) -> Callable[[Callable[..., Any]], "Tuned"]:
    """Turns a function that builds a candidate into a `Tuned` one that calls the fastest candidate.

    ```python
    @autotune(Config.grid(BLOCK=[128, 256, 512]), key=["x"])
    def softmax(out, x, *, BLOCK):
        return load_ops("softmax", source, backend="cuda", defines={"BLOCK": BLOCK}).softmax
    ```

    The function takes a call's arguments and a config's keywords, and runs in several threads at
    once. Tuning happens once for each key and device model, and later processes reuse the winner.

    It may also be a cuTile kernel or a `@cute.jit` function. The configs then set its constants.

    Args:
        configs: The configs to try.
        key: What selects a winner: the names of arguments, or a function of the arguments. An array
            counts by shape, strides, dtype and device type, and `bucket(name)` rounds its sizes.
            The default is all arrays and integers, in buckets if `dynamic` is true.
        prune: Is called as the function is, and returns true to leave that config out.
        reference: A function of the arguments whose results each candidate must match.
        rtol: The relative tolerance of that check. The default is that of `torch.testing`.
        atol: The absolute tolerance, whose default shrinks for small results. Give both or neither.
        budget_s: The seconds after which untried configs are skipped, once one candidate works.
        cold: Whether to evict the device's last-level cache before each timed call.
        backend: Whose timer to use. The default follows the arrays, or else prefers an accelerator.
        cache_path: The tuning file. By default, each function has its own in jitcu's cache.
        version: Any value. Changing it invalidates the stored winners.
        group: A `torch.distributed` group whose ranks share the search, or a function that returns it.
        verbose: Whether to print the results, and show progress even without a terminal.
        dynamic: Whether one candidate serves every call with its key, whatever the other sizes.
            Your function must then build in no size or integer that the key leaves open.
        grid: For a cuTile kernel: its grid, or a function of the arguments and a config's keywords.
        load_args: For a function of a tile language: further keywords for its loader.
        isolate: Whether trials run in a worker process, so that a crash or a hang costs one config.
        timeout_s: With `isolate`, the seconds after which one call counts as hung. The default is 60.
        max_trials: How many configs to build and try at most. The times so far guide the choice.
        seed: The seed of that choice.
    """
    if callable(configs) or not isinstance(configs, Iterable):
        raise TypeError(
            "autotune takes a list of Configs, as in @autotune(Config.grid(BLOCK=[64, 128]))."
        )
    check_callable("prune", prune, optional=True)
    check_callable("reference", reference, optional=True)
    check_tolerances(rtol, atol)
    check_amount("budget_s", budget_s)
    if dynamic not in (False, True):
        raise TypeError(f"dynamic must be True or False, not {dynamic!r}. Name the sizes in key.")
    if cache_path is not None:
        cache_path = os.path.abspath(os.path.expanduser(cache_path))
        if os.path.exists(cache_path) and not os.path.isfile(cache_path):
            raise ValueError(f"cache_path must be a file, such as {cache_path}/tuned.json.")
    settings = Settings(
        reference, rtol, atol, budget_s, cold, verbose, isolate, timeout_s, max_trials, seed
    )
    configs, key, version = _distinct(configs), _checked_key(key), keys.as_json(version, "version")
    tuning = Tuning(
        configs, key, prune, settings, backend, cache_path, version, group, bool(dynamic)
    )

    def decorate(function: Callable[..., Any]) -> Tuned:
        function = as_builder(function, tuning.configs, grid, load_args)
        check_callable("What autotune decorates", function)
        tuned = Tuned(function, tuning)
        if isolate and tuned._is_likely_to_search():
            start_server_early()
        return tuned

    return decorate


class Tuned(TableSelector):
    """What `autotune` returns. A call runs the winner for its arguments, and first tunes if needed.

    Tuning raises `JitcuError` if no candidate works or a graph is being captured, and `KernelError`
    if a candidate crashes the device without `isolate`. `__wrapped__` is the function as you wrote it.
    """

    def __init__(self, function: Callable[..., Any], tuning: Tuning) -> None:
        self._tuning = tuning
        self._parameters = Parameters(function, tuning.configs)
        functools.update_wrapper(self, function, updated=())
        self.__signature__ = self._parameters.signature
        self._label = _label(function)
        self._space = Space(tuning.configs, tuning.settings.affecting_the_winner())
        self._decided: dict[str, Decided] = {}
        self._stand_ins: dict[str, Decided] = {}
        self._met_by_the_group: set[str] = set()  # each is a device and a key
        self._is_method = methods.takes_self(function)
        self._attribute = self._parameters.name
        self._lock = ForkSafeLock()
        rules = _rules_of(tuning, self._parameters)
        self._pruning: Pruning | None = None
        if tuning.prune and tuning.leaves_sizes_open():
            rules = _with_reads(rules, tuning.prune, self.__signature__)
            self._pruning = Pruning(tuning.prune, tuning.configs, rules)
        if tuning.dynamic:
            rules = _with_reads(rules, function, self.__signature__)
            self._native_rules |= by_place(rules, self.__signature__)
        self._candidates = Candidates(
            self._parameters, rules if tuning.dynamic else None, self._table, self._decided
        )
        hide_from_tracing(Tuned._choose, keys.describe)
        sharing.tuned_functions.add(self)

    def best_config(self, *args: Any, **kwargs: Any) -> Config:
        """Returns the winner for these arguments. It tunes if needed, and leaves them unchanged."""
        return self.results(*args, **kwargs)[0].config

    def results(self, *args: Any, **kwargs: Any) -> list[Trial]:
        """Returns a trial for each config, the winner first. It tunes as `best_config` does."""
        with self._locked():
            return list(self._decide(self._call(args, kwargs)).trials)

    def clear_cache(self) -> None:
        """Forgets this function's winners, here and in its tuning file. Built code stays cached."""
        with self._locked():
            for table in (self._candidates, self._decided, self._stand_ins, self._met_by_the_group):
                table.clear()
            self._file().change_all(lambda e: None if e["function"] == self._label else e)

    def __repr__(self) -> str:
        return f"<jitcu tuned function {self._parameters.name}{self.__signature__}>"

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is not None and instance is owner:  # from classmethod, before Python 3.13
            return types.MethodType(self, instance)
        if instance is None or not self._is_method:
            return self
        return methods.BoundTuned(self, instance, self._attribute)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles by name, as a function is pickled, or else as the function and its settings."""
        module = sys.modules.get(self.__module__)
        for name in (vars(self).get("__qualname__", ""), *getattr(module, "__dict__", ())):
            found: object = module
            for part in name.split("."):
                found = inspect.getattr_static(found, part, None)
            if found is self or (isinstance(found, staticmethod) and found.__func__ is self):
                return str(name)
        return Tuned, (self._parameters.function, self._tuning)

    # The native Selector calls this by name.
    def _choose(self, fingerprint: object, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
        if recording := _native.current_recorder():  # jax_op is tracing
            return recording.choose(self, args, kwargs)  # type: ignore[no-any-return]
        with self._locked():
            call, key = self._call(args, kwargs), self._tuning.key
            if callable(key):
                chosen = self._by_key(key, {})
            elif lacking := self._beyond_fingerprint(call):
                self._named_key(call.named)  # whose errors name the argument
                chosen = self._by_key(self._parameters.getter(lacking), {})
            else:
                chosen = self._serving(call, self._table, fingerprint)
            chosen = self._parameters.adapt(chosen, len(args), list(kwargs))
            if any(isinstance(array, torch.Tensor) for _, array in arrays_in(call.named, "")):
                start_fast_path()  # only jitcu's own candidates start the fast path themselves
            return self._candidates.remember(self._table, fingerprint, chosen)

    def _beyond_fingerprint(self, call: Call) -> list[str]:
        """Returns the arguments in the key whose values a fingerprint lacks, such as floats."""
        names = self._tuning.key if isinstance(self._tuning.key, list) else []
        exact = [name for name in names if isinstance(name, str)]
        return [name for name in exact if not keys.is_fully_specialized(call.named[name])]

    def _by_key(self, compute: Callable[..., object], known: Table) -> Callable[..., Any]:
        """Returns a dispatcher that computes at each call what the fingerprint lacks of the key."""

        def choose(value: object, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
            with self._locked():
                chosen = self._serving(self._call(args, kwargs), known, value)
                return self._candidates.remember(known, value, chosen)

        hide_from_tracing(compute, keys.hashable, choose)
        return _native.by_key(compute, keys.hashable, known, choose)

    def _serving(self, call: Call, table: Table, place: object) -> Callable[..., Any]:
        """Returns what `table` should hold for the calls that it does not tell from this one."""
        candidate = self._current(call)
        sizes = candidate.sizes
        if not sizes:
            return self._unless_pruned(call, candidate)

        def choose(known: Table, fingerprint: object, args: Any, kwargs: Any) -> Callable[..., Any]:
            with self._locked():
                call = self._call(args, kwargs)
                other = self._current(call)
                if other.sizes == sizes:
                    chosen = self._unless_pruned(call, other)
                    return self._candidates.remember(known, fingerprint, chosen)
                table.pop(place, None)
                return other.function

        return BySizes(sizes, self.__signature__, choose)

    def _unless_pruned(self, call: Call, candidate: Candidate) -> Callable[..., Any]:
        """Asks `prune` about a dynamic candidate at each call, if the answer may follow an open size."""
        if self._tuning.dynamic and self._pruning and self._pruning.follows_open_sizes(call):
            return self._by_key(
                self._pruning.test_of(candidate.config), {False: candidate.function}
            )
        return candidate.function

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        if self in _in_progress.get():  # from a building thread, this would deadlock
            raise JitcuError(
                f"{self._parameters.name}() is called by one of its own candidates, or while one is "
                "built. Call the kernel there, or another tuned function."
            )
        token = _in_progress.set((*_in_progress.get(), self))
        try:
            with self._lock:
                yield
        finally:
            _in_progress.reset(token)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(self._parameters, args, kwargs, self._tuning.backend)

    def _resolve(self, call: Call) -> Callable[..., Any]:
        return self._current(call).function

    def _current(self, call: Call) -> Candidate:
        decided = self._decide(call)
        before = self._candidates.take_doubted(call, decided)
        if before and not set(call.build(decided.winner).loads) <= set(before.loads):
            # The code was edited, so the winner has lapsed. Ranks would notice at different calls.
            self._candidates.doubt_others(call, decided)
            if self._tuning.group is None and not call.place.backend.is_capturing():
                self._decided.pop(decided.name, None)
                decided = self._decide(call)
        return self._candidates.get(call, decided, is_new=before is None)

    def _build_again(self) -> None:
        with self._locked():
            self._candidates.doubt_all()

    def _named_key(self, named: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(self._tuning.key, list):
            return keys.default_key(named, ROUNDED if self._tuning.dynamic else EXACT)
        key = {}
        for each in self._tuning.key:
            if isinstance(each, Bucket):
                key[each.name] = keys.bucketed(named[each.name], each)
            else:
                key[each] = keys.as_json(named[each], f"The key {each}")
        return key

    def _decide(self, call: Call) -> Decided:
        with call.place.current():
            if callable(self._tuning.key):
                key = keys.as_json(call.applied(self._tuning.key)(), "The key")
            else:
                key = self._named_key(call.named)
            device = call.place.backend.describe_device().model
            subject = keys.text_of([device, key])
            pruned = self._pruning.left_out(call, subject) if self._pruning else None
            identity = {
                "function": self._label,
                "device": device,
                "key": key,
                "version": self._tuning.version,
                "configs": self._space.digest_without(pruned),
            }
            text = keys.text_of(identity)
            if decided := self._decided.get(text) or self._stand_ins.get(text):
                decided.stored.note_use()
                return decided
            stored = StoredWinner(self._file(), identity, self._space, may_tune(), pruned)
            if stored.may_write:
                # Other ranks may not meet a further set of pruned configs, and so would not answer.
                is_alone = subject in self._met_by_the_group
                tuning = replace(self._tuning, group=None) if is_alone else self._tuning
                decided = Decided(text, decide(tuning, call, stored), stored)
                if tuning.group is not None:
                    self._met_by_the_group.add(subject)
            else:
                decided = Decided(text, decide_untimed(self._tuning, call, stored), stored)
            if stored.stands_in:
                self._candidates.remember(self._stand_ins, text, decided)
            else:
                self._decided[text] = decided
            self._candidates.get(call, decided)  # while the winner is still built
        return decided

    def _is_likely_to_search(self) -> bool:
        """Whether it was never tuned. A process that may find its winners must start no other."""
        return may_tune() and not are_packs_involved() and not os.path.exists(self._file().path)

    def _file(self) -> TuningFile:
        name = file_label(self._label.partition("#")[0])[-200:]
        path = self._tuning.cache_path or f"{cache_root()}/tuning/{name}.json"
        return tuning_file(os.path.realpath(path))


def _checked_key(key: Any) -> Any:
    if key is None or callable(key):
        return key
    names = list(key) if isinstance(key, Iterable) and not isinstance(key, str) else [key]
    if not all(isinstance(name, str | Bucket) for name in names):
        raise TypeError(
            f"key must be a list of arguments' names and buckets, or a function, not {key!r}."
        )
    return names


def _rules_of(tuning: Tuning, parameters: Parameters) -> dict[str, Rule]:
    """Returns how each argument's sizes count in the key. A key function is asked at each call."""
    names = parameters.signature.parameters
    rules: dict[str, Rule] = {}
    for each in tuning.key if isinstance(tuning.key, list) else ():
        name, rule = (each.name, each.rule) if isinstance(each, Bucket) else (each, EXACT)
        if name not in names:
            raise ValueError(
                f"key names {name!r}, which is no argument of {parameters.name}(). "
                f"{suggest(name, names)}"
            )
        if rules.setdefault(name, rule) != rule:
            raise ValueError(
                f"key names {name!r} in two ways. To round several dimensions, give them to one "
                f"bucket, as in bucket({name!r}, dim=[0, 1])."
            )
    return dict.fromkeys(names, ROUNDED if tuning.key is None else FREE) | rules


def _with_reads(
    rules: dict[str, Rule], reader: Any, signature: inspect.Signature
) -> dict[str, Rule]:
    """Adds the sizes that this function may read, and so may have tested for divisibility."""
    found = find_reads(reader, signature)

    def extended(name: str, rule: Rule) -> Rule:
        before = Reads(rule.read, rule.read_from_end)
        read, read_from_end = before | found[name]
        is_coarse = isinstance(reader, Builder) and before == NO_SIZE
        return rule._replace(read=read, read_from_end=read_from_end, is_coarse=is_coarse)

    return {name: rule if rule == EXACT else extended(name, rule) for name, rule in rules.items()}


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
    """Names a function in tuning files. Running or importing its file gives the same name."""
    values = keys.captured_values(function)  # these tell apart the functions of one factory
    suffix = f"#{digest(values)[:8]}" if values else ""
    while isinstance(function, functools.partial):
        function = function.func
    module = function.__module__ or ""
    if module in ("__main__", "__mp_main__"):
        # Under a debugger or a profiler, sys.modules has another main module.
        main = getattr(inspect.unwrap(function), "__globals__", None) or vars(sys.modules[module])
        script = pathlib.Path(main.get("__file__") or "__main__").stem
        module = getattr(main.get("__spec__"), "name", script)
    return f"{module}.{getattr(function, '__qualname__', type(function).__qualname__)}{suffix}"
