"""Decides one key's winner: the stored one if it is still valid, or else by a search."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from jitcu._tuning import config as statuses
from jitcu._tuning.calls import Call
from jitcu._tuning.config import Config, Culprit, Trial, lacks_its_build, listing, ranked
from jitcu._tuning.ranks import Ranks
from jitcu._tuning.search import CrashError, Search, Settings
from jitcu._tuning.sizes import Bucket
from jitcu._tuning.stored_winner import StoredWinner
from jitcu_core import JitcuError, KernelError
from jitcu_core._system import Reporter, log

_SHOWN_FAILURES = 12


@dataclass(frozen=True)
class Tuning:
    """The checked arguments of `autotune`."""

    configs: list[Config]
    key: list[str | Bucket] | Callable[..., object] | None
    prune: Callable[..., bool] | None
    settings: Settings
    backend: str | None
    cache_path: str | None
    version: Any  # as JSON
    group: Any
    dynamic: bool = False

    def prunes(self, call: Call, config: Config) -> bool:
        return bool(self.prune and call.applied(self.prune)(**config.kwargs))

    def leaves_sizes_open(self) -> bool:
        has_bucket = isinstance(self.key, list) and any(isinstance(k, Bucket) for k in self.key)
        return self.dynamic or has_bucket


def decide(tuning: Tuning, call: Call, stored: StoredWinner) -> list[Trial]:
    """Returns the trials, the winner first. With a group, every rank must call it together."""
    ranks, reporter = Ranks(tuning.group), Reporter(call.name, tuning.settings.verbose)
    capturing = call.place.backend.is_capturing()
    if capturing and ranks.size > 1:
        raise _not_while_capturing(call)

    crashed: dict[Config, Culprit] = {}
    own: list[Trial] = []

    def offer() -> tuple[list[str], list[Any]]:
        trials, loads = stored.read(call, functools.partial(tuning.prunes, call))
        own.extend(trials)
        crashed.update(loads)
        numbers = {config: number for number, config in enumerate(tuning.configs)}
        packed = [(numbers[t.config], t.status, t.ms, t.message) for t in trials]
        return [config._text for config in tuning.configs], packed

    offers = ranks.gather(offer)
    if any(texts != offers[0][0] for texts, _ in offers):
        raise JitcuError(f"{call.name}(): the ranks' configs differ. Give all the same list.")
    packed = next((packed for _, packed in offers if packed), [])
    trials = [Trial(tuning.configs[number], *rest) for number, *rest in packed]
    if trials and ranks.size > 1 and not _unpruned(tuning, call, ranks, [trials[0].config]):
        trials = []  # another rank's sizes rule it out
    again = [trial.config for trial in trials if trial.status == statuses.OUT_OF_MEMORY]
    if trials and not capturing:
        known = {trial.config for trial in trials}
        added = [config for config in tuning.configs if config not in known]
        again += _unpruned(tuning, call, ranks, added)

    if trials and (capturing or not again):
        ranks.gather(lambda: call.build(trials[0].config).loads)
        reporter.say("%s: using the stored winner, %s", call.name, trials[0].config)
    elif capturing:
        raise _not_while_capturing(call)
    else:
        if trials:
            configs = [trials[0].config, *again]
        elif not (configs := _unpruned(tuning, call, ranks, tuning.configs)):
            raise ValueError(
                f"{call.name}(): prune returned true, to leave it out, for every config."
            )
        trials = _search(tuning, call, stored, ranks, configs, trials, crashed)
        reporter.say("%s: tuned, and %s wins\n%s", call.name, trials[0].config, listing(trials))
    known = {trial.config for trial in trials}
    is_whole = len(known) == len(tuning.configs) and not any(map(lacks_its_build, trials))
    if trials != own and is_whole:
        stored.write(call, trials, crashed)
    return trials + [Trial(c, statuses.SKIPPED) for c in tuning.configs if c not in known]


def _unpruned(tuning: Tuning, call: Call, ranks: Ranks, configs: list[Config]) -> list[Config]:
    if not configs:
        return []
    votes = ranks.gather(lambda: [tuning.prunes(call, config) for config in configs])
    return [config for config, *pruned in zip(configs, *votes, strict=True) if not any(pruned)]


def _search(
    tuning: Tuning,
    call: Call,
    stored: StoredWinner,
    ranks: Ranks,
    configs: list[Config],
    past: list[Trial],
    crashed: dict[Config, Culprit],
) -> list[Trial]:
    search = Search(call, tuning.settings, crashed)
    try:
        found = ranks.search(search, configs)
    except CrashError as error:
        # A config whose code has changed since it crashed gets another try.
        before = [
            Trial(config, culprit.status, None, culprit.message)
            for config, culprit in crashed.items()
            if call.loads(config) in ([], culprit.loads) and config != error.trial.config
        ]
        stored.write(call, [error.trial, *before], crashed)
        raise KernelError(str(error)) from error.__cause__
    if found[0].status != statuses.TIMED:
        if culprits := [trial for trial in found if trial.status in statuses.CULPRITS]:
            stored.write(call, culprits, crashed)
        found = [trial for trial in found if trial.status != statuses.SKIPPED]
        message = f"{call.name}(): no candidate works.\n{listing(found[:_SHOWN_FAILURES])}"
        if len(found) > _SHOWN_FAILURES:
            message += f"\n  and {len(found) - _SHOWN_FAILURES} more"
        if culprits and not tuning.settings.isolate:
            message += "\nTo try those that crashed or hung again, pass isolate=True or call clear_cache()."
        raise JitcuError(message) from (search.errors[0] if search.errors else None)
    search.forget_errors()
    ranks.gather(lambda: call.build(found[0].config).loads)
    if starved := [trial for trial in found if trial.status == statuses.OUT_OF_MEMORY]:
        log.warning("%s: the next process tries these again.\n%s", call.name, listing(starved))
    pruned = [Trial(c, statuses.SKIPPED, message=statuses.WAS_PRUNED) for c in tuning.configs]
    # What was not tried again keeps its earlier result, and cannot win.
    old = [replace(t, status=statuses.DROPPED) if t.status == statuses.TIMED else t for t in past]
    return ranked({trial.config: trial for trial in (*pruned, *old, *found)}.values())


def _not_while_capturing(call: Call) -> JitcuError:
    return JitcuError(
        f"{call.name}() has no winner for these arguments, and cannot tune during a graph capture. "
        "Warm it up first: call it once with such arguments before the capture."
    )
