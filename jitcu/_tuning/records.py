"""One key's entry in a tuning file: what it holds, and whether that still stands."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitcu._tuning.calls import Call
from jitcu._tuning.config import CRASHED, TIMED, Config, Trial
from jitcu._tuning.keys import kind_of, text_of
from jitcu._tuning.store import FileEntry, Store
from jitcu_core._system import digest_of

_SUBJECT = ("function", "device", "key")
_IDENTITY = (*_SUBJECT, "version", "configs")
_MAX_ENTRIES = 8  # for one subject; functions that one factory made may share it
_MAX_BUILDS = 256


def digest(data: Any) -> str:
    return digest_of(text_of(data).encode())[:16]


class StoredWinner:
    """`identity` has the members that tell its entry from all others."""

    def __init__(self, store: Store, identity: FileEntry, configs: Sequence[Config]) -> None:
        self._store, self._identity = store, identity
        self._configs = {config._text: config for config in configs}
        self._known_loads: list[list[str]] = []

    def read(
        self, call: Call, is_pruned: Callable[[Config], bool]
    ) -> tuple[list[Trial], dict[Config, list[str]]]:
        """The trials, if their winner still stands; and the loads of the configs that crashed."""
        entries = [e for e in self._store.entries() if self._agrees(e, (*_SUBJECT, "version"))]
        crashed = {
            config: result["loads"]
            for entry in entries
            for result in entry["results"]
            if result["status"] == CRASHED and (config := self._config(result["config"]))
        }
        entry = next((entry for entry in entries if self._agrees(entry, _IDENTITY)), None)
        winner = entry and self._config(entry["winner"])
        if not entry or not winner or is_pruned(winner) or not self._stands(entry, call, winner):
            return [], crashed
        trials = {winner: Trial(winner, TIMED)}
        for result in entry["results"]:
            if config := self._config(result["config"]):
                trials[config] = Trial(config, result["status"], result["ms"], result["message"])
        return list(trials.values()), crashed

    def write(
        self, call: Call, trials: Sequence[Trial], crashed: Mapping[Config, list[str]]
    ) -> None:
        """The first trial is the winner, unless it crashed."""
        winner = None if trials[0].status == CRASHED else trials[0].config
        results = [
            {
                "config": trial.config._json,
                "status": trial.status,
                "ms": trial.ms and float(f"{trial.ms:.6g}"),
                "message": trial.message,
                "loads": call.loads(trial.config) or crashed.get(trial.config, []),
            }
            for trial in trials
        ]

        def change(entries: list[FileEntry]) -> list[FileEntry]:
            old = next((entry for entry in entries if self._agrees(entry, _IDENTITY)), {})
            new = self._identity | {"winner": winner and winner._json, "builds": {}}
            if winner:
                kept = old["builds"] if old.get("winner") == winner._json else {}
                new["builds"] = _with_build(kept, call, winner)
            related = [e for e in entries if e is not old and self._agrees(e, _SUBJECT)]
            gone = [old, *related[: 1 - _MAX_ENTRIES]]
            return [*(e for e in entries if e not in gone), new | {"results": results}]

        self._store.update(change)
        self._known_loads = [call.loads(winner)] if winner else []

    def add_build(self, call: Call, winner: Config) -> None:
        """Other arguments of this key led to other code, which the next process should accept too."""
        if call.loads(winner) in self._known_loads:
            return
        self._known_loads = [call.loads(winner), *self._known_loads[:_MAX_BUILDS]]
        self._store.update(
            lambda entries: [
                entry | {"builds": _with_build(entry["builds"], call, winner)}
                if self._agrees(entry, _IDENTITY) and entry["winner"] == winner._json
                else entry
                for entry in entries
            ]
        )

    def _stands(self, entry: FileEntry, call: Call, winner: Config) -> bool:
        try:
            now = set(call.build(winner).loads)
        except Exception:  # the search meets it again, and records it
            return False
        builds = entry["builds"]
        known = [builds[key]] if (key := _arguments(call)) in builds else list(builds.values())
        # A function that remembers a load shows it for only the first candidate that needs it.
        by_any = {load for result in entry["results"] for load in result["loads"]}
        if not any(now <= set(then) or set(then) <= now <= by_any for then in known):
            return False
        self._known_loads = [sorted(now), *builds.values()]
        return True

    def _agrees(self, entry: FileEntry, members: Sequence[str]) -> bool:
        return all(entry[member] == self._identity[member] for member in members)

    def _config(self, data: Any) -> Config | None:
        return self._configs.get(text_of(data))


def _arguments(call: Call) -> str:
    return digest(kind_of(call.named))


def _with_build(
    builds: Mapping[str, list[str]], call: Call, winner: Config
) -> dict[str, list[str]]:
    return dict([*{**builds, _arguments(call): call.loads(winner)}.items()][-_MAX_BUILDS:])
