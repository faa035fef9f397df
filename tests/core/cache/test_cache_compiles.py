"""Compilers end with the load that wants them, and stay within the limits on time and jobs."""

import itertools
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_support import (
    Stall,
    compilers_in,
    leftovers,
    libraries,
    outcome,
    output_of,
    running_child,
    wait_until,
    wrap_compiler,
)
from support import ARCHES, cpu, returning, write_script

import jitcu
from jitcu_core import Step, run_probe
from jitcu_core._process.runner import run_steps

pytestmark = pytest.mark.usefixtures("cache")
# A test run in the background inherits an ignored SIGINT.
AT_A_TERMINAL = (
    "import signal, threading; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
)
BUILDS = {
    "main": "load()",
    "thread": "thread = threading.Thread(target=load); thread.start(); threading.Event().wait()",
    "daemon": "threading.Thread(target=load, daemon=True).start(); threading.Event().wait()",
    "pool": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "with ThreadPoolExecutor() as pool: [f.result() for f in [pool.submit(load) for _ in 'ab']]"
    ),
    "nvcc": f"jitcu.load_ops('ops', source, backend='cuda', arches={ARCHES})",
}


@pytest.mark.parametrize(
    ("where", "number"),
    [
        *((where, signal.SIGINT) for where in ("main", "daemon", "thread", "pool")),
        *((where, n) for where in ("main", "thread") for n in (signal.SIGTERM, signal.SIGKILL)),
        pytest.param("nvcc", signal.SIGKILL, marks=pytest.mark.nvcc),
    ],
)
def test_signal_leaves_no_compiler_running(tmp_path, cache, where, number):
    code = AT_A_TERMINAL + BUILDS[where]
    with (
        Stall(tmp_path) as stall,
        running_child(stall.source, code, start_new_session=True) as child,
    ):
        stall.wait_for_compiler()
        assert any(b"cc1plus" in line for line in compilers_in(cache))
        # A terminal signals the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(child.pid, number)
        assert child.wait(60) == -number
        wait_until(lambda: not compilers_in(cache))
    if (
        number != signal.SIGINT or where == "daemon"
    ):  # no chance to clean up, so the next build does
        cpu(returning(1))
    assert not leftovers(cache)


def test_load_works_after_a_caught_ctrl_c(tmp_path, cache):
    code = "try: load()\nexcept KeyboardInterrupt: print(flush=True); input()\nreport(load())"
    kwargs = {"env": {"JITCU_JOBS": 1}, "stdin": subprocess.PIPE}
    with (
        Stall(tmp_path) as stall,
        running_child(stall.source, AT_A_TERMINAL + code, **kwargs) as child,
    ):
        stall.wait_for_compiler()
        child.send_signal(signal.SIGINT)
        child.stdout.readline()
        wait_until(lambda: not compilers_in(cache))
        stall.let_others_pass()
        print(file=child.stdin, flush=True)
        assert output_of(child) == "7 built"


def test_program_that_handles_sigint_keeps_its_build(tmp_path):
    code = """
        import signal, threading
        signal.signal(signal.SIGINT, lambda *args: print("handled", flush=True))
        thread = threading.Thread(target=lambda: report(load()))
        thread.start()
        while thread.is_alive():
            thread.join(0.05)
    """
    with (
        Stall(tmp_path) as stall,
        running_child(stall.source, code, start_new_session=True) as child,
    ):
        stall.wait_for_compiler()
        os.killpg(child.pid, signal.SIGINT)
        assert child.stdout.readline() == "handled\n"
        stall.release()
        assert output_of(child) == "7 built"


def test_time_limit(tmp_path, cache, monkeypatch):
    with Stall(tmp_path) as stall, monkeypatch.context() as patch:
        patch.setenv("JITCU_BUILD_TIMEOUT", "2")
        with pytest.raises(
            jitcu.CompilationError, match=r"limit of 2 s.\nFix: .*JITCU_BUILD_TIMEOUT"
        ):
            cpu(stall.source)
        wait_until(lambda: not compilers_in(cache))
        assert (leftovers(cache), libraries(cache)) == ([], [])
    assert outcome(cpu(stall.source)) == (7, "built")


def test_job_limit_covers_every_run_of_the_compiler(tmp_path, monkeypatch):
    log = tmp_path / "log"
    script = f'echo 1 >> {log}; sleep 0.05; g++ "$@"; status=$?; echo -1 >> {log}; exit $status'
    monkeypatch.setenv("CXX", str(write_script(tmp_path / "c++", script)))
    monkeypatch.setenv("JITCU_JOBS", "2")

    def load(value):
        return cpu([returning(value), "int a;", "int b;"]).value()

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(load, range(5))) == list(range(5))
    assert max(itertools.accumulate(map(int, log.read_text().split()))) == 2


def test_step_in_the_process_may_probe_with_the_only_slot(monkeypatch):
    monkeypatch.setenv("JITCU_JOBS", "1")
    step = Step(("listing",), action=lambda: run_probe(["echo", "probed"]))
    assert [result.output for result in run_steps([step], counted=True)] == ["probed\n"]


@pytest.mark.parametrize("victim", ["driver", "cc1plus"])
def test_killed_compiler_is_reported_and_tried_again(tmp_path, cache, monkeypatch, victim):
    suicide = write_script(tmp_path / "die", "kill -KILL $$")
    death = {"driver": 'g++ "$@" & kill -KILL $$', "cc1plus": f'exec g++ -wrapper {suicide} "$@"'}
    compiler, compiles = wrap_compiler(
        tmp_path, f"[ -f {tmp_path}/stall.h ] || {{ {death[victim]}; }}"
    )
    monkeypatch.setenv("CXX", compiler)
    with Stall(tmp_path) as stall:
        with pytest.raises(
            jitcu.CompilationError, match=r"probably .* out of memory.\nFix: .*JITCU_JOBS"
        ):
            cpu(stall.source)
        wait_until(lambda: not compilers_in(cache))
        assert compiles() == 1
    assert outcome(cpu(stall.source)) == (7, "built")


def test_killed_probe_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", str(write_script(tmp_path / "c++", "kill -KILL $$")))
    with pytest.raises(jitcu.ToolchainNotFoundError, match=r"probably .* out of memory"):
        cpu(returning(1))


def test_server_that_a_wrapper_starts_does_not_hold_up_the_load(tmp_path, monkeypatch):
    with Stall(tmp_path) as stall:
        compiler, _ = wrap_compiler(tmp_path, f"setsid cat {stall.header} &")
        monkeypatch.setenv("CXX", compiler)
        monkeypatch.setenv("JITCU_BUILD_TIMEOUT", "30")
        assert cpu(returning(1)).value() == 1
        stall.wait_for_compiler()


def test_long_output_arrives_whole():
    assert run_probe(["seq", "100000"]).split() == [str(n + 1) for n in range(100000)]
