"""A backend whose clock advances by the stated cost of its work, so that timings are exact.

Its arrays are the CPU's. A launch costs the host LAUNCH seconds, except in a replayed graph.
"""

import pytest
from plugin_support import fresh_registry, plugin

import jitcu_core
from jitcu_core import Backend, Device, JitcuError, Status

US = 1e-6
LAUNCH, FLUSH = 4 * US, 70 * US


class Simulated(Backend):
    name, default_toolchain, device_types, torch_device = "sim", "none", (12,), "cpu"

    def __init__(self):
        self.now, self.model, self.cached = 0.0, "Simulated 1", False
        self.recording, self.broken, self.user_captures, self.syncs = None, False, False, 0

    def launch(self, us, cold_us=None, effect=None):
        def run():
            self.now += US * (us if self.cached or cold_us is None else cold_us)
            self.cached = True
            if effect:
                effect()

        self._issue(run)

    def flush(self):
        def run():
            self.now += FLUSH
            self.cached = False

        self._issue(run)

    def _issue(self, run):
        if self.recording is not None:
            return self.recording.append(run)
        started = self.now
        run()
        self.now = max(self.now, started + LAUNCH)

    def can_run(self):
        return Status(True)

    def describe_device(self):
        return Device(self.model, 1 << 10, 1e12)

    def synchronize(self):
        self.syncs += 1
        if self.broken:
            raise RuntimeError("an illegal memory access")
        if self.recording is not None or self.user_captures:
            raise RuntimeError("a wait during a capture")

    def time_call(self, function):
        started = self.now
        function()
        return self.now - started

    def is_capturing(self):
        return self.user_captures

    def capture(self, function, count):
        self.recording = graph = []
        try:
            for _ in range(count):
                function()
        except RuntimeError as error:
            raise JitcuError(str(error)) from error
        finally:
            self.recording = None
        if not graph:
            raise JitcuError("it puts no work on the current stream")
        return lambda: [run() for run in graph]


def install():
    backend = Simulated()
    jitcu_core.register_plugin(plugin(jitcu_backends=[backend]))
    return backend


@pytest.fixture
def sim(monkeypatch, cache):
    import torch  # late, since some tests run where there is no torch

    fresh_registry(monkeypatch)
    backend, real = install(), torch.sum

    def summing(*args, **kwargs):
        if "out" in kwargs and args[0].numel() == 1024:  # the flush: 4 x the cache, in floats
            return backend.flush()
        return real(*args, **kwargs)

    monkeypatch.setattr(torch, "sum", summing)
    return backend
