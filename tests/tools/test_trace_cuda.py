"""Both tracers in CUDA kernels: their machine code, and on a GPU their results."""

import itertools
import re
from collections import Counter

import pytest
import timeline as example
import torch
from kernels import kernels, nvrtc  # noqa: F401
from support import cuda
from timelines import AWKWARD, ON, read_chrome, spans_of

import jitcu
from jitcu.profiler import TraceSession, export_to_perfetto_trace
from jitcu_core._interface import get_registry

pytestmark = pytest.mark.usefixtures("nvrtc")
both = pytest.mark.parametrize("toolchain", ["nvrtc", pytest.param("nvcc", marks=pytest.mark.nvcc)])

LITERALS = ['"{}"'.format("".join(f"\\{byte:03o}" for byte in name.encode())) for name in AWKWARD]
KERNELS = r"""
#include <jitcu/trace.h>

__device__ __noinline__ void halve(float* x, jc::Tracer& tracer) {
  JITCU_TRACE_SCOPE(tracer, "halve");
  *x /= 2;
}

inline __device__ unsigned long long timer() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Threads past n leave early, and odd lanes take one more scope than the first.
__global__ void ragged(jc::TraceBuffer* trace, float* x, int n) {
  jc::Tracer tracer(trace);
  const int threads = blockDim.x * blockDim.y;
  const int i = (blockIdx.y * gridDim.x + blockIdx.x) * threads + threadIdx.y * blockDim.x + threadIdx.x;
  if (i >= n) return;
  JITCU_TRACE_SCOPE(tracer, "all");
  if (i % 2) { JITCU_TRACE_SCOPE(tracer, "odd"); x[i] += 0; }
  halve(x + i, tracer);
}

__global__ void steps(jc::TraceBuffer* trace, int count) {
  extern __shared__ jc::TraceRings<64> rings[];
  jc::Tracer tracer(trace, rings[0]);
  for (int i = 0; i < count; ++i) { JITCU_TRACE_SCOPE(tracer, "step"); }
  tracer.instant("almost");
  tracer.instant("done");
}

// Block b waits for (b + 1) * ns, counted from when block 0 began.
__global__ void stairs(jc::TraceBuffer* trace, unsigned long long* began, long long ns) {
  jc::Tracer tracer(trace);
  if (blockIdx.x == 0) atomicExch(began, timer());
  unsigned long long from;
  while (!(from = atomicAdd(began, 0))) {}
  while (timer() < from + (blockIdx.x + 1) * ns) {}
  JITCU_TRACE_SCOPE(tracer, "wait");
  while (timer() < from + (blockIdx.x + 2) * ns) {}
}

static_assert(sizeof(jc::TraceRings<32>) == 1024 && sizeof(jc::TraceRings<64>) == 2048);

__global__ void two_tracers(jc::TraceBuffer* trace) {
  jc::Tracer outer(trace);
  JITCU_TRACE_SCOPE(outer, "outer");
  jc::Tracer inner(trace);
  JITCU_TRACE_SCOPE(inner, "inner");
}

__global__ void awkward(jc::TraceBuffer* trace) {
  jc::Tracer tracer(trace);
  INSTANTS
}
""".replace("INSTANTS", "".join(f"tracer.instant({literal});" for literal in LITERALS))

PORTABLE = r"""
#include <jitcu/parallel.h>
#include <jitcu/trace.h>

extern "C" void twice(jc::Stream stream, jc::TraceBuffer* trace, float* x, int n) {
  jc::parallel_for(stream, n, JITCU_LAMBDA(int64_t i) {
    jc::Tracer tracer(trace);
    JITCU_TRACE_SCOPE(tracer, "twice");
    x[i] *= 2;
  });
}
"""

ORIGINAL = r"""
#include "jitcu/all.h"
using namespace jc;
enum class Event { kWork, kMark };

__global__ void kernel(float* x, const profiler::ProfilerHostParams params) {
  auto ctx = profiler::context_init(params, threadIdx.x / 32, 2, threadIdx.x % 32 == 0);
  profiler::event_start(ctx, Event::kWork);
  x[blockIdx.x * 64 + threadIdx.x] += 1;
  profiler::event_instant(ctx, Event::kMark);
  profiler::event_end(ctx, Event::kWork);
}
extern "C" void run(cudaStream_t stream, Tensor& x, Tensor& buffer) {
  kernel<<<x.size(0), 64, 0, stream>>>(x.data_ptr<float>(), {buffer.data_ptr<uint64_t>()});
  CUDA_CHECK_KERNEL_LAUNCH();
}
"""

# Every line that traces says "trace", "ctx" or "rings".
EVERY_FORM = r"""
#include <jitcu/profiler.h>
#include <jitcu/trace.h>
__global__ void k(float* x, int n, jc::TraceBuffer* buffer, jc::profiler::ProfilerHostParams params) {
  __shared__ jc::TraceRings<256> rings;
  __shared__ float tile[64];
  jc::Tracer tracer(buffer, rings);
  auto ctx = jc::profiler::context_init(params, threadIdx.x / 32, 2, threadIdx.x % 32 == 0);
  for (int i = threadIdx.x; i < n; i += 64) {
    JITCU_TRACE_SCOPE(tracer, i % 2 ? "odd" : "even");
    if (x[i] < 0) continue;
    if (x[i] > 9) return;
    tracer.enter("swap");
    jc::profiler::event_start(ctx, 0);
    tile[i % 64] = x[i];
    __syncthreads();
    x[i] = tile[63 - i % 64];
    jc::profiler::event_end(ctx, 0);
    jc::profiler::event_instant(ctx, 1);
    tracer.exit("swap");
    tracer.instant("swapped");
  }
}
"""
SCOPES = r"""
#include <jitcu/trace.h>
__global__ void k(jc::TraceBuffer* trace, int n) {
  jc::Tracer tracer(trace);
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    JITCU_TRACE_SCOPE(tracer, "a");
    JITCU_TRACE_SCOPE(tracer, "b");
    JITCU_TRACE_SCOPE(tracer, "c");
  }
}
"""


def instructions(mod):
    sass = get_registry().toolchains["nvrtc"].dump("sass", jitcu.build_info(mod).path)
    return re.findall(r"/\*[0-9a-f]{4}\*/\s+(.*?) *;", sass)


def calls(session):
    return {name: times.calls for name, times in session.summary().items()}


@pytest.mark.slow
@both
@pytest.mark.parametrize(
    "source", [EVERY_FORM, example.KERNEL.read_text()], ids=["forms", "matmul"]
)
def test_switched_off_the_machine_code_is_that_of_a_source_without_them(source, toolchain):
    bare = re.sub(r"(?m)^ .*(tracer|ctx|rings).*$", "", source)
    assert bare != source
    off, without = (kernels(text, toolchain=toolchain, arches=["90a"]) for text in (source, bare))
    assert instructions(off) == instructions(without) != []
    assert jitcu.build_info(off).kernels == jitcu.build_info(without).kernels


@both
def test_a_record_is_a_few_instructions_without_a_branch_or_a_load(toolchain):
    code = instructions(kernels(SCOPES, defines=ON, toolchain=toolchain, arches=["90a"]))
    clocks = [at for at, text in enumerate(code) if "SR_CLOCKLO" in text]
    assert len(clocks) == 1 + 6 + 1  # and one at each end of the warp's life
    records = code[clocks[1] : clocks[6]]
    assert len(records) <= 5 * 9
    memory = [re.search(r"\b(LD|ST|BRA|BSSY|S2R|MEMBAR)\w*", text) for text in records]
    assert [match[0] for match in memory if match] == ["STS"] * 5


def test_tracing_the_matmul_spills_nothing_and_keeps_two_blocks_on_an_sm():
    (used,) = jitcu.build_info(kernels(example.KERNEL, defines=ON, arches=["90a"])).kernels
    assert (used.spill_store_bytes, used.stack_bytes) == (0, 0)
    assert used.shared_bytes == 17 << 10  # whole KiB, or the tiles would lose their alignment
    assert 2 * (used.shared_bytes + example.SHARED_BYTES + 1024) <= 228 << 10


def test_records_leave_hoppers_tensor_cores_asynchronous():
    mod = kernels(example.HOPPER_KERNEL, defines=ON, arches=["90a"])
    (used,) = jitcu.build_info(mod).kernels
    assert (used.spill_store_bytes, used.stack_bytes) == (0, 0)
    assert used.shared_bytes + example.HOPPER_SHARED_BYTES <= 227 << 10
    steps = [re.search(r"HGMMA|WARPGROUP\.DEPBAR", text) for text in instructions(mod)]
    assert [step[0] for step in steps if step] == ["HGMMA"] * 4 + ["WARPGROUP.DEPBAR"] * 2


@pytest.mark.parametrize("source", [KERNELS, EVERY_FORM], ids=["kernels", "forms"])
def test_they_build_for_old_and_new_gpus(source):
    mod = kernels(source, defines=ON, arches=["75", "100"])
    assert {kernel.target for kernel in jitcu.build_info(mod).kernels} == {"sm_75", "sm_100"}


@pytest.fixture(scope="module")
def portable():
    return cuda(PORTABLE, defines=ON)


@pytest.fixture
def original(monkeypatch):
    monkeypatch.setenv("JITCU_ENABLE_PROFILER", "1")
    return jitcu.load_cuda_ops("original", ORIGINAL, {"run": "t_t"})


@pytest.mark.nvcc
def test_a_cpu_session_is_refused(portable):
    for call in (portable.twice, kernels(KERNELS, defines=ON).ragged[1, 1]):
        with pytest.raises(ValueError, match="is on cpu, but the function runs on cuda"):
            call(TraceSession("cpu"), None, 0)


@pytest.mark.nvcc
def test_a_program_for_the_original_builds_with_the_profiler(original):
    assert "GLOBALTIMER" in get_registry().toolchains["nvcc"].dump(
        "sass", jitcu.build_info(original).path
    )


@pytest.mark.gpu
def test_a_program_for_the_original_runs(original, tmp_path):
    x, words = torch.zeros(5, 64, device="cuda"), 1 + 3 * 5 * 2
    buffer = torch.zeros(words + 64, dtype=torch.int64, device="cuda")
    original.run(x, buffer)
    assert (x == 1).all() and buffer[:words].all() and not buffer[words:].any()
    export_to_perfetto_trace(buffer, ["work", "mark"], tmp_path / "t.json")
    spans = read_chrome(tmp_path / "t.json")
    assert [span[:3] for span in spans] == [
        (f"block_{block}", f"group_{group}", name)
        for block, group, name in itertools.product(range(5), range(2), ["work", "mark"])
    ]
    assert max(span.end or 0 for span in spans) < 1e7


@pytest.fixture(scope="module", params=["nvrtc", "nvcc"])
def mod(request):
    return kernels(KERNELS, defines=ON, toolchain=request.param)


@pytest.mark.gpu
def test_each_warps_first_lane_is_traced_through_divergence(mod):
    session, x = TraceSession("cuda"), torch.ones(6 * 80, device="cuda")
    mod.ragged[(3, 2), (16, 5)](session, x, 5 * 80 + 33)
    assert x.tolist() == [0.5] * 433 + [1] * 47
    timeline = session.timeline()
    expected = [f"block {block} warp {warp}" for block in range(6) for warp in range(3)][:-1]
    assert sorted(label for _, label in timeline.tracks) == expected
    count = torch.cuda.get_device_properties(0).multi_processor_count
    assert {group for group, _ in timeline.tracks} <= {f"SM {sm}" for sm in range(2 * count)}
    assert (calls(session), timeline.lost) == ({"all": 17, "halve": 17}, 0)
    mod.ragged[1, 32](None, x, 32)
    assert x[0] == 0.25


@pytest.mark.gpu
@pytest.mark.parametrize("tracks", [5, 4000])
def test_overflows_keep_the_newest_and_stay_in_bounds(mod, tracks):
    session = TraceSession("cuda", tracks=tracks, records=20)
    padded = torch.full((len(session) + 8192,), 0xA5, dtype=torch.uint8, device="cuda")
    mod.steps[2000, 64, 64 * 16 + 1024](padded[4096:-4096].copy_(session), 100)
    assert (padded[:4096] == 0xA5).all() and (padded[-4096:] == 0xA5).all()
    session.copy_(padded[4096:-4096])
    assert calls(session) == {"step": 9 * tracks, "almost": tracks, "done": tracks}
    assert session.timeline().lost == 4000 * 202 - tracks * 20


@pytest.mark.gpu
def test_sms_share_one_time_base(mod):
    session, began = TraceSession("cuda"), torch.zeros(1, dtype=torch.int64, device="cuda")
    for _ in range(2):  # the first warms the clock up
        session.reset()
        mod.stairs[8, 1](session, began.zero_().view(torch.uint64), 50_000)
    spans = sorted(spans_of(session.timeline()), key=lambda span: span.track)
    assert len({span.group for span in spans}) > 1
    assert [span.start for span in spans] == pytest.approx([*range(0, 400_000, 50_000)], abs=2500)
    assert [span.end - span.start for span in spans] == pytest.approx([50_000] * 8, rel=0.05)


@pytest.mark.gpu
def test_a_second_tracer_is_reported(mod):
    mod.two_tracers[3, 64](session := TraceSession("cuda"))
    assert calls(session) == {"inner": 6} and "second jc::Tracer" in session.summary().notes[0]


@pytest.mark.gpu
def test_any_literal_arrives(mod):
    session = TraceSession("cuda")
    mod.awkward[64, 128](session)
    assert Counter(span.name for span in spans_of(session.timeline())) == dict.fromkeys(
        AWKWARD, 256
    )


@pytest.mark.gpu
def test_load_ops_in_a_graph_with_the_session_first(portable):
    session, x = TraceSession("cuda"), torch.ones(1000, device="cuda")
    portable.twice(session, x, 1000)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        session.reset()
        portable.twice(session, x, 1000)
        portable.twice(session, x, 1000)
    graph.replay()
    graph.replay()
    assert calls(session) == {"twice": 2 * 32} and (x == 32).all()


@pytest.mark.gpu
def test_the_example_on_the_gpu():
    warps = 16 * 16 * 4
    expected = {"wait": 12 * warps, "load": 12 * warps, "multiply": 12 * warps, "store": warps}
    assert calls(example.trace_matmul(example.on_gpu)) == expected


@pytest.mark.gpu
def test_the_example_on_hopper():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the kernel needs a Hopper GPU")
    tiles = 16 * 8
    loader = dict.fromkeys(["wait for room", "load"], 12 * tiles)
    others = dict.fromkeys(["wait for data", "multiply"], 8 * 12 * tiles) | {"store": 8 * tiles}
    assert calls(example.trace_matmul(example.on_hopper)) == loader | others

    # With few blocks, each takes several tiles, and its stages wrap in the middle of one.
    a, b = (torch.randint(-4, 5, (rows, 192), device="cuda").half() for rows in (384, 768))
    c, session = torch.empty(384, 768, device="cuda"), TraceSession("cuda")
    example.on_hopper(c, a, b, blocks=4)(session)
    assert torch.equal(c, a.float() @ b.float().T)
    assert calls(session)["store"] == 8 * 9
