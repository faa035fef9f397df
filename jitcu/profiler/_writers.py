"""Writes a Timeline as Chrome JSON or as Perfetto's protobuf."""

import itertools
import json
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from jitcu.profiler._events import Array, Tracks, lane_label, placed


def write_chrome(
    path: str, events: Array, names: Sequence[str], tracks: Tracks, lost: int, notes: Sequence[str]
) -> None:
    about = json.dumps({"lost_records": lost, "notes": notes})
    lines = _chrome_events(events, names, tracks)
    with open(path, "w", encoding="ascii") as file:
        file.write(f'{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":[\n')
        separator = ""
        while batch := ",\n".join(itertools.islice(lines, 4096)):
            file.write(separator + batch)
            separator = ",\n"
        file.write("\n]}\n")


def _chrome_events(events: Array, names: Sequence[str], tracks: Tracks) -> Iterator[str]:
    quoted = [json.dumps(name) for name in names]
    # A viewer takes a thread whose id is its process's for the main one, so the two share a count.
    ids = itertools.count(1)
    groups: dict[str, int] = {}
    for track, own in itertools.groupby(placed(events), itemgetter(0)):
        group, label = tracks[track]
        if group not in groups:
            groups[group] = next(ids)
            yield from _metadata("process", f'"pid":{groups[group]}', group, groups[group])
        rows: list[str] = []
        for _, lane, _, name, start, end, instant, partial in own:
            if lane == len(rows):
                thread = next(ids)
                rows.append(f'"pid":{groups[group]},"tid":{thread}')
                yield from _metadata("thread", rows[lane], lane_label(label, lane), thread)
            shape = '"i","s":"t"' if instant else f'"X","dur":{(end - start) / 1e3:.3f}'
            more = ',"args":{"partial":true}' if partial else ""
            yield f'{{"name":{quoted[name]},{rows[lane]},"ts":{start / 1e3:.3f},"ph":{shape}{more}}}'


def _metadata(kind: str, ids: str, name: str, position: int) -> Iterator[str]:
    yield f'{{"name":"{kind}_name","ph":"M",{ids},"args":{{"name":{json.dumps(name)}}}}}'
    yield f'{{"name":"{kind}_sort_index","ph":"M",{ids},"args":{{"sort_index":{position}}}}}'


def write_perfetto(
    path: str, events: Array, names: Sequence[str], tracks: Tracks, notes: Sequence[str]
) -> None:
    try:
        from tg4perfetto import TraceGenerator
    except (ImportError, TypeError) as error:  # TypeError: its protos clash with loaded ones
        raise ImportError(
            f"Cannot write {path} as a Perfetto protobuf: tg4perfetto does not import ({error}). "
            "Either end the file's name in .json, which needs no package and opens in the same "
            "viewer, or install protoc and then run `pip install tg4perfetto`."
        ) from error
    open(path, "wb").close()  # if tg4perfetto cannot open it, its finalizer raises too
    trace = TraceGenerator(path)
    groups: dict[str, Any] = {}
    for track, own in itertools.groupby(placed(events), itemgetter(0)):
        group, label = tracks[track]
        if group not in groups:
            groups[group] = trace.create_group(group)
        lanes: list[tuple[Any, list[int]]] = []
        for _, lane, depth, name, start, end, instant, partial in own:
            if lane == len(lanes):
                lanes.append((groups[group].create_track(lane_label(label, lane)), []))
            row, ends = lanes[lane]
            while len(ends) > depth:
                row.close(ends.pop())
            if instant:
                row.instant(start, names[name])
            else:
                row.open(start, names[name], {"partial": True} if partial else None)
                ends.append(end)
        for row, ends in lanes:
            while ends:
                row.close(ends.pop())
    if notes:
        group_of_notes = trace.create_group("notes")
        for note in notes:
            group_of_notes.instant(0, note)
    trace.flush()
