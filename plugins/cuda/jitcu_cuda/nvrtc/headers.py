"""Learns which headers NVRTC read, and precompiles those that a source starts with.

NVRTC never checks whether a precompiled header is outdated, so that is done here.
"""

import contextlib
import os
import re
import time
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from jitcu_cuda.kernels.kernel_file import count_kernels
from jitcu_cuda.nvrtc.binding import Nvrtc, Output
from jitcu_cuda.nvrtc.copies import MARK, Copies, plain_text
from jitcu_cuda.nvrtc.workers import claim_this_process, compile_in_worker

_ENTERED = re.compile(rb'\nL \d+ "(.*)" 1(?=\n(N%s)?)' % MARK)
SOURCE_LINE = re.compile(rb'^#include "(.*)"$', re.M)
_LEADING = re.compile(
    rb"\s+|//[^\n\\]*\n|/\*.*?\*/"
    rb"|(#[ \t]*include[ \t]*<((?:cuda|cooperative_groups|cub/)[\w./]*"
    rb"|jitcu/ops\.h|[a-z_]+(?:\.h)?)>)",
    re.S,
)
PLUGIN = f"{Path(__file__).parents[1]}/"
_NO_COPY = (
    "NVRTC misreads a byte-order mark, a lone carriage return or a space after a line's last "
    "backslash, and jitcu cannot correct this file because another header has the same name. "
    'Save it as plain UTF-8 with LF line ends, or pass toolchain="nvcc".'
)
_MAX_PRECOMPILED, _MAX_SEEN = 4, 256


class Folders(NamedTuple):
    """Where headers are sought. Only the toolkit's and jitcu's own are ever precompiled.

    Those have guards, so including them early and again changes nothing, and they ask about no
    file of the user's.
    """

    searched: Sequence[str]
    own: Sequence[str]

    def owns(self, header: str) -> bool:
        inside = (folder for folder in self.searched if header.startswith(f"{folder}/"))
        return max(inside, key=len, default=None) in self.own

    def owns_name(self, name: str) -> bool:
        found = [folder for folder in self.searched if os.path.isfile(f"{folder}/{name}")]
        return bool(found) and found[0] in self.own


class _MemoryFile:
    """A copy of a file in memory, so that a killed process leaves nothing behind."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.memfd_create("jitcu-pch")
        weakref.finalize(self, os.close, self.descriptor)
        with open(self.descriptor, "wb", closefd=False) as file:
            file.write(path.read_bytes())


class _Precompiled(NamedTuple):
    file: _MemoryFile
    headers: list[str]
    stamps: dict[str, tuple[int, ...]]  # of the headers, and of folders where others could appear


_Value = TypeVar("_Value")
_Key = tuple[Nvrtc, bytes, tuple[str, ...]]
_precompiled: dict[_Key, _Precompiled] = {}
_seen: dict[_Key, bool] = {}  # whether precompiling is worth a try


def compile_tracked(
    nvrtc: Nvrtc, unit: Path, text: bytes, flags: Sequence[str], folders: Folders, precompile: bool
) -> tuple[Output, list[str] | None]:
    """Compiles the unit's text. Returns the output, and the files that went into it if they are known."""
    with claim_this_process() as in_process:
        # A precompiled header serves only the process that made it.
        return _compile(nvrtc, unit, text, flags, folders, precompile and in_process, in_process)


def _compile(
    nvrtc: Nvrtc,
    unit: Path,
    text: bytes,
    flags: Sequence[str],
    folders: Folders,
    precompile: bool,
    here: bool,
) -> tuple[Output, list[str] | None]:
    source, prefix, rest = _split(text, folders)
    key = (nvrtc, prefix, tuple(flags))
    copies = Copies(folders.searched)
    copies.add([source])

    def run(code: bytes, *more: str) -> tuple[Output, list[str] | None]:
        listing = unit.with_suffix(".lst")
        # The front end's raw listing marks each file that it enters. NVRTC has no -MD.
        words = [*flags, *more, f"-Xcudafe=--list={listing}"]
        in_memory = copies.headers([source])
        while True:  # only a compile shows which headers there are, and so which need a copy
            listing.unlink(missing_ok=True)
            request = (code, str(unit), words, count_kernels(text), in_memory)
            output = nvrtc.compile(*request) if here else compile_in_worker(nvrtc, *request)
            entered, from_disk = _files_read(listing)
            misread = copies.add(path for path in from_disk if not folders.owns(path))
            used, in_memory = in_memory, copies.headers(entered)
            if in_memory == used:
                break
        if misread:
            output = Output(False, f"{misread[0]}(1): error: {_NO_COPY}\n")
        return output, entered if source in entered else None

    def run_with_pch(flag: str) -> tuple[Output, list[str] | None]:
        output, headers = run(prefix + rest, flag, "-pch-messages=false")
        if re.search(r"precompiled header|\bPCH\b", output.log):  # such as a full heap
            _seen[key] = False
            _precompiled.pop(key, None)
            return run(text)
        return output, headers

    if not precompile or nvrtc.version < (12, 8):
        return run(text)
    known = _precompiled.pop(key, None)
    if known and _stamps(known.stamps) == known.stamps:
        _precompiled[key] = known
        output, headers = run_with_pch(f"-use-pch=/proc/self/fd/{known.file.descriptor}")
        return output, headers and [*known.headers, *headers]
    # Precompiling costs more than one build saves, so it waits for the first edit.
    if not _seen.get(key):
        _remember(_seen, key, _seen.get(key, True), _MAX_SEEN)
        return run(text)

    started, path = time.time_ns(), unit.with_suffix(".pch")
    output, headers = run_with_pch(f"-create-pch={path}")
    if output.ok and headers and _seen.get(key):
        early = headers[: headers.index(source)]
        stamps = _stamps(_watched(early, folders.searched))
        is_ours = all(folders.owns(header) or header.startswith(PLUGIN) for header in early)
        if is_ours and all(_is_settled(stamp[-1], started) for stamp in stamps.values() if stamp):
            with contextlib.suppress(OSError, AttributeError):  # some Pythons lack memfd_create
                made = _Precompiled(_MemoryFile(path), early, stamps)
                _remember(_precompiled, key, made, _MAX_PRECOMPILED)
    path.unlink(missing_ok=True)
    return output, headers


def _split(unit: bytes, folders: Folders) -> tuple[str, bytes, bytes]:
    """Returns the first source's path, the text that can be precompiled, and the rest of the unit."""
    line = SOURCE_LINE.search(unit)
    assert line, "a unit includes its sources"
    path, head = os.fsdecode(line[1]), unit[: line.start()]
    source, position, includes = plain_text(Path(path).read_bytes()), 0, []
    while match := _LEADING.match(source, position):
        if match[2] and not folders.owns_name(match[2].decode()):
            break
        position = match.end()
        if match[1]:
            includes.append(match[1] + b"\n")
    prefix = b"".join([head, *includes, b"#pragma nv_hdrstop\n"])
    return path, prefix, unit[line.start() :]


def _files_read(listing: Path) -> tuple[list[str], list[str]]:
    """Returns the files that went into a compile, and those of them for which no copy stood in."""
    try:
        entries = dict.fromkeys(_ENTERED.findall(listing.read_bytes()))
    except OSError:
        return [], []
    entered, from_disk = [], []
    for escaped, is_copy in entries:
        # Bytes beyond ASCII come as octal escapes.
        name = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), escaped))
        is_built_in, is_short_name = name.startswith("__nv_"), is_copy and not os.path.isabs(name)
        if not is_built_in and not is_short_name:
            entered.append(name)
            if not is_copy:
                from_disk.append(name)
    return entered, from_disk


def _watched(headers: Sequence[str], folders: Sequence[str]) -> set[str]:
    """The headers, and each folder that would change if another file took the place of one."""
    parents = {os.path.dirname(header) for header in headers}
    below = {p.removeprefix(root) for p in parents for root in folders if p.startswith(f"{root}/")}
    return {*headers, *parents, *(root + tail for root in folders for tail in ("", *below))}


def _stamps(paths: Iterable[str]) -> dict[str, tuple[int, ...]]:
    stamps: dict[str, tuple[int, ...]] = {}
    for path in paths:
        try:
            status = os.stat(path)
            stamps[path] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError:
            stamps[path] = ()
    return stamps


def _is_settled(ctime: int, started: int) -> bool:
    """Whether the compiler saw this version, and the next edit would leave another stamp."""
    clock_step_ns = 10**8 if ctime % 10**9 else 2 * 10**9  # whole seconds mean a coarse clock
    return ctime + clock_step_ns < started


def _remember(table: dict[_Key, _Value], key: _Key, value: _Value, limit: int) -> None:
    table[key] = value
    for oldest in list(table)[:-limit]:
        table.pop(oldest, None)
