"""The cache stays within its size, and pruning harms nobody."""

import fcntl
import os
import shutil
import time

import pytest
from cache_support import (
    FROM_HEADER,
    Stall,
    define,
    leftovers,
    libraries,
    outcome,
    output_of,
    running_child,
    wrap_compiler,
    write,
)
from support import cpu, returning

import jitcu
from jitcu_core._cache import eviction

pytestmark = pytest.mark.usefixtures("cache")


def size_of(cache):
    return sum(path.stat().st_size for path in cache.glob("cached_ops/*/*/**/*") if path.is_file())


def no_locks(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *args: None)


def test_prune_drops_the_least_recently_used_and_nothing_else(cache):
    libs = [cpu(returning(value), name=f"k{value % 2}") for value in range(4)]
    cpu(returning(0), name="k0")
    names = ["notes", "tmp/notes.lock", "cached_ops/notes", "cached_ops/k1/notes"]
    strangers = [write(cache / name, "mine") for name in names]
    limit = size_of(cache) * 5 // 8
    assert len(eviction.prune(str(cache), limit)) == 2
    assert [lib.lib_path.exists() for lib in libs] == [True, False, False, True]
    assert size_of(cache) <= limit
    assert [lib.value() for lib in libs] == [0, 1, 2, 3]
    eviction.prune(str(cache), 0)
    assert (libraries(cache), [path.read_text() for path in strangers]) == ([], ["mine"] * 4)
    assert outcome(cpu(returning(1), name="k1")) == (1, "built")


def test_builds_evict_by_themselves(cache, monkeypatch):
    favourite = cpu(returning(0))
    limit = size_of(cache) * 7 // 2
    monkeypatch.setenv("JITCU_CACHE_MAX_SIZE", str(limit))
    for value in range(1, 7):
        assert cpu(returning(value)).lib_path.exists()
        assert outcome(cpu(returning(0))) == (0, "hit")
        assert size_of(cache) <= limit
    assert favourite.lib_path.exists() and len(libraries(cache)) > 1


@pytest.mark.parametrize("locks", [True, False])
def test_limit_below_one_entry_keeps_only_the_latest(cache, monkeypatch, locks):
    monkeypatch.setenv("JITCU_CACHE_MAX_SIZE", "1K")
    if not locks:
        no_locks(monkeypatch)
    for value in (1, 2):
        lib = cpu(returning(value))
        assert (lib.value(), libraries(cache)) == (value, [lib.lib_path])


def test_failed_builds_count_too(cache, monkeypatch):
    monkeypatch.setenv("JITCU_CACHE_MAX_SIZE", "25K")
    for number in range(5):
        with pytest.raises(jitcu.CompilationError):
            cpu(f"#include <absent{number}.h>\n" + " " * 10_000)
        assert size_of(cache) <= 25 * 1024


def test_one_key_keeps_eight_versions_of_its_headers(tmp_path, cache):
    for value in range(10):
        define(tmp_path / "value.h", value)
        assert cpu(FROM_HEADER, extra_include_paths=[tmp_path]).value() == value
    assert len(libraries(cache)) == 8


def test_ledger_stays_short_and_right(cache):
    cpu(returning(1))
    for _ in range(1000):
        eviction.account_for(str(cache), 10)
    ledger = cache / "cached_ops" / ".sizes"
    sizes = list(map(int, ledger.read_text().split()))
    assert len(sizes) < 300 and sum(sizes) == size_of(cache) + 10_000
    ledger.write_bytes(b"\xff\0garbled")
    assert cpu(returning(2)).value() == 2
    assert int(ledger.read_text()) == size_of(cache)


@pytest.mark.parametrize("locks", [True, False])
def test_clearing_while_another_process_builds_and_calls(cache, monkeypatch, locks):
    code = "libs = [load(defines={'VALUE': n // 2}) for n in range(12)]\n"
    code += "print(*(lib.value() for lib in libs))"
    if not locks:
        no_locks(monkeypatch)
    removed = 0
    with running_child(returning("VALUE"), code) as child:
        while child.poll() is None:
            removed += len(eviction.prune(str(cache), 0))
            time.sleep(0.005)
        assert output_of(child).split() == [str(n // 2) for n in range(12)]
    assert removed >= 5 and not leftovers(cache)


def test_prune_passes_over_a_build_where_locks_do_nothing(tmp_path, cache, monkeypatch):
    no_locks(monkeypatch)
    with Stall(tmp_path) as stall, running_child(stall.source) as child:
        stall.wait_for_compiler()
        assert eviction.prune(str(cache), 0) == []
        stall.release()
        assert output_of(child) == "7 built"


def test_source_text_pruned_under_the_compiler(tmp_path, cache, monkeypatch):
    once = f"[ -e {tmp_path}/done ] || {{ : > {tmp_path}/done; rm -r {cache}/cached_ops/ops; }}"
    monkeypatch.setenv("CXX", wrap_compiler(tmp_path, once)[0])
    assert outcome(cpu(returning(1))) == (1, "built")


def test_cache_removed_by_hand_between_loads(cache):
    first = cpu(returning(1))
    shutil.rmtree(cache)
    assert (outcome(cpu(returning(1))), first.value()) == ((1, "built"), 1)


def test_another_hosts_folder_is_swept_only_once_it_is_old(cache):
    cpu(returning(1))
    old, new = (write(cache / "tmp" / f"00000000-1-{n * 24}" / "k.o", "").parent for n in "ab")
    os.utime(old, (0, time.time() - 25 * 3600))
    cpu(returning(2))
    assert leftovers(cache) == [new]
