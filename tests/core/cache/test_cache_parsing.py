"""The settings and the compilers' listings that the cache reads."""

import contextlib
import re

import pytest
from cache_support import libraries, write
from hypothesis import given
from hypothesis import strategies as st
from support import cpu, returning

from jitcu_core._build.hidden_inputs import with_response_files
from jitcu_core._interface.compiler_log import read_depfile
from jitcu_core._system import machine, settings


@given(st.integers(0, 4095), st.integers(0, 4), st.sampled_from(["", "B", "iB"]), st.booleans())
def test_sizes(number, power, tail, lower):
    text = f"{number} {' KMGT'[power]}{tail if power else ''}"
    assert settings.parse_size(text.lower() if lower else text, "size") == number * 1024**power


@given(st.text("0123456789.-+eKMGiB ٣") | st.just("9" * 400))
def test_any_size_is_read_or_refused(text):
    with contextlib.suppress(ValueError):
        assert settings.parse_size(text, "size") >= 0


@pytest.mark.parametrize("variable", ["JITCU_CACHE_MAX_SIZE", "JITCU_JOBS", "JITCU_BUILD_TIMEOUT"])
@pytest.mark.parametrize("value", ["-1", "lots"])
def test_bad_setting_is_refused_before_a_build(cache, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=f"{variable} must be .* not '{value}'"):
        cpu(returning(1))
    assert not libraries(cache)


@pytest.mark.parametrize(
    ("files", "jobs"),
    [
        ({}, 64),
        ({"meminfo": f"MemFree: 1 kB\nMemAvailable:   {20 << 20} kB"}, 10),
        ({"job/step/memory.max": "max", "job/step/cpu.max": "max 100000"}, 64),
        ({"memory.max": 8 << 30}, 4),
        ({"memory.max": 1000}, 1),
        ({"job/memory.max": 16 << 30, "job/memory.stat": f"anon {4 << 30}\nfile {9 << 30}"}, 6),
        ({"job/cpu.max": "250000 100000", "job/step/cpu.max": "800000 100000"}, 3),
        ({"cpu/old/cpu.cfs_quota_us": 500000, "cpu/old/cpu.cfs_period_us": 100000}, 5),
        ({"cpu/old/cpu.cfs_quota_us": -1, "cpu/old/cpu.cfs_period_us": 100000}, 64),
        (
            {
                "memory/old/memory.limit_in_bytes": 16 << 30,
                "memory/old/memory.stat": f"shmem {2 << 30}\ntotal_rss 0\ntotal_shmem {2 << 30}",
            },
            7,
        ),
    ],
)
def test_default_jobs_fit_the_cores_and_memory_at_hand(files, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr("os.sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 1 << 28}.get)
    groups = write(tmp_path / "groups", "4:memory:/old\n1:cpu,cpuacct:/old\n0::/job/step\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", str(groups))
    monkeypatch.setattr(machine, "_GROUPS", str(tmp_path))
    monkeypatch.setattr(machine, "_MEMORY_INFO", str(tmp_path / "meminfo"))
    monkeypatch.setattr(settings, "_default_jobs", settings._default_jobs.__wrapped__)
    for name, value in files.items():
        write(tmp_path / name, f"{value}\n")
    assert settings.max_jobs() == jobs


@given(
    st.lists(st.text("ab/. \t#$:é核", min_size=1)), st.sampled_from([" ", " \\\n  "]), st.booleans()
)
def test_depfile_round_trip(paths, gap, phony):
    words = [re.sub(r"[ \t#]", r"\\\g<0>", path).replace("$", "$$") for path in paths]
    text = gap.join(["my\\ unit.o:", *words]) + "\n" + "".join(f"{w}:\n" for w in words) * phony
    assert read_depfile(text) == paths


def test_response_file_that_names_itself(tmp_path):
    path = write(tmp_path / "flags", f"-O1 @{tmp_path}/flags 'unclosed")
    assert with_response_files([f"@{path}"]) == [f"@{path}", "-O1", f"@{path}", "'unclosed"]
