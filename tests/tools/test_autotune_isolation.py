"""isolate=True, on the CPU with real faults and endless loops."""

import contextlib
import functools
import importlib.util
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from cache_support import wait_until
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cpu, run_python, start_python

import jitcu
from jitcu import Config, autotune
from jitcu._tuning.isolation import arrays, fork_server, pickling
from jitcu_core._interface import get_registry

SOURCE = """#include <stdlib.h>
#include <stdio.h>
#include <unistd.h>
extern "C" void twice(void*, float* x, int kind) {
  static int late_calls;
  if (kind == 1 || (kind == 2 && ++late_calls > 5)) *(volatile int*)8 = 1;
  for (volatile int n = 0; kind == 3;) n = n + 0;
  if (kind == 4) { fputs("no such tile\\n", stderr); abort(); }
  if (kind == 5) _exit(3);
  if (kind == 6) x[4] = 0;
  if (kind == 7) usleep(3000);
  for (int i = 0; i < 4; ++i) x[i] *= kind == 8 ? 3 : 2;
}"""
GOOD, FAULT, LATE_FAULT, LOOP, ABORT, EXIT, OVERRUN, SLOW, WRONG = range(9)


@pytest.fixture(scope="module", autouse=True)
def shared_cache_and_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JITCU_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
    fork_server.running_server().close()


@pytest.fixture
def isolated(tmp_path):
    return functools.partial(autotune, isolate=True, cache_path=tmp_path / "tuned.json")


def twice(x, *, KIND, edit=""):
    function = cpu(SOURCE + edit, name="twice").twice
    return lambda x: function(x, KIND)


def by_kind(trials):
    return {trial.config.kwargs["KIND"]: trial for trial in trials}


def children(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            found += [int(path.parent.name)] if int(parent) == pid and state != "Z" else []
    return found


def is_alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def workers():
    return children(fork_server.running_server()._process.pid)


def test_the_search_survives_each_way_to_end_a_process(isolated, capsys):
    configs = Config.grid(KIND=[SLOW, LATE_FAULT, FAULT, LOOP, ABORT, EXIT, OVERRUN, WRONG, GOOD])
    tuned = isolated(configs, timeout_s=1, reference=lambda x: x.mul_(2))(twice)
    tuned(x := torch.ones(4))
    assert x.tolist() == [2] * 4 and not workers()
    trials = by_kind(tuned.results(x))
    assert {kind: (t.status, t.message) for kind, t in trials.items() if kind != WRONG} == {
        GOOD: ("timed", ""),
        SLOW: ("dropped", ""),
        FAULT: ("crashed", "It ended its worker with signal 11 (Segmentation fault)."),
        LATE_FAULT: ("crashed", "It ended its worker with signal 11 (Segmentation fault)."),
        LOOP: ("timed out", "A call did not return within 1 s."),
        ABORT: ("crashed", "It ended its worker with signal 6 (Aborted). no such tile"),
        EXIT: ("crashed", "It ended its worker with exit status 3."),
        OVERRUN: ("crashed", "It wrote outside its arrays."),
    }
    assert trials[WRONG].status == "wrong" and "no such tile" in capsys.readouterr().err

    # The causes are stored, and even a search in this process now leaves the culprits alone.
    again = isolated(configs, isolate=False, budget_s=600)(twice)
    later = by_kind(again.results(x))
    assert all(later[kind] == t for kind, t in trials.items() if t.ms is None and kind != WRONG)


def test_arguments_that_crash_every_candidate_do_not_disable_their_key(isolated):
    def work(x, *, KIND):
        return lambda x: x.add_(1) if x.all() else os.abort()

    tuned = isolated(Config.grid(KIND=[0, 1]))(work)
    with pytest.raises(jitcu.JitcuError, match="no candidate works"):
        tuned(torch.zeros(4))
    assert tuned(torch.ones(4)).tolist() == [2] * 4


def test_culprits_are_stored_even_if_no_candidate_works(isolated, monkeypatch):
    configs, x = Config.grid(KIND=[LOOP, FAULT]), torch.ones(4)
    for options in ({"timeout_s": 0.3}, {"isolate": False}):
        with pytest.raises(jitcu.JitcuError, match=r"(?s)no candidate works.*timed out.*crashed"):
            isolated(configs, **options)(twice)(x)
    monkeypatch.setenv("JITCU_TUNE", "0")
    with pytest.raises(ValueError, match="has crashed with this key"):
        isolated(configs)(twice)(x)


def test_a_culprit_is_tried_again_with_other_code_or_another_timeout(isolated, tmp_path):
    def search(timeout_s, edit, budget_s):
        calls = tmp_path / "calls"
        calls.write_text("")

        def work(*, KIND):
            cpu(SOURCE + edit, name="twice")
            return int if KIND == GOOD else lambda: (calls.write_text("ran"), time.sleep(60))

        tuned = isolated(Config.grid(KIND=[GOOD, LOOP]), timeout_s=timeout_s, budget_s=budget_s)
        assert by_kind(tuned(work).results())[LOOP].status == "timed out"
        return bool(calls.read_text())

    assert search(0.3, "", 100) and not search(0.3, "", 101)
    assert search(0.4, "", 102) and search(0.4, "// mended", 103)


def test_a_device_that_is_lost_in_the_worker_is_not_lost_here(isolated):
    def work(*, KIND):
        def break_device():
            get_registry().backend("cpu").synchronize = lambda: {}["an illegal address"]

        return break_device if KIND == FAULT else int

    trials = by_kind(isolated(Config.grid(KIND=[FAULT, GOOD]), backend="cpu")(work).results())
    assert (trials[GOOD].status, trials[FAULT].status) == ("timed", "crashed")
    assert "an illegal address" in trials[FAULT].message
    get_registry().backend("cpu").synchronize()


def test_a_candidate_is_not_blamed_for_a_worker_that_another_damaged(isolated, monkeypatch):
    monkeypatch.setenv("JITCU_JOBS", "1")

    def work(*, KIND):
        if os.environ.get("DAMAGED"):
            os.abort()
        return (lambda: os.environ.update(DAMAGED="1") or time.sleep(0.01)) if KIND else int

    trials = by_kind(isolated(Config.grid(KIND=[OVERRUN, GOOD]), backend="cpu")(work).results())
    assert trials[GOOD].status == "timed"


def test_a_write_through_const_costs_only_that_candidate(isolated, capsys):
    source = """#include <stdio.h>
        #include <string.h>
        extern "C" void honest(void*, const float* x) { static int once = puts("from C"); }
        extern "C" void liar(void*, const float* x) { float* y; memcpy(&y, &x, 8); *y += 1; }"""
    tuned = isolated(Config.grid(KIND=["liar", "honest"]))(lambda x, KIND: cpu(source)[KIND])
    honest, liar = tuned.results(x := np.zeros(1 << 22, "float32"))
    assert (honest.status, liar.message) == ("timed", "It wrote to x, which it takes as const.")
    assert x[0] == 0 and "from C" in capsys.readouterr().out


@pytest.mark.slow
def test_variables_that_were_written_reach_the_worker(isolated):
    source = """__constant__ float gain[1];
        __global__ void scale(float* x) { x[0] *= gain[0]; }"""
    load = functools.partial(jitcu.load_kernels, "gain", source, backend="cpu")
    jitcu.variable(module := load(), "gain").write([3.0])

    @isolated(Config.grid(HELD=[False, True]), reference=lambda x: x.mul_(3))
    def scale(x, *, HELD):
        return lambda x: (module if HELD else load()).scale[1, 1](x)

    assert all(trial.ms for trial in scale.results(torch.ones(1)))


def test_the_server_starts_early_only_if_a_search_is_likely(isolated, monkeypatch, tmp_path):
    def starts(**options):
        started = []
        monkeypatch.setattr(fork_server, "running_server", lambda: started.append(1))
        isolated([Config({})], backend="cpu", **options)(lambda: int)
        return bool(started)

    assert starts() and not starts(isolate=False)
    with monkeypatch.context() as patch:
        patch.setenv("JITCU_TUNE", "0")
        assert not starts()
    isolated([Config({})], backend="cpu", isolate=False)(lambda: int)()
    assert not starts()


def test_a_spare_that_still_runs_the_reference_does_not_disturb_the_timing(isolated, tmp_path):
    def reference(x):
        if os.getpid() != min(children(os.getppid())):
            time.sleep(60)

    def work(x):
        calls = []

        def note(x):
            if calls.append(1) or len(calls) == 3:  # the first that only times it
                (tmp_path / "workers").write_text(str(len(children(os.getppid()))))

        return note

    isolated([Config({})], reference=reference)(work)(torch.ones(1))
    assert (tmp_path / "workers").read_text() == "1"


def test_the_random_state_is_kept(isolated):
    before = torch.get_rng_state()
    isolated(Config.grid(N=[1, 2]), backend="cpu")(lambda N: torch.rand(N).sum).best_config()
    assert torch.equal(torch.get_rng_state(), before)


def test_errors_keep_their_text_and_the_workers_traceback(isolated):
    tuned = isolated([Config({})], backend="cpu")(lambda: lambda: 1 / 0)
    with pytest.raises(jitcu.JitcuError, match="failed, ZeroDivisionError") as raised:
        tuned()
    assert "1 / 0" in str(raised.value.__cause__)
    tuned = isolated([Config({})], backend="cpu", reference=lambda: {}["key"])(lambda: int)
    with pytest.raises(jitcu.JitcuError, match=r"failed before any trial\. KeyError: 'key'"):
        tuned()
    assert not workers()


def test_what_cannot_be_sent_is_named(isolated):
    numbers = (n for n in range(3))
    options = {"source": numbers}
    with pytest.raises(jitcu.JitcuError, match=r"send source in options in <lambda>\(\), a gener"):
        isolated([Config({})], backend="cpu")(lambda: lambda: options)()
    with pytest.raises(jitcu.JitcuError, match=r"send argument 2, a generator.*Create that object"):
        isolated([Config({})], backend="cpu")(lambda a, b: max)(1, numbers)


def test_methods_closures_and_torchs_modes_reach_the_worker(isolated, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    bias = np.arange(3.0)

    @functools.cache
    def scale_of(n):
        return n * scale_of(n - 1) if n else 1

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.lock = torch.nn.Parameter(torch.ones(3)), threading.Lock()
            self.weight.offset = 5

        @isolated(Config.grid(N=[2, 3]), reference=lambda self, x: 6 * x + 6 + x.new_tensor(bias))
        def forward(self, x, *, N):
            assert torch.get_default_dtype() == torch.float64 and torch.backends.cudnn.benchmark
            shift = self.weight + self.weight.offset + torch.from_numpy(bias)
            return lambda x: scale_of(N) * x + shift * torch.is_autocast_enabled("cpu")

    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            layer, x = Layer(), torch.ones(3)
            assert layer(x).tolist() == [12, 13, 14]
            assert [trial.status for trial in layer.forward.results(x)] == ["timed", "wrong"]
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_module_that_the_worker_would_see_differently(isolated, tmp_path, monkeypatch):
    text = f"from support import cpu\nSOURCE = {SOURCE!r}\ndef build(): return cpu(SOURCE, name='twice').twice"
    (tmp_path / "edited_kernels.py").write_text(text)
    spec = importlib.util.spec_from_file_location("edited_kernels", tmp_path / "edited_kernels.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "edited_kernels", module)
    spec.loader.exec_module(module)
    module.SOURCE += "// mended"

    def search(version):
        tuned = isolated([Config({})], version=version)(lambda x, kind: module.build())
        return tuned.results(torch.ones(4), GOOD)[0].status

    assert search(1) == "timed"  # no import finds it, so it goes by value
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(jitcu.JitcuError, match="built other code than this process"):
        search(2)


def test_a_server_that_has_ended_is_replaced_and_a_bad_python_is_named(isolated, monkeypatch):
    fork_server.running_server()._process.kill()
    monkeypatch.setattr(sys, "executable", "/bin/false")
    with pytest.raises(jitcu.JitcuError, match=r"Cannot start a worker.*/bin/false"):
        isolated([Config({})], backend="cpu")(lambda: int)()


def copied(values):
    pickled = pickling.dumps("f", dict(enumerate(values)))
    with tempfile.TemporaryFile(buffering=0) as file:
        copies = arrays.Copies(arrays.write(pickled.memories, file), file.fileno())
    return pickling.loads(pickled.data, copies.memories)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.slices(24), st.booleans()), min_size=1, max_size=4))
def test_copies_overlap_and_align_as_their_originals_do(cuts):
    def views(base):
        tensors = [torch.from_numpy(base)[cut] if (cut.step or 1) > 0 else None for cut, _ in cuts]
        return [
            t if as_torch and t is not None else base[cut]
            for (cut, as_torch), t in zip(cuts, tensors, strict=True)
        ]

    originals = views(np.arange(24.0))
    copies = copied(originals)
    for arrays_ in (originals, copies):
        for number, array in enumerate(arrays_):
            array *= number + 2
    for original, copy in zip(originals, copies, strict=True):
        assert type(copy) is type(original) and copy.tolist() == original.tolist()
        if len(original):
            a, b = np.asarray(original), np.asarray(copy)
            assert a.strides == b.strides and not np.shares_memory(a, b)
            assert a.ctypes.data % 4096 == b.ctypes.data % 4096


def test_unusual_arrays_are_copied_faithfully():
    frozen = np.arange(4, dtype=">i2")
    frozen.flags.writeable = False
    odd = torch.frombuffer(bytearray(range(17)), dtype=torch.int32, offset=1)
    tensors = [
        odd,
        torch.ones(3, 1, dtype=torch.bfloat16).expand(3, 5),
        torch.tensor([1 + 2j]).conj(),
        torch.tensor([1 + 2j]).conj().imag,
        torch.ones(2, requires_grad=True) * 2,
        torch.tensor(7),
        torch.empty(0, 3),
    ]
    masked = np.ma.array([1, 2], mask=[0, 1])
    *copies, sparse, again, same, numpy, hidden = copied(
        [*tensors, torch.eye(2).to_sparse(), odd, odd, frozen, masked]
    )
    for original, copy in zip(tensors, copies, strict=True):
        assert torch.equal(original, copy) and original.stride() == copy.stride()
        assert (original.dtype, original.requires_grad) == (copy.dtype, copy.requires_grad)
    assert again is same and again.data_ptr() % 4 == odd.data_ptr() % 4
    assert sparse.to_dense().trace() == 2 and hidden.tolist() == [1, None]
    assert (numpy.tolist(), numpy.dtype, numpy.flags.writeable) == ([0, 1, 2, 3], ">i2", False)


def test_a_small_view_does_not_take_its_whole_buffer_along():
    [memory] = pickling.dumps("f", {"x": torch.empty(1 << 26)[1 << 25 :][:4]}).memories
    assert len(memory.data) < 9 << 20


SCRIPT = """
import functools, os, sys, time, numpy, jitcu
print("the script runs", flush=True)

@functools.cache
def step(n):
    return n

@jitcu.autotune(jitcu.Config.grid(N=[1, 2]), isolate=True, reference=lambda x: x + 2)
def add(x, *, N):
    return lambda x: x + step(N)

@jitcu.autotune([jitcu.Config({})], isolate=True, backend="cpu")
def hang():
    return lambda: (print(os.getppid(), os.getpid()), time.sleep(600))

print(add(numpy.zeros(1)), flush=True)
try:
    hang()
except KeyboardInterrupt:
    print("interrupted", flush=True)
    if not os.fork():  # a child that lives on must not keep the workers alive
        os.close(1), os.close(2), os.read(0, 1), os._exit(0)
hang()
"""


@pytest.mark.slow
def test_a_script_needs_no_guard_and_no_worker_outlives_it(tmp_path, cache):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    code = "import os, sys; os.execv(sys.executable, [sys.executable, '-u', sys.argv[1]])"
    with start_python(code, script, stdin=-1) as child:
        try:
            assert [child.stdout.readline() for _ in range(2)] == ["the script runs\n", "[2.]\n"]
            server, worker = map(int, child.stdout.readline().split())
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == "interrupted\n" and not is_alive(worker)
            assert child.stdout.readline().split()[0] == str(server)
            processes = children(server)
            assert len(processes) == 2
        finally:
            child.kill()
        wait_until(lambda: not any(map(is_alive, [server, *processes])))


@pytest.mark.slow
def test_a_notebook_cell_and_a_module_that_tunes_as_it_is_imported(tmp_path, cache):
    (tmp_path / "eager.py").write_text(SCRIPT.partition("try:")[0])
    cell = """
import inspect, numpy, jitcu
class Tile:
    def size(self): return 2
@jitcu.autotune(jitcu.Config.grid(N=[1, 2]), isolate=True, reference=lambda x: x * 2)
def scale(x, *, N):
    assert "return 2" in inspect.getsource(Tile.size)
    return lambda x: x * N * Tile().size()
print([trial.status for trial in scale.results(numpy.ones(2))])"""
    code = """
        import sys, eager
        from IPython.core.interactiveshell import InteractiveShell
        InteractiveShell.instance().run_cell(sys.argv[1]).raise_error()"""
    lines = run_python(code, cell, cwd=tmp_path, env={"IPYTHONDIR": tmp_path}).splitlines()
    assert lines == ["the script runs", "[2.]", "['timed', 'wrong']"]
