"""The files that a build read, the folders that it searched, and whether they still are as they were.

A stamp (size, mtime, ctime, inode) that matches proves a file unchanged. One that differs proves
nothing, so the digest decides.
"""

import os
import re
import stat
import struct
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jitcu_core import _native
from jitcu_core._system.files import digest_of, pack_paths, real_path, stamp_files

_STAMP = struct.Struct("4q")
_UNTRUSTED = b"\xff" * _STAMP.size
_UNKNOWN = "unknown"
_COARSE_CLOCK = 5  # CLOCK_REALTIME_COARSE, which file systems stamp files with
# The kinds of input, and how each is compared.
FILE = "f"  # by content
PROGRAM = "p"  # by size and mtime, unless it is small
SHARED_OBJECT = "s"  # by size and by where its links lead
FOLDER = "d"  # by which of the watched names it holds
_SMALL_PROGRAM = 1 << 16
_LARGE_FILE = 1 << 26
# Libraries wrap the operator in macros of their own, such as FMT_HAS_INCLUDE.
_HAS_INCLUDE = re.compile(rb'(?:has_include(?:_next)?|HAS_INCLUDE)\s*\(\s*(?:[<"]([^>"\n]+)|(\w+))')
_MAX_REMEMBERED = 1 << 14

_read_before: dict[tuple[str, str], tuple[bytes, frozenset[str], str, list[str]]] = {}


def settled_stamp(paths: Iterable[str]) -> bytes | None:
    """Returns the files' stamps, or None if one is so new that an edit could leave it the same."""
    now, stamps = time.time_ns(), _stamps_by_path(paths).values()
    return b"".join(stamps) if all(_trusted(each, now) == each for each in stamps) else None


def modification_times(paths: Iterable[str]) -> list[int]:
    return [mtime for _, mtime, _, _ in _STAMP.iter_unpack(stamp_files(paths))]


def start_of_build(now: int, wait: bool = True) -> int:
    """Returns a time such that a compiler started now sees every edit stamped up to it.

    It waits until the file clock has passed `now`, so take that before other preparations.
    Without `wait`, an edit in this tick costs a second build.
    """
    if not wait:
        return time.clock_gettime_ns(_COARSE_CLOCK) - 1
    for _ in range(50):  # bounded, in case the clock is set back
        if time.clock_gettime_ns(_COARSE_CLOCK) > now:
            break
        time.sleep(0.0005)
    return now


@dataclass
class Inputs:
    """The manifest of a build: each input's path, kind, digest and stamp."""

    paths: list[str]
    kinds: str
    digests: list[str]
    stamps: bytes
    names: frozenset[str]  # what would change the build by appearing in a searched folder

    def __post_init__(self) -> None:
        self._packed = pack_paths(self.paths)

    def to_json(self) -> dict[str, Any]:
        lists = {"paths": self.paths, "digests": self.digests, "names": sorted(self.names)}
        return {**lists, "kinds": self.kinds, "stamps": self.stamps.hex()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Inputs":
        stamps = bytes.fromhex(data["stamps"])
        return cls(data["paths"], data["kinds"], data["digests"], stamps, frozenset(data["names"]))

    def change(self, ignored: frozenset[str] = frozenset()) -> str | None:
        """Returns what changed since the build, or None. It renews the stamps of unchanged files."""
        now = time.time_ns()
        known, current = self.stamps, _native.stamp_files(self._packed)
        if current == known:
            return None
        updated = bytearray(known)
        for index, path in enumerate(self.paths):
            part = slice(index * _STAMP.size, (index + 1) * _STAMP.size)
            if current[part] == known[part] or path in ignored:
                continue
            if self.digests[index] == _UNKNOWN:
                return "what the last build read is unknown"
            if _digest(path, self.kinds[index], self.names) != self.digests[index]:
                if self.kinds[index] == FOLDER:
                    return f"a file that the build looks for appeared in or left {path}"
                return f"{path} changed"
            updated[part] = _trusted(current[part], now)
        self.stamps = bytes(updated)
        return None


class Snapshot:
    """The inputs of a build that has just ended."""

    def __init__(
        self,
        files: Mapping[str, str],
        headers: Iterable[str],
        search_paths: Iterable[str],
        library_paths: Iterable[str],
        texts: Iterable[bytes],
    ) -> None:
        """`files` gives each path's kind; `headers` are those of them that were included.

        `texts` are the sources that have no file of their own.
        """
        now = time.time_ns()
        headers = dict.fromkeys(headers)
        probed = [name for text in texts for name in _has_include_operands(text)]
        self.kinds = dict(files)
        self.stamps = _stamps_by_path(self.kinds)
        self.digests = {}
        for path, kind in self.kinds.items():
            self.digests[path], asked = _cached_digest(
                path, kind, frozenset(), self.stamps[path], now
            )
            probed += asked if path in headers else ()
        self.names, folders = _watched(list(headers), probed, search_paths)
        libraries = {os.path.basename(path) for path in files.keys() - headers.keys()}
        stems = {re.sub(r"\.(a|so)$", "", name) for name in libraries if name.startswith("lib")}
        self.names |= {name for name in libraries if name.endswith((".a", ".so"))}
        self.names |= {stem + suffix for stem in stems for suffix in ("", ".a", ".so")}
        folders = list(dict.fromkeys([*folders, *library_paths]))
        self.stamps |= _stamps_by_path(folders)
        for folder in folders:
            self.kinds[folder] = FOLDER
            self.digests[folder] = _cached_digest(
                folder, FOLDER, self.names, self.stamps[folder], now
            )[0]
        self._taken = now

    def changed_during_build(self, since: int, earlier: "Snapshot | None") -> str | None:
        """Returns a file that may have changed while the compiler ran, or None.

        A file that is the same in the `earlier` snapshot, from before the build, counts as
        unchanged whatever its ctime says, because a file server's clock may run ahead.
        """
        after = _stamps_by_path(self.kinds)
        moves: dict[str, bool] = {}
        for path, kind in self.kinds.items():
            if kind != FOLDER and (after[path] != self.stamps[path] or not self.digests[path]):
                return path
            if (
                earlier
                and earlier.digests.get(path) == self.digests[path]
                and (kind == FOLDER or earlier.stamps[path] == after[path])
            ):
                continue
            if _was_moved(path, since, moves):
                return path
            if not _changed_since(after[path], since):
                continue
            if kind != FOLDER:
                return path
            entries = [os.path.join(path, name) for name in _present(path, self.names)]
            for entry, stamp in _stamps_by_path(entries).items():
                if _changed_since(stamp, since) and not os.path.isdir(entry):
                    return entry
        return None

    def inputs(self, never_valid: bool = False) -> Inputs:
        stamps = (_trusted(self.stamps[path], self._taken) for path in self.kinds)
        return Inputs(
            list(self.kinds),
            "".join(self.kinds.values()),
            [_UNKNOWN if never_valid else self.digests[path] for path in self.kinds],
            _UNTRUSTED * len(self.kinds) if never_valid else b"".join(stamps),
            self.names,
        )


def _stamps_by_path(paths: Iterable[str]) -> dict[str, bytes]:
    paths = list(paths)
    stamps = stamp_files(paths)
    return {path: stamps[i * _STAMP.size : (i + 1) * _STAMP.size] for i, path in enumerate(paths)}


def _resolution_ns(ctime: int) -> int:
    return 0 if ctime % 10**9 else 2 * 10**9  # some file systems keep whole seconds


def _changed_since(stamp: bytes, since: int) -> bool:
    ctime = _STAMP.unpack(stamp)[2]
    return bool(ctime and ctime + _resolution_ns(ctime) > since)


def _was_moved(path: str, since: int, known: dict[str, bool]) -> bool:
    """Whether a link or folder on the way to `path` was swapped, which no file's own stamp shows."""
    if path not in known:
        known[path] = False
        parent = os.path.dirname(path)
        try:
            status = os.lstat(path)
            ctime = status.st_ctime_ns
            is_new = ctime + _resolution_ns(ctime) > since
            if stat.S_ISLNK(status.st_mode):
                moved = is_new or _was_moved(os.path.join(parent, os.readlink(path)), since, known)
            else:  # a change within a folder sets both of its times, and a rename only one
                moved = is_new and status.st_mtime_ns != ctime
        except OSError:
            moved = False
        known[path] = moved or _was_moved(parent, since, known)
    return known[path]


def _trusted(stamp: bytes, now: int) -> bytes:
    # A second edit within the clock's resolution would leave the same stamp.
    return _UNTRUSTED if _changed_since(stamp, now - 10**8) else stamp


def _cached_digest(
    path: str, kind: str, names: frozenset[str], stamp: bytes, now: int
) -> tuple[str, list[str]]:
    """Returns the digest and the __has_include operands, from memory if the stamp is unchanged."""
    known = _read_before.get((path, kind))
    if known and known[:2] == (stamp, names):
        return known[2:]
    asked: list[str] = []
    digest = _digest(path, kind, names, asked)
    if digest and _trusted(stamp, now) == stamp == stamp_files([path]):
        if len(_read_before) >= _MAX_REMEMBERED:
            _read_before.clear()
        _read_before[path, kind] = (stamp, names, digest, asked)
    return digest, asked


def _digest(path: str, kind: str, names: frozenset[str], probed: list[str] | None = None) -> str:
    """Empty for a file that cannot be read. Adds the file's __has_include operands to `probed`."""
    if kind == FOLDER:
        listing = os.fsencode("\0".join([real_path(path), *_present(path, names)]))
        return digest_of(listing)
    try:
        if kind == SHARED_OBJECT:  # its code is not copied, so only its identity matters
            return f"{os.stat(path).st_size} {real_path(path)}"
        status = os.stat(path)
        if status.st_size > (_SMALL_PROGRAM if kind == PROGRAM else _LARGE_FILE):
            return f"{status.st_size} {status.st_mtime_ns} {real_path(path)}"
        with open(path, "rb", buffering=0) as file:
            data = file.readall()
    except OSError:
        return ""
    if probed is not None:
        probed += _has_include_operands(data)
    return digest_of(data)


def _has_include_operands(text: bytes) -> list[str]:
    """The operands of __has_include: written out, or in a macro of the same file."""
    names = []
    if b"has_include" in text or b"HAS_INCLUDE" in text:
        for name, macro in dict.fromkeys(_HAS_INCLUDE.findall(text)):
            names += [name] if name else re.findall(rb'define\s+%s\s+[<"]([^>"\n]+)' % macro, text)
    return [os.fsdecode(name) for name in names]


def _present(folder: str, names: frozenset[str]) -> list[str]:
    try:
        return sorted(names.intersection(os.listdir(folder)))
    except OSError:
        return []


def _watched(
    headers: list[str], probed: list[str], search_paths: Iterable[str]
) -> tuple[frozenset[str], list[str]]:
    """The names and folders with which a new file could take the place of a header.

    A quoted include is first sought beside its includer, so each header's folder is searched too.
    """
    roots = dict.fromkeys(path.rstrip("/") or "/" for path in search_paths)
    roots |= dict.fromkeys(os.path.dirname(header) or "." for header in headers)
    roots |= dict.fromkeys(os.path.dirname(name) for name in probed if name.startswith("/"))
    # A compiler may report a header by the shorter spelling of its folder.
    spellings = {form for root in roots for form in (root, os.path.normpath(root), real_path(root))}
    spelt = {tuple(name.split("/")) for name in probed}
    for header in headers:
        parts = header.split("/") if header.startswith(("/", "./")) else [".", *header.split("/")]
        for cut in range(1, len(parts)):
            prefix = "/".join(parts[:cut])
            if prefix in spellings or prefix.removeprefix("./") in spellings:
                spelt.add(tuple(parts[cut:]))

    subfolders: dict[str, Any] = {}
    for spelling in spelt:
        level = subfolders
        for part in spelling[:-1]:
            level = level.setdefault(part, {})
    folders = []
    pending = [(root, subfolders) for root in roots]
    while pending:
        folder, level = pending.pop()
        folders.append(folder)
        inner = ((f"{folder}/{name}", below) for name, below in level.items())
        pending += [pair for pair in inner if os.access(pair[0] + "/", os.F_OK)]
    return frozenset(part for spelling in spelt for part in spelling), folders
