"""Settles one key's winner: the stored one if it still stands, or else by a search."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from jitcu._tuning.calls import Call
from jitcu._tuning.config import (
    CRASHED,
    DROPPED,
    OUT_OF_MEMORY,
    SKIPPED,
    TIMED,
    Config,
    Trial,
    listing,
    ranked,
)
from jitcu._tuning.ranks import Ranks
from jitcu._tuning.records import StoredWinner
from jitcu._tuning.search import CrashError, Search, Settings
from jitcu_core import JitcuError, KernelError
from jitcu_core._system import Reporter, log

_SHOWN_FAILURES = 12


@dataclass(frozen=True)
class Tuning:
    configs: list[Config]
    prune: Callable[..., bool] | None
    settings: Settings
    group: Any

    def prunes(self, call: Call, config: Config) -> bool:
        return bool(self.prune and call.applied(self.prune)(**config.kwargs))


def decide(tuning: Tuning, call: Call, record: StoredWinner) -> list[Trial]:
    """The trials, the winner first. With a group, every rank comes here together."""
    ranks, reporter = Ranks(tuning.group), Reporter(call.name, tuning.settings.verbose)
    capturing = call.place.backend.is_capturing()
    if capturing and ranks.size > 1:
        raise _not_while_capturing(call)

    crashed: dict[Config, list[str]] = {}
    own: list[Trial] = []

    def offer() -> tuple[list[str], list[Any]]:
        trials, loads = record.read(call, functools.partial(tuning.prunes, call))
        own.extend(trials)
        crashed.update(loads)
        stored = [(tuning.configs.index(t.config), t.status, t.ms, t.message) for t in trials]
        return [config._text for config in tuning.configs], stored

    offers = ranks.gather(offer)
    if any(texts != offers[0][0] for texts, _ in offers):
        raise JitcuError(f"{call.name}(): the ranks' configs differ. Give all the same list.")
    stored = next((stored for _, stored in offers if stored), [])
    trials = [Trial(tuning.configs[number], *rest) for number, *rest in stored]
    again = [trial.config for trial in trials if trial.status == OUT_OF_MEMORY]

    if trials and (capturing or not again):
        ranks.gather(lambda: call.build(trials[0].config).loads)
        reporter.say("%s: using the stored winner, %s", call.name, trials[0].config)
    elif capturing:
        raise _not_while_capturing(call)
    else:
        # What is not tried again keeps its result, and cannot win.
        earlier = [replace(t, status=DROPPED) if t.status == TIMED else t for t in trials]
        configs = [trials[0].config, *again] if trials else _unpruned(tuning, call, ranks)
        trials = _search(tuning, call, record, ranks, configs, earlier, crashed)
        reporter.say("%s: tuned, and %s wins\n%s", call.name, trials[0].config, listing(trials))
    if trials != own:
        record.write(call, trials, crashed)
    return trials


def _unpruned(tuning: Tuning, call: Call, ranks: Ranks) -> list[Config]:
    votes = ranks.gather(lambda: [tuning.prunes(call, config) for config in tuning.configs])
    if configs := [c for c, *pruned in zip(tuning.configs, *votes, strict=True) if not any(pruned)]:
        return configs
    raise ValueError(f"{call.name}(): prune returned true, to leave it out, for every config.")


def _search(
    tuning: Tuning,
    call: Call,
    record: StoredWinner,
    ranks: Ranks,
    configs: list[Config],
    earlier: list[Trial],
    crashed: dict[Config, list[str]],
) -> list[Trial]:
    search = Search(call, tuning.settings, crashed)
    try:
        found = ranks.search(search, configs)
    except CrashError as error:
        # One that has been built from other code since then gets another try.
        same = [c for c, loads in crashed.items() if call.loads(c) in ([], loads)]
        before = [Trial(config, CRASHED) for config in same if config != error.trial.config]
        record.write(call, [error.trial, *before], crashed)
        raise KernelError(str(error)) from error.__cause__
    if found[0].status != TIMED:
        more = f"\n  and {len(found) - _SHOWN_FAILURES} more" * (len(found) > _SHOWN_FAILURES)
        raise JitcuError(
            f"{call.name}(): no candidate works.\n{listing(found[:_SHOWN_FAILURES])}{more}"
        ) from next(iter(search.errors), None)
    search.forget_errors()
    ranks.gather(lambda: call.build(found[0].config).loads)
    if short := [trial for trial in found if trial.status == OUT_OF_MEMORY]:
        log.warning("%s: the next process tries these again.\n%s", call.name, listing(short))
    pruned = [Trial(config, SKIPPED, message="It was pruned.") for config in tuning.configs]
    return ranked({trial.config: trial for trial in (*pruned, *earlier, *found)}.values())


def _not_while_capturing(call: Call) -> JitcuError:
    return JitcuError(
        f"{call.name}() has no winner for these arguments, and cannot tune during a graph capture. "
        "Warm it up first: call it once with such arguments before the capture."
    )
