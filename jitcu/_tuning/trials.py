"""Checks and times candidates in this process, which under `isolate=True` is a worker."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch

from jitcu._measuring.arguments import Arguments, Expected
from jitcu._measuring.devices import cache_flusher
from jitcu._measuring.stopwatch import Stopwatch, Work
from jitcu._tuning import config as statuses
from jitcu._tuning.calls import Call
from jitcu._tuning.config import Config
from jitcu._tuning.read_only import only_read
from jitcu_core import JitcuError

_BATCH_S = 5e-4
_OUT_OF_MEMORY = (MemoryError, torch.cuda.OutOfMemoryError)


class Method(NamedTuple):
    """The arguments of `autotune` that say how a candidate is checked and timed."""

    reference: Callable[..., object] | None
    rtol: float | None
    atol: float | None
    cold: bool


class TrialError(Exception):
    """A candidate is out, with this status. `details` has a worker's traceback, if there is one."""

    def __init__(self, status: str, message: str, details: str = "") -> None:
        super().__init__(details or message)
        self.status, self.message, self.details = status, message, details


class SearchError(JitcuError):
    """The whole search must end, unlike after any other error in a trial."""


class ConstWriteError(SearchError):
    """An array that was not saved has changed."""

    name: str


class Trials(Protocol):
    """Runs a search's candidates. Leaving its `with` block releases all that it holds."""

    def __enter__(self) -> "Trials": ...

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None: ...

    def start(self) -> None:
        """Does the slow part of getting ready, while the first candidates are being built."""

    def check(self, config: Config) -> float:
        """Makes a candidate's first two calls, and returns the seconds of the second."""

    def time_once(self, config: Config) -> float:
        """Returns the seconds of one more call."""

    def sample(self, config: Config) -> float:
        """Returns the seconds of a call, averaged over a batch."""

    def free_graph(self, config: Config) -> None:
        """Releases what `sample` keeps for the next time."""

    def reset(self) -> None:
        """Restores the arguments."""


@dataclass
class _Checked:
    call: Work
    before: list[Work]
    watch: Stopwatch | None = None


class LocalTrials:
    """`watching` gives a context for each of a candidate's first two calls."""

    def __init__(
        self, call: Call, method: Method, watching: Callable[[], Any] = contextlib.nullcontext
    ) -> None:
        self._call, self._method, self._watching = call, method, watching
        self._backend = call.place.backend
        # A reference may write anything, and checking against it alters the inputs for a while.
        self._arguments = Arguments(call.named, call.place, defer_large=method.reference is None)
        self._expected: Expected | None = None
        self._flush: list[Work] = []
        self._checked: dict[Config, _Checked] = {}

    def __enter__(self) -> "LocalTrials":
        return self

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        self._checked.clear()
        self._arguments.__exit__(kind, error, trace)
        if error is None:
            self._refuse_writes_to_const("a candidate")

    def start(self) -> None:
        if reference := self._method.reference:
            self._expected = self._arguments.expect(self._call.applied(reference))
        if self._method.cold:
            self._flush = [cache_flusher(self._call.place)]

    def check(self, config: Config) -> float:
        built, arguments, method = self._call.build(config), self._arguments, self._method
        call = self._call.trial(built.candidate)
        times: list[float] = []

        def first() -> object:  # it is never timed, since it may compile or load code
            with self._watching():
                return call()

        def second() -> None:
            with self._watching():
                times.append(self._backend.time_call(call))

        if arguments.has_unsaved():
            arguments.save_all_but(only_read(built.candidate, self._call.args, self._call.kwargs))
        if difference := arguments.check(first, self._expected, method.rtol, method.atol):
            raise TrialError(statuses.WRONG, difference)
        self._refuse_writes_to_const(f"the candidate with {config}")
        self._checked[config] = _Checked(call, arguments.resets_between(second) + self._flush)
        return times[0]

    def time_once(self, config: Config) -> float:
        for step in self._checked[config].before:
            step()
        self._backend.synchronize()
        return self._backend.time_call(self._checked[config].call)

    def sample(self, config: Config) -> float:
        each, place = self._checked[config], self._call.place
        each.watch = each.watch or Stopwatch(each.call, place, each.before, batch_s=_BATCH_S)
        return each.watch.sample()

    def free_graph(self, config: Config) -> None:
        self._checked[config].watch = None

    def reset(self) -> None:
        self._arguments.reset()

    def _refuse_writes_to_const(self, writer: str) -> None:
        if name := self._arguments.changed_unsaved():
            error = ConstWriteError(
                f"{self._call.name}(): {writer} changed {name}, which its signature marks const, so "
                f"tuning kept no copy. {name} now holds what was written: fill it again. Remove that "
                "const or fix the write. With isolate=True, no candidate can change your arrays."
            )
            error.name = name
            raise error


def summary_of(error: Exception) -> str:
    """Its type and first paragraph, for a trial's message."""
    return f"{type(error).__name__}: {error}".partition("\n\n")[0].strip()


def failure_of(error: Exception, call: Call) -> TrialError:
    """Describes what a trial raised. The status is "crashed" if the device did not survive."""
    is_memory = isinstance(error, _OUT_OF_MEMORY) or getattr(error, "_killed", False)
    status = statuses.OUT_OF_MEMORY if is_memory else statuses.FAILED
    text = summary_of(error)
    try:
        call.place.backend.synchronize()
    except Exception:
        status = statuses.CRASHED
        if not isinstance(error, JitcuError):  # torch adds advice on how to find the kernel
            text = text.partition("\n")[0]
    return TrialError(status, text)
