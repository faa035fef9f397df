"""Runs steps as child processes within the job limit. None outlives the load that started it."""

import contextlib
import functools
import os
import selectors
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from jitcu_core._interface.compiler_log import Report
from jitcu_core._interface.toolchain import Step
from jitcu_core._process.schedule import Done, Schedule
from jitcu_core._process.schedule import Outcome as Outcome
from jitcu_core._system.forks import ForkSafeLock, close_private, keep_private, no_fork
from jitcu_core._system.settings import build_timeout_s, max_jobs

# The command runs as "$@", so the shell never reads its text. Beside it a watcher holds the far
# end of a pipe from us, and kills the process group if we die, even by SIGKILL.
_SUPERVISOR = """exec 3<&0 </dev/null
(read line <&3; kill -s KILL 0) >/dev/null 2>&1 &
"$@" 3<&-
status=$?
{ kill -s KILL $!; wait; } 2>/dev/null
exit $status"""
_POLL_S = 0.02

_running = 0
_count_lock = ForkSafeLock()
_thread = threading.local()
_abandoned: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()


class AbandonedError(BaseException):
    """Ends a background load because the process is exiting."""


def abandon(thread: threading.Thread) -> None:
    _abandoned.add(thread)


def check_abandoned() -> None:
    if threading.current_thread() in _abandoned:
        raise AbandonedError


@contextlib.contextmanager
def ticking(tick: Callable[[], None]) -> Iterator[None]:
    """Has `tick` called often while this thread waits for any step, a toolchain's probes included."""
    outer, _thread.tick = getattr(_thread, "tick", None), tick
    try:
        yield
    finally:
        _thread.tick = outer


class _Process:
    def __init__(self, step: Step, env: Mapping[str, str]) -> None:
        self.step = step = replace(step, command=step.command + step.shortcut)
        self.chunks: dict[int, list[bytes]] = {}
        self.deadline = time.monotonic() + build_timeout_s()
        with no_fork(), contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            ends = []
            for index in range(3 if step.traces_inputs else 2):
                read, write = os.pipe()
                mine, other = (read, write) if index else (write, read)
                ours.callback(close_private, keep_private(mine))
                theirs.callback(os.close, other)
                ends.append(other)
                if index:
                    self.chunks[mine] = []
            self.popen = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR, "jitcu", *step.command],
                stdin=ends[0],
                stdout=ends[-1],
                stderr=ends[1],
                # Untranslated messages, since the pipeline reads them.
                env={**os.environ, "LC_ALL": "C", **env, **step.env},
                start_new_session=True,
            )
            self._descriptors = ours.pop_all()

    def has_exited(self) -> bool:
        """Does not reap the process, so that its group's number cannot pass to another one."""
        try:
            return bool(os.waitid(os.P_PID, self.popen.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
        except ChildProcessError:
            return True

    def finish(self) -> Outcome:
        """Ends whatever still runs in its group, such as the children of a driver that was killed."""
        try:
            if self.popen.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.popen.pid, signal.SIGKILL)
            status = self.popen.wait()
        finally:
            self._descriptors.close()
        output, trace, *_ = [*(os.fsdecode(b"".join(c)) for c in self.chunks.values()), ""]
        return Outcome(self.step, status, output, trace)


def run_steps(
    steps: Sequence[Step],
    env: Mapping[str, str] | None = None,
    counted: bool = False,
) -> list[Outcome]:
    """Runs the steps side by side. The first failure stops the rest, and is the only outcome.

    `counted` steps share the process's job limit.
    """
    schedule = Schedule()
    waiting = schedule.waiting
    live: dict[_Process, Done] = {}
    outcomes: dict[int, Outcome] = {}
    for index, step in enumerate(steps):
        schedule.add(step, functools.partial(outcomes.__setitem__, index))
    jobs = 0
    # An action already counts as a job.
    counted = counted and not getattr(_thread, "in_action", False)
    try:
        with selectors.PollSelector() as selector:
            while waiting or live:
                check_abandoned()
                while waiting and (not counted or jobs > len(live) or _start_job()):
                    jobs = max(jobs, len(live) + 1) if counted else 0
                    step, done = waiting.pop(0)
                    if step.action:
                        done(_run_action(step, step.action))
                        continue
                    process = _Process(step, env or {})
                    live[process] = done
                    for descriptor in process.chunks:
                        selector.register(descriptor, selectors.EVENT_READ, process)
                for process in _pump(selector, list(live), _POLL_S if waiting or live else 0):
                    outcome = process.finish()
                    live.pop(process)(outcome)
                for process in live:
                    if time.monotonic() > process.deadline:
                        outcome = process.finish()
                        outcome.timed_out = True
                        return [outcome]
                if failed := [outcome for outcome in outcomes.values() if outcome.status]:
                    return failed[:1]
                if not waiting:
                    _end_jobs(jobs - min(jobs, len(live)))
                    jobs = min(jobs, len(live))
                if tick := getattr(_thread, "tick", None):
                    tick()
    finally:
        for process in live:
            process.finish()
        _end_jobs(jobs)
    return [outcomes[index] for index in range(len(steps))]


def _pump(
    selector: selectors.BaseSelector, live: list[_Process], timeout_s: float
) -> list[_Process]:
    """Collects output, and returns the processes that have ended and have no more of it."""
    # A server that a compiler's wrapper started may keep the pipes open for ever.
    exited = {process for process in live if process.has_exited()}
    for key, _ in selector.select(0 if exited else timeout_s):
        if chunk := os.read(key.fd, 1 << 16):
            key.data.chunks[key.fd].append(chunk)
            exited.discard(key.data)
        else:
            selector.unregister(key.fd)
    for key in list(selector.get_map().values()):
        if key.data in exited:
            selector.unregister(key.fd)
    still_open = {key.data for key in selector.get_map().values()}
    return [process for process in live if process not in still_open]


def _run_action(step: Step, action: Callable[[], str | Report]) -> Outcome:
    outer, _thread.in_action = getattr(_thread, "in_action", False), True
    try:
        result = action()
    except Exception as error:
        return Outcome(step, 1, str(error))
    finally:
        _thread.in_action = outer
    if isinstance(result, Report):
        return Outcome(step, -signal.SIGKILL if result.killed else 0, result.log, report=result)
    return Outcome(step, 0, result)


def _start_job() -> bool:
    global _running
    limit = max_jobs()
    with _count_lock:
        free = _running < limit
        if free:
            _running += 1
        return free


def _end_jobs(count: int) -> None:
    global _running
    with _count_lock:
        _running -= count


os.register_at_fork(after_in_child=lambda: _end_jobs(_running))
