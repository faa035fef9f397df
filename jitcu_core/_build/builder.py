"""One real build: writes the units, runs the toolchain's plan, and notes all that it read."""

import contextlib
import fnmatch
import os
import platform
import re
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from jitcu_core._build.build_errors import compilation_error, printable
from jitcu_core._build.object_reuse import Objects
from jitcu_core._build.probes import compiler_identity, probe_compiler
from jitcu_core._cache import (
    FILE,
    PROGRAM,
    SHARED_OBJECT,
    CachedParts,
    Entry,
    Record,
    Slot,
    Snapshot,
    behind_scripts,
    embedded_files,
    library_paths,
    named_files,
    start_of_build,
    with_response_files,
)
from jitcu_core._codegen import Unit, line_file_names, write_function_units, write_kernel_units
from jitcu_core._interface import (
    Job,
    Plan,
    Report,
    launcher_of,
    read_depfile,
    read_link_trace,
)
from jitcu_core._process import Outcome, run_steps, ticking
from jitcu_core._request import Request, checked_path
from jitcu_core._system import (
    INCLUDE_DIR,
    Reporter,
    digest_of,
    host_features,
    read_needs,
    real_path,
    stamp_files,
    unique_id,
    write_atomically,
)
from jitcu_core.errors import JitcuError

_FULL_DISK_BYTES = 1 << 16
_SIGN_OF_LIFE_S = 0.5


class Build(NamedTuple):
    entry: Entry  # in the scratch folder, without its manifest
    snapshot: Snapshot
    started_ns: int
    tracked: bool  # every step that promised a depfile wrote one
    warnings: str


class Builder:
    def __init__(
        self,
        request: Request,
        slot: Slot,
        scratch: str,
        reporter: Reporter,
        check_interrupt: Callable[[], None],
        reuse: bool = True,
    ) -> None:
        """Without `reuse`, nothing that an earlier build made is used."""
        self.reuse = reuse
        self.request, self.slot, self.reporter = request, slot, reporter
        self.check_interrupt = check_interrupt
        self._shown_life = time.monotonic()
        self.scratch = Path(checked_path(scratch, "cache folder (JITCU_CACHE_DIR)"))

    def build(self, reason: str) -> Build:
        with ticking(self._tick):
            return self._build(reason)

    def _build(self, reason: str) -> Build:
        request, began, began_ns = self.request, time.monotonic(), time.time_ns()
        make_units = write_kernel_units if request.launched else write_function_units
        units, exports = make_units(request, self._place_sources())
        job = self._job(units)
        plan = (request.toolchain.plan_kernels if request.launched else request.toolchain.plan)(job)
        objects = Objects(request, self.slot, job, plan)
        has_files = len(request.include_paths) > 1 or any(s.path for s in request.sources)
        started_ns = start_of_build(began_ns, wait=has_files or not request.launched)
        if self.reuse:
            objects.restore()  # after the start, so that an edit from here on counts as one during it
        results = self._run(plan, objects)
        if results and results[-1][0].status:
            raise compilation_error(request, job, *self._own_failure(job, plan, units, results[-1]))
        if not job.output.is_file():
            raise JitcuError(f"The plan of the {request.toolchain.name} toolchain made no library.")

        reports = [report for _, report in results]
        flags = with_response_files(request.flags)
        programs = behind_scripts(job.probe.files)
        is_native = any("=native" in text for text in (*flags, *programs.values()))
        snapshot, tracked, separable = self._snapshot(results, flags, list(programs))
        image = job.output.read_bytes()
        needed, undefined = ([], []) if request.launched else read_needs(image)
        folder, artifacts = self._collect(job, plan, objects, separable)
        # Read as a whole, since a link may correct the figures that a compile gave.
        log = printable("".join(report.log for report in reports))
        kernels = [
            *request.toolchain.read_log(log).kernels,
            *(k for r in reports for k in r.kernels),
        ]
        record = Record(
            name=request.name,
            backend=request.backend.name,
            toolchain=request.toolchain.name,
            toolchain_version=job.probe.version,
            machine=platform.machine(),
            targets=list(request.targets),
            cpu_features=list(host_features()) if is_native else [],
            digest=digest_of(image),
            needed=needed,
            undefined=undefined,
            exports=exports,
            trust_specs=request.trust_specs,
            launched=request.launched,
            commands=[list(outcome.step.command) for outcome, _ in results],
            log=log,
            kernels=list(dict.fromkeys(kernels)),
            artifacts=artifacts,
            reason=reason,
            seconds=round(time.monotonic() - began, 3),
        )
        file_stamp = stamp_files([f"{folder}/{job.output.name}"]).hex()
        entry = Entry(
            folder,
            job.output.name,
            file_stamp,
            record,
            snapshot.inputs(),
            request.key_inputs,
            request.code.stamp,
            request.code.digest,
        )
        warnings = printable("\n".join(dict.fromkeys(r.warnings for r in reports if r.warnings)))
        return Build(entry, snapshot, started_ns, tracked, warnings)

    def _place_sources(self) -> list[str]:
        """Files are compiled where they lie. Text gets a file that outlasts the build."""
        paths: list[str] = []
        for source in self.request.sources:
            if source.path is None:
                self.slot.create()
                paths.append(f"{self.slot.folder}/{self._stem(len(paths))}{source.suffix}")
                write_atomically(paths[-1], source.data, f"{self.scratch}/{unique_id()}")
            elif not source.is_object:
                paths.append(source.path)
        return paths

    def _stem(self, unit: int) -> str:
        return f"{self.slot.label}-{unit + 1}" if unit else self.slot.label

    def _job(self, units: Sequence[Unit]) -> Job:
        request = self.request
        paths = tuple(
            self.scratch / f"{self._stem(i)}{unit.suffix}" for i, unit in enumerate(units)
        )
        for path, unit in zip(paths, units, strict=True):
            path.write_bytes(os.fsencode(unit.prologue + unit.stub))
        probe = probe_compiler(request, self.reuse)
        identity = os.fsencode(compiler_identity(request) + request.code.digest) + stamp_files(
            probe.files
        )
        suffix = launcher_of(request.backend).suffix if request.launched else ".so"
        return Job(
            name=request.name,
            compiler=request.compiler,
            probe=probe,
            folder=self.scratch,
            units=paths,
            objects=tuple(Path(s.path) for s in request.sources if s.is_object and s.path),
            output=self.scratch / f"{self.slot.label}-{unique_id()}{suffix}",
            targets=request.targets,
            options=request.options,
            settings=request.settings,
            include_paths=request.include_paths,
            cflags=request.cflags,
            ldflags=request.ldflags,
            forced=not self.reuse,
            translated=request.translated,
            parts=CachedParts(self.slot.root, str(self.scratch), identity, self.reuse),
        )

    def _run(self, plan: Plan, objects: Objects | None = None) -> list[tuple[Outcome, Report]]:
        """Stops at the first failure, which then comes last."""
        results: list[tuple[Outcome, Report]] = []
        for stage in plan.stages:
            replayed = [objects.replay(step) if objects else None for step in stage]
            for step, known in zip(stage, replayed, strict=True):
                self.reporter.say(
                    "%s%s", "reused: " if known else "", shlex.join(step.command + step.shortcut)
                )
            outcomes = run_steps(
                [step for step, known in zip(stage, replayed, strict=True) if not known],
                {"TMPDIR": str(self.scratch)},
                counted=not self.reporter.quiet,
            )
            if objects and not any(outcome.status for outcome in outcomes):
                fresh = iter(outcomes)
                outcomes = [known or next(fresh) for known in replayed]
                objects.note(stage, outcomes)
            for outcome in outcomes:
                if outcome.staging_failure and not outcome.status:
                    self.reporter.say("ran as one step: %s", printable(outcome.staging_failure))
                if outcome.status and self._disk_is_full():  # not every tool says so
                    outcome.output += f"{self.scratch}: No space left on device\n"
                results.append((outcome, self._read(outcome)))
                if log := results[-1][1].log.strip():
                    self.reporter.say("%s", printable(log))
                if outcome.status:
                    return results
        return results

    def _read(self, outcome: Outcome) -> Report:
        """What the step's log says, together with what an action reported."""
        read, given = self.request.toolchain.read_log(outcome.output), outcome.report
        return Report(
            read.log,
            given.errors or read.errors,
            given.warnings or read.warnings,
            [*read.search_paths, *given.search_paths],
            given.kernels,
            given.inputs,
        )

    def _tick(self) -> None:
        self.check_interrupt()
        self.reporter.tick("building")
        if time.monotonic() - self._shown_life > _SIGN_OF_LIFE_S:
            self._shown_life = time.monotonic()
            self.slot.show_life(str(self.scratch))

    def _disk_is_full(self) -> bool:
        try:
            disk = os.statvfs(self.scratch)
        except OSError:
            return False
        return bool(disk.f_blocks) and disk.f_bavail * disk.f_frsize < _FULL_DISK_BYTES

    def _own_failure(
        self, job: Job, plan: Plan, units: Sequence[Unit], failure: tuple[Outcome, Report]
    ) -> tuple[Outcome, Report]:
        """An unclosed brace surfaces in our stub. Without the stub, the error is in the user's text."""
        errors = failure[1].errors
        ours = (str(self.scratch), f"{INCLUDE_DIR}/jitcu/detail/")
        user_files = {*(s.path for s in self.request.sources), self.slot.folder}
        if not any(error.file for error in errors) or (
            not errors[0].file.startswith(ours)
            and any(path and e.file.startswith(path) for path in user_files for e in errors)
        ):
            return failure
        for path, unit in zip(job.units, units, strict=True):
            path.write_bytes(os.fsencode(unit.prologue))
        again = self._run(Plan(plan.stages[:1]))[-1]
        return again if again[0].status else failure

    def _snapshot(
        self, results: Sequence[tuple[Outcome, Report]], flags: list[str], programs: list[str]
    ) -> tuple[Snapshot, bool, list[str]]:
        """Also gives the inputs that matter only to the steps that list them."""
        request = self.request
        headers: list[str] = []
        linked, tracked = [], True
        for outcome, report in results:
            linked += read_link_trace(outcome.trace)
            headers += report.inputs or ()
            tracked &= report.inputs is not None
            if depfile := outcome.step.depfile:
                tracked &= depfile.is_file()
                headers += read_depfile(os.fsdecode(depfile.read_bytes())) if tracked else []
        # What the build wrote itself, and source text, follow from the key.
        folders = (str(self.scratch), self.slot.folder)
        own = tuple(f"{form}/" for path in folders for form in (path, real_path(path)))
        headers = _real_headers(
            [p for p in dict.fromkeys(headers) if not p.startswith(own)], request
        )

        files = dict.fromkeys(programs, PROGRAM)
        common = [
            *named_files(flags),
            *(path for source in request.sources for path in embedded_files(source.data)),
        ]
        listed = [*(source.path for source in request.sources if source.path), *linked, *headers]
        for path in (*common, *listed):
            is_shared = re.search(r"\.so(\.\d+)*$", path)
            if not path.startswith(own):
                files.setdefault(path, SHARED_OBJECT if is_shared else FILE)
        searched = [*request.include_paths, *(p for _, r in results for p in r.search_paths)]
        if any(re.search(r"(^|,)--?(include|imacros|pre-include)(?!-)", flag) for flag in flags):
            searched.append(".")  # a forced include is first sought there, though no list says so
        words = [*(word for outcome, _ in results for word in outcome.step.command), *flags]
        libraries = [*library_paths(words), *os.environ.get("LIBRARY_PATH", "").split(":")]
        texts = [source.data for source in request.sources if source.path is None]
        texts.append(os.fsencode("\n".join([request.defines, *flags])))
        snapshot = Snapshot(files, headers, searched, filter(None, libraries), texts)
        return snapshot, tracked, sorted(set(listed).difference(common, programs))

    def _collect(
        self, job: Job, plan: Plan, objects: Objects, separable: list[str]
    ) -> tuple[str, list[str]]:
        """Moves what is kept into a folder of its own, and names the artifacts."""
        names = sorted(path.name for path in self.scratch.iterdir() if path.is_file())
        ours = {job.output.name, *(unit.name for unit in job.units)}

        def matching(patterns: Sequence[str]) -> list[str]:
            return [
                n for n in names if n not in ours and any(fnmatch.fnmatch(n, p) for p in patterns)
            ]

        folder = self.scratch / unique_id()
        folder.mkdir()
        objects.save(folder, separable)
        for name in (job.output.name, *matching([*plan.artifacts, *plan.retained])):
            os.rename(self.scratch / name, folder / name)
        return str(folder), matching(plan.artifacts)


def _real_headers(listed: list[str], request: Request) -> list[str]:
    """A #line directive makes some compilers list a file that they never opened."""
    if not (missing := {path for path in listed if not os.path.exists(path)}):
        return listed
    texts = [source.data for source in request.sources]
    for path in filter(os.path.isfile, listed):
        with contextlib.suppress(OSError):
            texts.append(Path(path).read_bytes())
    renamed = missing.intersection(name for text in texts for name in line_file_names(text))
    return [path for path in listed if path not in renamed]
