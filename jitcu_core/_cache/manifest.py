"""The files that a build read, the folders that it searched, and whether they still are as they were.

A stamp (size, mtime, ctime, inode) that matches proves a file unchanged. One that differs proves
nothing, so the digest decides.
"""

import copy
import os
import re
import stat
import struct
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from jitcu_core import _native
from jitcu_core._system.files import digest_of, list_folder, pack_paths, real_path, stamp_files

_STAMP = struct.Struct("4q")
_UNTRUSTED = b"\xff" * _STAMP.size
_UNKNOWN = "unknown"
_COARSE_CLOCK = 5  # CLOCK_REALTIME_COARSE, which file systems stamp files with
# The kinds of input, and how each is compared.
FILE = "f"  # by content
PROGRAM = "p"  # by size and mtime, unless it is small
DATED = "t"  # by content and mtime
SHARED_OBJECT = "s"  # by size and by where its links lead
FOLDER = "d"  # by which of the watched names it holds; also a link, by where it leads
LARGE_FILE_BYTES = 1 << 26
_SMALL_PROGRAM = 1 << 16
_LINKED_SUFFIXES = (".a", ".so", ".ld", ".lds")
_MAX_REMEMBERED = 1 << 14

_read_before: dict[tuple[str, str], tuple[bytes, frozenset[str], str, list[str]]] = {}


def settled_stamps(paths: Iterable[str]) -> dict[str, bytes]:
    """Each file's stamp. It is empty if the file is so new that an edit could leave it the same."""
    now, stamps = time.time_ns(), _stamps_by_path(paths)
    return {path: stamp if _trusted(stamp, now) == stamp else b"" for path, stamp in stamps.items()}


def settled_stamp(paths: Iterable[str]) -> bytes | None:
    """The files' stamps as one, or None if any is too new."""
    stamps = settled_stamps(paths).values()
    return b"".join(stamps) if all(stamps) else None


def file_sizes(paths: Iterable[str]) -> list[int]:
    """A missing file's size is 0."""
    return [size for size, _, _, _ in _STAMP.iter_unpack(stamp_files(paths))]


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


class Inputs:
    """The manifest of a build: each input's path, kind, digest and stamp."""

    def __init__(
        self, paths: list[str], kinds: str, digests: list[str], stamps: bytes, names: frozenset[str]
    ) -> None:
        self.paths, self.kinds, self.digests, self.stamps = paths, kinds, digests, stamps
        self.names = names  # what would change the build by appearing in a searched folder
        self._packed = pack_paths(paths)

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

    def file_digests(self) -> dict[str, str]:
        """Those of the files that are compared by their content alone, by path."""
        read = zip(self.paths, self.kinds, self.digests, strict=True)
        return {path: digest for path, kind, digest in read if kind == FILE}

    def changed_folder(self, ignored: Collection[str]) -> str | None:
        """Returns a searched folder in which one of `names` has appeared or gone, or None."""
        for path, kind, digest in zip(self.paths, self.kinds, self.digests, strict=True):
            is_watched = kind == FOLDER and digest != _UNKNOWN and path not in ignored
            if is_watched and _digest(path, kind, self.names) != digest:
                return path
        return None


class InputWatch:
    """Lets a toolchain ask later whether the inputs of its build have changed."""

    inputs: Inputs | None = None  # set when the build is published

    def is_unchanged(self, ignored: Collection[str]) -> bool:
        # A copy, since the entry's own stamps are renewed only together with its file.
        return self.inputs is not None and not copy.copy(self.inputs).change(frozenset(ignored))


class Snapshot:
    """The inputs of a build that has just ended."""

    def __init__(
        self,
        files: Mapping[str, str],
        headers: Iterable[str],
        search_paths: Iterable[str],
        library_paths: Iterable[str],
        sought: Iterable[str],
    ) -> None:
        """`files` gives each path's kind; `headers` are those of them that were included.

        `sought` are further names that were looked for in the same folders as the headers.
        """
        now = time.time_ns()
        headers = dict.fromkeys(headers)
        self.kinds = dict(files)
        self.stamps = _stamps_by_path(self.kinds)
        self.digests = {
            path: _cached_digest(path, kind, frozenset(), self.stamps[path], now)[0]
            for path, kind in self.kinds.items()
        }
        self.names, folders = _watched(list(headers), list(sought), search_paths)
        libraries = {os.path.basename(path) for path in files.keys() - headers.keys()}
        stems = {re.sub(r"\.(a|so)$", "", name) for name in libraries if name.startswith("lib")}
        self.names |= {name for name in libraries if name.endswith(_LINKED_SUFFIXES)}
        self.names |= {stem + suffix for stem in stems for suffix in ("", ".a", ".so")}
        links = self._add_folders([*folders, *library_paths], now)
        # A link can gain or lose its target without any change to the folder that holds it.
        self._add_folders(links, now)
        self._taken = now

    def _add_folders(self, paths: Iterable[str], now: int) -> list[str]:
        """Returns the links in them that have a watched name."""
        links = []
        for path, stamp in _stamps_by_path(p for p in paths if p not in self.kinds).items():
            self.kinds[path], self.stamps[path] = FOLDER, stamp
            self.digests[path], found = _cached_digest(path, FOLDER, self.names, stamp, now)
            links += found
        return links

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
            if kind != FOLDER or os.path.isfile(path):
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
    """Returns the digest and a folder's links, from memory if the stamp is unchanged."""
    known = _read_before.get((path, kind))
    if known and known[:2] == (stamp, names):
        return known[2:]
    links: list[str] = []
    digest = _digest(path, kind, names, links)
    if digest and _trusted(stamp, now) == stamp == stamp_files([path]):
        if len(_read_before) >= _MAX_REMEMBERED:
            _read_before.clear()
        _read_before[path, kind] = (stamp, names, digest, links)
    return digest, links


def _digest(path: str, kind: str, names: frozenset[str], links: list[str] | None = None) -> str:
    """Empty for a file that cannot be read. Adds a folder's watched links to `links`."""
    if kind == FOLDER:
        types = {name: _file_type(f"{path}/{name}") for name in _present(path, names)}
        if links is not None:
            links += [f"{path}/{name}" for name in types if types[name] == stat.S_IFLNK]
        return digest_of(ascii([real_path(path), os.path.isfile(path), types]).encode())
    try:
        status = os.stat(path)
        limit = _SMALL_PROGRAM if kind == PROGRAM else LARGE_FILE_BYTES
        if status.st_size > limit and kind != SHARED_OBJECT:
            return f"{status.st_size} {status.st_mtime_ns} {real_path(path)}"
        with open(path, "rb", buffering=0) as file:
            # Its code is not copied, so only its identity matters. But it may be a linker script.
            if kind == SHARED_OBJECT and os.pread(file.fileno(), 4, 0) == b"\x7fELF":
                return f"{status.st_size} {real_path(path)}"
            digest = digest_of(file.readall())
    except OSError:
        return ""
    return f"{digest} {status.st_mtime_ns}" if kind == DATED else digest


def _file_type(path: str) -> int:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except OSError:
        return 0


def _present(folder: str, names: frozenset[str]) -> list[str]:
    return sorted(names.intersection(list_folder(folder)))


def _watched(
    headers: list[str], sought: list[str], search_paths: Iterable[str]
) -> tuple[frozenset[str], list[str]]:
    """The names and folders with which a new file could take the place of a header.

    A quoted include is first sought beside its includer, so each header's folder is searched too.
    """
    roots = dict.fromkeys(path.rstrip("/") or "/" for path in search_paths)
    roots |= dict.fromkeys(os.path.dirname(header) or "." for header in headers)
    roots |= dict.fromkeys(os.path.dirname(name) for name in sought if name.startswith("/"))
    # A compiler may report a header by the shorter spelling of its folder.
    spellings = {form for root in roots for form in (root, os.path.normpath(root), real_path(root))}
    relative = (os.path.basename(name) if name.startswith("/") else name for name in sought)
    spelt = {tuple(name.split("/")) for name in relative}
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
