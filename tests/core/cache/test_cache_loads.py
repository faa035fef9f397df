"""What a load says about the cache, and the arguments that steer it."""

import ctypes
import shutil

import pytest
from cache_support import FROM_HEADER, define, outcome, run_child, write
from support import ARCHES, cpu, cuda, returning

import jitcu

pytestmark = pytest.mark.usefixtures("cache")


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.nvcc)])
def test_cached_load_starts_no_process(backend):
    (cpu if backend == "cpu" else cuda)(returning(1))
    code = f"""
        started = []
        events = ("subprocess.", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.system")
        sys.addaudithook(lambda event, args: event.startswith(events) and started.append(event))
        kwargs = {{"backend": "{backend}", "arches": {ARCHES if backend == "cuda" else None}}}
        report(jitcu.load_ops("ops", source, **kwargs))
        print(started, "torch" in sys.modules)
        load(source + ";")
        print(set(started))
    """
    assert run_child(returning(1), code).split("\n") == [
        "1 hit",
        "[] False",
        "{'subprocess.Popen'}",
    ]


def test_reasons(tmp_path):
    source = write(tmp_path / "k.cpp", returning(1))

    def why(**kwargs):
        return jitcu.build_info(cpu(source, **kwargs)).reason

    changed = "these changed since the last load: "
    assert [why(), why()] == ["the cache has no build of this name"] * 2
    write(source, returning(2))
    assert why() == f"{changed}sources ({source})"
    assert why(defines={"N": 1}, extra_cflags=["-Wall"]) == f"{changed}defines; flags"
    why()
    assert why(options="--opt-level 1") == f"{changed}options (opt_level)"


@pytest.mark.parametrize("how", ["argument", "variable"])
def test_forced_build_replaces_what_the_cache_cannot_see(tmp_path, monkeypatch, how):
    compiler = write(tmp_path / "c++", '#!/bin/sh\nexec g++ -DVALUE=$HIDDEN "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("HIDDEN", "1")
    first = cpu(returning("VALUE"))
    monkeypatch.setenv("HIDDEN", "2")
    with monkeypatch.context() as patch:
        patch.setenv("JITCU_FORCE_RECOMPILE", "1" if how == "variable" else "0")
        forced = cpu(returning("VALUE"), force_recompile=how == "argument")
    assert (*outcome(forced), jitcu.build_info(forced).reason) == (
        2,
        "built",
        "a rebuild was forced",
    )
    assert (outcome(cpu(returning("VALUE"))), first.value()) == ((2, "hit"), 1)


def test_build_directory_shows_the_latest_load_and_is_never_read(tmp_path):
    shown = tmp_path / "out put" / "build"
    for value, expected in [(1, "built"), (2, "built"), (1, "hit")]:
        assert outcome(cpu(returning(value), build_directory=shown)) == (value, expected)
        assert (shown / "ops.cpp").read_text() == returning(value)
        copy = shutil.copy(shown / "ops.so", tmp_path / f"{value}{expected}.so")
        assert ctypes.CDLL(str(copy)).value(None) == value
        write(shown / "ops.so", "garbled")
    assert sorted(path.name for path in shown.iterdir()) == ["ops.cpp", "ops.so"]


@pytest.mark.parametrize("included", [False, True])
def test_build_directory_never_overwrites_an_input(tmp_path, included):
    own = write(tmp_path / "ops.cpp", returning(1))
    sources = f'#include "{own}"\n' if included else [own, "int other;"]
    assert cpu(sources, ["value"], build_directory=tmp_path).value() == 1
    assert own.read_text() == returning(1)


def test_build_directory_among_the_include_paths_still_hits(tmp_path):
    define(tmp_path / "value.h", 1)
    kwargs = {"build_directory": tmp_path, "extra_include_paths": [tmp_path]}
    assert [outcome(cpu(FROM_HEADER, **kwargs)) for _ in "ab"] == [(1, "built"), (1, "hit")]


def test_build_directory_that_cannot_be_written(tmp_path):
    with pytest.raises(
        jitcu.JitcuError, match=r"Cannot write .* another dump_dir or build_directory"
    ):
        cpu(returning(1), build_directory=write(tmp_path / "file", ""))
    assert outcome(cpu(returning(1))) == (1, "hit")
