"""Completes bisheng's list of the headers that a build read.

bisheng compiles a source once for the host and again for each kind of core. Its depfile may be of
one pass only, or missing. So every #include line is followed too, whatever #if it stands under:
naming a header too many costs a rebuild, and one too few serves stale code.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jitcu_core import Job, Report, Step

_GAP = rb"(?:[ \t]|/\*.*?\*/)*"
# Neither group matches if a macro gives the name.
_INCLUDE = re.compile(
    rb"^(?:\xef\xbb\xbf)?%b#%binclude(?:_next)?\b%b(?:\"([^\"\n]+)\"|<([^>\n]+)>)?" % ((_GAP,) * 3),
    re.MULTILINE,
)
_FOLDER_FLAGS = ("-I", "-iquote", "-isystem", "-idirafter")
_FILE_FLAGS = ("-include", "-imacros")


def header_step(job: Job, unit: Path) -> Step:
    """Reports the unit's headers, beside those in the compiler's depfile. Runs after the compile."""
    depfile = unit.with_suffix(".d")

    def list_headers() -> Report:
        folders = [*job.include_paths, *_flag_values(job.cflags, _FOLDER_FLAGS)]
        for variable in ("CPATH", "CPLUS_INCLUDE_PATH"):
            if value := os.environ.get(variable):
                folders += [folder or "." for folder in value.split(":")]
        sources = [str(unit)]
        for name in _flag_values(job.cflags, _FILE_FLAGS):
            sources += _matches(name, [".", *folders])
        headers, is_complete = included_files(sources, folders)
        if is_complete:  # else a missing depfile rightly keeps the build out of the cache
            depfile.touch()
        return Report("", search_paths=folders, inputs=headers)

    return Step(("list-headers", str(unit)), depfile, action=list_headers, unit=unit)


def included_files(sources: Iterable[str], folders: Sequence[str]) -> tuple[list[str], bool]:
    """Lists the sources and all that they may include. Also says whether no macro hid a name."""
    pending = list(sources)
    found: dict[tuple[str, str], str] = {}
    is_complete = True
    while pending:
        path = pending.pop()
        # This key ends a cycle through "..", yet keeps each link, which may come to point elsewhere.
        beside = os.path.dirname(path) or "."
        key = (os.path.realpath(beside), os.path.basename(path))
        if key in found:
            continue
        found[key] = path
        text = re.sub(rb"\\\r?\n", b"", Path(path).read_bytes())
        for quoted, bracketed in _INCLUDE.findall(text):
            is_complete &= bool(quoted or bracketed)
            name = os.fsdecode(quoted or bracketed)
            pending += _matches(name, [beside, *folders] if quoted else folders)
    return list(found.values()), is_complete


def _matches(name: str, folders: Iterable[str]) -> list[str]:
    """Finds the header in every folder that has it, since #include_next reaches past the first."""
    paths = (os.path.join(folder, name) for folder in folders)
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]


def _flag_values(flags: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """Yields the values of the named flags, written as `-Ivalue` or as `-I value`."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        yield from (flag[len(name) :] or following for name in names if flag.startswith(name))
