"""The decoded form of a trace, from either jitcu/trace.h or jitcu/profiler.h."""

import os
import warnings
from dataclasses import dataclass, field
from typing import Any

from jitcu.profiler._events import Array
from jitcu.profiler._picture import draw
from jitcu.profiler._summary import Summary, summarize
from jitcu.profiler._writers import write_chrome, write_perfetto


@dataclass(frozen=True, eq=False)
class Timeline:
    """The spans and instants of a trace, on one time base that starts at 0.

    Attributes:
        events: A structured NumPy array, sorted by track. Its fields `track` and `name` index
            `tracks` and `names`, `start_ns` and `duration_ns` are times, `instant` marks an
            instant, and `partial` marks a span that lacks its start or its end.
        names: The names of the scopes and instants.
        tracks: Each track's group and label, such as `("SM 3", "block 7 warp 0")`.
        lost: The number of records that did not fit in the buffer.
        notes: Sentences on what is missing or uncertain, and how to fix it.
    """

    events: Array = field(repr=False)
    names: tuple[str, ...]
    tracks: tuple[tuple[str, str], ...] = field(repr=False)
    lost: int = 0
    notes: tuple[str, ...] = ()

    def summary(self) -> Summary:
        """Returns the count, total and percentiles of each name. Print it for a table."""
        return summarize(self.events, self.names, self.lost, self.notes)

    def plot(self, *, max_tracks: int = 16) -> Any:
        """Draws the first `max_tracks` tracks, and returns the `Figure`. It needs matplotlib."""
        return draw(self.events, self.names, self.tracks, self.lost, max_tracks)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a file in the format of its suffix, and gives each note as a `RuntimeWarning`.

        `.json` is Chrome's trace format, and `.png`, `.jpg`, `.jpeg`, `.svg` and `.pdf` are pictures,
        which need matplotlib. Any other is Perfetto's protobuf, which needs tg4perfetto. A missing
        package raises `ImportError`.
        """
        write(self, path)


def write(timeline: Timeline, path: str | os.PathLike[str]) -> None:
    """Writes the file. Call it straight from a public function, so warnings name the user's line."""
    file = os.fsdecode(path)
    suffix = os.path.splitext(file)[1].lower()
    events, names, tracks = timeline.events, timeline.names, timeline.tracks
    if suffix == ".json":
        write_chrome(file, events, names, tracks, timeline.lost, timeline.notes)
    elif suffix in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        timeline.plot().savefig(file)
    else:
        write_perfetto(file, events, names, tracks, timeline.notes)
    for note in timeline.notes:
        warnings.warn(note, RuntimeWarning, stacklevel=3)
