"""The tuning file: JSON that several processes add to. docs/autotune.md gives its format."""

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
_PATIENCE_S, _ATTEMPTS = 30, 5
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


class Store:
    """A file that cannot be used costs a warning, and never the tuning or its own contents."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # so that a link stays one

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
        """`change` must leave what it has already changed as it is."""
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with file_lock(f"{self.path}.lock", _PATIENCE_S):
                # Reading it back mends what a writer that no lock stopped has undone meanwhile.
                for _ in range(_ATTEMPTS):
                    document = self._read_or_set_aside()
                    if (entries := change(document["entries"])) == document["entries"]:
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
        write_atomically(
            self.path, f"{_laid_out(document)}\n".encode(errors="backslashreplace"), partial
        )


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


def _laid_out(value: Any, depth: int = 0) -> str:
    """A line for each member of an entry, and for each of its results."""
    if depth == 2 or depth == 0:
        items = [
            f"{_laid_out(name, 4)}: {_laid_out(item, depth + 1 if name in ('entries', 'results') else 4)}"
            for name, item in value.items()
        ]
    elif depth < 4 and isinstance(value, list) and value:
        items = [_laid_out(item, depth + 1) for item in value]
    else:
        return json.dumps(value, ensure_ascii=False)
    start, end = "[]" if depth % 2 else "{}"
    indent = "\n" + "  " * depth
    return f"{start}{indent}  " + f",{indent}  ".join(items) + indent + end


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
