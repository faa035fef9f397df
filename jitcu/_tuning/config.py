"""A candidate's settings, and the result of trying it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from jitcu._text import format_duration
from jitcu._tuning.keys import as_json, text_of
from jitcu_core import ToolchainNotFoundError

# What a Trial's status may be. The first two have a time.
TIMED, DROPPED, SKIPPED = "timed", "dropped", "skipped"
FAILED, WRONG, OUT_OF_MEMORY, CRASHED = "failed", "wrong", "out of memory", "crashed"
TIMED_OUT = "timed out"
WAS_PRUNED = "It was pruned."  # the message of such a skipped trial
CULPRITS = (CRASHED, TIMED_OUT)  # later searches skip these until their code changes
_LISTED_SKIPS = 32


class Config:
    """The keyword arguments that build one candidate, as in `Config({"BLOCK": 256})`.

    It raises `TypeError` for a value whose `repr` shows an address, since a tuning file could not
    identify that in another process.
    """

    def __init__(self, kwargs: Mapping[str, Any]) -> None:
        if not isinstance(kwargs, Mapping) or not all(isinstance(name, str) for name in kwargs):
            raise TypeError(
                f'Config takes a dict by name, such as {{"BLOCK": 256}}, not {kwargs!r}.'
            )
        self._kwargs = dict(kwargs)
        self._json = {name: as_json(kwargs[name], f"{name} in a Config") for name in kwargs}
        self._text = text_of(self._json)

    @property
    def kwargs(self) -> Mapping[str, Any]:
        """The keyword arguments, as a read-only mapping."""
        return MappingProxyType(self._kwargs)

    @classmethod
    def grid(cls, /, **choices: Iterable[Any]) -> list["Config"]:
        """Returns every combination, so `Config.grid(BLOCK=[128, 256], UNROLL=[1, 2])` has four."""
        for name, values in choices.items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise TypeError(f"{name} must be a list of choices, such as [{values!r}].")
        combinations = itertools.product(*choices.values())
        return [cls(dict(zip(choices, values, strict=True))) for values in combinations]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return f"Config({self._kwargs!r})"

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._kwargs.items()) or "defaults"


@dataclass(frozen=True)
class Trial:
    """What tuning found out about one config.

    Attributes:
        config: The config that was tried.
        status: One of `"timed"` (it stayed to the last round), `"dropped"` (it left early),
            `"skipped"` (by `prune`, `budget_s` or `max_trials`), `"failed"` (it raised), `"wrong"`
            (it disagrees with the reference), `"out of memory"`, `"crashed"` (the device, or the
            worker of `isolate`) and `"timed out"` (a call passed `timeout_s`).
        ms: The milliseconds of one call, if it was timed or dropped. A dropped time is rough.
        message: What went wrong, if anything did.
    """

    config: Config
    status: str
    ms: float | None = None
    message: str = ""


class Culprit(NamedTuple):
    """A config's crash or timeout in an earlier search, and the loads that it had then."""

    status: str
    message: str
    loads: list[str]
    others_worked: bool  # if none did, the arguments may have been at fault


def lacks_its_build(trial: Trial) -> bool:
    """Whether it may have failed only because nothing can be compiled here."""
    return trial.status == FAILED and (
        trial.message.startswith(f"{ToolchainNotFoundError.__name__}:")
        or "JITCU_COMPILE=0" in trial.message
    )


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """Sorts the winner first. A dropped trial was timed only roughly, so it never wins."""
    return sorted(
        trials, key=lambda trial: (trial.status != TIMED, trial.ms is None, trial.ms or 0)
    )


def listing(trials: Sequence[Trial]) -> str:
    lines = []
    skipped = sum(trial.status == SKIPPED for trial in trials)
    for trial in trials:
        if trial.status == SKIPPED and skipped > _LISTED_SKIPS:
            continue
        details = [format_duration(trial.ms * 1e6)] if trial.ms is not None else []
        details += trial.message.splitlines()[:1]
        lines.append(f"  {trial.config}: {', '.join([trial.status, *details])}")
    if skipped > _LISTED_SKIPS:
        lines.append(f"  {skipped:,} others: skipped")
    return "\n".join(lines)


def timeout_message(timeout_s: float) -> str:
    return f"A call did not return within {timeout_s:g} s."
