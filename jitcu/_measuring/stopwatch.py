"""Times one callable through a backend's timer, a batch of calls at a time."""

import math
from collections.abc import Callable, Sequence
from itertools import repeat

from jitcu._measuring.devices import Place
from jitcu_core import JitcuError

Work = Callable[[], object]

_MAX_GRAPH_CALLS, _MAX_CALLS = 2000, 1 << 20
_SHORTEST_S = 1e-9  # a difference of two times may come out at or below zero


class Stopwatch:
    """Times `fn`, which must have run once. The steps in `before` precede each call, untimed."""

    def __init__(
        self,
        fn: Work,
        place: Place,
        before: Sequence[Work] = (),
        graph: bool = True,
        batch_s: float = 2e-3,  # long enough that starting a batch costs under 1 % of it
    ) -> None:
        self._fn, self._place, self._before, self._batch_s = fn, place, before, batch_s
        self._graph = graph
        self._why_no_graph = ""
        self._count = 1
        self._replays: list[Work] = []
        self._grow(self._run()[1])

    @property
    def method(self) -> str:
        if self._replays:
            return "graph replay"
        return "direct calls" + (f" (no graph: {self._why_no_graph})" if self._why_no_graph else "")

    def sample(self) -> float:
        """Returns the seconds of one call, averaged over a batch."""
        while True:
            own_s, whole_s = self._run()
            # The first estimate may have held the host's overhead, or a disturbance.
            if whole_s >= self._batch_s / 2 or not self._grow(whole_s):
                return max(own_s / self._count, _SHORTEST_S)

    def _grow(self, whole_s: float) -> bool:
        """Sizes the batch from the last one's time. Returns False if it is at its limit."""
        limit = _MAX_GRAPH_CALLS if self._graph and not self._place.is_host else _MAX_CALLS
        if self._count >= limit:
            return False
        self._count = min(math.ceil(self._count * self._batch_s / max(whole_s, 1e-7)), limit)
        self._replays = []
        if self._graph:
            self._capture()
        return True

    def _capture(self) -> None:
        backend, works = self._place.backend, [self._call]
        try:
            if self._before:
                works.append(self._prepare)
                # Captured alone, fn raises if it adds nothing to a graph. Other work would hide that.
                self._prepare()
                backend.capture(self._fn, 1)
            replays = [backend.capture(work, self._count) for work in works]
        except JitcuError as error:
            replays, self._why_no_graph = [], str(error).rstrip(".")
        self._replays = [replay for replay in replays if replay]
        self._graph = bool(self._replays)
        for replay in self._replays:
            replay()  # the first one uploads the graph

    def _run(self) -> tuple[float, float]:
        """Runs one batch. Returns the seconds spent in `fn`, and the seconds in all."""
        backend = self._place.backend
        if self._before and self._place.is_host:
            times = [backend.time_call(work) for work in [self._prepare, self._fn] * self._count]
            return sum(times[1::2]), sum(times)
        # A device's timer is too coarse for one call. The difference also charges fn with writing
        # back what it left in the cache.
        works = [self._call, self._prepare] if self._before else [self._fn]
        batches = self._replays or [self._looping(work) for work in works]
        backend.synchronize()
        whole_s, *others = [backend.time_call(batch) for batch in batches]
        return whole_s - sum(others), whole_s

    def _looping(self, work: Work) -> Work:
        def batch() -> None:
            for _ in repeat(None, self._count):
                work()
            self._place.backend.synchronize()  # the work may be on any stream

        return batch

    def _prepare(self) -> None:
        for step in self._before:
            step()

    def _call(self) -> None:
        self._prepare()
        self._fn()
