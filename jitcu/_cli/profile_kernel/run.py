"""Runs a program under ncu, keeps its report, and explains a failure."""

import codecs
import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jitcu._cli.profile_kernel.ncu import SUFFIX, Ncu, errors_in, read_report
from jitcu._cli.profile_kernel.pages import Launch
from jitcu_core import JitcuError

_DEFAULTS = {
    "--set": "detailed",
    "--clock-control": "none",  # others may be using the GPU
    "--import-source": "yes",  # the cache's copy of a source string may be evicted
    "--target-processes": "all",
}
# The lines' counters, and what the warnings about stalls and bank conflicts are drawn from.
_SECTIONS = ("SourceCounters", "SchedulerStats", "WarpStateStats", "MemoryWorkloadAnalysis_Tables")
_GRACE_S = 10
_LOG_CHARACTERS = 1 << 20
_FIXES = (
    (
        "driver resource was unavailable",
        "Another tool may hold the GPU's counters. End any other profiler, and pause DCGM with "
        "`dcgmi profile --pause`.",
    ),
    (
        "ERR_NVGPUCTRPERM",
        "The driver keeps the GPU's counters for administrators. Run as root, in a container "
        "with --cap-add=SYS_ADMIN. Or open them to all: put `options nvidia "
        "NVreg_RestrictProfilingToAdminUsers=0` in a .conf file in /etc/modprobe.d, and reboot.",
    ),
    (
        "failed to connect to the CUDA driver",
        "Profiling needs an NVIDIA GPU and its driver. Check that nvidia-smi works, and that no "
        "stubs folder is in LD_LIBRARY_PATH. A saved report needs neither: use --report.",
    ),
    (
        "driver is not compatible|Insufficient driver|compatible driver library",
        "This ncu cannot work with the driver. Update the driver, or point --ncu-path at the ncu "
        "of the CUDA release that nvidia-smi shows. A sandbox may also hide the counters.",
    ),
    (
        "Profiling is not supported",
        "Point --ncu-path at a release that knows this GPU; `ncu --list-chips` names them.",
    ),
    ("Use --help|[Oo]ption.* not compatible", "Check --ncu-args, and try --launch all with them."),
    (
        "application returned an error code",
        "The script failed; its own messages are above. Make it run without the profiler first.",
    ),
)


def profile(
    ncu: Ncu, command: Sequence[str], report: Path, chosen: Sequence[str], extra: Sequence[str]
) -> list[Launch]:
    """Runs the command under ncu. `report` is replaced only if that gives a readable report."""
    with _scratch_beside(report) as scratch:
        fresh = Path(scratch, "report" + SUFFIX)
        try:
            status, log = _watch([ncu.path, *_options(fresh, chosen, extra), *command])
            if status or not fresh.exists():
                raise JitcuError(_explain(status, errors_in(log)))
            if not (launches := read_report(ncu, fresh)):
                fresh.unlink()
                raise JitcuError(_explain(status, errors_in(log)))
        except JitcuError as error:
            raise JitcuError(f"{error}{_salvage(fresh, report)}") from None
        except KeyboardInterrupt:
            hint = "For a shorter run, name a kernel with --kernel."
            print(f"\njitcu: Interrupted. {hint}{_salvage(fresh, report)}", file=sys.stderr)
            raise
        os.replace(fresh, report)
    print(f"Report: {report}\n")
    return launches


def _scratch_beside(report: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(
            prefix=".jitcu-", dir=report.parent, ignore_cleanup_errors=True
        )
    except OSError as error:
        raise JitcuError(
            f"Cannot write {report}: {error.strerror}. Give another --output-filename."
        ) from None


def _options(report: Path, chosen: Sequence[str], extra: Sequence[str]) -> list[str]:
    # ncu refuses an option that is given twice.
    given = {word.partition("=")[0] for word in extra}
    pairs = [*_DEFAULTS.items(), *zip(chosen[::2], chosen[1::2], strict=True)]
    return [
        *(word for pair in pairs if pair[0] not in given for word in pair),
        *(word for section in _SECTIONS for word in ("--section", section)),
        *extra,
        *("--log-file", "stderr"),
        *("--export", str(report).replace("%", "%%")),  # else %p and the like are macros
    ]


def _watch(command: Sequence[str]) -> tuple[int, str]:
    """Runs the command and passes its stderr on. Returns its exit status and the end of stderr."""
    options = f"{os.environ.get('JITCU_OPTIONS', '')} --generate-line-info".lstrip()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    log = ""

    def relay(is_over: Callable[[], bool]) -> None:
        nonlocal log
        assert process.stderr
        while True:
            was_over = is_over()
            if select.select([process.stderr], [], [], 0 if was_over else 0.1)[0]:
                if not (data := os.read(process.stderr.fileno(), _LOG_CHARACTERS)):
                    return
                text = decoder.decode(data)
                print(text, end="", file=sys.stderr, flush=True)
                log = (log + text)[-_LOG_CHARACTERS:]
            if was_over:  # something that the script left running may hold the pipe open
                return

    # In a session of its own, one signal reaches ncu's wrapper script, ncu and the user's program.
    with (
        _termination_as_interrupt(),
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            env={**os.environ, "JITCU_OPTIONS": options},
            start_new_session=True,
        ) as process,
    ):
        try:
            relay(lambda: process.poll() is not None)
            return process.wait(), log
        except BaseException:
            deadline = time.monotonic() + _GRACE_S
            try:
                _signal(process.pid, signal.SIGINT)  # on which ncu finishes its report
                relay(lambda: time.monotonic() > deadline)
            finally:
                _signal(process.pid, signal.SIGKILL)
            raise


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


@contextlib.contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Treats SIGHUP and SIGTERM as Ctrl-C, so that they do not leave ncu holding the GPU."""
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, signal.default_int_handler)
                    undo.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _explain(status: int, errors: Sequence[str]) -> str:
    if not status and not errors:
        return (
            "No kernel was profiled. Check that the script launches one on the GPU, and that "
            "--kernel and --launch, if given, match it."
        )
    # ncu blames the application for its own troubles too.
    causes = [error for error in errors if "application returned" not in error] or errors
    fixes = [fix for pattern, fix in _FIXES if re.search(pattern, "\n".join(causes))]
    if not errors:  # a bad option is reported on stdout, which is left to the script
        fixes = ["Any message of its own is above. Check --ncu-args, if given."]
    elif not fixes:
        fixes = ["Check that the script runs without the profiler, then narrow it with --kernel."]
    said = " ".join(causes[:4]) or f"ncu ended with status {status}."
    return "\n".join([f"Profiling failed: {said}", *fixes])


def _salvage(fresh: Path, report: Path) -> str:
    """Keeps what a failed run measured, and says what became of both reports."""
    notes = f"\nThe earlier {report} is unchanged." if report.exists() else ""
    partial = report.with_suffix(".partial" + SUFFIX)
    with contextlib.suppress(OSError):
        if fresh.stat().st_size:
            os.replace(fresh, partial)
            notes += f"\nWhat ncu had written is in {partial}; read it with --report."
    return notes
