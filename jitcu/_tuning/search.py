"""Finds the fastest of some configs.

Each is tried as soon as it is built. Once no compiler disturbs the timing, the good ones take turns,
and the slower ones leave after each round.
"""

import contextlib
import contextvars
import math
import numbers
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Any

import torch

from jitcu._measuring.checks import check_amount
from jitcu._tuning import config as statuses
from jitcu._tuning.calls import Built, Call
from jitcu._tuning.config import Config, Culprit, Trial
from jitcu._tuning.isolation.fork_server import is_worker
from jitcu._tuning.same_code import identity_of
from jitcu._tuning.trials import LocalTrials, Method, SearchError, TrialError, Trials, failure_of
from jitcu_core import KernelError
from jitcu_core._process.interrupts import abandon
from jitcu_core._system import log, max_jobs, on_terminal, progress_bar

# After each round from the second: how far a candidate's best sample may be over the best median.
_MARGINS = (1.5, 1.25, 1.15, 1.1, 1.1, 1.07, 1.07, 1.05, 1.05, 1.05, 1.03, 1.03, 1.03, 1.03)
_RACE_S = 2.0  # slow kernels get fewer rounds
_HOST_S = 1e-3  # a direct call's time may hold this much that a graph would leave out
_ESTIMATE_ROUNDS = 3
_DEFAULT_TIMEOUT_S = 60.0


@dataclass(frozen=True)
class Settings:
    reference: Callable[..., object] | None
    rtol: float | None
    atol: float | None
    budget_s: float | None
    cold: bool
    verbose: bool
    isolate: bool = False
    timeout_s: float | None = None
    max_trials: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_amount("timeout_s", self.timeout_s)
        if self.timeout_s == 0:
            raise ValueError("timeout_s must be above 0.")
        if self.timeout_s is not None and not self.isolate:
            raise ValueError("timeout_s needs isolate=True, since only a worker can be stopped.")
        if self.max_trials is not None:
            _check_whole("max_trials", self.max_trials, least=1)
        _check_whole("seed", self.seed, least=0)

    def affecting_the_winner(self) -> list[object]:
        settings: list[object] = [bool(self.cold)]
        if self.reference is not None:
            settings.append(f"reference {self.rtol} {self.atol}")
        if self.budget_s is not None:
            settings.append(f"budget {self.budget_s}")
        if self.max_trials is not None:
            settings.append(f"trials {self.max_trials} {self.seed}")
        return settings


def _check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}.")


class CrashError(KernelError):
    """A candidate left this process's device unusable."""

    trial: Trial


class Search:
    """One search, in heats: `begin`, then `try_all` once or more, then `finish`.

    Leaving the `with` block restores the arguments and ends the workers.
    """

    def __init__(self, call: Call, settings: Settings, crashed: Mapping[Config, Culprit]) -> None:
        self._call, self.settings, self._crashed = call, settings, crashed
        budget = math.inf if settings.budget_s is None else settings.budget_s
        self._deadline = time.monotonic() + budget
        self._timeout_s = float(settings.timeout_s or _DEFAULT_TIMEOUT_S)
        self._cleanup = contextlib.ExitStack()
        self._configs: Sequence[Config] = ()
        self._runner: Trials | None = None
        self._advance: Callable[[], object] = lambda: None
        self._expected_count = 0
        self._trials: dict[Config, Trial] = {}
        self._direct_s: dict[Config, float] = {}  # the quickest single call of each that works
        self._by_code: dict[object, Config] = {}
        self._twins: dict[Config, Config] = {}  # each has the trial of an earlier one
        self.errors: list[Exception] = []

    def __enter__(self) -> "Search":
        return self

    def __exit__(self, *error: Any) -> None:
        self._runner = None
        self._cleanup.__exit__(*error)

    def close(self) -> None:
        self.__exit__(None, None, None)

    def begin(self, configs: Sequence[Config], expected_count: int) -> None:
        """Starts a heat among these configs. A later heat takes some of the first one's."""
        self._configs, self._expected_count = self._configs or configs, expected_count
        for table in (self._trials, self._direct_s, self._by_code, self._twins):
            table.clear()

    def try_all(self, configs: Sequence[Config], ignore_budget: bool = False) -> None:
        """Builds the configs side by side, and checks each as soon as it is built."""
        self._trials |= {config: Trial(config, statuses.SKIPPED) for config in configs}
        if not configs or (self.is_out_of_time() and not ignore_budget):
            return
        is_first = self._runner is None
        runner = self._runner = self._runner or self._open()
        with _building(self._call, configs) as finished:
            if is_first:
                runner.start()
            pending = len(configs)
            while pending:
                may_stop = self._direct_s and not ignore_budget
                left_s = self._deadline - time.monotonic() if may_stop else math.inf
                if left_s <= 0:
                    break
                try:
                    config, build = finished.get(timeout=min(left_s, 1))
                except Empty:
                    continue
                with self._catching_failure(config):
                    self._try(runner, config, build.result())
                pending -= 1
                self._advance()

    def is_out_of_time(self) -> bool:
        return bool(self._direct_s) and time.monotonic() >= self._deadline

    def estimate(self, configs: Sequence[Config]) -> list[Trial]:
        """Times configs that were just tried, well enough to guide the choice of the next ones."""
        if runner := self._runner:
            runner.reset()
            close = self._shortlist(runner, [c for c in configs if c in self._direct_s])
            samples: dict[Config, list[float]] = {config: [] for config in close}
            for _ in range(_ESTIMATE_ROUNDS):
                self._take_turns(runner, [c for c in close if c in self._direct_s], samples)
            for config in close:
                if config in self._direct_s:
                    runner.free_graph(config)
        return [self._trial_of(config) for config in configs]

    def finish(self) -> list[Trial]:
        """Races the configs that work, and returns a trial for each config of this heat."""
        if runner := self._runner:
            runner.reset()
            # If the leaders fail late, those that they beat get another chance.
            while self._direct_s:
                if self._race(runner, self._shortlist(runner, list(self._direct_s))):
                    break
        return [self._trial_of(config) for config in self._trials]

    def forget_errors(self) -> None:
        """Drops the tracebacks, whose cycles would keep the arguments and their copies alive."""
        while self.errors:
            self.errors.pop().__traceback__ = None

    def _open(self) -> Trials:
        settings, enter = self.settings, self._cleanup.enter_context
        method = Method(settings.reference, settings.rtol, settings.atol, settings.cold)
        enter(torch.no_grad())
        self._advance = enter(self._progress(self._expected_count))
        if not settings.isolate or is_worker():
            return enter(LocalTrials(self._call, method))
        from jitcu._tuning.isolation.isolated_trials import IsolatedTrials

        return enter(IsolatedTrials(self._call, method, self._configs, self._timeout_s))

    def _try(self, runner: Trials, config: Config, built: Built) -> None:
        identity = identity_of(built.candidate)
        twin = config if identity is None else self._by_code.setdefault(identity, config)
        culprit = self._crashed.get(config)
        if culprit and culprit.loads == built.loads and not self._deserves_a_retry(culprit):
            self._trials[config] = Trial(config, culprit.status, None, culprit.message)
        elif twin != config:
            self._twins[config] = twin
        else:
            self._direct_s[config] = runner.check(config)

    def _deserves_a_retry(self, culprit: Culprit) -> bool:
        """Only a worker can risk one: if no config worked then, or `timeout_s` has changed since."""
        has_another_limit = (
            culprit.status == statuses.TIMED_OUT
            and statuses.timeout_message(self._timeout_s) not in culprit.message
        )
        return self.settings.isolate and (has_another_limit or not culprit.others_worked)

    def _trial_of(self, config: Config) -> Trial:
        if (twin := self._twins.get(config)) is None:
            return self._trials[config]
        trial = self._trials[twin]
        message = f"{trial.message} It has the same code as {twin}."
        return replace(trial, config=config, message=message.lstrip())

    def _shortlist(self, runner: Trials, configs: list[Config]) -> list[Config]:
        """Drops those that two single calls show to be far behind."""
        times = self._direct_s
        best_s = min((times[config] for config in times.keys() - configs), default=math.inf)
        for config in sorted(configs, key=times.__getitem__):
            with self._catching_failure(config):
                if times[config] < 10 * best_s + 0.5:  # else noise cannot explain the gap
                    times[config] = min(times[config], runner.time_once(config))
                best_s = min(best_s, times[config])
                self._set_time(config, statuses.DROPPED, times[config])
        close = [c for c in configs if c in times and times[c] <= 2 * best_s + _HOST_S]
        return sorted(close, key=times.__getitem__)

    def _race(self, runner: Trials, configs: list[Config]) -> bool:
        """Times the configs in rounds, dropping slow ones. Returns whether any finished."""
        samples: dict[Config, list[float]] = {config: [] for config in configs}
        end = min(self._deadline, time.monotonic() + _RACE_S)
        for turn, margin in enumerate((math.inf, *_MARGINS)):
            self._take_turns(runner, configs[::-1] if turn % 2 else configs, samples)
            working = [config for config in configs if config in self._direct_s]
            best_s = min((statistics.median(samples[config]) for config in working), default=0)
            configs = []
            for config in working:
                if min(samples[config]) > margin * best_s:
                    runner.free_graph(config)
                else:
                    configs.append(config)
            if turn >= 2 and (len(configs) < 2 or time.monotonic() > end):
                break
        for config in configs:
            self._set_time(config, statuses.TIMED, statistics.median(samples[config]))
        return bool(configs)

    def _take_turns(
        self, runner: Trials, configs: list[Config], samples: Mapping[Config, list[float]]
    ) -> None:
        for config in configs:
            with self._catching_failure(config):
                samples[config].append(runner.sample(config))
                self._set_time(config, statuses.DROPPED, statistics.median(samples[config]))

    def _set_time(self, config: Config, status: str, seconds: float) -> None:
        self._trials[config] = Trial(config, status, 1e3 * seconds)

    @contextlib.contextmanager
    def _catching_failure(self, config: Config) -> Iterator[None]:
        """Takes the config out if the block raises, and goes on if the device survived."""
        try:
            yield
        except SearchError:
            raise
        except TrialError as error:
            self._take_out(config, error)
            if error.details:
                self.errors.append(error)
            if error.status in statuses.CULPRITS:
                text = "%s(): the candidate with %s is left out. %s"
                log.warning(text, self._call.name, config, error.message)
        except Exception as error:
            failure = failure_of(error, self._call)
            self._take_out(config, failure)
            self.errors.append(error)
            if failure.status == statuses.CRASHED:
                crash = CrashError(
                    f"{self._call.name}(): the candidate with {config} crashed the device, which this "
                    "process cannot use again. Run it again, and that candidate is skipped. With "
                    f"isolate=True, a search survives this.\n{failure.message}"
                )
                crash.trial = self._trials[config]
                raise crash from error

    def _take_out(self, config: Config, failure: TrialError) -> None:
        self._direct_s.pop(config, None)
        self._trials[config] = Trial(config, failure.status, None, failure.message)

    @contextlib.contextmanager
    def _progress(self, total: int) -> Iterator[Callable[[], object]]:
        verbose = self.settings.verbose
        if not verbose and not on_terminal():
            yield lambda: None
            return
        title = f"jitcu: tuning {self._call.name}"
        with progress_bar(desc=title, total=total, unit="config", delay=0 if verbose else 1) as bar:
            yield bar.update


_Finished = SimpleQueue[tuple[Config, Future[Built]]]


@contextlib.contextmanager
def _building(call: Call, configs: Sequence[Config]) -> Iterator[_Finished]:
    """Yields a queue of the builds that have ended. Leaving stops the rest, and their compilers."""
    threads: list[threading.Thread] = []
    finished: _Finished = SimpleQueue()
    pool = ThreadPoolExecutor(
        max_jobs(), "jitcu-tuning", lambda: threads.append(threading.current_thread())
    )

    def submit(config: Config) -> None:
        build = pool.submit(contextvars.copy_context().run, call.build_ahead, config)
        build.add_done_callback(lambda build: finished.put((config, build)))

    try:
        for config in configs:
            submit(config)
        yield finished
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for thread in threads:
            abandon(thread)
        pool.shutdown()
        while not finished.empty():  # each is in a cycle with the queue, and may hold the arguments
            finished.get()
