"""A callable's measured time, and how it is shown."""

import numbers
import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jitcu._figures import new_figure
from jitcu._text import format_duration, format_table


@dataclass(frozen=True)
class Measurement:
    """The measured time of one call, and the rates that follow from it.

    Attributes:
        samples_ms: The samples in milliseconds. Each is the mean over a batch of calls.
        backend: The name of the backend whose timer was used.
        method: Either `"graph replay"`, or `"direct calls"` and any reason why no graph was used.
        cold: Whether the device's cache was evicted before each call.
        flops: The floating-point operations of one call, if they were given.
        bytes: The bytes that one call reads and writes, if they were given.
        memory_gbps: The bandwidth of the device's memory in GB/s, if `bytes` was given.
    """

    samples_ms: tuple[float, ...] = field(repr=False)
    backend: str
    method: str
    cold: bool
    flops: float | None = None
    bytes: float | None = None
    memory_gbps: float | None = None

    @property
    def ms(self) -> float:
        """The median time of a call, in milliseconds."""
        return statistics.median(self.samples_ms)

    @property
    def spread(self) -> float:
        """The width of the middle half of the samples, as a fraction of the median."""
        low, _, high = statistics.quantiles(self.samples_ms, method="inclusive")
        return (high - low) / self.ms

    @property
    def tflops(self) -> float | None:
        """The rate in TFLOPS/s, or `None` without `flops`."""
        return None if self.flops is None else self.flops / self.ms / 1e9

    @property
    def gbps(self) -> float | None:
        """The rate in GB/s, or `None` without `bytes`."""
        return None if self.bytes is None else self.bytes / self.ms / 1e6

    @property
    def bandwidth_share(self) -> float | None:
        """The ratio of `gbps` to `memory_gbps`, or `None`. Above 1, the data came from a cache."""
        return self.gbps / self.memory_gbps if self.gbps is not None and self.memory_gbps else None

    def __repr__(self) -> str:
        parts = [f"{format_duration(self.ms * 1e6)} ± {self.spread / 2:.1%}"]
        for rate, unit in ((self.tflops, "TFLOPS/s"), (self.gbps, "GB/s")):
            if rate is not None:
                parts.append(f"{rate:.4g} {unit}")
        return f"<{', '.join(parts)} ({_setup(self)})>"


def _setup(measured: Measurement) -> str:
    return f"{measured.backend}, {'cold' if measured.cold else 'warm'} cache, {measured.method}"


def results_table(title: str, rows: Mapping[str, Measurement]) -> str:
    first, *_ = rows.values()
    best = min(row.ms for row in rows.values())
    columns = {
        title: list(rows),
        "median": [format_duration(row.ms * 1e6) for row in rows.values()],
        "spread": [f"{row.spread:.1%}" for row in rows.values()],
        "to best": [f"{row.ms / best:.2f}" for row in rows.values()],
    }
    if first.flops is not None:
        columns["TFLOPS/s"] = [f"{row.tflops:.4g}" for row in rows.values()]
    if first.bytes is not None:
        columns["GB/s"] = [f"{row.gbps:.4g}" for row in rows.values()]
        shares = [f"{row.bandwidth_share:.0%}" for row in rows.values()]
        columns[f"of {first.memory_gbps:.0f} GB/s"] = shares
    body = zip(*columns.values(), strict=True)
    lines = [format_table([list(columns), *body], right=range(1, len(columns)))]
    setups = {name: _setup(row) for name, row in rows.items()}
    alike = len(set(setups.values())) == 1
    lines += [_setup(first)] if alike else [f"{name}: {setup}" for name, setup in setups.items()]
    if any((row.bandwidth_share or 0) > 1 and not row.cold for row in rows.values()):
        lines.append("Over 100 %: the data stayed in the cache. cold=True evicts it.")
    return "\n".join(lines)


def figure_for(path: str | os.PathLike[str]) -> Any:
    figure = new_figure((7, 4))
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise FileNotFoundError(f"The plot's folder {folder} does not exist.")
    if os.path.splitext(path)[1][1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"plot must be a picture's path, such as sweep.png or .svg, not {path}.")
    return figure


def draw_sweep(
    figure: Any, sweep: Sequence[tuple[Any, dict[str, Measurement]]], path: str | os.PathLike[str]
) -> None:
    """Draws a line for each contestant: its TFLOPS/s if known, else its GB/s, else its time."""
    sizes = [size for size, _ in sweep]
    names = list(sweep[0][1])
    first = sweep[0][1][names[0]]
    unit, member = "ms", "ms"
    if first.flops is not None:
        unit, member = "TFLOPS/s", "tflops"
    elif first.bytes is not None:
        unit, member = "GB/s", "gbps"
    axes = figure.subplots()
    is_numeric = all(isinstance(size, numbers.Real) and float(size) > 0 for size in sizes)
    places = sizes if is_numeric else range(len(sizes))
    lines = [
        axes.plot(places, [getattr(rows[name], member) for _, rows in sweep], marker="o")[0]
        for name in names
    ]
    if unit == "GB/s":
        lines.append(axes.axhline(first.memory_gbps, color="gray", linestyle="--"))
        names.append("memory bandwidth")
    if not is_numeric:
        axes.set_xticks(places, list(map(str, sizes)), rotation=30, ha="right", parse_math=False)
    elif max(sizes) >= 16 * min(sizes):
        axes.set_xscale("log", base=2)
    if unit == "ms":
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    title = f"{first.backend}, {'cold' if first.cold else 'warm'} cache"
    axes.set(xlabel="size", ylabel=unit, title=title)
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, names).get_texts():
        text.set_parse_math(False)
    figure.savefig(path, dpi=120)
