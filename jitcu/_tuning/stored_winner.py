"""Reads and writes one key's winner in a tuning file, and tells whether it is still valid."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jitcu._system_files import SYSTEM_FILES
from jitcu._tuning import sharing
from jitcu._tuning.calls import Call
from jitcu._tuning.config import CULPRITS, TIMED, WAS_PRUNED, Config, Culprit, Trial
from jitcu._tuning.entries import (
    IDENTITY,
    DamagedError,
    FileEntry,
    line_of,
    parse_line,
    with_digests,
)
from jitcu._tuning.keys import specialization, text_of
from jitcu._tuning.nearest import nearest_winners
from jitcu._tuning.tuning_file import TuningFile
from jitcu_core._load import renewed_digests
from jitcu_core._system import digest_of

_MAX_BUILDS = 256


def digest(data: Any) -> str:
    return digest_of(text_of(data).encode())[:16]


@functools.lru_cache(maxsize=16)
def _digest_of_set(configs: frozenset[Config]) -> str:
    return digest(sorted(config._text for config in configs))


class Space:
    """The configs that a function chooses from, and the settings that affect the choice."""

    def __init__(self, configs: Sequence[Config], settings: Sequence[object]) -> None:
        self._configs, self._settings = {config._text: config for config in configs}, settings
        self._digest = self._digest_with(self._configs)

    def digest_without(self, pruned: frozenset[Config] | None) -> str:
        """Returns the `configs` member of an entry whose search left these out."""
        return f"{self._digest}-{_digest_of_set(pruned)}" if pruned else self._digest

    def find(self, data: Any) -> Config | None:
        return self._configs.get(text_of(data))

    def find_json(self, text: str) -> Config | None:
        try:
            return self.find(json.loads(text))
        except ValueError:  # damage, which a call with that entry's key reports
            return None

    def count_added_since(self, entry: FileEntry) -> int | None:
        """Returns how many configs the entry's search lacked, or None if it had other settings."""
        if (whole := entry["configs"].partition("-")[0]) == self._digest:
            return 0
        then = {text_of(result["config"]) for result in entry["results"]}
        if whole != self._digest_with(then):
            return None
        return len(self._configs.keys() - then)

    def _digest_with(self, texts: Iterable[str]) -> str:
        return digest([sorted(texts), *self._settings])


class _Found(NamedTuple):
    entry: FileEntry
    is_in_file: bool


class StoredWinner:
    """One key's entry. `identity` has the members that tell it from all other entries.

    With `pruned`, only an entry whose search left out the same configs is used.
    """

    def __init__(
        self,
        file: TuningFile,
        identity: FileEntry,
        space: Space,
        may_write: bool,
        pruned: frozenset[Config] | None = None,
    ) -> None:
        self.may_write, self.stands_in = may_write, False
        self._file, self._identity, self._space = file, identity, space
        self._pruned = pruned
        self._known_loads: list[list[str]] = []
        self._line, self._is_in_file = b"", False  # of the entry in use

    def read(
        self, call: Call, is_pruned: Callable[[Config], bool]
    ) -> tuple[list[Trial], dict[Config, Culprit]]:
        """Returns the trials, if their winner is still valid, and those that crashed or hung.

        A config that was added after the search has no trial.
        """
        found = self._found()
        crashed = {
            config: Culprit(
                result["status"], result["message"], result["loads"], entry["winner"] is not None
            )
            for entry, _ in reversed(found)
            for result in entry["results"]
            if result["status"] in CULPRITS and (config := self._space.find(result["config"]))
        }
        for each in self._comparable(found):
            winner = self._space.find(each.entry["winner"])
            if winner and not is_pruned(winner) and (entry := self._validated(each, call, winner)):
                self._use(entry, each.is_in_file)
                trials = {winner: Trial(winner, TIMED)}
                for result in entry["results"]:
                    if config := self._space.find(result["config"]):
                        status, ms, message = result["status"], result["ms"], result["message"]
                        trials[config] = Trial(config, status, ms, message)
                return list(trials.values()), crashed
        return [], crashed

    def write(self, call: Call, trials: Sequence[Trial], crashed: Mapping[Config, Culprit]) -> None:
        """Stores the trials. The first is the winner, unless it crashed or hung."""
        winner = None if trials[0].status in CULPRITS else trials[0].config
        base = parse_line(self._line) if self._line else {}
        loads = self.loads_by_config()
        loads |= {config: culprit.loads for config, culprit in crashed.items()}
        results = [
            {
                "config": trial.config._json,
                "status": trial.status,
                "ms": None if trial.ms is None else float(f"{trial.ms:.6g}"),
                "message": trial.message,
                "loads": call.loads(trial.config) or loads.get(trial.config, []),
            }
            for trial in trials
        ]

        def replacing(old: FileEntry) -> FileEntry:
            new = self._identity | {"winner": winner._json if winner else None, "builds": {}}
            if winner:
                kept = old["builds"] if old.get("winner") == winner._json else {}
                new["builds"] = _with_build(kept, call, winner)
            return new | {"results": results}

        self._file.put(self._identity, lambda now: replacing(_same(self._identity, now) or base))
        if winner:
            self._known_loads = [call.loads(winner)]
            self._use(replacing(base), is_in_file=True)

    def add_build(self, call: Call, winner: Config) -> None:
        """Stores the winner's loads for other arguments of this key, for the next process."""
        if self.stands_in or call.loads(winner) in self._known_loads:
            return
        self._known_loads = [call.loads(winner), *self._known_loads[:_MAX_BUILDS]]

        def extended(entry: FileEntry | None) -> FileEntry | None:
            if entry is None or self._space.find(entry["winner"]) != winner:
                return None
            return entry | {"builds": _with_build(entry["builds"], call, winner)}

        if self._line and (entry := extended(parse_line(self._line))):
            self._use(entry, self._is_in_file)
            if self._is_in_file and self.may_write:
                self._file.put(entry, lambda now: extended(_same(entry, now)))

    def nearest(self) -> Iterator[tuple[Config, bytes]]:
        """Yields the stored winners, with their entries' lines, from the nearest key on.

        A pack's winners for other devices follow, since it may hold the builds of no other config.
        """
        own, packed = self._identity["device"], sharing.read_only_entries()
        for device in dict.fromkeys([own, *sharing.packed_devices()]):
            sources = [self._file.entries(), *packed] if device == own else packed
            for text, line in nearest_winners(sources, self._identity | {"device": device}):
                if config := self._space.find_json(text):
                    yield config, line

    def stand_in(self, line: bytes) -> None:
        """Notes that this key has no winner, and uses that of another entry, if there is a line."""
        self.stands_in = True
        with contextlib.suppress(DamagedError):
            self._use(parse_line(line), is_in_file=False)

    def loads_by_config(self) -> dict[Config | None, list[str]]:
        """Returns what each config loaded in the search, which saw one version of the code."""
        results = parse_line(self._line)["results"] if self._line else []
        return {self._space.find(result["config"]): result["loads"] for result in results}

    def note_use(self) -> None:
        if self._line:
            sharing.note_winner(self._line)

    def _use(self, entry: FileEntry, is_in_file: bool) -> None:
        self._line, self._is_in_file = line_of(entry), is_in_file
        self.note_use()

    def _found(self) -> list[_Found]:
        found = [_Found(entry, True) for entry in self._file.about(self._identity)]
        for entries in sharing.read_only_entries():
            found += [_Found(entry, False) for entry in entries.about(self._identity)]
        return [each for each in found if each.entry["version"] == self._identity["version"]]

    def _comparable(self, found: list[_Found]) -> Iterator[_Found]:
        """Yields the entries with these configs, and then those that lack the fewest of them."""
        others = []
        for each in found:
            if each.entry["configs"] == self._identity["configs"]:
                yield each
            elif self._was_pruned_alike(each.entry):
                others.append(each)
        counts = [self._space.count_added_since(each.entry) for each in others]
        for _, index in sorted((n, index) for index, n in enumerate(counts) if n is not None):
            yield others[index]

    def _was_pruned_alike(self, entry: FileEntry) -> bool:
        return self._pruned is None or all(
            (config in self._pruned) == (result["message"] == WAS_PRUNED)
            for result in entry["results"]
            if (config := self._space.find(result["config"]))
        )

    def _validated(self, found: _Found, call: Call, winner: Config) -> FileEntry | None:
        """Returns the entry, with today's digests, if its winner's code is unchanged."""
        try:
            built = call.build(winner)
        except Exception:  # the search will meet the error again, and report it
            return None
        if self._is_still_valid(found.entry, call, winner):
            return found.entry
        renewed = renewed_digests(built.requests, SYSTEM_FILES)
        if not self._is_still_valid(entry := with_digests(found.entry, renewed), call, winner):
            return None
        if found.is_in_file and self.may_write and os.access(self._file.path, os.W_OK):
            self._file.change_all(lambda entry: with_digests(entry, renewed))
        return entry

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


def _same(identity: FileEntry, entries: list[FileEntry]) -> FileEntry | None:
    return next((e for e in entries if all(e[name] == identity[name] for name in IDENTITY)), None)


def _arguments_digest(call: Call) -> str:
    return digest(specialization(call.named))


def _with_build(builds: Mapping[str, Any], call: Call, winner: Config) -> dict[str, list[str]]:
    merged = {**builds, _arguments_digest(call): call.loads(winner)}
    return dict(list(merged.items())[-_MAX_BUILDS:])
