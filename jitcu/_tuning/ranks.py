"""Shares a search among the ranks of a process group. A lone process is a group of one."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch

from jitcu._tuning.config import DROPPED, TIMED, Config, Trial, ranked
from jitcu._tuning.search import Search
from jitcu_core import JitcuError

T = TypeVar("T")

_FINALISTS = 4


class Ranks:
    def __init__(self, group: Any) -> None:
        group = group() if callable(group) else group
        self.rank, self.size = 0, 1
        if group is not None:
            if not isinstance(group, torch.distributed.ProcessGroup):
                raise TypeError(
                    "group must be a process group that this rank is in, or a function that returns "
                    f"one, not {group!r}."
                )
            self.rank, self.size = group.rank(), group.size()
            # A traceback may keep this object, and a destroyed group that is kept can abort the exit.
            self._group = weakref.ref(group)

    def gather(self, work: Callable[[], T]) -> list[T]:
        """Returns each rank's result of `work`. If one fails, all raise, so that none hangs."""
        if self.size == 1:
            return [work()]
        try:
            mine = work()
        except Exception as error:
            try:
                self._exchange((None, f"{type(error).__name__}: {error}"))
            finally:
                raise error  # a crashed device may fail the exchange too
        reports = self._exchange((mine, ""))
        for rank, (_, failure) in enumerate(reports):
            if failure:
                raise JitcuError(f"Tuning failed on rank {rank}. {failure}")
        return [result for result, _ in reports]

    def _exchange(self, report: object) -> list[Any]:
        reports = [None] * self.size
        torch.distributed.all_gather_object(reports, report, self._group())
        return reports

    def search(self, search: Search, configs: Sequence[Config]) -> list[Trial]:
        """Returns the same trials on every rank, the winner first."""
        trials = {t.config: t for share in self._run(search, configs, shared=True) for t in share}
        waiting = [trial.config for trial in ranked(trials.values()) if trial.ms is not None]
        if self.size == 1:
            return ranked(trials.values())
        # Times from different devices compare badly, so all ranks try the best. The slowest counts.
        trials |= {config: replace(trials[config], status=DROPPED) for config in waiting}
        while waiting and not any(trial.status == TIMED for trial in trials.values()):
            finalists, waiting = waiting[:_FINALISTS], waiting[_FINALISTS:]
            for by_rank in zip(*self._run(search, finalists, shared=False), strict=True):
                worst = max(by_rank, key=lambda trial: (trial.ms is None, trial.ms or 0))
                trials[worst.config] = worst if worst.ms is None else replace(worst, status=TIMED)
        return ranked(trials.values())

    def _run(self, search: Search, configs: Sequence[Config], shared: bool) -> list[list[Trial]]:
        def work() -> list[tuple[Any, ...]]:
            trials = search.run(configs[self.rank :: self.size] if shared else configs, not shared)
            # Configs are sent by index, since they may not be picklable.
            return [(numbers[t.config], t.status, t.ms, t.message) for t in trials]

        numbers = {config: number for number, config in enumerate(configs)}
        return [[Trial(configs[n], *rest) for n, *rest in share] for share in self.gather(work)]
