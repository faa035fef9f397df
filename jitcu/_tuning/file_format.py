"""Parses and formats a tuning file, which is one JSON document with an entry on each line.

    {"format": "jitcu-tuning", "version": 2, "entries": [
       {"function": ...}
     , {"function": ...}
    ]}

To add an entry, a writer appends it with a new END, and then overwrites the old END with COMMA.
No entry is ever overwritten, so one that is killed between the two steps has lost nothing.
"""

import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from jitcu._tuning.entries import DamagedError, Entries, fits, is_line, json_or_none, to_bytes

END, COMMA = b"]}\n", b" , "
_FIRST, _OPENING = b"   ", '"entries": ['
_FORMAT, _VERSION = "jitcu-tuning", 2
_HEADER = {"format": _FORMAT, "version": _VERSION}
_CONFLICT = re.compile(
    r"^<{7}.*\n(?s:(.*?)(?:^\|{7}.*?)?)^={7}\r?\n(?s:(.*?))^>{7}.*\n?", re.MULTILINE
)


class NewerError(Exception):
    pass


@dataclass
class Contents:
    header: dict[str, Any] = field(default_factory=_HEADER.copy)  # all members but the entries
    entries: Entries = field(default_factory=Entries)
    damage: str = ""  # why some of the file could not be read
    # The rest is set only if the file is laid out as above, so that it can be appended to.
    end: int | None = None  # where its first END starts
    first_line: bytes = b""
    last_line: bytes = b""  # the one before that END
    old_ends: list[int] = field(default_factory=list)  # those that are yet to become commas


def parse(data: bytes) -> Contents:
    """Reads any version and layout, and saves what it can of a damaged file."""
    start = data[: data.find(b"\n") + 1]
    if start.startswith(b"{") and start.endswith(f"{_OPENING}\n".encode()):
        with contextlib.suppress(DamagedError):
            document = _document(start + END)
            contents = Contents(_header_of(document), end=len(start), first_line=start)
            if document["version"] == _VERSION and parse_more(contents, data[contents.end :]):
                return contents
    contents = Contents()
    if data.strip():
        text = data.decode(json.detect_encoding(data), errors="replace")
        # If git left a conflict, both sides are wanted.
        for side in dict.fromkeys(_CONFLICT.sub(side, text) for side in (r"\1", r"\2")):
            _parse_text(contents, side)
    return contents


def parse_more(contents: Contents, data: bytes) -> bool:
    """Reads what follows `contents.end`. Returns False if it is not laid out as a writer leaves it."""
    assert contents.end is not None
    position, ends, previous = contents.end, [], b""
    *lines, unfinished = data.split(b"\n")
    for line in lines:
        if line == END[:-1]:
            ends.append(position)
        else:
            prefix = COMMA if contents.last_line or ends else _FIRST
            if previous == END[:-1]:  # which is yet to become this line's comma
                prefix = b""
            entry = line[len(prefix) :]
            if not line.startswith(prefix) or not is_line(entry):
                return False
            contents.entries.add_line(entry)
            if not ends:
                contents.end, contents.last_line = position + len(line) + 1, line + b"\n"
        position, previous = position + len(line) + 1, line
    contents.old_ends = ends[:-1]
    if unfinished or previous != END[:-1]:
        # Its writer is still at work or was killed, unless the file was cut short.
        contents.end = None
    return bool(ends)


def to_data(contents: Contents) -> bytes:
    header = contents.header
    if contents.first_line:
        # A new file may get its forerunner's inode, so this tells readers that it is another.
        rewrites = header.get("rewrites")
        header = header | {"rewrites": rewrites + 1 if isinstance(rewrites, int) else 1}
    start = to_bytes(json.dumps(header | {"entries": []}, ensure_ascii=False))[:-2]
    body = (b"\n" + COMMA).join(contents.entries.lines())
    return b"".join([start, b"\n", *((_FIRST, body, b"\n") if body else ()), END])


def _parse_text(contents: Contents, text: str) -> None:
    try:
        document = _document(text)
        entries = document["entries"]
    except DamagedError as error:
        # The commas or the ends may be all that is wrong, as after a merge.
        first, *lines = (line.strip(" ,\t\r") for line in text.strip().split("\n"))
        try:
            document = _document(first + "]}")
        except DamagedError:
            document, contents.damage = _HEADER, str(error)
        if lines[-1:] != ["]}"]:
            contents.damage = str(error)
        lines = [line for line in lines if line not in ("", "]}") and not line.endswith(_OPENING)]
        entries = map(json_or_none, lines)
    contents.header |= _header_of(document)
    for entry in entries:
        try:
            contents.entries.add(entry)
        except DamagedError as error:
            contents.damage = contents.damage or str(error)


def _document(text: str | bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"it is not JSON: {error}") from None
    if not fits(document, {"format": str, "version": int}) or document["format"] != _FORMAT:
        raise DamagedError("it is not a tuning file")
    if document["version"] > _VERSION:
        raise NewerError(
            f"it has version {document['version']}, and this jitcu reads {_VERSION}. Upgrade jitcu."
        )
    if not fits(document, {"entries": list}):
        raise DamagedError("it has no list of entries")
    return dict(document)


def _header_of(document: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in document.items() if name != "entries"} | _HEADER
