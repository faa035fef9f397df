"""The entries of a tuning file or a pack, indexed so that finding one parses no other.

An entry is kept as its line of JSON. Tabs, which JSON never has inside a string, divide the line
into the subject, the rest of the identity, the winner, and everything else.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

FileEntry = dict[str, Any]

SUBJECT = ("function", "device", "key")
IDENTITY = (*SUBJECT, "version", "configs")
_MAX_FOR_A_SUBJECT = 32  # versions, lists of configs, choices of prune, and one factory's functions
_HEAD = {
    "function": str,
    "device": str,
    "key": object,
    "version": object,
    "configs": str,
    "winner": dict | None,
}
_ENTRY = _HEAD | {"builds": dict, "results": list}
_RESULT = {"config": dict, "status": str, "ms": float | int | None, "message": str, "loads": list}
_encode = json.JSONEncoder(ensure_ascii=False).encode
_encode_sorted = json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode


class DamagedError(Exception):
    pass


class Entries:
    """A later entry replaces an earlier one with the same identity."""

    def __init__(self, entries: Iterable[FileEntry] = ()) -> None:
        self._lines: dict[bytes, tuple[bytes, ...]] = {}  # by subject, the oldest first
        self._count = 0
        self.replaced = 0  # how many lines have given way to later ones
        for entry in entries:
            self.add(entry)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[FileEntry]:
        return map(parse_line, self.lines())

    def __contains__(self, line: bytes) -> bool:
        return line in self._lines.get(line.partition(b"\t")[0], ())

    @property
    def revision(self) -> int:
        """A number that grows with every change."""
        return self._count + self.replaced

    def add(self, entry: FileEntry) -> None:
        self.add_line(line_of(_checked(entry)))

    def add_line(self, line: bytes) -> None:
        """Takes a line as `line_of` writes it. Damage within it shows only when it is parsed."""
        end = line.index(b"\t")
        subject = line[:end]
        kept = before = self._lines.get(subject, ())
        if before:
            if line == before[-1]:
                return
            identity = line[: line.index(b"\t", end + 1)]
            kept = tuple(each for each in before if not each.startswith(identity))
            kept = kept[1 - _MAX_FOR_A_SUBJECT :]
            self.replaced += len(before) - len(kept)
        self._lines[subject] = (*kept, line)
        self._count += len(kept) + 1 - len(before)

    def lines(self) -> list[bytes]:
        return [line for lines in list(self._lines.values()) for line in lines]

    def about(self, subject: Mapping[str, Any]) -> list[FileEntry]:
        """Returns the entries for a function, device and key, the newest first."""
        lines = self._lines.get(_start_of(subject, SUBJECT), ())
        return [parse_line(line) for line in reversed(lines)]

    def lines_like(self, identity: Mapping[str, Any]) -> list[bytes]:
        """Returns the lines for a function, a device and a version."""
        start = _start_of(identity, SUBJECT[:2])
        version = b"\t" + to_bytes(_members(identity, ["version"]))
        return [line for line in self.lines() if line.startswith(start) and version in line]


def line_of(entry: FileEntry) -> bytes:
    rest = _encode({name: value for name, value in entry.items() if name not in _HEAD})
    middle = _members(entry, IDENTITY[3:]), _members(entry, ["winner"])
    return b"\t".join([_start_of(entry, SUBJECT), *map(to_bytes, (*middle, rest[1:]))])


def is_line(line: bytes) -> bool:
    """Tells whether `add_line` can take this line."""
    return line.startswith(b'{"function": ') and line.endswith(b"}") and line.count(b"\t") == 3


def parse_line(line: bytes) -> FileEntry:
    return _checked(json_or_none(line))


def key_text(key: Any) -> str:
    return _encode_sorted(key)


def key_and_winner(line: bytes) -> tuple[str, str]:
    """Returns their JSON as `key_text` writes it, without parsing the line."""
    subject, _, winner = line[: line.rindex(b"\t")].decode(errors="replace").split("\t")
    return subject.partition(', "key": ')[2][:-1], winner.partition(": ")[2][:-1]


def is_entry(entry: Any) -> bool:
    if not fits(entry, _ENTRY) or not all(fits(result, _RESULT) for result in entry["results"]):
        return False
    loads = [*entry["builds"].values(), *(result["loads"] for result in entry["results"])]
    return all(isinstance(some, list) and all(isinstance(d, str) for d in some) for some in loads)


def with_digests(entry: FileEntry, renewed: Mapping[str, str]) -> FileEntry:
    """Replaces the digests of loads, such as those that an earlier release stored."""

    def renew(loads: list[str]) -> list[str]:
        return sorted({renewed.get(load, load) for load in loads})

    return entry | {
        "builds": {key: renew(loads) for key, loads in entry["builds"].items()},
        "results": [result | {"loads": renew(result["loads"])} for result in entry["results"]],
    }


def fits(value: Any, members: Mapping[str, Any]) -> bool:
    return isinstance(value, dict) and all(
        name in value and isinstance(value[name], kind) for name, kind in members.items()
    )


def to_bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does


def _start_of(entry: Mapping[str, Any], names: Iterable[str]) -> bytes:
    return b"{" + to_bytes(_members(entry, names))


def _members(entry: Mapping[str, Any], names: Iterable[str]) -> str:
    return " ".join(f'"{name}": {_encode_sorted(entry[name])},' for name in names)


def json_or_none(line: bytes | str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _checked(entry: Any) -> FileEntry:
    if not is_entry(entry):
        raise DamagedError("an entry is cut short, lacks a member, or has one of the wrong type")
    return dict(entry)
