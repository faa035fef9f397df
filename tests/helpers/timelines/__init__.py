"""What the tests of the tracers share: readers of the written files that use none of jitcu's code."""

import json
from decimal import Decimal
from typing import NamedTuple

from optional import need
from support import run_python

ON = {"JC_ENABLE_PROFILER": 1}
AWKWARD = [
    'say "hi"',
    "back\\slash\\n",
    "two\nlines\t\x01",
    "größe 加载 🚀",
    "$x^$ %d {0}",
    "_hidden",
    "",
    "long" * 5000,
]


class Span(NamedTuple):
    group: str
    track: str
    name: str
    start: int
    end: int | None  # None for an instant
    partial: bool = False


def spans_of(timeline):
    return [
        Span(
            *timeline.tracks[track],
            timeline.names[name],
            start,
            None if instant else start + duration,
            partial,
        )
        for track, name, start, duration, instant, partial in timeline.events.tolist()
    ]


def read_chrome(path):
    """Also checks what a viewer demands: that each thread's spans nest."""
    events = json.loads(path.read_bytes(), parse_float=Decimal)["traceEvents"]
    about = [event for event in events if event["ph"] == "M"]
    groups = {e["pid"]: e["args"]["name"] for e in about if e["name"] == "process_name"}
    threads = {(e["pid"], e["tid"]): e["args"]["name"] for e in about if e["name"] == "thread_name"}
    spans, stacks = [], {}
    for event in (event for event in events if event["ph"] != "M"):
        thread, start, end = (event["pid"], event["tid"]), int(event["ts"] * 1000), None
        if event["ph"] != "i":
            assert event["ph"] == "X"
            end = start + int(event["dur"] * 1000)
            stack = stacks[thread] = [other for other in stacks.get(thread, []) if other > start]
            assert all(end <= other for other in stack)
            stack.append(end)
        partial = event.get("args", {}).get("partial", False)
        spans.append(Span(groups[thread[0]], threads[thread], event["name"], start, end, partial))
    return spans


# In a child, since Perfetto's own protos and tg4perfetto's cannot share a process.
_READER = """
    import json, sys
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    def read(path):
        packets = Trace.FromString(open(path, "rb").read()).packet
        tracks = {p.track_descriptor.uuid: p.track_descriptor for p in packets}
        names = {name.iid: name.name for p in packets for name in p.interned_data.event_names}
        spans, stacks = [], {}
        for packet in sorted((p for p in packets if p.HasField("track_event")), key=lambda p: p.timestamp):
            event = packet.track_event
            track, stack = tracks[event.track_uuid], stacks.setdefault(event.track_uuid, [])
            if event.type == TrackEvent.TYPE_SLICE_END:
                stack.pop()[4] = packet.timestamp
                continue
            group = (tracks[track.parent_uuid] if track.parent_uuid else track).process.process_name
            name = names[event.name_iid] if event.name_iid else event.name
            partial = any(note.name == "partial" and note.bool_value for note in event.debug_annotations)
            spans.append([group, track.name, name, packet.timestamp, None, partial])
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                stack.append(spans[-1])
        assert not any(stacks.values())
        return spans

    print(json.dumps([read(path) for path in sys.argv[1:]]))
"""


def read_perfetto(*paths):
    need("perfetto")
    return [[Span(*span) for span in spans] for spans in json.loads(run_python(_READER, *paths))]
