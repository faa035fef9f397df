"""Gathers all that a finished build read or looked for, so that the cache can watch it."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jitcu_core._build.hidden_inputs import (
    behind_scripts,
    embedded_files,
    library_paths,
    named_files,
    with_response_files,
)
from jitcu_core._cache.manifest import FILE, PROGRAM, SHARED_OBJECT, Snapshot
from jitcu_core._codegen.scan import line_file_names
from jitcu_core._interface.compiler_log import read_depfile, read_link_trace
from jitcu_core._interface.toolchain import Job
from jitcu_core._process.schedule import Outcome
from jitcu_core._request.request import Request
from jitcu_core._system.files import real_path

_SHARED_OBJECT_NAME = re.compile(r"\.so(\.\d+)*$")
_FORCED_INCLUDE = re.compile(r"(^|,)--?(include|imacros|pre-include)(?!-)")


class BuildInputs(NamedTuple):
    snapshot: Snapshot
    listed: list[str]  # the files that matter only to the steps that list them
    untracked: str  # inputs that the cache cannot watch, or "" if there are none
    is_native: bool  # the code is tuned to this CPU


def find_inputs(
    request: Request, job: Job, outcomes: Sequence[Outcome], text_folder: str
) -> BuildInputs:
    """`text_folder` holds the sources that were given as text."""
    headers: list[str] = []
    linked, untracked = [], ""
    for outcome in outcomes:
        linked += read_link_trace(outcome.trace)
        headers += outcome.report.inputs or ()
        depfile = outcome.step.depfile
        if outcome.report.inputs is None or (depfile and not depfile.is_file()):
            untracked = "the headers"
        elif depfile:
            headers += read_depfile(os.fsdecode(depfile.read_bytes()))
    # What the build wrote itself, and source text, follow from the key.
    folders = (str(job.folder), text_folder)
    own = tuple(f"{form}/" for path in folders for form in (path, real_path(path)))
    headers = _really_read([p for p in dict.fromkeys(headers) if not p.startswith(own)], request)

    flags = with_response_files(request.flags)
    programs = behind_scripts(job.probe.files)
    common = list(named_files(flags))
    common += [path for source in request.sources for path in embedded_files(source.data)]
    listed = [*(source.path for source in request.sources if source.path), *linked, *headers]
    files = dict.fromkeys(programs, PROGRAM)
    for path in (*common, *listed):
        if not path.startswith(own):
            files.setdefault(path, SHARED_OBJECT if _SHARED_OBJECT_NAME.search(path) else FILE)

    searched = [*request.include_paths, *(p for o in outcomes for p in o.report.search_paths)]
    if any(map(_FORCED_INCLUDE.search, flags)):
        searched.append(".")  # a forced include is first sought there, though no list says so
    words = [*(word for outcome in outcomes for word in outcome.step.command), *flags]
    libraries = [*library_paths(words), *os.environ.get("LIBRARY_PATH", "").split(":")]
    texts = [source.data for source in request.sources if source.path is None]
    texts.append(os.fsencode("\n".join([request.defines, *flags])))
    return BuildInputs(
        Snapshot(files, headers, searched, filter(None, libraries), texts),
        sorted(set(listed).difference(common, programs)),
        untracked,
        any("=native" in text for text in (*flags, *programs.values())),
    )


def _really_read(listed: list[str], request: Request) -> list[str]:
    """Leaves out the files that some compilers list only because a #line directive names them."""
    missing = {path for path in listed if not os.path.exists(path)}
    if not missing:
        return listed
    texts = [source.data for source in request.sources]
    for path in filter(os.path.isfile, listed):
        with contextlib.suppress(OSError):
            texts.append(Path(path).read_bytes())
    renamed = missing.intersection(name for text in texts for name in line_file_names(text))
    return [path for path in listed if path not in renamed]
