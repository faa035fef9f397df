"""The event model: pairs records into spans, and stacks spans into rows for display."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tracks = tuple[tuple[str, str], ...]  # each track's group and label

ENTER, EXIT, INSTANT = range(3)
EVENT = np.dtype(
    [
        ("track", "i4"),
        ("name", "i4"),
        ("start_ns", "i8"),
        ("duration_ns", "i8"),
        ("instant", "?"),
        ("partial", "?"),
    ],
    align=True,
)
_BATCH = 1 << 16  # records at a time, which stay in the cache however many there are


def checked_count(name: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {value!r}.")
    if not 1 <= value <= 1 << 30:
        raise ValueError(f"{name} must be between 1 and {1 << 30:,}, not {value}.")
    return operator.index(value)


def stable_order(keys: Array) -> Array:
    """A stable argsort in linear time, for keys that are not negative."""
    order = np.argsort(keys.astype(np.uint16), kind="stable")  # a radix sort, up to this width
    for shift in range(16, int(keys.max(initial=0)).bit_length(), 16):
        order = order[np.argsort((keys[order] >> shift).astype(np.uint16), kind="stable")]
    return order


def batches(counts: Array) -> Iterator[slice]:
    """Splits the tracks into slices of about _BATCH records, given the count in each track."""
    batch = (np.cumsum(counts) - counts) // _BATCH
    edges = np.flatnonzero(np.diff(batch, prepend=-1, append=-1)).tolist()
    return map(slice, edges, edges[1:])


def pair(counts: Array, tracks: Array, ends: Array, mark: Array, name: Array, ns: Array) -> Array:
    """Turns runs of records, each in the order of time, into events.

    Run i has counts[i] records, lies on tracks[i] and ends at ends[i]. An exit closes its run's
    latest open enter of that name. A span that lacks one of them reaches to the run's edge.
    """
    run = np.repeat(np.arange(len(counts)), counts)
    order = np.flatnonzero(mark != INSTANT)
    order = order[stable_order(name[order])]
    # Of one name in one run, the records at each depth alternate between enter and exit.
    exits = mark[order] == EXIT
    depth = np.cumsum(1 - 2 * exits.view(np.int8), dtype=np.int64) + exits
    order = order[stable_order(depth - depth.min(initial=0))]
    marks, names, runs = mark[order], name[order], run[order]
    matched = np.flatnonzero(
        (marks[:-1] < marks[1:]) & (names[:-1] == names[1:]) & (runs[:-1] == runs[1:])
    )
    # The sort put the depths side by side, and a pair must not straddle two.
    matched = matched[order[matched] < order[matched + 1]]
    opened, closed = order[matched], order[matched + 1]

    end = ns.copy()
    end[opened] = ns[closed]
    partial = mark != INSTANT
    partial[opened] = False
    kept = np.ones(len(mark), bool)
    kept[closed] = False
    kept = np.flatnonzero(kept)
    run, mark, start, end, partial = run[kept], mark[kept], ns[kept], end[kept], partial[kept]
    unopened, unclosed = partial & (mark == EXIT), partial & (mark == ENTER)
    start[unopened] = ns[(np.cumsum(counts) - counts)[run[unopened]]]
    end[unclosed] = np.maximum(ends[run[unclosed]], start[unclosed])

    events = np.zeros(len(kept), EVENT)
    events["track"], events["name"] = tracks[run], name[kept]
    events["start_ns"], events["duration_ns"] = start, np.maximum(end - start, 0)
    events["instant"], events["partial"] = mark == INSTANT, partial
    return events


def joined(parts: Iterable[Array], most: int) -> Array:
    """Concatenates at most `most` events, and shifts their times to start at 0."""
    # Each part is dropped once it is copied, and pages that are never written cost nothing.
    events, count, origin = np.empty(most, EVENT), 0, np.iinfo(np.int64).max
    for part in parts:
        events[count : count + len(part)].view(np.uint8)[:] = part.view(np.uint8)  # one memcpy
        count, origin = count + len(part), min(origin, part["start_ns"].min())
    events.resize(count, refcheck=False)
    events["start_ns"] -= origin
    return events


def placed(events: Array) -> Iterator[tuple[int, int, int, int, int, int, bool, bool]]:
    """Yields (track, lane, depth, name, start, end, instant, partial), by track and time.

    Viewers draw only spans that nest, so one that crosses another goes to a further lane.
    """
    order = np.lexsort((-events["duration_ns"], events["start_ns"], events["track"]))
    current = -1
    lanes: list[list[int]] = []  # the ends of each one's open spans
    for first in range(0, len(order), _BATCH):
        batch = events[order[first : first + _BATCH]].tolist()
        for track, name, start, duration, instant, partial in batch:
            if track != current:
                current, lanes = track, [[]]
            end, lane = start + duration, 0
            for stack in lanes:
                while stack and stack[-1] <= start:
                    stack.pop()
                if not stack or end <= stack[-1]:
                    break
                lane += 1
            else:
                stack = []
                lanes.append(stack)
            yield track, lane, len(stack), name, start, end, instant, partial
            stack.append(end)


def lane_label(track: str, lane: int) -> str:
    return f"{track} ({lane + 1})" if lane else track


def printable(name: str) -> str:
    """Escapes control characters, so that a name stays on its line in a table or a legend."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)
