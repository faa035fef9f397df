"""Gathers all that a finished build read or looked for, so that the cache can watch it."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jitcu_core._build.assembler_inputs import are_all_known, has_assembler_inputs
from jitcu_core._build.hidden_inputs import (
    behind_scripts,
    check_flags_name_their_inputs,
    driver_parts,
    files_at,
    macro_definitions,
    named_files,
    option_values,
    precompiled_headers,
    with_response_files,
)
from jitcu_core._build.text_lookups import Texts, UntrackableError, read_text, summarize
from jitcu_core._cache.manifest import DATED, FILE, PROGRAM, SHARED_OBJECT, Snapshot, file_sizes
from jitcu_core._codegen.scan import line_file_names
from jitcu_core._interface.compiler_log import read_depfile, read_link_trace
from jitcu_core._interface.toolchain import Job
from jitcu_core._process.schedule import Outcome
from jitcu_core._request.linker_inputs import thin_members
from jitcu_core._request.request import Request
from jitcu_core._system.files import INCLUDE_DIR, real_path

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
    flags = with_response_files(request.flags)
    words = [*(word for outcome in outcomes for word in outcome.step.command), *flags]
    libraries = list(option_values(words, "-L|--library-path"))
    libraries += os.environ.get("LIBRARY_PATH", "").split(":")
    headers: list[str] = []
    linked, untracked = [], ""
    for outcome in outcomes:
        linked += _linked_files(outcome, libraries)
        headers += outcome.report.inputs or ()
        depfile = outcome.step.depfile
        if outcome.report.inputs is None and outcome.step.follows_includes:
            untracked = "a header or an assembler's input whose name comes from a macro"
        elif outcome.report.inputs is None and depfile and outcome.step.unit:
            untracked = "a file that .incbin or .include reads"
        elif outcome.report.inputs is None or (depfile and not depfile.is_file()):
            untracked = "the headers"
        elif depfile:
            headers += read_depfile(os.fsdecode(depfile.read_bytes()))
    # What the build wrote itself, and source text, follow from the key.
    folders = (str(job.folder), text_folder)
    own = tuple(f"{form}/" for path in folders for form in (path, real_path(path)))
    headers = _really_read([p for p in dict.fromkeys(headers) if not p.startswith(own)], request)

    searched = _searched_folders(request, outcomes, flags)
    sources = [source.path for source in request.sources if source.path]
    compiled = [source.path for source in request.sources if source.path and not source.is_object]
    unfiled = [source.data for source in request.sources if source.path is None]
    # The commands have the macros as the compiler got them, after a toolchain has split any list.
    macros = dict.fromkeys(macro_definitions(with_response_files(words)))
    unfiled.append(os.fsencode("\n".join([request.defines, *macros])))
    texts = Texts([*compiled, *headers], unfiled)

    parts, precompiled = list(driver_parts(flags)), list(precompiled_headers(flags, compiled))
    sought = [*precompiled, *parts]
    found = list(files_at(path for name in precompiled for path in _places(name, searched)))
    try:
        check_flags_name_their_inputs(flags)
        sought += texts.asked_about()
        is_listed = are_all_known(outcomes, flags)
        for name, path in _embedded_files(texts, searched, assembler=not is_listed):
            sought.append(name)
            found.append(path)
            searched.append(".")
    except UntrackableError as error:
        untracked = str(error)

    programs = behind_scripts([*job.probe.files, *filter(os.path.isfile, parts)])
    twins = _twins(texts, searched)
    common = [*named_files(flags), *found, *twins]
    listed = [*sources, *linked, *headers]
    files = dict.fromkeys(programs, PROGRAM) | twins
    if any(summary.uses_timestamp for _, summary in texts.summaries):
        files |= dict.fromkeys([*compiled, *headers], DATED)
    for path in linked:
        if _SHARED_OBJECT_NAME.search(path) and not path.startswith(own):
            files.setdefault(path, SHARED_OBJECT)
    for path in (*common, *listed):
        if not path.startswith(own):
            files.setdefault(path, FILE)

    return BuildInputs(
        Snapshot(files, [*headers, *twins], searched, filter(None, libraries), sought),
        sorted(set(listed).difference(common, programs)),
        untracked,
        any("=native" in text for text in (*flags, *programs.values())),
    )


def _searched_folders(request: Request, outcomes: Sequence[Outcome], flags: Sequence[str]) -> list[str]:
    searched = [*request.include_paths, *(p for o in outcomes for p in o.report.search_paths)]
    searched += option_values(flags, "-I|--embed-dir")  # the assembler's and #embed's are in no list
    if any(map(has_assembler_inputs, outcomes)) or any(map(_FORCED_INCLUDE.search, flags)):
        searched.append(".")  # such files are first sought there, though no list says so
    return list(dict.fromkeys(filter(None, searched)))


def _linked_files(outcome: Outcome, folders: Sequence[str]) -> list[str]:
    """A trace names the members of thin archives, and only a depfile names every linker script."""
    files = read_link_trace(outcome.trace)
    if outcome.step.traces_inputs:
        for depfile in option_values(outcome.step.command, "--dependency-file"):
            # Each input also has an empty rule on a line of its own. Only lld escapes the names,
            # and a script is named as it was written, not as it was found.
            for line in dict.fromkeys(_decoded(depfile).split("\n")):
                if line.endswith(":"):
                    spellings = [line[:-1], *read_depfile(f"library: {line[:-1]}")]
                    spellings += _places(line[:-1], folders)
                    files += [path for path in spellings if os.path.isfile(path)][:1]
    # Neither names an ordinary archive that a thin one holds.
    for archive in [path for path in dict.fromkeys(files) if os.path.isfile(path)]:
        held = (os.path.join(os.path.dirname(archive), name) for name in thin_members(archive))
        files += filter(os.path.isfile, held)
    return files


def _decoded(path: str) -> str:
    return os.fsdecode(read_text(path))


def _places(name: str, folders: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(os.path.join(folder, name) for folder in (".", *folders)))


def _embedded_files(texts: Texts, searched: Sequence[str], assembler: bool) -> list[tuple[str, str]]:
    """The names that #embed, .incbin and .include were given, with each file of such a name."""
    pending, files = list(texts.summaries), {}
    for includer, summary in pending:
        for name in [*summary.embedded, *(summary.assembled if assembler else ())]:
            places = _places(name, [*searched, os.path.dirname(includer)]) if name else []
            paths = list(filter(os.path.isfile, places))
            if not paths:
                place = includer or "the source"
                raise UntrackableError(f"a file that .incbin, .include or #embed reads in {place}")
            for path in paths:
                if path not in files:
                    files[path] = name
                    pending.append((path, summarize(read_text(path))))
    return [(name, path) for path, name in files.items()]


def _twins(texts: Texts, searched: Sequence[str]) -> dict[str, str]:
    """The copies of headers that have #pragma once, and the kind of input that each is.

    A compiler may skip a copy that has the same mtime too, and leave it out of the depfile.
    """
    once = [path for path, summary in texts.summaries if path and summary.is_read_once]
    once = [path for path in once if not path.startswith(f"{INCLUDE_DIR}/")]
    if not once:
        return {}
    by_size: dict[int, dict[str, str]] = {size: {} for size in file_sizes(once)}
    candidates = list(dict.fromkeys([*once, *_includable(texts, searched)]))
    for path, size in zip(candidates, file_sizes(candidates), strict=True):
        if size in by_size:
            by_size[size].setdefault(os.path.normpath(path), path)
    by_text: dict[bytes, list[str]] = {}
    for paths in by_size.values():
        if len(paths) > 1:
            for path in paths.values():
                by_text.setdefault(read_text(path), []).append(path)
    twins: dict[str, str] = {}
    for text, copies in by_text.items():
        if len(copies) > 1 and summarize(text).is_read_once:
            are_links = len(set(map(real_path, copies))) == 1
            twins |= dict.fromkeys(copies, FILE if are_links else DATED)
    return twins


def _includable(texts: Texts, searched: Sequence[str]) -> Iterator[str]:
    """Every path that an #include line may have led to."""
    names: dict[str, None] = {}
    for includer, included in texts.included():
        names |= dict.fromkeys(included)
        beside = includer[: includer.rfind("/") + 1]
        yield from (name if name[0] == "/" else beside + name for name in included)
    yield from (f"{folder}/{name}" for name in names for folder in searched)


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
