"""The tuning file by itself: its growth, kills, other writers, merges and editors."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import warnings

import pytest
from support import ROOT, start_python

from jitcu._tuning import entries as entries_module
from jitcu._tuning import tuning_file
from jitcu._tuning.tuning_file import TuningFile

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def entry(n, winner=1):
    result = {"config": {"N": winner}, "status": "timed", "ms": 1, "message": "é", "loads": []}
    identity = {"function": "f", "device": "d", "key": {"n": n}, "version": None, "configs": ""}
    return identity | {"winner": {"N": winner}, "builds": {}, "results": [result]}


def put(file, *numbers, winner=1):
    for n in numbers:
        file.put(entry(n), lambda entries, n=n: entry(n, winner))


def stored(path):
    return sorted(each["key"]["n"] for each in TuningFile(path).entries())


def as_json(path):
    return sorted(each["key"]["n"] for each in json.loads(path.read_bytes())["entries"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.json"


def test_a_key_is_added_and_found_without_parsing_or_reading_the_others(path, monkeypatch):
    ours, theirs, parsed = TuningFile(path), TuningFile(path), []
    put(ours, *range(50))
    theirs.entries()
    inode, parse = path.stat().st_ino, entries_module.json_or_none
    monkeypatch.setattr(
        entries_module, "json_or_none", lambda line: parsed.append(line) or parse(line)
    )
    assert TuningFile(path).about(entry(7)) == [entry(7)] and len(parsed) == 1
    monkeypatch.setattr(tuning_file, "parse", lambda data: pytest.fail("it reads the whole file"))
    put(ours, 50, 51)
    put(theirs, 52)
    assert ours.about(entry(52)) == [entry(52)] and theirs.about(entry(50)) == [entry(50)]
    assert (len(parsed), path.stat().st_ino, as_json(path)) == (3, inode, list(range(53)))


def test_replaced_entries_do_not_pile_up(path):
    ours, theirs = TuningFile(path), TuningFile(path)
    for winner in range(10):
        put(ours, *range(8), winner=winner)
        assert list(theirs.entries()) == [entry(n, winner) for n in range(8)]
    assert len(as_json(path)) <= 10


def test_a_writer_that_stops_after_any_byte_loses_nothing(path):
    put(TuningFile(path), 0, 1)
    before = path.read_bytes()
    put(TuningFile(path), 2)
    appended = path.read_bytes()[len(before) :]
    for count in range(len(appended) + 1):
        path.write_bytes(before + appended[:count])
        whole = [2] if b"\n" in appended[:count] else []
        assert stored(path) == [0, 1, *whole]
        put(TuningFile(path), 3)
        assert as_json(path) == [0, 1, *whole, 3]
    assert os.listdir(path.parent) == [path.name]


WRITER = """
    import contextlib, json, sys
    from jitcu._tuning import tuning_file

    path, first, has_locks, template = sys.argv[1], *map(json.loads, sys.argv[2:])
    if not has_locks:
        tuning_file.file_lock = lambda *args: contextlib.nullcontext()
    file = tuning_file.TuningFile(path)
    print(flush=True)
    input()
    for n in range(first, first + 10_000):
        for winner in range(1 + has_locks):  # a replaced entry leads to a rewrite
            new = template | {"key": {"n": n}, "winner": {"N": winner}}
            file.put(new, lambda entries: new)
        print(n, flush=True)
"""


@pytest.mark.parametrize("has_locks", [True, False])
def test_writers_that_race_and_are_killed_lose_nothing(path, has_locks):
    put(TuningFile(path), -1)
    given = json.dumps(has_locks), json.dumps(entry(0))
    with contextlib.ExitStack() as stack:
        children = [
            stack.enter_context(start_python(WRITER, path, 10_000 * i, *given, stdin=-1))
            for i in range(3)
        ]
        for child in children:
            stack.callback(child.kill)
            child.stdout.readline()
        for child in children:
            print(file=child.stdin, flush=True)
        done = [-1]
        for child in children:
            done += [int(child.stdout.readline()) for _ in range(40)]
            child.send_signal(signal.SIGKILL)
            done += map(int, child.stdout.read().split("\n")[:-1])
            assert child.stderr.read() == ""
    put(TuningFile(path), -2)
    assert set(done) <= set(as_json(path))


@pytest.mark.parametrize("style", ["merge", "diff3", "union"])
@pytest.mark.parametrize("layout", ["jitcu's", "indented", "new in both"])
def test_a_merge_of_two_branches_has_the_winners_of_both(tmp_path, style, layout):
    if not shutil.which("git"):
        pytest.skip("needs git")
    base = [] if layout == "new in both" else [0, 1]
    for name, numbers in {"ours": [*base, 2], "base": base, "theirs": [*base, 3, 4]}.items():
        (tmp_path / name).touch()
        put(TuningFile(tmp_path / name), *numbers)
        if layout == "indented" and style != "union":
            document = json.loads((tmp_path / name).read_text())
            (tmp_path / name).write_text(json.dumps(document, indent=2))
    flags = [] if style == "merge" else [f"--{style}"]
    subprocess.run(["git", "merge-file", *flags, "ours", "base", "theirs"], cwd=tmp_path)
    merged = tmp_path / "ours"
    assert (b"<<<<<<<" in merged.read_bytes()) == (style != "union")
    assert stored(merged) == [*base, 2, 3, 4]
    put(TuningFile(merged), 5)
    assert as_json(merged) == [*base, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.expandtabs().encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", " \n\n").encode(),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    ],
)
def test_a_file_opens_as_an_editor_saves_it(path, save):
    put(file := TuningFile(path), 0, 1)
    path.write_bytes(save(path.read_text()))
    assert list(file.entries()) == [entry(0), entry(1)]
    put(file, 2)
    assert as_json(path) == [0, 1, 2]


def test_deleting_a_line_forgets_that_winner_alone(path):
    put(file := TuningFile(path), 0, 1, 2)
    header, _, *rest = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *rest]))
    assert file.about(entry(0)) == [] and stored(path) == [1, 2]
    put(file, 3)
    assert as_json(path) == [1, 2, 3]


def test_damage_costs_only_the_entry_that_it_hit(path):
    put(TuningFile(path), 0, 1, 2)
    path.write_bytes(damaged := path.read_bytes().replace(b'"status":', b'"status"', 1))
    with pytest.warns(RuntimeWarning, match="is damaged"):
        assert TuningFile(path).about(entry(0)) == []
    assert as_json(path) == [1, 2]
    assert [file.read_bytes() for file in path.parent.glob("*.damaged-*")] == [damaged]


def test_a_file_that_cannot_be_written_is_read_and_left_as_it_is(path, monkeypatch):
    put(TuningFile(path), 0, 1)
    path.write_bytes(damaged := path.read_bytes().replace(b'"status":', b'"status"', 1))
    real_open = os.open

    def read_only(name, flags, *rest):  # a mode would not stop root
        if flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError("Read-only file system")
        return real_open(name, flags, *rest)

    monkeypatch.setattr(os, "open", read_only)
    file = TuningFile(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [file.about(entry(n)) for n in (0, 0, 1)] == [[], [], [entry(1)]]
        put(file, 2)
    assert ["stays so" in str(w.message) for w in caught] == [True, False]
    assert path.read_bytes() == damaged and os.listdir(path.parent) == [path.name]


def test_a_file_of_version_1_changes_only_at_a_write_and_keeps_its_entries(path):
    shutil.copy(ROOT / "tests/data/tuning_v1.json", path)
    before = path.read_bytes()
    file, old = TuningFile(path), json.loads(before)["entries"]
    assert list(file.entries()) == old and path.read_bytes() == before
    put(file, 0)
    assert json.loads(path.read_bytes()) == {
        "format": "jitcu-tuning",
        "version": 2,
        "entries": [*old, entry(0)],
    }
