"""Runs NVRTC in worker processes when several threads want it, since its own locks let few through."""

import contextlib
import marshal
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from jitcu_cuda.nvrtc import binding
from jitcu_cuda.nvrtc.binding import TAKEN, Nvrtc, Output


class WorkerKilledError(Exception):
    """A worker was killed during a compile, most likely because memory ran out."""


class _Worker:
    """A process that runs NVRTC. It ends when it has been idle for a while, or its parent has gone."""

    def __init__(self, library: str) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", binding.__file__, library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is the program's to handle
        )
        threading.Thread(target=self.process.wait, name="jitcu-nvrtc", daemon=True).start()
        self.close = weakref.finalize(self, _close, self.process.stdout, self.process.stdin)

    def compile(self, request: bytes) -> Output | None:
        """Returns None if the worker had ended before it took the request."""
        process, answered = self.process, False
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            if process.stdout.read(1) != TAKEN:
                return None
            output = Output(*marshal.load(process.stdout))
            answered = True
            return output
        except BrokenPipeError:
            return None
        except EOFError:
            status = process.wait()
            if status == -signal.SIGKILL:
                raise WorkerKilledError from None
            raise RuntimeError(f"NVRTC ended with status {status}.") from None
        finally:
            if not answered:
                process.kill()
                self.close()


def _close(*pipes: Any) -> None:
    for pipe in pipes:
        with contextlib.suppress(BrokenPipeError):
            pipe.close()


_compiling = threading.Lock()
_idle: dict[Nvrtc, list[_Worker]] = {}


@contextlib.contextmanager
def claim_this_process() -> Iterator[bool]:
    """Yields whether this thread may compile in the process, which one thread at a time may."""
    lock = _compiling  # a fork replaces the global
    is_free = lock.acquire(blocking=False)
    try:
        yield is_free
    finally:
        if is_free:
            lock.release()


def compile_in_worker(
    nvrtc: Nvrtc,
    text: bytes,
    name: str,
    flags: Sequence[str],
    kernels: int,
    headers: dict[str, bytes],
) -> Output:
    """Uses an idle worker or starts one. The core's job limit bounds how many there are."""
    idle = _idle.setdefault(nvrtc, [])
    with contextlib.suppress(OSError):  # such as a Python that cannot be started again
        request = marshal.dumps((os.getcwd(), text, name, list(flags), kernels, headers))
        is_new = False
        while not is_new:  # an idle worker may have ended, but a new one gets no second try
            try:
                worker = idle.pop()
            except IndexError:
                worker, is_new = _Worker(nvrtc.files[0]), True
            if output := worker.compile(request):
                idle.append(worker)
                return output
    return nvrtc.compile(text, name, flags, kernels, headers)


def _in_child() -> None:
    global _compiling
    _compiling = threading.Lock()
    _idle.clear()


os.register_at_fork(after_in_child=_in_child)
