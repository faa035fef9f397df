"""An input that changes during its own build never leaves an entry of the wrong version."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_support import (
    FROM_HEADER,
    Stall,
    define,
    leftovers,
    outcome,
    retarget,
    wrap_compiler,
    write,
)
from support import cpu, returning

import jitcu

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def after_first_compile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def arrange(command):
        compiler, count = wrap_compiler(
            tmp_path, after=f"[ -e done ] || {{ : > done; {command}; }}"
        )
        monkeypatch.setenv("CXX", compiler)
        return count

    return arrange


def test_source_edited(tmp_path, after_first_compile):
    source = write(tmp_path / "k.cpp", returning(1))
    compiles = after_first_compile("sed -i 's/return 1/return 2/' k.cpp")
    lib = cpu(source)
    assert outcome(lib) == (2, "built")
    assert jitcu.build_info(lib).reason == f"{source} changed during the build"
    assert (outcome(cpu(source)), compiles()) == ((2, "hit"), 2)
    assert cpu(write(source, returning(1))).value() == 1


@pytest.mark.parametrize(
    "edit",
    [
        "cp -p new/value.h inc/value.h",
        "mv new/value.h inc/value.h",
        "rm inc/value.h; mv new first",
        "mkdir first; cp new/value.h first",
        "mv new first",
        "mv inc old; mv new inc",
        "ln -sfn new link",
        "ln -sf ../new/value.h inc/value.h",
    ],
)
def test_header_swapped(tmp_path, cache, after_first_compile, edit):
    define(tmp_path / "inc" / "value.h", 1)
    define(tmp_path / "new" / "value.h", 2)
    retarget(tmp_path / "link", "inc")
    compiles = after_first_compile(edit)
    kwargs = {"extra_include_paths": [tmp_path / "first", tmp_path / "link"]}
    assert outcome(cpu(FROM_HEADER, **kwargs)) == (2, "built")
    assert (outcome(cpu(FROM_HEADER, **kwargs)), compiles()) == ((2, "hit"), 2)
    assert not leftovers(cache)


def test_header_edited_and_restored(tmp_path, monkeypatch):
    header = define(tmp_path / "value.h", 1)
    first = f"[ -e {tmp_path}/done ] ||"
    compiler, _ = wrap_compiler(
        tmp_path,
        before=f"{first} echo '#define VALUE 2' > {header}",
        after=f"{first} echo '#define VALUE 1' > {header}; : > {tmp_path}/done",
    )
    monkeypatch.setenv("CXX", compiler)
    assert outcome(cpu(FROM_HEADER, extra_include_paths=[tmp_path])) == (1, "built")


def test_unrelated_writes_cost_no_second_build(tmp_path, after_first_compile):
    define(tmp_path / "inc" / "value.h", 1)
    compiles = after_first_compile(": > inc/notes.txt; mkdir inc/logs")
    assert (cpu(FROM_HEADER, extra_include_paths=["inc"]).value(), compiles()) == (1, 1)


def test_header_that_never_rests_is_used_but_not_cached(tmp_path, monkeypatch, caplog):
    header, stop = define(tmp_path / "value.h", 1), tmp_path / "stop"
    compiler, compiles = wrap_compiler(tmp_path, after=f"[ -e {stop} ] || echo >> {header}")
    monkeypatch.setenv("CXX", compiler)
    assert (cpu(FROM_HEADER, extra_include_paths=[tmp_path]).value(), compiles()) == (1, 3)
    assert f"Cannot keep track of {header}" in caplog.text
    stop.touch()
    info = jitcu.build_info(cpu(FROM_HEADER, extra_include_paths=[tmp_path]))
    assert (info.cached, info.reason) == (False, "what the last build read is unknown")


def test_file_server_whose_clock_runs_ahead(tmp_path, monkeypatch):
    header, real = define(tmp_path / "value.h", 1), time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() - 60 * 10**9)
    for expected in [(1, "built"), (1, "hit")]:
        assert outcome(cpu(FROM_HEADER, extra_include_paths=[tmp_path])) == expected
    define(header, 2)
    assert cpu(FROM_HEADER, extra_include_paths=[tmp_path]).value() == 2


def test_another_thread_changes_the_working_directory(tmp_path, monkeypatch):
    for value in (1, 2):
        define(tmp_path / str(value) / "inc" / "value.h", value)
    monkeypatch.chdir(tmp_path / "1")
    with Stall(tmp_path) as stall, ThreadPoolExecutor() as pool:
        compiler, _ = wrap_compiler(tmp_path, after=f"cat {stall.header}")
        monkeypatch.setenv("CXX", compiler)
        loading = pool.submit(cpu, FROM_HEADER, extra_cflags=["-Iinc"])
        stall.wait_for_compiler()
        monkeypatch.chdir(tmp_path / "2")
        stall.release()
        assert loading.result().value() == 2
    assert outcome(cpu(FROM_HEADER, extra_cflags=["-Iinc"])) == (2, "hit")
