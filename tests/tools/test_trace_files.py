"""The drop-in profiler's buffer, and the files, table and picture of a Timeline."""

import json
import sys
import warnings
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from optional import need
from support import cpu
from timelines import AWKWARD, ON, Span, read_chrome, read_perfetto, spans_of

from jitcu.profiler import (
    EventType,
    Timeline,
    TraceSession,
    _drop_in,
    _events,
    decode_tag,
    export_to_perfetto_trace,
)

PERIOD = 1 << 32
BEGIN, END, INSTANT = range(3)
PROGRAM = r"""
#include "jitcu/all.h"
using namespace jc;
struct Tracer {}; Tracer tracer;  // a name that trace.h would have taken
enum class Event { kLoad, kMark, kStore };

extern "C" void work(void*, Tensor& buffer) {
  const profiler::ProfilerHostParams params{buffer.data_ptr<uint64_t>()};
  for (int group = 0; group < 3; ++group) {
    profiler::ProfilerContext ctx = profiler::context_init(params, group, 3, group != 1);
    profiler::event_start(ctx, Event::kLoad);
    profiler::event_instant(ctx, Event::kMark);
    profiler::event_start(ctx, 2);
    profiler::event_end(ctx, Event::kLoad);
    profiler::event_end(ctx, Event::kStore);
  }
}
#ifdef JC_ENABLE_PROFILER
extern "C" uint64_t word(void*, uint32_t track, uint32_t id, uint32_t type, uint64_t before, uint64_t now) {
  return jitcu_detail::trace_::event_word_(track << 12, id, type, before, now);
}
#endif
"""


@pytest.fixture(scope="module")
def lib():
    return cpu(PROGRAM, defines=ON)


def original_word(track, event, kind, before, now):
    return now % PERIOD << 32 | track << 12 | event << 2 | kind


def buffer_of(tracks, groups=1, word=original_word):
    """Each track is a list of (id, type, time)."""
    words = np.zeros(1 + len(tracks) * max(map(len, tracks)), np.uint64)
    words[0] = groups << 32 | len(tracks) // groups
    for track, records in enumerate(tracks):
        for step, (event, kind, now) in enumerate(records):
            before = records[step - 1][2] if step else 0
            words[1 + step * len(tracks) + track] = word(track, event, kind, before, now)
    return words


def timeline_of(spans, **more):
    """From (track, name, start, duration), where None makes an instant."""
    names = sorted({span[1] for span in spans})
    rows = [(t, names.index(n), at, d or 0, d is None, False) for t, n, at, d in spans]
    tracks = [
        (f"SM {t // 2}", f"warp {t}") for t in range(1 + max((s[0] for s in spans), default=-1))
    ]
    return Timeline(np.array(rows, _events.EVENT), tuple(names), tuple(tracks), **more)


def without_lanes(spans):
    return Counter(span._replace(track=span.track.partition(" (")[0]) for span in spans)


def test_a_program_for_the_original_and_an_instants_own_slot(lib, tmp_path):
    buffer = torch.zeros(1 + 5 * 3, dtype=torch.uint64)
    lib.work(buffer)
    assert buffer[0].item() == 3 << 32 | 1
    tags = [decode_tag(word % PERIOD, 1, 3) for word in buffer[3::3].tolist()]
    assert tags == [(0, 2, 0, 0), (0, 2, 1, 2), (0, 2, 2, 0), (0, 2, 0, 1), (0, 2, 2, 1)]
    assert EventType(tags[1][3]) is EventType.kInstant

    path = tmp_path / "trace.json"
    assert export_to_perfetto_trace(buffer, ["load", "mark", "store"], file_name=str(path)) is None
    assert [span[:3] for span in read_chrome(path)] == [
        ("block_0", f"group_{group}{lane}", name)
        for group in (0, 2)
        for lane, name in [("", "load"), ("", "mark"), (" (2)", "store")]
    ]


def test_without_the_switch_nothing_is_written_and_the_export_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", need("clang++"))
    buffer = torch.zeros(16, dtype=torch.int64)
    cpu(PROGRAM, extra_cflags=["-Wall", "-Wextra"]).work(buffer)
    assert not buffer.any()
    with pytest.warns(RuntimeWarning, match="JITCU_ENABLE_PROFILER=1"):
        export_to_perfetto_trace(buffer, [], tmp_path / "empty.json")
    assert read_chrome(tmp_path / "empty.json") == []


@given(st.integers(-3000, 3000), st.permutations([0, 400, 1000, 2500]))
def test_blocks_on_both_sides_of_the_timers_wrap(offset, starts):
    for origin in (5 * PERIOD + offset, 5 * PERIOD - starts[0]):  # the latter makes a word of zeros
        tracks = [[(0, BEGIN, origin + start), (0, END, origin + start + 700)] for start in starts]
        timeline = _drop_in.decode(buffer_of(tracks, groups=2), ["a"])
        assert spans_of(timeline) == [
            Span(f"block_{track // 2}", f"group_{track % 2}", "a", start, start + 700)
            for track, start in enumerate(starts)
        ]
        assert timeline.notes == ()


@given(
    st.lists(
        st.integers(0, 3 * PERIOD) | st.sampled_from([PERIOD - 1, PERIOD]), min_size=2, max_size=2
    )
)
def test_a_span_longer_than_the_timers_period_is_exact(lib, gaps):
    mark, end = np.cumsum(gaps).tolist()
    long = [(1023, BEGIN, 77), (5, INSTANT, 77 + mark), (1023, END, 77 + end)]
    buffer = buffer_of([[(5, INSTANT, 87)], long], word=lib.word)
    timeline = _drop_in.decode(buffer, {1023: "long", 5: "mark"})
    assert [span[2:5] for span in spans_of(timeline)] == [
        ("mark", 10, None),
        ("long", 0, end),
        ("mark", mark, None),
    ]
    assert ("4.29 s period" in "".join(timeline.notes)) == (end >= PERIOD // 2)
    if max(gaps) < PERIOD:
        assert (buffer == buffer_of([[(5, INSTANT, 87)], long])).all()


def test_words_out_of_their_places_go_by_their_tags():
    records = [(1, BEGIN, 10), (1, END, 15), (0, BEGIN, 12), (0, END, 19)]
    words = [original_word(track, 0, kind, 0, now) for track, kind, now in records]
    timeline = _drop_in.decode(np.array([2 << 32 | 1, *words], np.uint64), ["a"])
    assert [span[1:5] for span in spans_of(timeline)] == [
        ("group_0", "a", 2, 9),
        ("group_1", "a", 0, 5),
    ]


def test_more_groups_than_a_tag_can_number():
    buffer = np.zeros(1 + (count := (1 << 20) + 2), np.uint64)
    buffer[0], buffer[2], buffer[-1] = 1 << 32 | count, *[original_word(1, 0, INSTANT, 0, 9)] * 2
    groups = [group for group, _ in _drop_in.decode(buffer, ["a"]).tracks]
    assert groups == ["block_1", f"block_{count - 1}"]


def test_batches_and_deep_nesting_change_nothing():
    deep = [(0, BEGIN, 1 + t) for t in range(70_000)] + [
        (0, END, 70_001 + t) for t in range(70_000)
    ]
    events = _drop_in.decode(buffer_of([deep[:1], deep, deep[-2:]]), ["a"]).events
    assert events["duration_ns"][1:-2].tolist() == list(range(139_999, 0, -2))
    assert np.flatnonzero(events["partial"]).tolist() == [0, 70_001, 70_002]


@pytest.mark.parametrize(
    "convert",
    [
        torch.from_numpy,
        lambda words: torch.from_numpy(words.view(np.int32)),
        lambda words: words.view(np.uint8).reshape(-1, 4),
        lambda words: np.repeat(words, 2)[::2],
        lambda words: np.concatenate([words, np.zeros(7, np.uint64)]),
    ],
)
def test_the_buffer_may_be_any_array_of_those_bytes(convert):
    words = buffer_of([[(1, BEGIN, PERIOD - 5), (1, END, PERIOD + 5)]] * 2)
    assert [span[2:5] for span in spans_of(_drop_in.decode(convert(words), ["a", "b"]))] == [
        ("b", 0, 10)
    ] * 2


def test_an_id_without_a_name_goes_by_number(tmp_path):
    words = buffer_of([[(0, INSTANT, 1), (7, INSTANT, 2)]])
    with pytest.warns(RuntimeWarning, match=r"no name for the ids \[7\]"):
        export_to_perfetto_trace(words, ["half \ud800"], tmp_path / "t.json")
    assert [span.name for span in read_chrome(tmp_path / "t.json")] == ["half \\ud800", "event 7"]


@pytest.mark.parametrize(
    ("buffer", "names", "error", "message"),
    [
        (np.array([0, 5]), ["a"], ValueError, "0 blocks of 0 groups.*context_init in block 0"),
        (np.array([1 << 32 | 1, 9 << 12]), ["a"], ValueError, "beyond the 1 that.*Zero it"),
        (np.array([1 << 32 | 1, 3]), ["a"], ValueError, "no known type"),
        (np.zeros(3, np.int32), ["a"], ValueError, "has 12 bytes"),
        (np.zeros(0), ["a"], ValueError, "has 0 bytes"),
        ([1, 2], ["a"], TypeError, "must be an array, not list"),
        (np.zeros(3), "abc", TypeError, "event_names must be a list"),
        (TraceSession("cpu", tracks=1), ["a"], TypeError, "Call its write_trace"),
    ],
)
def test_a_foreign_buffer_is_refused_and_the_file_kept(buffer, names, error, message, tmp_path):
    (path := tmp_path / "t.json").write_text("earlier")
    with pytest.raises(error, match=message):
        export_to_perfetto_trace(buffer, names, path)
    assert path.read_text() == "earlier"


SPANS = st.lists(
    st.tuples(
        st.integers(0, 2),
        st.text(max_size=3),
        st.integers(0, 12).map(lambda t: t + 10**12),
        st.none() | st.integers(0, 8),
    ),
    max_size=25,
)


@given(spans=SPANS)
def test_json_holds_every_event_however_they_overlap(spans, tmp_path_factory):
    path, timeline = tmp_path_factory.getbasetemp() / "any.JSON", timeline_of(spans)
    timeline.write_trace(path)
    assert without_lanes(read_chrome(path)) == Counter(spans_of(timeline))


def test_both_files_agree_on_names_overlaps_and_losses(tmp_path):
    need("tg4perfetto")
    random = np.random.default_rng(1)
    spans = [
        (track % 4, AWKWARD[name], start, None if length > 30 else length)
        for track, name, start, length in random.integers(
            0, (4, len(AWKWARD), 300, 36), (400, 4)
        ).tolist()
    ]
    timeline = timeline_of(spans, lost=3, notes=('3 "lost"',))
    timeline.events["partial"][::7] = ~timeline.events["instant"][::7]
    chrome, perfetto, empty = (tmp_path / name for name in ("t.json", "a b é.pftrace", "empty"))
    for path in (chrome, perfetto):
        with pytest.warns(RuntimeWarning, match="lost"):
            timeline.write_trace(path)
    timeline_of([]).write_trace(empty)
    read, nothing = read_perfetto(perfetto, empty)
    assert without_lanes(read_chrome(chrome)) == Counter(spans_of(timeline))
    note = Span("notes", "notes", '3 "lost"', 0, None)
    assert (Counter(read), nothing) == (Counter([*read_chrome(chrome), note]), [])
    assert json.loads(chrome.read_text())["otherData"]["lost_records"] == 3


@pytest.mark.parametrize(
    ("module", "name", "routes"),
    [
        ("tg4perfetto", "t.perfetto", r"\.json.*protoc.*pip install tg4perfetto"),
        ("matplotlib", "t.png", "pip install matplotlib"),
    ],
)
def test_a_missing_extra_is_named(module, name, routes, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=routes):
        timeline_of([(0, "a", 0, 1)]).write_trace(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["t.json", "t.pftrace"])
def test_a_missing_folder_is_a_plain_error(name, tmp_path):
    if name != "t.json":
        need("tg4perfetto")
    with pytest.raises(FileNotFoundError, match="absent"), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        timeline_of([]).write_trace(tmp_path / "absent" / name)


def test_the_summary():
    spans = [(t % 3, "load", t, 10 * t) for t in range(101)]
    spans += [(0, "a\nb", 5, None)] * 2 + [(0, "load", 0, None), (1, "all", 0, 999_999_999)]
    summary = timeline_of(spans, notes=("A note.",)).summary()
    assert summary["load"] == (101, 50_500, 0, 500, 900, 990, 1000)
    assert str(summary).splitlines() == [
        "count    total   min     p50     p90     p99   max  scope",
        "    1      1 s   1 s     1 s     1 s     1 s   1 s  all",
        "  101  50.5 us  0 ns  500 ns  900 ns  990 ns  1 us  load",
        "    2     0 ns  0 ns    0 ns    0 ns    0 ns  0 ns  a\\nb",
        "A note.",
    ]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_picture(tmp_path):
    need("matplotlib")
    spans = [
        (0, "outer", 0, 9000),
        (0, "inner", 2000, 1000),
        (1, "inner", 500, 250),
        (2, "unseen", 0, 1),
    ]
    figure = timeline_of(spans, lost=4).plot(max_tracks=2)
    (axes,) = figure.axes
    boxes = [path.get_extents() for shapes in axes.collections for path in shapes.get_paths()]
    assert [(box.x0, box.x1, box.y0) for box in boxes] == [(2, 3, 1), (0.5, 0.75, 2.5), (0, 9, 0)]
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "SM 0, warp 0",
        "SM 0, warp 1",
    ]
    assert (axes.get_xlabel(), axes.get_title("left")) == (
        "time (µs)",
        "2 of 3 tracks; 4 records lost",
    )

    awkward = timeline_of([(0, name, 9 * i, i or None) for i, name in enumerate(AWKWARD)])
    figure = awkward.plot()
    legend = {text.get_text() for text in figure.legends[0].get_texts()}
    assert len(legend) == len(AWKWARD) and {"$x^$ %d {0}", "_hidden"} < legend
    assert figure._repr_png_().startswith(b"\x89PNG")
    timeline_of([]).write_trace(tmp_path / "empty.svg")
    timeline_of([]).write_trace(tmp_path / "empty.jpg")
    assert (tmp_path / "empty.jpg").read_bytes().startswith(b"\xff\xd8")
    with pytest.raises(TypeError, match="max_tracks must be an int"):
        awkward.plot(max_tracks=None)
    assert "no events" in (tmp_path / "empty.svg").read_text()
