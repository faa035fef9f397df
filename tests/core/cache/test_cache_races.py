"""Many processes and threads on one cache, with locks that work and locks that do not."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_support import (
    Stall,
    compilers_in,
    leftovers,
    libraries,
    outcome,
    output_of,
    run_child,
    running_child,
    wait_until,
    wrap_compiler,
)
from support import ROOT, cpu, returning

from jitcu_core._system import locks

pytestmark = pytest.mark.usefixtures("cache")
NO_LOCKS = "import fcntl; fcntl.flock = lambda *args: None\n"
SAY_WHEN_WAITING = """
    import fcntl
    real_flock = fcntl.flock
    def flock(*args):
        try:
            real_flock(*args)
        except BlockingIOError:
            fcntl.flock = real_flock
            print("waiting", flush=True)
            raise
    fcntl.flock = flock
    report(load())
"""


def release_at_once(count, setup, env):
    code = f"{setup}jitcu.load_ops; print(flush=True); input(); report(load())"
    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(running_child(returning(5), code, env=env, stdin=subprocess.PIPE))
            for _ in range(count)
        ]
        for rank in ranks:
            rank.stdout.readline()
        for rank in ranks:
            print(file=rank.stdin, flush=True)
        return sorted(map(output_of, ranks))


def test_sixteen_ranks_compile_once(tmp_path, cache):
    compiler, compiles = wrap_compiler(tmp_path)
    assert release_at_once(16, "", {"CXX": compiler}) == ["5 built", *["5 hit"] * 15]
    assert (compiles(), len(libraries(cache)), leftovers(cache)) == (1, 1, [])


def test_ranks_whose_locks_silently_do_nothing(cache):
    """More of them than one key keeps entries for."""
    assert {line.split()[0] for line in release_at_once(10, NO_LOCKS, {})} == {"5"}
    assert not leftovers(cache)
    assert outcome(cpu(returning(5))) == (5, "hit")


def test_killed_builder_frees_its_waiter(tmp_path, cache):
    with Stall(tmp_path) as stall, running_child(stall.source) as builder:
        stall.wait_for_compiler()
        stall.let_others_pass()
        patient = (
            "    from jitcu_core._system import locks; locks._SILENCE_S = 3600" + SAY_WHEN_WAITING
        )
        with running_child(stall.source, patient) as waiter:
            assert waiter.stdout.readline() == "waiting\n"
            builder.kill()
            assert output_of(waiter) == "7 built"
    assert run_child(stall.source) == "7 hit"
    cpu(returning(1))
    assert not leftovers(cache)


def test_suspended_builder_is_waited_for_only_while_it_shows_life(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_SILENCE_S", 2.5)
    with Stall(tmp_path) as stall, running_child(stall.source) as builder:
        stall.wait_for_compiler()
        stall.let_others_pass()
        with ThreadPoolExecutor() as pool:
            waiter = pool.submit(cpu, stall.source)
            time.sleep(4)
            still_waiting = not waiter.done()
            builder.send_signal(signal.SIGSTOP)
            assert (still_waiting, outcome(waiter.result(60))) == (True, (7, "built"))
        builder.send_signal(signal.SIGCONT)
        stall.release()
        assert output_of(builder).startswith("7")


def test_threads_compile_each_variant_once(tmp_path, cache, monkeypatch):
    compiler, compiles = wrap_compiler(tmp_path)
    monkeypatch.setenv("CXX", compiler)
    barrier, descriptors = threading.Barrier(12), len(os.listdir("/proc/self/fd"))

    def load(value):
        barrier.wait()
        return cpu(returning(value)).value()

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(load, [1, 2, 3] * 4)) == [1, 2, 3] * 4
    assert (compiles(), leftovers(cache)) == (3, [])
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_fork_during_a_build(tmp_path):
    """The child has no share in the parent's job slot, lock or pipes, and leaves its build alone."""
    code = """
        import threading
        from jitcu_core._system import locks
        locks._SILENCE_S = 3600
        builder = threading.Thread(target=lambda: report(load()))
        builder.start()
        input()
        if not (pid := os.fork()):
            report(load(source.replace("return VALUE", "return 8")))
            report(load())
            sys.exit()
        status = os.waitpid(pid, 0)[1]
        builder.join()
        sys.exit(bool(status))
    """
    kwargs = {"env": {"JITCU_JOBS": 1}, "stdin": subprocess.PIPE}
    with Stall(tmp_path) as stall, running_child(stall.source, code, **kwargs) as parent:
        stall.wait_for_compiler()
        stall.let_others_pass()
        print(file=parent.stdin, flush=True)
        assert parent.stdout.readline() == "8 built\n"
        stall.release()
        assert output_of(parent).split()[::2] == ["7", "7"]


def test_forked_child_does_not_keep_a_dead_parents_lock(tmp_path, cache):
    code = """
        import threading
        threading.Thread(target=load).start()
        input()
        if not os.fork():
            print("forked", flush=True)
            sys.stdin.read()
            os._exit(0)
    """
    with (
        Stall(tmp_path) as stall,
        running_child(stall.source, code, stdin=subprocess.PIPE) as parent,
    ):
        stall.wait_for_compiler()
        print(file=parent.stdin, flush=True)
        assert parent.stdout.readline() == "forked\n"
        (lock,) = cache.glob("tmp/*.lock")
        parent.kill()
        parent.wait()
        with locks.file_lock(str(lock)) as free:
            assert free
        wait_until(lambda: not compilers_in(cache))


def test_soak():
    command = [sys.executable, ROOT / "scripts" / "soak.py", "--rounds", "6", "--seed", "1"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    counts = json.loads(finished.stdout)
    assert counts["hits"] + counts["builds"] + counts["kills"] == 6 * 16
    assert counts["kills"] > 0
