"""Checks several functions against a reference, and times them in turns on the same arguments."""

import functools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jitcu._measuring.arguments import Arguments, place_of
from jitcu._measuring.checks import check_amount
from jitcu._measuring.devices import Place, cache_flusher, memory_bandwidth
from jitcu._measuring.measurement import Measurement
from jitcu._measuring.stopwatch import Stopwatch, Work
from jitcu_core import JitcuError

_MIN_SAMPLES, _MAX_SAMPLES = 5, 10_000


@dataclass(frozen=True)
class Contest:
    """The fields are the arguments of `jitcu.benchmark.compare`."""

    contestants: Mapping[str, Callable[..., object]]
    backend: str | None
    cold: bool
    graph: bool
    seconds: float
    reference: Callable[..., object] | None = None
    rtol: float | None = None
    atol: float | None = None

    def run(self, args: Any, flops: Any = None, bytes: Any = None) -> dict[str, Measurement]:
        if not isinstance(args, list | tuple):
            raise TypeError(f"args must be a tuple of the arguments, not {type(args).__name__}.")
        check_amount("seconds", self.seconds, optional=False)
        check_amount("flops", flops)
        check_amount("bytes", bytes)
        named = {f"args[{index}]": value for index, value in enumerate(args)}
        place = place_of(named, self.backend)
        with place.current():
            if place.backend.is_capturing():
                raise JitcuError("Nothing can be timed during a graph capture. Measure outside it.")
            with Arguments(named, place) as arguments:
                watches, resets = self._warm_up(args, arguments, place)
                samples = self._take_turns(watches, resets)
                memory = None if bytes is None else memory_bandwidth(place) / 1e9
        backend, cold = place.backend.name, self.cold
        return {
            name: Measurement(
                tuple(samples[name]), backend, each.method, cold, flops, bytes, memory
            )
            for name, each in watches.items()
        }

    def _warm_up(
        self, args: Any, arguments: Arguments, place: Place
    ) -> tuple[dict[str, Stopwatch], dict[str, list[Work]]]:
        """Checks each contestant. Returns its stopwatch, and the resets that its calls need."""
        reference = self.reference
        expected = arguments.expect(functools.partial(reference, *args)) if reference else None
        flush: list[Work] = [cache_flusher(place)] if self.cold else []
        watches, resets = {}, {}
        for name, fn in self.contestants.items():
            call = functools.partial(fn, *args) if args else fn
            if difference := arguments.check(call, expected, self.rtol, self.atol):
                raise AssertionError(f"{name}: {difference}")
            resets[name] = arguments.resets_between(call)
            watches[name] = Stopwatch(call, place, [*resets[name], *flush], self.graph)
        arguments.reset()
        return watches, resets

    def _take_turns(
        self, watches: Mapping[str, Stopwatch], resets: Mapping[str, list[Work]]
    ) -> dict[str, list[float]]:
        """Samples the contestants in rotating order, so that clock drift affects all alike."""

        def sample_ms(name: str) -> float:
            seconds = watches[name].sample()
            for reset in resets[name]:  # the next contestant may read what this one updates
                reset()
            return 1e3 * seconds

        names = list(watches)
        samples: dict[str, list[float]] = {name: [] for name in names}
        for name in names:
            sample_ms(name)  # settles the size of its batch
        end = time.monotonic() + self.seconds * len(names)
        for turn in range(_MAX_SAMPLES):
            if turn >= _MIN_SAMPLES and time.monotonic() > end:
                break
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                samples[name].append(sample_ms(name))
        return samples
