"""Measuring and tuning on a GPU. The first tests need only a mock of its driver."""

import contextlib
import ctypes
import json
import subprocess
import sys
import threading

import pytest
import torch
from kernels import kernels, nvrtc  # noqa: F401
from optional import need
from support import cuda, run_python

import jitcu
from jitcu.benchmark import compare, measure
from jitcu_cuda.device import driver, timing

DRIVER = """
#include <cuda.h>
extern "C" {
int capturing, nodes, spoilt, graphs;
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  if (long(stream) != 1L << 40 || mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) return CUDA_ERROR_INVALID_VALUE;
  capturing = 1, nodes = spoilt = 0;
  return CUDA_SUCCESS;
}
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  capturing = 0, graphs += !spoilt, *graph = spoilt ? nullptr : CUgraph(1L << 41);
  return spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode*, size_t* count) { *count = nodes; return CUresult(long(graph) != 1L << 41); }
CUresult cuGraphDestroy(CUgraph) { --graphs; return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int index) { *device = index; return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute what, CUdevice) {
  *value = what == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE ? 2619000 : what == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH ? 5120
         : what == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE ? 50 << 20 : 0;
  return CUDA_SUCCESS;
}
}
"""
BUMP = """
__global__ void bump(float* y, const float* x, int n) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) y[i] += x[i];
}"""


@pytest.fixture
def mock(nvrtc, tmp_path, monkeypatch):  # noqa: F811
    includes = [f"-I{path}" for path in nvrtc.identity]
    command = [need("g++"), "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "driver.so"]
    subprocess.run([*command, *includes], input=DRIVER, text=True, check=True)
    library = ctypes.CDLL(tmp_path / "driver.so")
    monkeypatch.setattr(driver, "function", lambda name: getattr(library, name))
    monkeypatch.setattr(driver, "attribute", driver.attribute.__wrapped__)
    return lambda name: ctypes.c_int.in_dll(library, name)


def test_a_rehearsal_always_ends_its_capture_and_says_what_was_wrong(mock):
    def setting(name):
        return lambda: setattr(mock(name), "value", 1)

    timing.rehearse(setting("nodes"), 1 << 40)
    for function, why in (
        (int, "no work on the current stream"),
        (setting("spoilt"), "901|INVALIDATED"),
        (lambda: 1 / 0, "division by zero"),
    ):
        with pytest.raises(jitcu.JitcuError, match=why):
            timing.rehearse(function, 1 << 40)
        assert (mock("capturing").value, mock("graphs").value) == (0, 0)


def test_an_h100s_attributes_give_its_published_bandwidth(mock, monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "H100")
    device = timing.describe_device()
    assert (device.cache_bytes, device.bytes_per_second) == (50 << 20, pytest.approx(3.35e12, 1e-3))


@pytest.fixture
def torch_calls(monkeypatch):
    """Lists what a capture asks of torch.cuda."""
    calls = []

    class Graph:
        def capture_begin(self, capture_error_mode):
            calls.append("begin")

        def capture_end(self):
            calls.append("end")

        def replay(self):
            calls.append("replay")

    for name in ("synchronize", "empty_cache", "current_device"):
        monkeypatch.setattr(torch.cuda, name, lambda name=name: calls.append(name))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(timing, "_side_stream", lambda _: type("Stream", (), {"cuda_stream": 0}))
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(timing, "_graphs", type(timing._graphs)())
    monkeypatch.setattr(timing, "rehearse", lambda function, handle: None)
    return calls


def test_dead_graphs_memory_is_given_back_but_never_under_a_live_one(torch_calls):
    replays = [timing.capture(int, 1) for _ in range(2)]
    assert torch_calls.count("empty_cache") == 1
    replays.clear()
    timing.capture(int, 1)
    assert torch_calls.count("empty_cache") == 2


def test_a_graph_that_runs_out_of_memory_is_done_without(torch_calls):
    def allocates():
        if "begin" in torch_calls:
            raise torch.cuda.OutOfMemoryError

    with pytest.raises(jitcu.JitcuError, match="no memory"):
        timing.capture(allocates, 3)
    assert torch_calls[-1] == "end"


def test_another_thread_waits_for_the_device_only_after_a_capture(torch_calls):
    other = threading.Thread(target=jitcu._backends.get_registry().backend("cuda").synchronize)
    timing.capture(lambda: "begin" in torch_calls and (other.start(), other.join(0.2)), 1)
    other.join()
    assert torch_calls[-3:] == ["begin", "end", "synchronize"]


def bumping(**kwargs):
    @jitcu.autotune(jitcu.Config.grid(BLOCK=[32, 128, 512, 2048]), **kwargs)
    def bump(y, x, n, *, BLOCK):
        return kernels(BUMP, defines={"BLOCK": BLOCK}).bump[-(-n // BLOCK), BLOCK]

    return bump


@pytest.mark.gpu
@pytest.mark.parametrize("cold", [False, True])
def test_launches_are_replayed_from_a_graph(cold):
    y, x = torch.zeros(1 << 16, device="cuda"), torch.ones(1 << 16, device="cuda")
    fns = {
        "ours": kernels(BUMP, defines={"BLOCK": 256}).bump[256, 256],
        "torch": lambda y, x, n: y.add_(x * 1),
    }
    results = compare(fns, (y, x, len(x)), reference="torch", cold=cold, bytes=3 * x.nbytes)
    assert [(r.backend, r.method) for r in results.values()] == [("cuda", "graph replay")] * 2
    assert not y.any()


@pytest.mark.gpu
def test_what_cannot_be_captured_is_timed_and_leaves_torch_usable():
    x = torch.ones(1 << 16, device="cuda")
    off_stream = cuda('__global__ void k() {}\nextern "C" void f(void*) { k<<<1, 1>>>(); }').f
    for fn in (lambda: x.sum().item(), torch.cuda.synchronize, x.clone().normal_, off_stream, int):
        assert measure(fn, seconds=0).method.startswith("direct calls (no graph: ")
        assert torch.randn(1000, device="cuda").std().item() == pytest.approx(1, abs=0.2)
        torch.cuda.empty_cache()
    assert measure(x.neg, seconds=0).method == "graph replay"


@pytest.mark.gpu
def test_measuring_what_allocates_does_not_pile_up_memory():
    x, reserved = torch.ones(1 << 24, device="cuda"), []
    for _ in range(8):
        assert measure(x.neg, seconds=0).method == "graph replay"
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= reserved[0] + 2 * x.nbytes


@pytest.mark.gpu
@pytest.mark.parametrize("is_managed", [False, True])
def test_cupy_is_captured_and_tuned(cache, is_managed):
    cupy = pytest.importorskip("cupy")
    allocate = cupy.cuda.malloc_managed if is_managed else cupy.cuda.alloc
    y, x = (cupy.ndarray(4096, "float32", allocate(4 * 4096)) for _ in range(2))
    y[:], x[:] = 0, 1
    assert measure(cupy.add, (x, y[::-1], y), seconds=0).method == "graph replay"
    bumping()(y, x, 4096)
    assert y.tolist() == [1] * 4096


@pytest.mark.gpu
def test_tuning_is_refused_in_a_capture_and_after_a_warm_up_replays(cache):
    bump = bumping(reference=lambda y, x, n: y.add_(x))
    y, x = torch.zeros(5000, device="cuda"), torch.ones(5000, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.neg()
        with pytest.raises(jitcu.JitcuError, match="Warm it up"):
            bump(y, x, 5000)
    assert not (cache / "tuning").exists()
    bump(y, x, 5000)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        bump(y, x, 5000)
    x.fill_(10)
    graph.replay()
    assert y.tolist() == [11] * 5000
    last = bump.results(y, x, 5000)[-1]
    assert (last.config.kwargs["BLOCK"], last.status) == (2048, "failed")


@pytest.mark.gpu
def test_a_dynamic_candidate_serves_new_lengths_also_in_a_capture(cache, monkeypatch):
    source = """__global__ void twice(float* y, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] *= 2;
    }"""
    built = []

    @jitcu.autotune(jitcu.Config.grid(BLOCK=[64, 256]), key=[jitcu.bucket("n")], dynamic=True)
    def twice(y, n, *, BLOCK):
        built.append(BLOCK)
        kernel = jitcu.load_kernels("twice", source, backend="cuda").twice
        return kernel[lambda y, n: -(-n // BLOCK), BLOCK]

    y = torch.ones(9000, device="cuda")
    twice(y[:4500], 4500)
    monkeypatch.setenv("JITCU_TUNE", "0")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        twice(y[:8000], 8000)
        assert len(built) == 2
        twice(y, 9000)  # a new key, for which the winner stands in
    graph.replay()
    assert y.tolist() == [8] * 4500 + [4] * 3500 + [2] * 1000
    assert built[2:] == [twice.best_config(y[:4500], 4500).kwargs["BLOCK"]]


@pytest.mark.gpu
def test_triton_candidates_are_tuned(cache):
    triton = pytest.importorskip("triton")
    global tl  # Triton looks names up there
    import triton.language as tl

    @triton.jit
    def add_one(x, BLOCK: tl.constexpr):
        at = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(at, tl.load(at) + 1)

    @jitcu.autotune(jitcu.Config.grid(BLOCK=[64, 1024]), version=1)
    def tuned(x, *, BLOCK):
        return lambda x: add_one[(len(x) // BLOCK,)](x, BLOCK)

    x = torch.zeros(1 << 16, device="cuda")
    tuned(x)
    assert (x == 1).all() and all(trial.ms for trial in tuned.results(x))


@pytest.mark.gpu
def test_a_candidate_that_poisons_the_context_is_skipped_on_the_next_run(cache):
    code = """
        import json, torch, jitcu

        @jitcu.autotune(jitcu.Config.grid(AT=[1 << 44, 0]))
        def put(x, *, AT):
            source = "__global__ void put(float* x) { x[AT] = 7; }"
            return jitcu.load_kernels("put", source, backend="cuda", defines={"AT": AT}).put[1, 1]

        x = torch.zeros(1, device="cuda")
        try:
            put(x)
            print(json.dumps([x.item(), [trial.status for trial in put.results(x)]]))
        except jitcu.KernelError as error:
            print(error)
    """
    assert f"AT={1 << 44} crashed the device" in run_python(code)
    assert json.loads(run_python(code)) == [7, ["timed", "crashed"]]
