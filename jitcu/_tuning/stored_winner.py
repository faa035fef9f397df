"""Reads and writes one key's winner in a tuning file, and tells whether it is still valid."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitcu._tuning.calls import SYSTEM_FILES, Call
from jitcu._tuning.config import CRASHED, TIMED, Config, Trial
from jitcu._tuning.keys import specialization, text_of
from jitcu._tuning.tuning_file import FileEntry, TuningFile
from jitcu_core._load import renewed_digests
from jitcu_core._system import digest_of

_SUBJECT = ("function", "device", "key")
_IDENTITY = (*_SUBJECT, "version", "configs")
_MAX_ENTRIES = 8  # for one subject; functions that one factory made may share it
_MAX_BUILDS = 256


def digest(data: Any) -> str:
    return digest_of(text_of(data).encode())[:16]


class StoredWinner:
    """One entry of the file. `identity` has the members that tell it from all other entries."""

    def __init__(self, file: TuningFile, identity: FileEntry, configs: Sequence[Config]) -> None:
        self._file, self._identity = file, identity
        self._configs = {config._text: config for config in configs}
        self._known_loads: list[list[str]] = []

    def read(
        self, call: Call, is_pruned: Callable[[Config], bool]
    ) -> tuple[list[Trial], dict[Config, list[str]]]:
        """Returns the trials, if their winner is still valid, and the loads of crashed configs."""
        entries = [e for e in self._file.entries() if self._agrees(e, (*_SUBJECT, "version"))]
        crashed = {
            config: result["loads"]
            for entry in entries
            for result in entry["results"]
            if result["status"] == CRASHED and (config := self._config(result["config"]))
        }
        entry = next((entry for entry in entries if self._agrees(entry, _IDENTITY)), None)
        if entry is None:
            return [], crashed
        winner = self._config(entry["winner"])
        if winner is None or is_pruned(winner):
            return [], crashed
        try:
            built = call.build(winner)
        except Exception:  # the search will meet the error again, and report it
            return [], crashed
        if not self._is_still_valid(entry, call, winner):
            renewed = renewed_digests(built.requests, SYSTEM_FILES)
            if not self._is_still_valid(_with_digests(entry, renewed), call, winner):
                return [], crashed
            if os.access(self._file.path, os.W_OK):
                self._file.update(lambda entries: [_with_digests(e, renewed) for e in entries])
        trials = {winner: Trial(winner, TIMED)}
        for result in entry["results"]:
            if config := self._config(result["config"]):
                trials[config] = Trial(config, result["status"], result["ms"], result["message"])
        return list(trials.values()), crashed

    def write(
        self, call: Call, trials: Sequence[Trial], crashed: Mapping[Config, list[str]]
    ) -> None:
        """Stores the trials. The first is the winner, unless it crashed."""
        winner = None if trials[0].status == CRASHED else trials[0].config
        results = [
            {
                "config": trial.config._json,
                "status": trial.status,
                "ms": None if trial.ms is None else float(f"{trial.ms:.6g}"),
                "message": trial.message,
                "loads": call.loads(trial.config) or crashed.get(trial.config, []),
            }
            for trial in trials
        ]

        def change(entries: list[FileEntry]) -> list[FileEntry]:
            old = next((entry for entry in entries if self._agrees(entry, _IDENTITY)), {})
            new = self._identity | {"winner": winner._json if winner else None, "builds": {}}
            if winner:
                kept = old["builds"] if old.get("winner") == winner._json else {}
                new["builds"] = _with_build(kept, call, winner)
            related = [e for e in entries if e is not old and self._agrees(e, _SUBJECT)]
            gone = [old, *related[: 1 - _MAX_ENTRIES]]
            return [*(e for e in entries if e not in gone), new | {"results": results}]

        self._file.update(change)
        self._known_loads = [call.loads(winner)] if winner else []

    def add_build(self, call: Call, winner: Config) -> None:
        """Stores the winner's loads for other arguments of this key, for the next process."""
        if call.loads(winner) in self._known_loads:
            return
        self._known_loads = [call.loads(winner), *self._known_loads[:_MAX_BUILDS]]
        self._file.update(
            lambda entries: [
                entry | {"builds": _with_build(entry["builds"], call, winner)}
                if self._agrees(entry, _IDENTITY) and entry["winner"] == winner._json
                else entry
                for entry in entries
            ]
        )

    def _is_still_valid(self, entry: FileEntry, call: Call, winner: Config) -> bool:
        now = set(call.loads(winner))
        builds = entry["builds"]
        key = _arguments_digest(call)
        known = [builds[key]] if key in builds else list(builds.values())
        # If the function caches a load itself, only the first candidate that needs it shows it.
        by_any = {load for result in entry["results"] for load in result["loads"]}
        if not any(now <= set(then) or set(then) <= now <= by_any for then in known):
            return False
        self._known_loads = [sorted(now), *builds.values()]
        return True

    def _agrees(self, entry: FileEntry, members: Sequence[str]) -> bool:
        return all(entry[member] == self._identity[member] for member in members)

    def _config(self, data: Any) -> Config | None:
        return self._configs.get(text_of(data))


def _arguments_digest(call: Call) -> str:
    return digest(specialization(call.named))


def _with_digests(entry: FileEntry, renewed: Mapping[str, str]) -> FileEntry:
    """Replaces the digests of loads that an earlier release stored."""

    def renew(loads: list[str]) -> list[str]:
        return sorted({renewed.get(load, load) for load in loads})

    return entry | {
        "builds": {key: renew(loads) for key, loads in entry["builds"].items()},
        "results": [result | {"loads": renew(result["loads"])} for result in entry["results"]],
    }


def _with_build(builds: Mapping[str, Any], call: Call, winner: Config) -> dict[str, list[str]]:
    merged = {**builds, _arguments_digest(call): call.loads(winner)}
    return dict(list(merged.items())[-_MAX_BUILDS:])
