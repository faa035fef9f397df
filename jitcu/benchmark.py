"""Times any callable on any backend: `measure` times one, and `compare` times several."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from jitcu._compat.benchmark import benchmark
from jitcu._measuring.checks import check_callable, check_tolerances
from jitcu._measuring.contest import Contest
from jitcu._measuring.measurement import Measurement, draw_sweep, figure_for, results_table
from jitcu_core.errors import suggest

__all__ = ["Measurement", "benchmark", "compare", "measure"]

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
    """Times one call of `fn(*args)`, as in `measure(lib.add, (c, a, b), bytes=3 * a.nbytes)`.

    Args:
        fn: The function to time. It is called many times.
        args: Its arguments. Their arrays choose the device, and get their contents back afterwards.
        backend: Whose timer to use. The default follows the arrays, or else prefers an accelerator.
        cold: Whether to evict the device's last-level cache before each call.
        graph: Whether a GPU replays captured launches, which leaves out the host's time. The
            result's `method` says so if that was not possible.
        seconds: About how long to sample for. At least five samples are taken.
        flops: The floating-point operations of one call, from which `tflops` is computed.
        bytes: The bytes that one call reads and writes, from which `gbps` is computed.

    Raises:
        BackendUnavailableError: The backend cannot run here.
        JitcuError: A graph is being captured.
    """
    check_callable("fn", fn)
    return Contest({"": fn}, backend, cold, graph, seconds).run(args, flops, bytes)[""]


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
    """Times several functions in turns, prints a table, and returns the results by name.

    The arguments that are not described here are those of `measure`.

    Args:
        contestants: The functions by name, such as `{"mine": lib.add, "torch": add}`.
        reference: A function or a contestant's name. Each contestant must first give its results.
        rtol: The relative tolerance of that check. The default is that of `torch.testing`.
        atol: The absolute tolerance, whose default shrinks for small results. Give both or neither.
        sizes: The sizes of a sweep. `args` is then a function of a size, as `flops` and `bytes` may
            be, and the keys of the results are `(name, size)`.
        plot: Where to save a picture of the sweep. It needs matplotlib.
        quiet: Whether to print nothing.

    Raises:
        AssertionError: A contestant disagrees with the reference.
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
    contest = Contest(contestants, backend, cold, graph, seconds, reference, rtol, atol)

    def report(title: str, rows: dict[str, Measurement]) -> dict[str, Measurement]:
        if not quiet:
            print(results_table(title, {str(name): rows[name] for name in rows}), flush=True)
        return rows

    if sizes is None:
        if plot is not None:
            raise ValueError("A plot shows a sweep. Pass sizes= too.")
        return report("", contest.run(args, flops, bytes))
    sizes = [tuple(size) if isinstance(size, list) else size for size in sizes]
    if not sizes or not callable(args):
        raise ValueError("A sweep needs sizes, and as args a function that makes each one's.")
    figure = None if plot is None else figure_for(plot)  # a bad path fails before the long part
    sweep = []
    for size in sizes:
        rows = contest.run(*(v(size) if callable(v) else v for v in (args, flops, bytes)))
        sweep.append((size, report(f"size {size}", rows)))
    if plot is not None:
        draw_sweep(figure, sweep, plot)
    return {(name, size): rows[name] for size, rows in sweep for name in rows}
