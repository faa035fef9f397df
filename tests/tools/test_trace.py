"""jitcu/trace.h and TraceSession: on CPU threads, and on a simulation of a GPU's warps and clocks."""

import copy
import pickle
import threading
import time

import numpy as np
import pytest
import timeline as example
import torch
from hypothesis import given
from hypothesis import strategies as st
from optional import need
from support import ROOT, cpu, run_python
from timelines import AWKWARD, ON, spans_of

import jitcu
from jitcu.profiler import TraceSession, _buffer

SOURCE = r"""
#include <jitcu/trace.h>
extern "C" int usleep(unsigned);
const char* const LETTERS[] = {"a", "b", "c"};

// A and a enter and exit "a", and so on; ! is an instant.
void play(jc::Tracer& tracer, const char* script) {
  for (; *script; ++script) {
    if (*script == '!') tracer.instant("!");
    else if (*script < 'a') tracer.enter(LETTERS[*script - 'A']);
    else tracer.exit(LETTERS[*script - 'a']);
  }
}
extern "C" {
void run(void*, jc::TraceBuffer* trace, const char* script, int times) {
  for (int i = 0; i < times; ++i) {
    jc::Tracer tracer(trace);
    play(tracer, script);
  }
}
void run_in_32(void*, jc::TraceBuffer* trace, const char* script) {
  jc::TraceRings<32> rings;
  jc::Tracer tracer(trace, rings);
  play(tracer, script);
}
void nested(void*, jc::TraceBuffer* trace, bool fail) {
  jc::Tracer tracer(trace);
  JITCU_TRACE_SCOPE(tracer, "outer"); JITCU_TRACE_SCOPE(tracer, "same line");
  for (int i = 0; i < 3; ++i) {
    JITCU_TRACE_SCOPE(tracer, i ? "later" : "first");
    usleep(2000);
    if (fail) throw 1;
  }
}
void named(void*, jc::TraceBuffer* trace, const char* name) {
  jc::Tracer tracer(trace);
  JITCU_TRACE_SCOPE(tracer, name);
}
void null_name(void*, jc::TraceBuffer* trace) { jc::Tracer(trace).instant(nullptr); }
}
"""


@pytest.fixture(scope="module")
def lib():
    return cpu(SOURCE, defines=ON, extra_cflags=["-Wall", "-Wextra", "-Wpedantic", "-Wshadow"])


@pytest.fixture(scope="module")
def gpu():
    return cpu(ROOT / "tests/helpers/timelines/simulated.cpp", defines=ON, name="simulated")


def names_of(session):
    return "".join(span.name for span in spans_of(session.timeline()))


def test_scopes_nest_and_take_their_time(lib):
    session = TraceSession("cpu")
    started = time.monotonic_ns()
    lib.nested(session, False)
    elapsed = time.monotonic_ns() - started
    outer, same, *inner = spans = spans_of(session.timeline())
    assert [span.name for span in spans] == ["outer", "same line", "first", "later", "later"]
    assert {span[:2] for span in spans} == {("CPU", f"thread {threading.get_native_id()}")}
    edges = [
        outer.start,
        same.start,
        *(t for span in inner for t in span[3:5]),
        same.end,
        outer.end,
    ]
    assert edges == sorted(edges) and edges[0] == 0 and edges[-1] <= elapsed
    assert all(span.end - span.start >= 2_000_000 for span in inner)
    summary = session.summary()
    assert (next(iter(summary)), summary.lost, summary.notes) == ("outer", 0, ())
    assert summary["later"][:2] == (2, sum(span.end - span.start for span in inner[1:]))


def test_an_exception_closes_the_scopes_and_flushes(lib):
    session = TraceSession("cpu")
    with pytest.raises(jitcu.KernelError):
        lib.nested(session, True)
    assert sorted(session.summary()) == ["first", "outer", "same line"]


@given(st.text("ABCabc!", min_size=1, max_size=60), st.integers(1, 3), st.integers(1, 70))
def test_any_script_pairs_as_a_stack_for_each_name_would(lib, script, times, room):
    session = TraceSession("cpu", tracks=4, records=room)
    lib.run(session, script, times)
    timeline, kept, expected = session.timeline(), script[-room:], []
    assert timeline.lost == times * (len(script) - len(kept))

    words = session.numpy()[_buffer.records_at(4) :].view(np.int64)
    for slot in range(times):
        clocks = (words[1::2][slot * room :][: len(kept)] - words[1]).tolist()
        stacks = {letter: [] for letter in "abc"}
        for letter, now in zip(kept, clocks, strict=True):
            if letter == "!":
                expected.append(["!", now, None, False])
            elif letter.isupper():
                expected.append([letter.lower(), now, "open", True])
                stacks[letter.lower()].append(expected[-1])
            elif stacks[letter]:
                stacks[letter].pop()[2:] = now, False
            else:
                expected.append([letter, clocks[0], now, True])
        heads = session.numpy()[_buffer.SLOTS_AT : _buffer.records_at(4)].view(_buffer.SLOT)
        for span in (span for stack in stacks.values() for span in stack):
            span[2] = heads["last_clock"][slot] - words[1]
    assert [list(span[2:]) for span in spans_of(timeline)] == expected


@pytest.mark.parametrize(("room", "kept"), [(256, 32), (10, 10)])
def test_a_full_ring_keeps_the_newest_and_says_so(lib, room, kept, tmp_path):
    session = TraceSession("cpu", records=room)
    lib.run_in_32(session, "C" + "Aa" * 100 + "Bb!c")
    assert names_of(session) == "a" * (kept // 2 - 2) + "b!c"
    summary = session.summary()
    assert summary.lost == 205 - kept and "c" not in summary
    assert f"{205 - kept} of 205 records were lost" in str(summary)
    assert ("pass tracks=1, records=205 " in str(summary)) == (room < 205)
    assert ("made 205 records in a ring of 32" in str(summary)) == (room > 32)
    with pytest.warns(RuntimeWarning) as warned:
        session.write_trace(tmp_path / "t.json")
    assert [str(warning.message) for warning in warned] == list(summary.notes)
    assert warned[0].filename == __file__


def test_the_sizes_that_the_note_gives_keep_everything(lib):
    session = TraceSession("cpu", tracks=2)
    lib.run(session, "Aa" * 500, 3)
    (note,) = session.summary().notes
    assert "pass tracks=3, records=1000 " in note and "TraceRings" not in note
    lib.run(session := TraceSession("cpu", tracks=3, records=1000), "Aa" * 500, 3)
    assert (session.summary()["a"].calls, session.summary().notes) == (1500, ())


def test_a_full_session_keeps_the_newest_tracks_until_it_is_reset(lib):
    session = TraceSession("cpu", tracks=2)
    for script in ("Aa", "Aa", "Aa", "Bb", "Cc"):
        lib.run(session, script, 1)
    assert (names_of(session), session.timeline().lost) == ("bc", 6)
    assert "pass tracks=5, records=2 " in session.timeline().notes[0]
    session.reset()
    lib.run(session, "Aa", 1)
    assert (names_of(session), session.timeline().lost) == ("a", 0)


@pytest.mark.parametrize("tracks", [3, 8000])
def test_threads_race_without_tearing_a_track_or_writing_outside(lib, tracks):
    session = TraceSession("cpu", tracks=tracks, records=12)
    padded = torch.full((len(session) + 8192,), 0xA5, dtype=torch.uint8)
    inside = padded[4096:-4096].copy_(session)
    scripts = ["Aa" * 20, "Bb" * 20, "Cc" * 20, "!" * 40]
    threads = [threading.Thread(target=lib.run, args=(inside, s, 2000)) for s in scripts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (padded[:4096] == 0xA5).all() and (padded[-4096:] == 0xA5).all()
    timeline = session.copy_(inside).timeline()
    assert timeline.lost == 8000 * 40 - tracks * 12
    own = {(f"thread {t.native_id}", s[1]) for t, s in zip(threads, scripts, strict=True)}
    seen = {(span.track, span.name) for span in spans_of(timeline)}
    assert seen == own if tracks == 8000 else seen <= own
    assert not timeline.events["partial"].any()


def test_any_name_arrives(lib):
    session = TraceSession("cpu")
    for name in [*AWKWARD, b"latin \xe9"]:
        lib.named(session, name)
    lib.null_name(session)
    expected = [*AWKWARD, "latin \\xe9", "(null)"]
    assert [span.name for span in spans_of(session.timeline())] == expected
    assert len(str(session.summary()).splitlines()) == 1 + len(expected)


@pytest.mark.parametrize(
    ("names", "arrive"),
    [([str(i) for i in range(4100)], 4096), (["x" * 300_000, "a" * 200_000, "b" * 200_000], 1)],
    ids=["many", "long"],
)
def test_names_that_do_not_fit_are_reported(lib, names, arrive):
    session = TraceSession("cpu")
    for name in names:
        lib.named(session, name)
    summary = session.summary()
    assert len(set(summary) & set(names)) == arrive
    assert summary["(name lost)"].calls == len(names) - arrive
    assert "Some names are missing" in summary.notes[0]


def test_none_and_other_arrays_are_left_alone(lib):
    lib.run(None, "Aa", 1)
    lib.run(other := np.ones(64, np.uint8), "Aa", 1)
    assert (other == 1).all()
    with pytest.raises(TypeError, match="dtype uint8"):
        lib.run(torch.zeros(64), "Aa", 1)


@pytest.mark.parametrize("place", ["header", "slot", "record"])
def test_an_overwritten_session_is_reported_and_can_be_reset(lib, place):
    session = TraceSession("cpu", tracks=1)
    lib.run(session, "Aa", 1)
    at = {"header": 8, "slot": _buffer.SLOTS_AT, "record": _buffer.records_at(1)}[place]
    session[at : at + 8] = 0x7F
    with pytest.raises(ValueError, match="overwritten"):
        session.summary()
    session.reset()
    lib.run(session, "Aa", 1)
    assert names_of(session) == "a"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("switch", ["", "0", None])
def test_the_switch(compiler, switch, monkeypatch):
    monkeypatch.setenv("CXX", need(compiler))
    head = "" if switch is None else f"#define JC_ENABLE_PROFILER {switch}\n"
    session = TraceSession("cpu")
    cpu(head + SOURCE, extra_cflags=["-Wall", "-Wextra", "-Wpedantic"]).run(session, "Aa", 1)
    assert names_of(session) == "a" * (switch == "")
    assert ("JITCU_ENABLE_PROFILER=1" in str(session.summary())) == (switch != "")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"tracks": 0}, ValueError, "tracks must be between 1 and"),
        ({"records": 1 << 32}, ValueError, "records must be between"),
        ({"records": 2.0}, TypeError, "records must be an int"),
        ({"tracks": 1 << 30, "records": 1 << 30}, MemoryError, "GiB on cpu. Lower either"),
        ({"device": "meta"}, ValueError, 'lives on "cpu" or "cuda"'),
    ],
)
def test_bad_sizes_and_devices_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        TraceSession(**{"device": "cpu", **arguments})


def test_a_session_as_a_python_object(lib):
    with torch.inference_mode():
        session = TraceSession("cpu", tracks=np.int64(3), records=5)
        lib.run(session, "Bb", 1)
    session.reset()
    lib.run(session, "Aa", 1)
    assert f"{session}" == repr(session) == "TraceSession('cpu', tracks=3, records=5)"
    assert spans_of(pickle.loads(pickle.dumps(session.timeline()))) == spans_of(session.timeline())
    for duplicate in (copy.deepcopy, pickle.dumps):
        with pytest.raises(TypeError, match=r"timeline\(\) can"):
            duplicate(session)


@pytest.mark.parametrize(("threads", "ring"), [(32, 64), (64, 32), (96, 16), (1024, 2)])
@pytest.mark.parametrize("lanes", [1, 0b10010101], ids=["alone", "team"])
def test_warps_divide_the_rings_and_any_lanes_can_flush(gpu, threads, ring, lanes):
    session = TraceSession("cpu")
    assert gpu.block(session, 5, 9, threads, lanes, 32, 2.0, 0, 40, 1000)
    timeline, warps = session.timeline(), range(threads // 32)
    assert timeline.tracks == tuple(("SM 5", f"block 9 warp {warp}") for warp in warps)
    assert timeline.lost == len(warps) * (80 - ring)
    assert f"made 80 records in a ring of {ring}:" in timeline.notes[0]
    newest = [1000 + 100 * step for step in range(40 - ring // 2, 40)]
    assert timeline.events["duration_ns"].tolist() == pytest.approx(newest * len(warps), abs=3)
    # Far finer than the timer's step.
    starts = timeline.events["start_ns"][:: ring // 2].tolist()
    assert starts == pytest.approx([7 * warp for warp in warps], abs=1)


def test_a_tracer_whose_ring_another_took_is_left_out(gpu):
    session = TraceSession("cpu")
    for ns in (9000, 5000):  # the outer one finds the start of the inner one in the ring
        gpu.block(session, 0, 0, 32, 1, 32, 2.0, 0, 1, ns)
    summary = session.summary()
    assert summary["wait"][:2] == (1, pytest.approx(5000, abs=32)) and summary.lost == 2
    assert "made a second jc::Tracer" in summary.notes[0]


@pytest.mark.parametrize("tick", [32, 1024])
def test_sms_share_one_time_base_and_a_wait_reads_true(gpu, tick):
    session, random = TraceSession("cpu"), np.random.default_rng(0)
    starts = np.sort(random.uniform(0, 50_000, 64))
    for number, start in enumerate(starts):
        gpu.block(session, number % 16, number, 32, 1, tick, 1.755, start, 1, 10_000)
    timeline = session.timeline()
    spans = sorted(spans_of(timeline), key=lambda span: int(span.track.split()[1]))
    assert [span.group for span in spans] == [f"SM {number % 16}" for number in range(64)]
    assert [span.end - span.start for span in spans] == pytest.approx([10_000] * 64, rel=0.02)
    assert np.ptp([span.start for span in spans] - starts) <= 1.1 * tick
    assert timeline.notes == ()


def test_each_launch_has_its_own_frequency_and_a_long_span_is_exact(gpu):
    session, launches = TraceSession("cpu"), [(0.345, 0, 1e4), (1.98, 1e6, 1e4), (1.4, 2e6, 9e9)]
    for ghz, start, ns in launches:
        gpu.block(session, 0, 0, 32, 1, 32, ghz, start + 13, 1, ns)
    timeline = session.timeline()
    assert len(timeline.tracks) == 1
    times = [(span.start, span.end - span.start) for span in spans_of(timeline)]
    assert np.abs(np.subtract(times, [launch[1:] for launch in launches])).max() <= 64


@pytest.mark.parametrize("ns", [200, 3000])
def test_a_trace_too_short_for_the_timer_says_so(gpu, ns):
    session = TraceSession("cpu")
    gpu.block(session, 0, 0, 32, 1, 1024, 1.41, 0, 1, ns)
    assert "Record more launches" in session.summary().notes[0]
    assert session.summary()["wait"].total_ns == pytest.approx(ns, rel=0.4)


def test_the_example_traces_each_thread():
    summary = example.trace_matmul(example.on_cpu).summary()
    calls = {name: times.calls for name, times in summary.items()}
    assert calls == {"tile": 8, "load": 32, "multiply": 32, "store": 8}


def test_the_switch_in_the_environment_and_the_lazy_import():
    code = """
        import sys, jitcu
        session = jitcu.profiler.TraceSession("cpu")
        jitcu.load_ops("ops", sys.argv[1], backend="cpu").run(session, "Aa", 1)
        print(*session.summary(), *{"matplotlib", "tg4perfetto"} & set(sys.modules))
    """
    assert run_python(code, SOURCE, env={"JITCU_ENABLE_PROFILER": 1}) == "a"
