"""Shares a search among the ranks of a process group. A lone process is a group of one."""

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch

from jitcu._tuning.config import DROPPED, SKIPPED, TIMED, Config, Trial, lacks_its_build, ranked
from jitcu._tuning.guide import Guide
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
        with search:
            trials = self._first_heat(search, configs)
            if self.size > 1:
                self._agree_on_the_best(search, trials)
            self.gather(search.close)
        return ranked(trials.values())

    def _first_heat(self, search: Search, configs: Sequence[Config]) -> dict[Config, Trial]:
        """Each rank tries its share of the configs, or of those that the guide picks."""
        count = min(search.settings.max_trials or len(configs), len(configs))
        search.begin(configs, len(range(self.rank, count, self.size)))
        if count < len(configs):
            self._follow(Guide(configs, count, search.settings.seed), search, configs)
        else:
            self.gather(lambda: search.try_all(configs[self.rank :: self.size]))
        trials = {t.config: t for share in self._collect(search.finish, configs) for t in share}
        return {config: trials.get(config) or Trial(config, SKIPPED) for config in configs}

    def _follow(self, guide: Guide, search: Search, configs: Sequence[Config]) -> None:
        def try_share(batch: list[Config]) -> list[Trial]:
            share = batch[self.rank :: self.size]
            search.try_all(share)
            return search.estimate(share)

        def propose() -> tuple[bool, list[int]]:
            # One rank chooses, since rounding could make them differ.
            return search.is_out_of_time(), guide.next_batch() if self.rank == 0 else []

        while True:
            are_late, (numbers, *_) = zip(*self.gather(propose), strict=True)
            if any(are_late) or not numbers:
                return
            batch = [configs[number] for number in numbers]
            shares = self._collect(functools.partial(try_share, batch), batch)
            trials = {trial.config: trial for share in shares for trial in share}
            built = [number for number in numbers if not lacks_its_build(trials[configs[number]])]
            guide.learn({number: trials[configs[number]].ms for number in built})
            if len(built) < len(numbers):
                guide.stop_guiding(numbers)

    def _agree_on_the_best(self, search: Search, trials: dict[Config, Trial]) -> None:
        """Times from different devices compare badly, so all ranks try the best. The slowest counts."""

        def heat(finalists: list[Config]) -> list[Trial]:
            search.begin(finalists, len(finalists))
            search.try_all(finalists, ignore_budget=True)
            return search.finish()

        waiting = [trial.config for trial in ranked(trials.values()) if trial.ms is not None]
        trials |= {config: replace(trials[config], status=DROPPED) for config in waiting}
        while waiting and not any(trial.status == TIMED for trial in trials.values()):
            finalists, waiting = waiting[:_FINALISTS], waiting[_FINALISTS:]
            results = self._collect(functools.partial(heat, finalists), finalists)
            for by_rank in zip(*results, strict=True):
                worst = max(by_rank, key=lambda trial: (trial.ms is None, trial.ms or 0))
                trials[worst.config] = worst if worst.ms is None else replace(worst, status=TIMED)

    def _collect(
        self, work: Callable[[], list[Trial]], configs: Sequence[Config]
    ) -> list[list[Trial]]:
        """Returns each rank's trials. Configs are sent by index, since they may not be picklable."""
        numbers = {config: number for number, config in enumerate(configs)}
        shares: list[list[tuple[Any, ...]]] = self.gather(
            lambda: [(numbers[t.config], t.status, t.ms, t.message) for t in work()]
        )
        return [[Trial(configs[n], *rest) for n, *rest in share] for share in shares]
