"""Reuses the object files of unchanged sources from an earlier build of the same name.

An entry keeps what each unit's steps made and printed, in objects/. A unit is reused if its key
is the same, and that entry's inputs are unchanged but for the files that only other steps read.
"""

import contextlib
import fnmatch
import json
import os
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from jitcu_core._cache.entry import Entry
from jitcu_core._cache.store import Slot, recent_slots
from jitcu_core._interface.compiler_log import Report, read_depfile
from jitcu_core._interface.toolchain import Job, Plan, Step
from jitcu_core._process.schedule import Outcome
from jitcu_core._request.request import Request
from jitcu_core._system.files import digest_of, file_digest, link_or_copy

_FOLDER = "objects"
_ENTRIES_SEARCHED = 16


class ObjectReuse:
    def __init__(self, request: Request, slot: Slot, job: Job, plan: Plan) -> None:
        self._request, self._slot, self._job, self._plan = request, slot, job, plan
        # The parts of paths that differ between builds. The first contains the second.
        self._names = [job.folder.name, slot.key]
        self._steps: dict[Path, list[Step]] = {}
        for step in (step for stage in plan.stages for step in stage):
            if step.unit and len(job.units) > 1:
                self._steps.setdefault(step.unit, []).append(step)
        self._keys = {unit: self._key(unit) for unit in self._steps}
        self._restored: dict[Path, list[Outcome]] = {}
        self._outcomes: dict[Path, dict[int, Outcome]] = {unit: {} for unit in self._steps}
        self._files: dict[Path, list[Path]] = {}

    def restore(self) -> None:
        """Copies the files of each reusable unit into the build's folder."""
        for folder in self._earlier_builds():
            wanted = [unit for unit in self._steps if unit not in self._restored]
            if not wanted:
                return
            notes = {unit: _read(f"{folder}/{_FOLDER}/{self._keys[unit]}") for unit in wanted}
            if any(notes.values()) and (entry := Entry.read(folder)):
                for unit, note in notes.items():
                    if note and not entry.change(self._request.code, frozenset(note["unread"])):
                        self._restore(unit, folder, note)

    def replay(self, step: Step) -> Outcome | None:
        if step.unit is None or step.unit not in self._restored:
            return None
        return self._restored[step.unit][self._steps[step.unit].index(step)]

    def note(self, stage: Sequence[Step], outcomes: Sequence[Outcome]) -> None:
        """Called after a stage that succeeded, before a later one adds files of its own."""
        for step, outcome in zip(stage, outcomes, strict=True):
            if step.unit in self._steps:
                self._outcomes[step.unit][self._steps[step.unit].index(step)] = outcome
                self._files[step.unit] = list(self._needed_files(step.unit))

    def save(self, folder: Path, separable: Collection[str]) -> None:
        """`separable` are the inputs that matter only to the steps that list them."""
        for unit, files in self._files.items():
            with contextlib.suppress(OSError):  # the build is good without them
                self._save(unit, files, folder / _FOLDER, separable)

    def _key(self, unit: Path) -> str:
        request, index = self._request, self._job.units.index(unit)
        sources = [source for source in request.sources if not source.is_object][index : index + 1]
        text = json.dumps(
            [
                request.key_inputs | {"sources": None, "functions": None},
                [digest_of(source.data) for source in sources],
                os.fsdecode(unit.read_bytes()),
                [[step.command, dict(step.env)] for step in self._steps[unit]],
            ]
        )
        # A debugger must find source text where the object says, so then its folder counts.
        has_lines = request.options.debug or request.options.generate_line_info
        for name in self._names[:1] if has_lines else self._names:
            text = text.replace(name, "*")
        return digest_of(text.encode())

    def _earlier_builds(self) -> list[str]:
        found = recent_slots(self._slot.root, self._slot.label) if self._steps else ()
        builds = [build for slot in islice(found, _ENTRIES_SEARCHED) for build in slot.builds()]
        return builds[:_ENTRIES_SEARCHED]

    def _restore(self, unit: Path, folder: str, note: dict[str, Any]) -> None:
        def moved(text: str) -> str:
            for old, new in zip(note["names"], self._names, strict=True):
                text = text.replace(old, new)
            return text

        try:
            files = {name: Path(folder, _FOLDER, name).read_bytes() for name in note["files"]}
        except OSError:
            return
        if {name: digest_of(data) for name, data in files.items()} != note["files"]:
            return
        depfiles = {step.depfile for step in self._steps[unit]}
        for name, data in files.items():
            path = unit.with_name(name)
            path.write_bytes(os.fsencode(moved(os.fsdecode(data))) if path in depfiles else data)
        self._restored[unit] = []
        for step, (log, searched, inputs) in zip(self._steps[unit], note["steps"], strict=True):
            report = Report("", search_paths=searched, inputs=[*map(moved, inputs)])
            self._restored[unit].append(Outcome(step, 0, moved(log), report=report))

    def _needed_files(self, unit: Path) -> Iterator[Path]:
        plan = self._plan
        others = (step for stage in plan.stages for step in stage if step.unit != unit)
        words = "\0".join(word for step in others for word in step.command)
        for path in unit.parent.iterdir():
            if not path.name.startswith(f"{unit.stem}.") or path == unit or not path.is_file():
                continue
            if (
                str(path) in words
                or any(path == step.depfile for step in self._steps[unit])
                or any(fnmatch.fnmatch(path.name, p) for p in (*plan.artifacts, *plan.retained))
            ):
                yield path

    def _save(
        self, unit: Path, files: list[Path], folder: Path, separable: Collection[str]
    ) -> None:
        depfiles = [step.depfile for step in self._steps[unit] if step.depfile]
        read = {path for file in depfiles for path in read_depfile(os.fsdecode(file.read_bytes()))}
        outcomes = [outcome for _, outcome in sorted(self._outcomes[unit].items())]
        for report in (outcome.report for outcome in outcomes):
            if report.inputs is None or report.kernels or report.warnings:
                return  # a note does not keep these
            read.update(report.inputs)
        # Source text is no input of the entry, so a unit that includes another's cannot be checked.
        ours = {os.path.basename(path) for path in read if self._slot.key in path}
        if not read or not set(depfiles) <= set(files) or ours - {unit.name}:
            return
        sources = [source.path for source in self._request.sources if not source.is_object]
        read.update(filter(None, sources[self._job.units.index(unit) :][:1]))
        folder.mkdir(exist_ok=True)
        for path in files:
            link_or_copy(path, folder / path.name)
        note = {
            "names": self._names,
            "files": {path.name: file_digest(str(path)) for path in files},
            "steps": [[o.output, o.report.search_paths, o.report.inputs] for o in outcomes],
            "unread": [path for path in separable if path not in read],
        }
        body = json.dumps(note).encode()
        (folder / self._keys[unit]).write_bytes(digest_of(body).encode() + b"\n" + body)


def _read(path: str) -> dict[str, Any] | None:
    try:
        digest, _, body = Path(path).read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(body) if digest == digest_of(body).encode() else None
