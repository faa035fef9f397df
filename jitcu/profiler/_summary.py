"""The table of count, total and percentiles for each name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jitcu._text import format_duration, format_table
from jitcu.profiler._events import Array, printable, stable_order


class ScopeTimes(NamedTuple):
    """The durations of one name's complete spans on all tracks, in nanoseconds.

    Attributes:
        calls: The number of spans. If the name has only instants, it counts those and times are 0.
        total_ns: The sum of the durations.
        min_ns: The shortest duration.
        p50_ns: The median.
        p90_ns: The 90th percentile.
        p99_ns: The 99th percentile.
        max_ns: The longest duration.
    """

    calls: int
    total_ns: int
    min_ns: int
    p50_ns: float
    p90_ns: float
    p99_ns: float
    max_ns: int


class Summary(Mapping[str, ScopeTimes]):
    """A mapping from each name to its `ScopeTimes`, largest total first, that prints as a table.

    Its attributes `lost` and `notes` are those of the `Timeline`. The notes follow the table.
    """

    def __init__(self, scopes: Mapping[str, ScopeTimes], lost: int, notes: Sequence[str]) -> None:
        self._scopes = dict(sorted(scopes.items(), key=lambda item: (-item[1].total_ns, item[0])))
        self.lost, self.notes = lost, tuple(notes)

    def __getitem__(self, name: str) -> ScopeTimes:
        return self._scopes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scopes)

    def __len__(self) -> int:
        return len(self._scopes)

    def __repr__(self) -> str:
        # Names come last, where their lengths disturb no column.
        rows = [["count", "total", "min", "p50", "p90", "p99", "max", "scope"]]
        for name, times in self.items():
            rows.append([f"{times.calls:,}", *map(format_duration, times[1:]), printable(name)])
        table = [format_table(rows, right=range(7))] if self else []
        return "\n".join([*table, *self.notes])


def summarize(events: Array, names: Sequence[str], lost: int, notes: Sequence[str]) -> Summary:
    spans = ~(events["instant"] | events["partial"])
    instants = np.bincount(events["name"][events["instant"]], minlength=len(names))
    name = events["name"][spans]
    durations = events["duration_ns"][spans][stable_order(name)]
    by_name = np.split(durations, np.cumsum(np.bincount(name, minlength=len(names))))
    scopes = {}
    for text, times, count in zip(names, by_name, instants.tolist(), strict=False):
        if len(times):
            p50, p90, p99 = np.percentile(times, (50, 90, 99)).tolist()
            total, least, most = int(times.sum()), int(times.min()), int(times.max())
            scopes[text] = ScopeTimes(len(times), total, least, p50, p90, p99, most)
        elif count:
            scopes[text] = ScopeTimes(count, 0, 0, 0.0, 0.0, 0.0, 0)
    return Summary(scopes, lost, notes)
