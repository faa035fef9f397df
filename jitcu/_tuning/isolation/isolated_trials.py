"""The parent's side of `isolate=True`: asks a worker for each trial, and replaces it if it must."""

import codecs
import contextlib
import os
import signal
import sys
import time
from collections.abc import Sequence
from multiprocessing import connection
from typing import Any, BinaryIO

from jitcu._tuning import config as statuses
from jitcu._tuning.calls import Call
from jitcu._tuning.config import Config
from jitcu._tuning.isolation import arrays, pickling
from jitcu._tuning.isolation.fork_server import fork_worker, running_server
from jitcu._tuning.isolation.surroundings import Surroundings, modes
from jitcu._tuning.isolation.worker import CALLING, DONE, FATAL, OUT, RETURNED, Job
from jitcu._tuning.trials import Method, SearchError, TrialError
from jitcu_core._cache.memory_entry import memory_file
from jitcu_core._call.late_kernels import written_values
from jitcu_core._system import build_timeout_s

_SPARE_BYTES = 256 << 20  # a spare gets more only when it takes over, to save the device's memory
_BATCH_CALLS = 20  # more than a slow candidate gets in one sample, with the capture of its graph
_LAST_WORDS = 400  # characters


class _LostError(Exception):
    """The worker died or was stopped."""

    def __init__(self, failure: TrialError, in_call: bool) -> None:
        self.failure, self.in_call = failure, in_call


class _Worker:
    """One worker process. What it prints goes to this process's sys.stdout and sys.stderr."""

    def __init__(self, surroundings: Surroundings, file: BinaryIO, timeout_s: float) -> None:
        self._timeout_s, self._last_words = timeout_s, ""
        self.has_job = self.is_ready = False
        self.checked: set[Config] = set()
        self.loads: set[str] = set()
        self._outputs: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self._channel, far = connection.Pipe()
            ours.enter_context(self._channel)
            descriptors = [theirs.enter_context(far).fileno(), file.fileno()]
            for name in ("stdout", "stderr"):
                read, write = os.pipe()
                ours.callback(os.close, read)
                theirs.callback(os.close, write)
                descriptors.append(write)
                self._outputs[read] = name, codecs.getincrementaldecoder("utf-8")("replace")
            self._server, self._pid = fork_worker(descriptors)
            self._descriptors = ours.pop_all()
        self.send(surroundings)

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` finds out why
            self._channel.send(message)

    def answer(self, limit_s: float | None = None) -> tuple[Any, ...]:
        """With `limit_s`, a candidate runs from the start. Otherwise the worker says when one does."""
        in_call, self._last_words = limit_s is not None, ""
        deadline = time.monotonic() + (limit_s or build_timeout_s())
        while True:
            left_s = min(max(deadline - time.monotonic(), 0), 60)
            ready = connection.wait([self._channel, *self._outputs], left_s)
            self._forward_output(ready)
            if self._channel in ready:
                try:
                    message: tuple[Any, ...] = self._channel.recv()
                except (EOFError, OSError):
                    raise _LostError(self._death(), in_call) from None
                if message[0] not in (CALLING, RETURNED):
                    return message
                in_call = message[0] == CALLING
                deadline = time.monotonic() + (self._timeout_s if in_call else build_timeout_s())
            elif not left_s:
                text = statuses.timeout_message(self._timeout_s if in_call else build_timeout_s())
                raise _LostError(TrialError(statuses.TIMED_OUT, text), in_call)

    def is_preparing(self) -> bool:
        """Whether it is still copying the arrays or running the reference."""
        return self.has_job and not self.is_ready and not self._channel.poll()

    def hang_up(self) -> None:
        self._channel.close()

    def end(self) -> int:
        """Returns its exit status, at the first call."""
        with self._descriptors:
            pid, self._pid = self._pid, 0
            return self._server.end(pid) if pid else 0

    def _forward_output(self, ready: Sequence[object]) -> None:
        for descriptor in [each for each in self._outputs if each in ready]:
            name, decoder = self._outputs[descriptor]
            if not (data := os.read(descriptor, 1 << 16)):
                del self._outputs[descriptor]
            text = decoder.decode(data)
            if name == "stderr":
                self._last_words = (self._last_words + text)[-_LAST_WORDS:]
            with contextlib.suppress(AttributeError, OSError, ValueError):  # it is None, or closed
                getattr(sys, name).write(text)

    def _death(self) -> TrialError:
        self._forward_output(connection.wait(list(self._outputs), 0))
        status = self.end()
        if status == -signal.SIGKILL:
            text = "Its worker was killed, probably because memory ran out."
            return TrialError(statuses.OUT_OF_MEMORY, text)
        text = f"It ended its worker with exit status {status}."
        if status < 0:
            text = f"It ended its worker with signal {-status} ({signal.strsignal(-status)})."
        return TrialError(statuses.CRASHED, " ".join([text, *self._last_words.splitlines()[-1:]]))


class IsolatedTrials:
    """Offers what `Trials` lists. A spare worker is kept ready, since opening a device takes long."""

    def __init__(
        self, call: Call, method: Method, configs: Sequence[Config], timeout_s: float
    ) -> None:
        running_server()  # it imports torch while this process pickles and builds
        self._call, self._timeout_s = call, timeout_s
        self._numbers = {config: number for number, config in enumerate(configs)}
        self._direct_s: dict[Config, float] = {}
        self._workers: list[_Worker] = []  # the one at work, and then the spare
        self._reseed = call.place.keep_random_state()  # the user's function runs here too
        self._surroundings = Surroundings.here(call.place)
        parts = {
            "torch's settings": modes(call.place),
            f"{call.name}()": call.function,
            "the reference": method,
            "a config": configs,
            "the keyword arguments": call.kwargs,
        }
        parts |= {f"argument {place}": value for place, value in enumerate(call.args, 1)}
        call.place.backend.synchronize()
        pickled = pickling.dumps(call.name, parts)
        with contextlib.ExitStack() as cleanup:
            self._file = cleanup.enter_context(open(memory_file("jitcu-arrays"), "w+b"))
            blocks = arrays.write(pickled.memories, self._file)
            self._file.flush()
            cleanup.pop_all()
        backend = call.place.backend.name
        self._job = Job(pickled.data, pickled.sources, blocks, backend, written_values())

    def __enter__(self) -> "IsolatedTrials":
        return self

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        with self._file, contextlib.ExitStack() as cleanup:
            while self._workers:
                cleanup.callback(self._workers[-1].end)
                self._workers.pop().hang_up()  # so that they release the device side by side
        if error is None:
            self._reseed()

    def start(self) -> None:
        """Puts the spare to work, or else a new worker, and starts another spare."""
        if self._workers and self._workers[0].is_ready:
            return
        while len(self._workers) < 2:
            self._workers.append(_Worker(self._surroundings, self._file, self._timeout_s))
        worker, spare = self._workers
        for each in (worker, spare) if self._file.tell() <= _SPARE_BYTES else (worker,):
            if not each.has_job:
                each.has_job = True
                each.send(self._job)
        try:
            kind, *details = worker.answer()
        except _LostError as lost:
            kind, details = FATAL, [lost.failure.message, ""]
        if kind == FATAL:
            raise SearchError(
                f"{self._call.name}(): the worker of isolate=True failed before any trial. "
                f"{details[0]}\nIt opens the device, imports the modules that your functions use, "
                "copies the arrays and runs the reference. Each of these must work in a new process."
            ) from (TrialError(statuses.FAILED, *details) if details[1] else None)
        worker.is_ready = True

    def check(self, config: Config) -> float:
        self.start()
        worker = self._workers[0]
        others_ran = bool(worker.checked)
        try:
            self._compare_loads(config, self._ask("build", config), worker)
            self._direct_s[config] = self._ask("check", config)
        except _LostError as lost:
            if lost.in_call or not others_ran:
                raise lost.failure from None
            return self.check(config)  # an earlier candidate may have damaged that worker's heap
        worker.checked.add(config)
        return self._direct_s[config]

    def time_once(self, config: Config) -> float:
        return self._time("time_once", config)

    def sample(self, config: Config) -> float:
        return self._time("sample", config)

    def free_graph(self, config: Config) -> None:
        if self._workers and config in self._workers[0].checked:
            with contextlib.suppress(_LostError, TrialError):
                self._ask("free_graph", config)

    def reset(self) -> None:
        if self._workers and self._workers[0].checked:
            with contextlib.suppress(_LostError, TrialError):  # the next worker starts afresh
                self._ask("reset", None)

    def _time(self, method: str, config: Config) -> float:
        self.start()
        if config not in self._workers[0].checked:  # an earlier worker checked it
            self.check(config)
        if self._workers[-1].is_preparing():  # the spare would take turns on the device
            self._workers.pop().end()
        try:
            limit_s = self._timeout_s + 1 + _BATCH_CALLS * self._direct_s[config]
            return float(self._ask(method, config, limit_s))
        except _LostError as lost:
            raise lost.failure from None

    def _ask(self, method: str, config: Config | None, limit_s: float | None = None) -> Any:
        worker = self._workers[0]
        worker.send((method, None if config is None else self._numbers[config]))
        try:
            kind, *details = worker.answer(limit_s)
        except _LostError:
            self._workers.pop(0).end()
            raise
        if kind == DONE:
            return details[0]
        assert kind == OUT
        if details[0] == statuses.CRASHED:
            self._workers.pop(0).end()
        raise TrialError(*details)

    def _compare_loads(self, config: Config, loads: list[str], worker: _Worker) -> None:
        """A function that caches a load shows it only once, so each side's earlier loads count."""
        worker.loads.update(loads)
        if set(self._call.loads(config)) - worker.loads and set(loads) - self._call.all_loads():
            raise TrialError(
                statuses.FAILED,
                "The worker of isolate=True built other code than this process did. It imports your "
                "modules anew, so pass what you changed in them through a config or a closure.",
            )
