"""Records loads. Every process writes into the recording's folder, from which the pack is made.

A load is written as it happens, since a worker process may end without running any more code.
"""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.record import Record
from jitcu_core._load.bundle import pack_bundle
from jitcu_core._load.load_observer import Observer, current_observer, load_digest
from jitcu_core._load.loader import Loaded
from jitcu_core._load.packs import matching
from jitcu_core._load.packs.own_files import watched_by
from jitcu_core._load.packs.pack_file import Build, Winner, json_digest, member_name
from jitcu_core._request.arches import own_arches
from jitcu_core._request.request import Request
from jitcu_core._request.sources import Source
from jitcu_core._system.files import digest_of, unique_id, write_atomically
from jitcu_core._system.forks import ForkSafeLock
from jitcu_core._system.frozen import NamedTuple
from jitcu_core._system.logs import log
from jitcu_core._system.settings import RECORDING_VARIABLE, listed_paths
from jitcu_core.errors import BackendUnavailableError, CompilationError, JitcuError

_PART_SUFFIX = ".part"
_SETTINGS = "settings.json"

BuildOnly = Callable[[Request], Loaded]

_lock = ForkSafeLock()


class _Load(NamedTuple):
    loaded: Loaded
    build_only: BuildOnly
    sources: Sequence[Source]  # as a pack matches them
    draft: Request | None = None  # for a translated load, the request that can be translated again


class _Held(NamedTuple):
    """A load that a tuning candidate made. It is recorded only if a winner needs it."""

    load: _Load
    digest: str
    candidates: list[Observer]  # of each candidate that made it


class _Recording:
    def __init__(self, folder: str) -> None:
        settings = json.loads(Path(folder, _SETTINGS).read_bytes())
        self.folder, self.arches = folder, settings["arches"]
        self.system_files = re.compile(settings["system files"])
        # These two are by the folder of the load's entry, and then by its arguments.
        self.held: dict[str, dict[str, _Held]] = {}
        self.rows: dict[str, dict[str, list[Build]]] = {}
        self._written: set[object] = set()

    def targets_for(self, request: Request) -> list[tuple[str, ...]]:
        """The targets of each further build that the recording asks for."""
        assert request.given
        if request.given.arches == "named" or not (request.targets or request.given.arches):
            return []  # the load's own arches or flags chose
        return [t for t in self.each_targets(request) if not {*t} <= {*request.targets}]

    def each_targets(self, request: Request) -> list[tuple[str, ...]]:
        found = []
        for arch in self.arches:
            if own := own_arches(request.backend, [arch]):
                with contextlib.suppress(BackendUnavailableError):  # it was for another backend
                    found.append(request.backend.targets(own, request.settings))
        return list(dict.fromkeys(filter(None, found)))

    def add(self, load: _Load, may_hold: bool) -> None:
        loaded, observed = load.loaded, current_observer()
        folder, key = loaded.entry.folder, _arguments_digest(loaded)
        if key in self.rows.get(folder, ()):
            return
        if observed is None or not may_hold:
            self.keep(load)
            return
        with _lock:
            held = _Held(load, self._digest(loaded), [])
            self.held.setdefault(folder, {}).setdefault(key, held).candidates.append(observed)

    def keep(self, load: _Load, is_winner: bool = False) -> None:
        loaded, rows = load.loaded, [self._row(load.loaded, load.loaded, load.sources)]
        assert loaded.request and loaded.asked
        for targets in () if loaded.packed else self.targets_for(loaded.asked):
            request = dataclasses.replace(load.draft or loaded.request, targets=targets)
            with _explained(request, is_winner):
                other = load.build_only(request)
                rows.append(self._row(loaded, other, _matched_sources(other, load.draft)))
        self._write(rows, [])
        with _lock:
            self.rows.setdefault(loaded.entry.folder, {})[_arguments_digest(loaded)] = rows
            self.held.get(loaded.entry.folder, {}).pop(_arguments_digest(loaded), None)
        self.add_additions(loaded, load.build_only)

    def add_additions(self, module: Loaded, build_only: BuildOnly) -> None:
        additions = dict(module.library.additions) if module.library else {}
        for key, rows in list(self.rows.get(module.entry.folder, {}).items()):
            for label, loaded in additions.items():
                if (mark := (module.entry.folder, key, label)) not in self._written:
                    built = zip(rows, self._for_each(rows, loaded, build_only), strict=True)
                    self._write([row._replace(additions={label: m}) for row, m in built if m], [])
                    self._written.add(mark)

    def add_candidate(self, loads: Collection[str], function: object) -> None:
        """Also keeps what the winner may need without showing it.

        If a program remembers a load itself, only the first candidate that needs it makes it. That
        candidate then has more loads than the winner. If the winner has none, it may be any function's.
        """
        with _lock:
            held = [each for some in self.held.values() for each in some.values()]
        names = {each.load.loaded.info.name for each in held if each.digest in loads}
        for load, digest, candidates in held:
            counts = (len(each.found) for each in candidates if each.owner is function or not loads)
            is_hidden = load.loaded.info.name not in names and max(counts, default=0) > len(loads)
            if digest in loads or is_hidden:
                self.keep(load, is_winner=True)

    def add_winner(self, winner: Winner) -> None:
        if (mark := json_digest(winner)) not in self._written:
            self._write([], [winner])
            self._written.add(mark)

    def _for_each(self, rows: list[Build], own: Loaded, build_only: BuildOnly) -> Iterator[str]:
        """Yields the member with the addition for each row's targets, or "" if there is none."""
        yield self._member(pack_bundle(own.entry), ".jitcu")
        for row in rows[1:]:
            member = ""
            if own.request:
                request = dataclasses.replace(own.request, targets=tuple(row.targets))
                # A tuner may be trying it, and must not judge it by another device.
                with _explained(request, only_warns=True):
                    other = build_only(request)
                    if other.request and other.request.sources == request.sources:
                        member = self._member(pack_bundle(other.entry), ".jitcu")
            yield member

    def _row(self, module: Loaded, loaded: Loaded, sources: Sequence[Source]) -> Build:
        """`loaded` is the module itself, or its build for other targets."""
        asked, request, entry = module.asked, loaded.request, loaded.entry
        assert asked and request
        bundle = self._member(pack_bundle(entry), ".jitcu")
        if loaded.packed:
            pack, row = loaded.packed.pack, loaded.packed.row
            self._member(pack.read(row.names), ".txt")
            return row._replace(bundle=bundle, additions={})
        _check_unchanged(entry)
        files, names, nearby = watched_by(asked, request, entry, self.system_files)
        _check_unchanged(entry)  # the digests must be of what the compiler read
        given = matching.arguments_of(asked, sources)
        if flags := matching.compiler_flags(asked):
            given["compiler flags"] = flags
        return Build(
            name=request.name,
            given=given,
            files=files,
            names=self._member(os.fsencode("\n".join(sorted(names))), ".txt"),
            nearby=nearby,
            targets=_targets(request, entry.record),
            host=_host(entry.record),
            toolchain_version=entry.record.toolchain_version,
            toolchain_reason=module.info.toolchain_reason,
            loads=[self._digest(loaded)],
            bundle=bundle,
            additions={},
        )

    def _digest(self, loaded: Loaded) -> str:
        assert loaded.request
        if loaded.packed:
            return loaded.packed.row.loads[0]
        return load_digest(loaded.request, loaded.entry, self.system_files)

    def _member(self, data: bytes, suffix: str) -> str:
        name = member_name(data, suffix)
        path = os.path.join(self.folder, name)
        if not os.path.exists(path):
            write_atomically(path, data)
        return name

    def _write(self, rows: Sequence[Build], winners: Sequence[Winner]) -> None:
        part = {"builds": [row._asdict() for row in rows], "winners": winners}
        write_atomically(f"{self.folder}/{unique_id()}{_PART_SUFFIX}", json.dumps(part).encode())


_recordings: dict[str, _Recording] = {}  # by folder


def start_recording(folder: str, arches: Sequence[object], system_files: re.Pattern[str]) -> None:
    """From now on, this process and those that it starts record into `folder`, which is empty."""
    if os.pathsep in folder:
        raise JitcuError(f"Cannot record in {folder}. Set TMPDIR to a path without {os.pathsep!r}.")
    os.mkdir(f"{folder}/members")
    settings = {"arches": list(arches), "system files": system_files.pattern}
    Path(folder, _SETTINGS).write_text(json.dumps(settings))
    os.environ[RECORDING_VARIABLE] = os.pathsep.join([*listed_paths(RECORDING_VARIABLE), folder])


def stop_recording(folder: str) -> None:
    _recordings.pop(folder, None)
    if others := [each for each in listed_paths(RECORDING_VARIABLE) if each != folder]:
        os.environ[RECORDING_VARIABLE] = os.pathsep.join(others)
    else:
        os.environ.pop(RECORDING_VARIABLE, None)


def recorded(folder: str) -> tuple[list[Build], list[Winner]]:
    """All that was recorded, in order. The builds' members are files of the folder."""
    parts = [
        json.loads(path.read_bytes()) for path in sorted(Path(folder).glob(f"*{_PART_SUFFIX}"))
    ]
    builds = [Build(**row) for part in parts for row in part["builds"]]
    return builds, [winner for part in parts for winner in part["winners"]]


def with_recorded_target(request: Request) -> Request:
    """Without a device, a load that names no target is built for the recording's first."""
    if not isinstance(request.obstacle, BackendUnavailableError) or not (running := _running()):
        return request
    for recording in running:
        for targets in recording.each_targets(request):
            return dataclasses.replace(request, targets=targets, obstacle=None)
    hint = "To leave the load as it is, give the targets to `jitcu pack --arch` or to jitcu.record."
    obstacle = BackendUnavailableError(f"{request.obstacle}\n{hint}")
    return dataclasses.replace(request, obstacle=obstacle)


def record_load(loaded: Loaded, build_only: BuildOnly, request: Request, may_hold: bool) -> None:
    """`request` is the one that `prepare` returned."""
    draft = request if request.untranslated else None
    for recording in _running():
        recording.add(_Load(loaded, build_only, _matched_sources(loaded, draft), draft), may_hold)


def record_additions(module: Loaded, build_only: BuildOnly) -> None:
    """A module that was loaded before the recording began is needed too."""
    if not (module.asked and module.asked.given) or module.asked.translated is not None:
        return
    for recording in _running():
        if module.entry.folder in recording.rows:
            recording.add_additions(module, build_only)
        elif module.entry.folder not in recording.held:
            recording.keep(_Load(module, build_only, _matched_sources(module, None)))


def record_candidate(loads: Collection[str], function: object) -> None:
    """`loads` are the digests of those that building a tuning winner made."""
    for recording in _running():
        recording.add_candidate(loads, function)


def record_winner(read: Callable[[], Winner]) -> None:
    for recording in _running():
        recording.add_winner(read())


def _running() -> list[_Recording]:
    """A process that outlives a recording finds its folder gone."""
    folders = [each for each in listed_paths(RECORDING_VARIABLE) if os.path.isdir(each)]
    return [_recordings.get(f) or _recordings.setdefault(f, _Recording(f)) for f in folders]


def _matched_sources(loaded: Loaded, draft: Request | None) -> Sequence[Source]:
    """Call it right after the load, since the program may go on to change what a function refers to."""
    assert loaded.request
    if draft is None or loaded.packed:
        return loaded.request.sources
    record = loaded.entry.record
    return matching.translated_like(draft, record.targets, record.toolchain_version).sources


def _check_unchanged(entry: Entry) -> None:
    if change := entry.inputs.change():
        raise JitcuError(
            f'Cannot record "{entry.record.name}", since a pack could not tell when it is out of '
            f"date: {change}."
        )


def _arguments_digest(loaded: Loaded) -> str:
    """Loads with other arguments can end in the same build, as after a fallback."""
    asked = loaded.asked
    assert asked and asked.given
    return json_digest([matching.arguments_of(asked, asked.sources), asked.given.arches])


def _targets(request: Request, record: Record) -> list[str]:
    """A flag that builds for this machine's device reads the same on any other machine."""
    if not record.targets and any(flag.endswith("native") for flag in request.flags):
        return sorted({kernel.target for kernel in record.kernels})
    return record.targets


def _host(record: Record) -> list[str]:
    features = f"CPU {digest_of(' '.join(record.cpu_features).encode())[:8]}"
    built_for = record.headers.built_for if record.headers else ""
    return list(filter(None, [record.machine, features if record.cpu_features else "", built_for]))


@contextlib.contextmanager
def _explained(request: Request, only_warns: bool) -> Iterator[None]:
    """Says that a failed build was one for the pack, which the program itself did not ask for."""
    targets = ", ".join(request.targets)
    try:
        yield
    except CompilationError as error:
        summary, gap, details = str(error).partition("\n\n")
        if only_warns:
            what = request.addition.label if request.addition else "a tuning winner"
            log.warning(
                'The pack lacks %s of "%s" for %s: %s', what, request.name, targets, summary
            )
            return
        error.args = (
            f"{summary}\nThat build was for {targets}, which the pack is to cover. If the source is "
            f"not meant for it, pass arches= to this load.{gap}{details}",
        )
        raise
