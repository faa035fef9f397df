"""Draws a Timeline: a band for each track, with nested spans below their parents."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitcu._figures import new_figure
from jitcu._text import time_unit
from jitcu.profiler._events import Array, Tracks, checked_count, placed, printable

_LEGEND_NAMES, _NAME_LENGTH = 20, 32  # 20 is also the number of colours
_GAP = 0.5  # between tracks, in rows


def draw(events: Array, names: Sequence[str], tracks: Tracks, lost: int, max_tracks: int) -> Any:
    events = events[events["track"] < checked_count("max_tracks", max_tracks)]
    track, lane, depth, name, start, end, instant, partial = (
        np.array(list(placed(events)), np.int64).reshape(-1, 8).T
    )
    top, bands = _rows(track, lane, depth)
    height = max((bottom for _, bottom in bands.values()), default=1)
    unit, size = time_unit(int(end.max(initial=0)))
    left, right = start / size, end / size

    used = np.unique(name).tolist()
    inches = max(min(0.22 * height, 40), 0.23 * min(len(used), _LEGEND_NAMES), 1) + 1
    figure = new_figure((11, inches), dpi=110)
    # These come after new_figure, which explains a missing matplotlib.
    from matplotlib import colormaps
    from matplotlib.collections import PolyCollection

    axes, handles = figure.subplots(), []
    colours = colormaps["tab20"].colors[::2] + colormaps["tab20"].colors[1::2]
    for position, index in enumerate(used):
        colour, own = colours[position % len(colours)], name == index
        shapes = []
        for is_partial in (0, 1):
            if (spans := own & (instant == 0) & (partial == is_partial)).any():
                x, y = np.stack([left[spans], right[spans]]), top[spans] + [[0], [0.92]]
                corners = np.stack([x[[0, 1, 1, 0]].T, y[[0, 0, 1, 1]].T], axis=-1)
                # The edge separates neighbours, and shows a span that is narrower than a pixel.
                style = {"facecolor": colour, "edgecolor": [0.6 * part for part in colour]}
                style |= {"linewidth": 0.3, "alpha": 0.35 if is_partial else 1}
                shapes.append(axes.add_collection(PolyCollection(corners, **style)))
        if (points := own & (instant == 1)).any():
            shapes += axes.plot(left[points], top[points] + 0.46, "d", color=colour, ms=5)
        handles.append(shapes[0])

    for low, high in list(bands.values())[1::2]:
        axes.axhspan(low - _GAP / 2, high + _GAP / 2, color="0.95", zorder=0, linewidth=0)
    labels = [", ".join(tracks[index]) for index in bands]
    axes.set_yticks([sum(band) / 2 for band in bands.values()], labels, fontsize=8)
    axes.set(ylim=(height + _GAP / 2, -_GAP / 2), xlabel=f"time ({unit.replace('u', 'µ')})")
    axes.autoscale(axis="x")
    axes.margins(x=0.005)
    axes.tick_params(axis="y", length=0)
    remarks = [
        (not bands, "no events"),
        (len(bands) < len(tracks), f"{len(bands)} of {len(tracks):,} tracks"),
        (len(used) > _LEGEND_NAMES, f"{_LEGEND_NAMES} of {len(used)} names in the legend"),
        (lost > 0, f"{lost:,} records lost"),
        (partial.any(), "pale spans lack one end"),
    ]
    axes.set_title("; ".join(text for applies, text in remarks if applies), loc="left", fontsize=9)
    if handles:
        texts = [_short(names[index]) for index in used[:_LEGEND_NAMES]]
        legend = figure.legend(
            handles[: len(texts)], ["-"] * len(texts), loc="outside right upper", fontsize=9
        )
        # Set afterwards, since matplotlib reads dollars as math and may drop a name such as _x.
        for label, text in zip(legend.get_texts(), texts, strict=True):
            label.set(text=text, parse_math=False)
    return figure


def _rows(track: Array, lane: Array, depth: Array) -> tuple[Array, dict[int, tuple[float, float]]]:
    """Returns each event's upper edge, and each track's upper and lower edges."""
    lanes, which = np.unique(track << 32 | lane, return_inverse=True)
    depths = np.zeros(len(lanes), np.int64)
    np.maximum.at(depths, which, depth + 1)
    tops = np.cumsum(depths) - depths + _GAP * (lanes >> 32)
    edges: dict[int, list[float]] = defaultdict(list)
    for owner, top, rows in zip((lanes >> 32).tolist(), tops, depths, strict=True):
        edges[owner] += [top, top + rows]
    return tops[which] + depth, {owner: (own[0], own[-1]) for owner, own in edges.items()}


def _short(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _NAME_LENGTH else text[: _NAME_LENGTH - 1] + "…"
