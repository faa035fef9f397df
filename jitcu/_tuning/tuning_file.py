"""Reads and updates a tuning file, which is JSON that several processes add to."""

import contextlib
import json
import os
import shutil
import warnings
from collections.abc import Callable
from typing import Any

from jitcu_core._system import file_lock, unique_id, write_atomically

FileEntry = dict[str, Any]

_FORMAT, _VERSION = "jitcu-tuning", 1
_LOCK_TIMEOUT_S, _ATTEMPTS = 30, 5
_ENTRY = {
    "function": str,
    "device": str,
    "key": object,
    "version": object,
    "configs": str,
    "winner": dict | None,
    "builds": dict,
    "results": list,
}
_RESULT = {"config": dict, "status": str, "ms": float | int | None, "message": str, "loads": list}


class _DamagedError(Exception):
    pass


class _NewerError(Exception):
    pass


class TuningFile:
    """If the file cannot be used, there is a warning, tuning goes on, and its contents are kept."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # so that a write does not replace a symbolic link

    def entries(self) -> list[FileEntry]:
        try:
            entries: list[FileEntry] = self._read()["entries"]
        except _DamagedError:
            self.update(lambda entries: entries)
            return []
        except (OSError, _NewerError) as error:
            _warn(f"Cannot read the tuning file {self.path}: {error}")
            return []
        return entries

    def update(self, change: Callable[[list[FileEntry]], list[FileEntry]]) -> None:
        """Applies `change` to the entries. Applying it a second time must change nothing more."""
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with file_lock(f"{self.path}.lock", _LOCK_TIMEOUT_S):
                # Where locks do not work, another writer may undo the change, so read it back.
                for _ in range(_ATTEMPTS):
                    document = self._read_or_set_aside()
                    entries = change(document["entries"])
                    if entries == document["entries"]:
                        break
                    self._write(document | {"entries": entries})
        except (OSError, _NewerError) as error:
            _warn(
                f"Cannot write the tuning file {self.path}, so the next process tunes again: {error}"
            )

    def _read(self) -> dict[str, Any]:
        try:
            with open(self.path, "rb") as file:
                data = file.read()
        except FileNotFoundError:
            data = b""
        if not data.strip():
            return _empty()
        try:
            document = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise _DamagedError(f"it is not JSON: {error}") from None
        if not _fits(document, {"format": str, "version": int}) or document["format"] != _FORMAT:
            raise _DamagedError("it is not a tuning file")
        if document["version"] > _VERSION:
            raise _NewerError(
                f"it has version {document['version']}, and this jitcu reads {_VERSION}. Upgrade jitcu."
            )
        if not _fits(document, {"entries": list}) or not all(map(_is_entry, document["entries"])):
            raise _DamagedError("an entry lacks a member, or has one of the wrong type")
        return dict(document)

    def _read_or_set_aside(self) -> dict[str, Any]:
        try:
            return self._read()
        except _DamagedError as error:
            aside = f"{self.path}.damaged-{unique_id()}"
            os.rename(self.path, aside)
            _warn(f"The tuning file {self.path} is damaged ({error}). It is now {aside}.")
            return _empty()

    def _write(self, document: dict[str, Any]) -> None:
        partial = f"{self.path}.{unique_id()}.tmp"
        with contextlib.suppress(FileNotFoundError):
            os.close(os.open(self.path, os.O_WRONLY))  # a rename would ignore that it is read-only
            open(partial, "wb").close()
            shutil.copymode(self.path, partial)
        data = f"{_to_text(document)}\n".encode(errors="backslashreplace")
        write_atomically(self.path, data, partial)


def _empty() -> dict[str, Any]:
    return {"format": _FORMAT, "version": _VERSION, "entries": []}


def _fits(value: Any, members: dict[str, Any]) -> bool:
    return isinstance(value, dict) and all(
        name in value and isinstance(value[name], kind) for name, kind in members.items()
    )


def _is_entry(entry: Any) -> bool:
    if not _fits(entry, _ENTRY) or not all(_fits(result, _RESULT) for result in entry["results"]):
        return False
    loads = [*entry["builds"].values(), *(result["loads"] for result in entry["results"])]
    return all(isinstance(some, list) and all(isinstance(d, str) for d in some) for some in loads)


def _to_text(value: Any, indent: str = "") -> str:
    """Formats the document, or an entry, with a line for each member and for each result."""
    inner, members = indent + "  ", []
    for name, item in value.items():
        text = _one_line(item)
        if name in ("entries", "results") and isinstance(item, list) and item:
            deeper = inner + "  "
            rows = [_to_text(row, deeper) if name == "entries" else _one_line(row) for row in item]
            text = f"[\n{deeper}" + f",\n{deeper}".join(rows) + f"\n{inner}]"
        members.append(f"{inner}{_one_line(name)}: {text}")
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def _one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
