"""Chooses a config without timing any, for JITCU_TUNE=0."""

import functools
import itertools
import os
from collections.abc import Iterator

import torch

from jitcu._measuring.arguments import Arguments
from jitcu._tuning.calls import Call
from jitcu._tuning.config import FAILED, SKIPPED, WRONG, Config, Trial, listing
from jitcu._tuning.decision import Tuning
from jitcu._tuning.stored_winner import StoredWinner
from jitcu._tuning.trials import summary_of
from jitcu_core import JitcuError
from jitcu_core._system import Reporter

_MAX_ATTEMPTS = 4  # each may compile


def may_tune() -> bool:
    value = os.environ.get("JITCU_TUNE", "").strip()
    if value not in ("", "0", "1"):
        raise ValueError(f"JITCU_TUNE must be 0, which forbids tuning, or 1, not {value!r}.")
    return value != "0"


def decide_untimed(tuning: Tuning, call: Call, stored: StoredWinner) -> list[Trial]:
    """Returns the trials, with the stored winner or its stand-in first. No other rank is asked."""
    prunes = functools.cache(functools.partial(tuning.prunes, call))
    trials, culprits = stored.read(call, prunes)
    if not trials:
        offers = (offer for offer in _offers(tuning, stored) if offer[0] not in culprits)
        trials = _first_that_works(tuning, call, stored, (o for o in offers if not prunes(o[0])))
    reason = trials[0].message or "It is the stored winner."
    reporter = Reporter(call.name, tuning.settings.verbose)
    reporter.say("%s: using %s. %s", call.name, trials[0].config, reason)
    known = {trial.config for trial in trials}
    untried = {config: Trial(config, SKIPPED) for config in tuning.configs}
    untried |= {config: Trial(config, c.status, None, c.message) for config, c in culprits.items()}
    return trials + [trial for config, trial in untried.items() if config not in known]


def _offers(tuning: Tuning, stored: StoredWinner) -> Iterator[tuple[Config, bytes]]:
    """Yields each config once, with the line of the nearest entry that it won, if there is one."""
    seen = set()
    for config, line in itertools.chain(stored.nearest(), ((c, b"") for c in tuning.configs)):
        if config not in seen:
            seen.add(config)
            yield config, line


def _first_that_works(
    tuning: Tuning, call: Call, stored: StoredWinner, offers: Iterator[tuple[Config, bytes]]
) -> list[Trial]:
    refused: list[Trial] = []
    errors: list[Exception] = []
    for config, line in itertools.islice(offers, _MAX_ATTEMPTS):
        try:
            difference = _difference_from_reference(tuning, call, config)
        except Exception as error:
            refused.append(Trial(config, FAILED, message=summary_of(error)))
            errors.append(error)
            continue
        if difference:
            refused.append(Trial(config, WRONG, message=difference))
            continue
        while errors:  # their cycles would keep the arguments alive
            errors.pop().__traceback__ = None
        stored.stand_in(line)
        origin = "the nearest key's winner" if line else "the first config that can serve"
        return [Trial(config, SKIPPED, message=f"With JITCU_TUNE=0, {origin} stands in."), *refused]
    if not refused:
        raise ValueError(
            f"{call.name}(): every config is pruned, or has crashed with this key. Tune such a call first."
        )
    raise JitcuError(
        f"{call.name}() has no winner for these arguments, JITCU_TUNE=0 forbids tuning, and the "
        f"configs that could stand in do not work. Tune such a call first.\n{listing(refused)}"
    ) from (errors[0] if errors else None)


def _difference_from_reference(tuning: Tuning, call: Call, config: Config) -> str | None:
    """Builds the candidate. Only `reference` can tell if it is wrong for other sizes than it won at."""
    candidate, settings = call.build(config).candidate, tuning.settings
    if settings.reference is None or call.place.backend.is_capturing():
        return None
    with torch.no_grad(), Arguments(call.named, call.place) as arguments:
        expected = arguments.expect(call.applied(settings.reference))
        return arguments.check(call.trial(candidate), expected, settings.rtol, settings.atol)
