"""load_kernels on a real GPU."""

import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from kernels import kernels, nvrtc  # noqa: F401
from support import ROOT, run_python

import jitcu
from jitcu_cuda import tensor_map

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("nvrtc")]

FEATURES = ROOT / "tests/helpers/kernels/features.cu"
SET = "__global__ void set(float* x) { x[threadIdx.x] = %d; }"


@pytest.fixture(scope="module", params=["nvrtc", "nvcc"])
def mod(request):
    return kernels(FEATURES, toolchain=request.param)


@pytest.fixture
def hopper():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs sm_90")


def floats(*shape):
    return torch.randn(*shape, device="cuda")


def ints(size):
    return torch.arange(size, dtype=torch.int32, device="cuda")


def test_pointers_views_and_a_grid_function(mod):
    a, b, c = floats(1000), floats(1000), floats(1000)
    version = c._version
    mod.add[lambda c, a, b, n: (n + 255) // 256, 256](c, a, b, 1000)
    assert torch.equal(c, a + b) and c._version > version
    mod.add[0, 256](c[:0], a[:0], b[:0], 0)
    source, to = floats(7, 10)[:, ::2].T, floats(5, 7)
    mod.copy2[5, 7](to, source)
    assert torch.equal(to, source)


def test_a_launch_opens_no_python_frame(mod, torch_fast_path):
    if not torch_fast_path:
        pytest.skip(torch_fast_path.reason)
    a, c, events = floats(4), floats(4), []
    for _ in range(2):  # the first use of a dtype and device takes the general route
        mod.add[1, 4](a, a, a, 4)
    sys.setprofile(lambda frame, event, _: events.append(event))
    mod.add[1, 4](c, a, a, 4)
    sys.setprofile(None)
    assert "call" not in events and torch.equal(c, a + a)


def test_scalars_and_a_struct(mod):
    out = torch.zeros(7, dtype=torch.float64, device="cuda")
    mod.values[1, 1](out, -3, 1.5, struct.pack("i4xd", 7, 0.25), -2.5, 1 << 40, True)
    assert out.tolist() == [-3, 1.5, 7, 0.25, -2.5, 1 << 40, 1]


def test_dynamic_shared_memory_on_top_of_static(mod):
    for size in (48 << 10, 1 << 20, 96 << 10):
        n = size // 4
        x = ints(n)
        if size == 1 << 20:
            with pytest.raises(ValueError, match=r"shared_bytes is 1048576 .* \d+ static"):
                mod.reverse[1, 256, size](x, n)
            continue
        mod.reverse[1, 256, size](x, n)
        assert torch.equal(x, ints(n).flip(0) + 255 - ints(n) % 256)


def test_limits_are_named_and_later_launches_work(mod):
    a, c = floats(4), floats(4)
    for grid, block, limit in [
        (1 << 31, 1, 2147483647),
        ((1, 65536), 1, 65535),
        (1, (64, 32), 1024),
    ]:
        with pytest.raises(ValueError, match=f"limit (is|of) {limit}"):
            mod.add[grid, block](c, a, a, 4)
    mod.add[1, 4](c, a, a, 4)
    assert torch.equal(c, a + a)


def test_a_cooperative_launch(mod):
    out, scratch = ints(16), ints(16) * 0
    mod.across_grid.configure(16, 1, cooperative=True)(out, scratch)
    assert torch.equal(out, ints(16).flip(0))
    with pytest.raises(jitcu.KernelError, match="smaller grid"):
        mod.across_grid.configure(1 << 20, 1, cooperative=True)(ints(1 << 20), ints(1 << 20))


def test_a_cluster(mod, hopper):
    out = ints(8)
    mod.across_cluster.configure(8, 1, cluster=4)(out)
    assert out.tolist() == [1, 2, 3, 0, 5, 6, 7, 4]
    with pytest.raises(ValueError, match="multiple of the cluster"):
        mod.across_cluster.configure(7, 1, cluster=4)(out)


def test_dependent_launches(mod, hopper):
    x, launch = ints(32), mod.dependent.configure(1, 32, pdl=True)
    for _ in range(10):
        launch(x)
    assert torch.equal(x, ints(32) * 1024 + 1023)


def test_a_tma_copy(mod, hopper):
    x, out = floats(20, 128)[:, :96], floats(8, 32)
    mod.tile[1, 1](out, tensor_map(x, (8, 32)), 16, 32)
    assert torch.equal(out[:4], x[16:, 32:64]) and not out[4:].any()


@pytest.mark.parametrize("explicit", [False, True])
def test_the_launch_waits_on_its_stream(mod, explicit):
    a, c, side = floats(32), floats(32), torch.cuda.Stream()
    mod.add[1, 32](c, a, a, 32)  # loading the code may wait for the device
    a.fill_(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)
        a.fill_(4)
        if not explicit:
            mod.add[1, 32](c, a, a, 32)
    if explicit:
        mod.add.configure(1, 32, stream=side)(c, a, a, 32)
    torch.cuda.synchronize()
    assert c.tolist() == [8] * 32


def test_a_first_launch_can_be_captured():
    fresh, x, graph = kernels(SET % 3, name="captured"), floats(4), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fresh.set[1, 4, 64 << 10](x)
    x.zero_()
    graph.replay()
    assert x.tolist() == [3] * 4


def test_a_first_launch_on_a_new_thread():
    fresh, x = kernels(SET % 4, name="threaded"), floats(4)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fresh.set[1, 4], x).result()
    assert x.tolist() == [4] * 4


def test_cupy_arrays(mod):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.arange(64, dtype="float32")
        c = cupy.zeros_like(a)
        mod.add[2, 32](c, a, a, 64)
        assert c.tolist() == list(range(0, 128, 2))


def test_edits_ptx_and_bundles(tmp_path):
    x = floats(1)
    for value in range(4):
        kernels("#include <cuda_fp16.h>\n" + SET % value).set[1, 1](x)
        assert x.item() == value
    as_ptx = kernels(SET % 5, arches="compute_75")
    as_ptx.set[1, 1](x)
    assert x.item() == 5
    jitcu.load_bundle(jitcu.export(kernels(SET % 6), tmp_path / "set.jitcu")).set[1, 1](x)
    assert x.item() == 6


@pytest.mark.parametrize("toolchain", ["nvrtc", "nvcc"])
def test_templates_and_an_unnamed_namespace(toolchain):
    source = "namespace { template <class T, int N> __global__ void put(T* x) { *x = N; } }"
    mod = kernels(source, ["put<float, 7>", "put<int, 9>"], toolchain=toolchain)
    x, i = floats(1), ints(1)
    mod["put<float, 7>"][1, 1](x)
    mod["put<int, 9>"][1, 1](i)
    assert (x.item(), i.item()) == (7, 9)


def test_the_example():
    code = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    assert run_python(code, ROOT / "examples/row_sums.py").endswith("matches torch")


WHICH_SM = """
__device__ int launches;
__global__ void which_sm(int* out) {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  out[blockIdx.x] = sm;
  if (blockIdx.x == 0) ++launches;
  __nanosleep(20000);
}
__global__ void count(int* out) { *out = launches; }
#ifndef __CUDACC_RTC__
extern "C" void run(cudaStream_t stream, int* out) { which_sm<<<4096, 256, 64, stream>>>(out); }
#endif
"""


@pytest.mark.parametrize("loader", ["load_kernels", "load_ops"])
def test_a_launch_stays_in_a_green_context(loader):
    green_contexts = pytest.importorskip("torch.cuda.green_contexts")
    if loader == "load_kernels":
        mod = kernels(WHICH_SM)
        launch = mod.which_sm[4096, 256, 64 << 10]  # more shared memory than the default limit
    else:
        launch = jitcu.load_ops("green", WHICH_SM, backend="cuda").run
    out = ints(4096)
    green = green_contexts.GreenContext.create(num_sms=16, device_id=0)

    def sms_used():
        launch(out)
        return len(set(out.tolist()))

    whole = sms_used()
    green.set_context()
    try:
        inside = sms_used()
        with torch.cuda.stream(torch.cuda.default_stream()):  # which names no context itself
            on_default_stream = sms_used()
    finally:
        green.pop_context()
    assert max(inside, on_default_stream) <= 16 < min(whole, sms_used())
    if loader == "load_kernels":
        mod.count[1, 1](out)
        assert out[0].item() == 4  # both contexts share the device's variables
