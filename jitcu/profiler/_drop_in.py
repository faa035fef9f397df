"""Decodes the buffer of jitcu/profiler.h, whose comments give the layout of a word."""

import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitcu.profiler._buffer import NOTHING_RECORDED, partial_spans_note
from jitcu.profiler._events import Array, batches, joined, pair, stable_order
from jitcu.profiler._timeline import Timeline, write

_PERIOD = 1 << 32  # of the timer, in nanoseconds
_AFTER_A_PAUSE = 3
_TAG_TRACKS = 1 << 20

Names = Sequence[str] | Mapping[int, str]


class EventType(enum.Enum):
    """The type of an event, which `decode_tag` returns last: a begin, an end or an instant."""

    kBegin = 0
    kEnd = 1
    kInstant = 2


def decode_tag(tag: int, num_blocks: int, num_groups: int) -> tuple[int, int, int, int]:
    """Returns the block, group, event id and type that the low 32 bits of a buffer's word hold."""
    track, rest = divmod(tag, 1 << 12)
    return (*divmod(track, num_groups), *divmod(rest, 4))


def export_to_perfetto_trace(
    profiler_buffer: Any, event_names: Names, file_name: str | os.PathLike[str]
) -> None:
    """Writes the events that `jitcu/profiler.h` left in a torch, CuPy or NumPy array to a file.

    Each event is named `event_names[id]`. The suffix of `file_name` chooses the format, as in
    `Timeline.write_trace`. It raises `ValueError` if the array holds something else.
    """
    write(decode(profiler_buffer, event_names), file_name)


def decode(buffer: Any, event_names: Names) -> Timeline:
    if isinstance(event_names, str | bytes) or not hasattr(event_names, "__getitem__"):
        raise TypeError(f"event_names must be a list with a name for each id, not {event_names!r}.")
    words = _words(buffer)
    groups, blocks = divmod(int(words[0]), _PERIOD)
    stride, body = blocks * groups, words[1:]
    if not body.any():
        return Timeline(joined([], 0), (), (), 0, (f"{NOTHING_RECORDED}.",))
    if not 0 < stride < _PERIOD:
        raise _not_a_trace(f"its first word counts {blocks} blocks of {groups} groups")

    body, owners, counts = _by_group(body, stride)
    starts = np.cumsum(counts) - counts
    firsts = _unwrap_starts((body[starts] >> np.uint64(32)).astype(np.int64))

    def events_of(batch: slice) -> Array:
        own, offset = counts[batch], starts[batch.start]
        mark, ids, ns = _unpack(body[offset : offset + own.sum()], own, firsts[batch])
        return pair(own, np.arange(batch.start, batch.stop), ns[np.cumsum(own) - 1], mark, ids, ns)

    events = joined(map(events_of, batches(counts)), len(body))
    names, notes = _name_events(events, event_names)
    if partial := int(events["partial"].sum()):
        notes.append(partial_spans_note(partial))
    if len(starts) > 1 and (events["start_ns"] + events["duration_ns"]).max() >= _PERIOD // 2:
        notes.append(
            "The trace is longer than half of the timer's 4.29 s period. Durations are exact, but a "
            "group that began over 2.14 s after another may be drawn a period early. "
            "jitcu/trace.h has no such limit."
        )
    places = (divmod(track, groups) for track in owners.tolist())
    labels = tuple((f"block_{block}", f"group_{group}") for block, group in places)
    return Timeline(events, names, labels, 0, tuple(notes))


def _not_a_trace(reason: str) -> ValueError:
    return ValueError(
        f"This is not a buffer of jitcu/profiler.h: {reason}. Zero it before each launch, and call "
        "context_init in block 0 too, with group_idx below num_groups."
    )


def _words(buffer: Any) -> Array:
    if hasattr(buffer, "timeline"):
        raise TypeError("That is a TraceSession, which has its own names. Call its write_trace.")
    if hasattr(buffer, "cpu"):  # torch
        buffer = buffer.detach().cpu().numpy()
    elif hasattr(buffer, "__cuda_array_interface__"):  # CuPy
        buffer = buffer.get()
    if not isinstance(buffer, np.ndarray):
        raise TypeError(f"profiler_buffer must be an array, not {type(buffer).__name__}.")
    if not buffer.size or buffer.nbytes % 8:
        raise ValueError(
            f"profiler_buffer has {buffer.nbytes} bytes, but must be 1 + events x blocks x groups "
            "words of 8 bytes."
        )
    return np.ascontiguousarray(buffer).reshape(-1).view(np.uint64)


def _by_group(body: Array, stride: int) -> tuple[Array, Array, Array]:
    """Returns the written words sorted by group, those groups, and the count of words in each."""
    width, rows = min(stride, len(body)), -(-len(body) // stride)
    if rows * width > len(body):
        body = np.concatenate([body, np.zeros(rows * width - len(body), np.uint64)])
    table = body.reshape(rows, width)  # a column for each group
    words, owners = np.empty(len(body), np.uint64), np.empty(len(body), np.uint32)
    count = 0
    for batch in batches(np.full(width, rows)):
        columns = np.ascontiguousarray(table[:, batch].T)
        written = columns != 0
        if batch.start == 0:  # in group 0, a begin of event 0 at time 0 is a word of zeros
            written[0, :-1] |= written[0, 1:] & (columns[0, 1:] & np.uint64(0xFFFFF000) == 0)
        found = columns[written]
        tag, place = found.astype(np.uint32), batch.start + written.nonzero()[0]
        by_place = (tag & 3 == _AFTER_A_PAUSE) | (stride > _TAG_TRACKS)
        if not (by_place | (tag >> 12 == place)).all():
            return _by_tag(body, stride)
        words[count : count + len(found)], owners[count : count + len(found)] = found, place
        count += len(found)
    return words[:count], *_runs(owners[:count])


def _by_tag(body: Array, stride: int) -> tuple[Array, Array, Array]:
    """Does the same by the tags, for words that other code has put in places of its own."""
    words = body[body != 0]
    owners = words.astype(np.uint32) >> 12
    if owners.max() >= stride:
        raise _not_a_trace(
            f"it has events of groups beyond the {stride} that its first word counts"
        )
    order = stable_order(owners)
    return words[order], *_runs(owners[order])


def _runs(owners: Array) -> tuple[Array, Array]:
    starts = np.flatnonzero(np.concatenate([[True], owners[1:] != owners[:-1]]))
    return owners[starts], np.diff(starts, append=len(owners))


def _unwrap_starts(firsts: Array) -> Array:
    """Unwraps the groups' first readings. The trace began after the widest gap between them."""
    ordered = np.sort(firsts)
    gaps = np.diff(ordered, prepend=ordered[-1] - _PERIOD)
    return (firsts - ordered[gaps.argmax()]) % _PERIOD  # type: ignore[no-any-return]


def _unpack(words: Array, counts: Array, firsts: Array) -> tuple[Array, Array, Array]:
    """Returns the types, ids and unwrapped times in the words of some whole groups."""
    tag, timer = words.view(np.uint32).reshape(-1, 2).T
    mark = (tag & 3).astype(np.int8)
    steps = np.diff(timer, prepend=timer[:1]).astype(np.int64)  # as uint32, so modulo the period
    paused = np.flatnonzero(mark == _AFTER_A_PAUSE)
    mark[paused] = tag[paused] >> 12 & 3
    rounds = (tag[paused] >> 14).astype(np.int64)
    if mark.max() == _AFTER_A_PAUSE or not rounds.all():
        raise _not_a_trace("it has an event of no known type")
    steps[paused] += rounds * _PERIOD
    ns = np.cumsum(steps)
    ns += np.repeat(firsts - ns[np.cumsum(counts) - counts], counts)
    return mark, tag >> 2 & 1023, ns


def _name_events(events: Array, given: Names) -> tuple[tuple[str, ...], list[str]]:
    """Turns the events' ids into indexes of the names that it returns, with any note."""
    numbers: dict[str, int] = {}
    number_of, missing = np.zeros(1024, np.int32), []
    for event_id in np.flatnonzero(np.bincount(events["name"])).tolist():
        try:
            name = str(given[event_id]).encode(errors="backslashreplace").decode()
        except LookupError:
            name = f"event {event_id}"
            missing.append(event_id)
        number_of[event_id] = numbers.setdefault(name, len(numbers))
    events["name"] = number_of[events["name"]]
    note = f"event_names has no name for the ids {missing}, so they go by number."
    return tuple(numbers), [note] if missing else []
