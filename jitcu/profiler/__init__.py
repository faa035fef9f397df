"""Records and shows timelines of what happens inside a kernel."""

from jitcu.profiler._drop_in import EventType, decode_tag, export_to_perfetto_trace
from jitcu.profiler._session import TraceSession
from jitcu.profiler._summary import ScopeTimes, Summary
from jitcu.profiler._timeline import Timeline

__all__ = [
    "EventType",
    "ScopeTimes",
    "Summary",
    "Timeline",
    "TraceSession",
    "decode_tag",
    "export_to_perfetto_trace",
]
