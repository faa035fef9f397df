"""Times callables on any backend: `measure` one, or `compare` several. See docs/measuring.md."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from jitcu._measuring import measurement
from jitcu._measuring.arguments import Arguments, place_of
from jitcu._measuring.checks import check_amount, check_callable, check_tolerances
from jitcu._measuring.devices import Place, cache_flusher, find_place, memory_bandwidth
from jitcu._measuring.measurement import Measurement
from jitcu._measuring.stopwatch import Stopwatch, Work
from jitcu_core import JitcuError
from jitcu_core._system import is_enabled
from jitcu_core.errors import suggest

__all__ = ["Measurement", "benchmark", "compare", "measure"]

_MIN_SAMPLES, _MAX_SAMPLES = 5, 10_000

_Amount = float | Callable[[Any], float] | None


def measure(
    fn: Callable[..., object],
    args: Sequence[object] = (),
    *,
    backend: str | None = None,
    cold: bool = False,
    graph: bool = True,
    seconds: float = 0.1,
    flops: float | None = None,
    bytes: float | None = None,
) -> Measurement:
    """The time of one call of `fn(*args)`, sampled for about `seconds`.

        measure(lib.add, (c, a, b), bytes=3 * a.nbytes).gbps

    `cold` evicts the device's cache before each call. With `graph`, a GPU replays the captured
    launches, so the host's time is left out; the result's `method` says if that was not possible.
    Arrays in `args` choose the device, and keep their contents.
    """
    check_callable("fn", fn)
    return _Contest({"": fn}, backend, cold, graph, seconds).run(args, flops, bytes)[""]


def compare(
    contestants: Mapping[str, Callable[..., object]],
    args: Sequence[object] | Callable[[Any], Sequence[object]] = (),
    *,
    reference: str | Callable[..., object] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    backend: str | None = None,
    cold: bool = False,
    graph: bool = True,
    seconds: float = 0.1,
    flops: _Amount = None,
    bytes: _Amount = None,
    sizes: Iterable[Any] | None = None,
    plot: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> dict[Any, Measurement]:
    """Measures the contestants in turns, prints a table, and returns the results by name.

        compare({"mine": lib.add, "torch": add}, (c, a, b), reference="torch")

    Each is first checked against `reference`, a function or a contestant's name, and an
    AssertionError names one that differs. With `sizes`, `args`, `flops` and `bytes` may be
    functions of a size, the results go by (name, size), and `plot` is a picture's path.
    """
    if not isinstance(contestants, Mapping) or not contestants:
        raise TypeError('compare takes a dict of names and functions, such as {"mine": f}.')
    for name, fn in contestants.items():
        check_callable(f"The contestant {name!r}", fn)
    if isinstance(reference, str):
        if reference not in contestants:
            known = map(str, contestants)
            raise ValueError(f"No contestant is called {reference!r}. {suggest(reference, known)}")
        reference = contestants[reference]
    check_callable("reference", reference, optional=True)
    check_tolerances(rtol, atol)
    contest = _Contest(contestants, backend, cold, graph, seconds, reference, rtol, atol)

    def shown(title: str, rows: dict[str, Measurement]) -> dict[str, Measurement]:
        if not quiet:
            print(measurement.table(title, {str(name): rows[name] for name in rows}), flush=True)
        return rows

    if sizes is None:
        if plot is not None:
            raise ValueError("A plot shows a sweep. Pass sizes= too.")
        return shown("", contest.run(args, flops, bytes))
    sizes = [tuple(size) if isinstance(size, list) else size for size in sizes]
    if not sizes or not callable(args):
        raise ValueError("A sweep needs sizes, and as args a function that makes each one's.")
    figure = plot is not None and measurement.figure_for(plot)  # fails before the long part
    sweep = []
    for size in sizes:
        rows = contest.run(*(v(size) if callable(v) else v for v in (args, flops, bytes)))
        sweep.append((size, shown(f"size {size}", rows)))
    if plot is not None:
        measurement.draw(figure, sweep, plot)
    return {(name, size): rows[name] for size, rows in sweep for name in rows}


def benchmark(
    tag: str,
    fn: Callable[[], Any],
    fn_ref: Callable[[], Any] | None,
    verify_fn: Callable[[Any, Any], object] | None = None,
    flops: float | None = None,
    byte: float | None = None,
    return_type: str = "compute",
) -> float | None:
    """The original jitcu's: prints a line, and returns its ms ("time"), TFLOPS/s or GB/s ("memory").

    In the environment, verify=1 first compares `fn()` with `fn_ref()`, and once=1 times that one run.
    """
    members = {"time": "ms", "compute": "tflops", "memory": "gbps"}
    if return_type not in members:
        raise ValueError(f"return_type must be one of {', '.join(members)}, not {return_type!r}.")
    verify, once = is_enabled("verify"), is_enabled("once")
    check_callable("fn", fn)
    check_callable("fn_ref", fn_ref, optional=not verify)
    check_amount("flops", flops)
    check_amount("byte", byte)

    backend, outputs = find_place(None).backend, []
    backend.synchronize()
    samples: tuple[float, ...] = (1e3 * backend.time_call(lambda: outputs.append(fn())),)
    if verify and fn_ref:
        (verify_fn or _assert_finite_and_close)(outputs[0], fn_ref())
    outputs.clear()
    if not once:
        samples = measure(fn, backend=backend.name).samples_ms
    measured = Measurement(samples, backend.name, "", False, flops, byte)
    parts = [f"{measured.ms} ms"]
    parts += [f"{measured.tflops} TFLOPS/s"] * (flops is not None)
    parts += [f"{measured.gbps} GB/s"] * (byte is not None)
    parts += [f"AI {flops / byte}"] if flops is not None and byte else []
    print(f"{tag}: {', '.join(parts)} (verify={verify}, once={once})", flush=True)
    result: float | None = getattr(measured, members[return_type])
    return result


def _assert_finite_and_close(output: Any, expected: Any) -> None:
    if output is None or expected is None:
        raise AssertionError("With verify=1, fn and fn_ref must return their results.")
    torch.testing.assert_close(output, expected)
    if isinstance(output, torch.Tensor) and not output.isfinite().all():
        raise AssertionError("The result and its reference hold infinities.")


class _Contest:
    def __init__(
        self,
        contestants: Mapping[str, Callable[..., object]],
        backend: str | None,
        cold: bool,
        graph: bool,
        seconds: float,
        reference: Callable[..., object] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> None:
        check_amount("seconds", seconds, optional=False)
        self.contestants, self.backend, self.cold, self.graph = contestants, backend, cold, graph
        self.seconds, self.reference, self.rtol, self.atol = seconds, reference, rtol, atol

    def run(self, args: Any, flops: Any, bytes: Any) -> dict[str, Measurement]:
        if not isinstance(args, list | tuple):
            raise TypeError(f"args must be a tuple of the arguments, not {type(args).__name__}.")
        check_amount("flops", flops)
        check_amount("bytes", bytes)
        named = {f"args[{index}]": value for index, value in enumerate(args)}
        place = place_of(named, self.backend)
        with contextlib.ExitStack() as stack:
            stack.enter_context(place.current())
            if place.backend.is_capturing():
                raise JitcuError("Nothing can be timed during a graph capture. Measure outside it.")
            arguments = stack.enter_context(Arguments(named, place))
            watches, resets = self._warm_up(args, arguments, place)
            samples = self._take_turns(watches, resets)
            memory = None if bytes is None else memory_bandwidth(place) / 1e9
        return {
            name: Measurement(
                tuple(samples[name]),
                place.backend.name,
                watch.method,
                self.cold,
                flops,
                bytes,
                memory,
            )
            for name, watch in watches.items()
        }

    def _warm_up(
        self, args: Any, arguments: Arguments, place: Place
    ) -> tuple[dict[str, Stopwatch], dict[str, list[Work]]]:
        expected = self.reference and arguments.expect(functools.partial(self.reference, *args))
        flush: list[Work] = [cache_flusher(place)] if self.cold else []
        watches, resets = {}, {}
        for name, fn in self.contestants.items():
            call = functools.partial(fn, *args) if args else fn
            if not expected:
                arguments.run(call)
            elif difference := arguments.check(call, expected, self.rtol, self.atol):
                raise AssertionError(f"{name}: {difference}")
            resets[name] = arguments.resets_between(call)
            watches[name] = Stopwatch(call, place, [*resets[name], *flush], self.graph)
        arguments.reset()
        return watches, resets

    def _take_turns(
        self, watches: Mapping[str, Stopwatch], resets: Mapping[str, list[Work]]
    ) -> dict[str, list[float]]:
        """Drift in the clocks then touches all alike. The first turn rotates."""

        def sample_ms(name: str) -> float:
            seconds = watches[name].sample()
            for reset in resets[name]:  # the next one may read what this one updates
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
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                samples[name].append(sample_ms(name))
        return samples
