"""The tracers' kernel code, with its shared rings and its flush by a warp, on the CPU's emulation."""

import itertools
import re
from collections import Counter

import pytest
import timeline as example
import torch
from test_trace_cuda import KERNELS, ORIGINAL, calls
from timelines import AWKWARD, ON, spans_of

import jitcu
from jitcu.profiler import TraceSession, _drop_in

# With `volatile` in the source a warp runs in step, and then its lanes can share the flush.
IN_STEP = "#define JITCU_TRACE_IN_STEP_\nvolatile int in_step;"

# What the PTX manual says of the example's three instructions.
IN_PLAIN_CUDA = r"""
extern __shared__ char all_tiles[];
#define __cvta_generic_to_shared(pointer) unsigned((pointer) - all_tiles)

__device__ void start_copy(unsigned to, const half* from) { memcpy(all_tiles + to, from, 16); }

__device__ void load_fragments(unsigned (&to)[4], unsigned from) {
  for (int i = 0, lane = threadIdx.x % 32; i < 4; ++i)
    memcpy(to + i, all_tiles + __shfl_sync(~0u, from, 8 * i + lane / 4) + lane % 4 * 4, 4);
}

__device__ float dot(unsigned x, unsigned y) {
  half a[2], b[2];
  memcpy(a, &x, 4), memcpy(b, &y, 4);
  return float(a[0]) * float(b[0]) + float(a[1]) * float(b[1]);
}

__device__ void multiply(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const int lane = threadIdx.x % 32;
  for (int t = 0; t < 8; ++t) {
    unsigned rows[2], columns[2];
    for (int i = 0; i < 2; ++i) {
      rows[i] = __shfl_sync(~0u, a[t / 4 * 2 + i], lane / 4 * 4 + t % 4);
      columns[i] = __shfl_sync(~0u, t / 4 ? b1 : b0, (lane % 4 * 2 + i) * 4 + t % 4);
    }
    for (int i = 0; i < 4; ++i) sum[i] += dot(rows[i / 2], columns[i % 2]);
  }
}
"""


def emulated(source, *names):
    return jitcu.load_kernels("traced", source, names, backend="cpu", defines=ON)


@pytest.fixture(scope="module", params=["", IN_STEP], ids=["alone", "together"])
def mod(request):
    return emulated(request.param + KERNELS, "ragged", "steps", "two_tracers", "awkward")


def test_each_warps_first_lane_is_traced_through_divergence(mod):
    session, x = TraceSession("cpu"), torch.ones(6 * 80)
    mod.ragged[(3, 2), (16, 5)](session, x, 5 * 80 + 33)
    assert x.tolist() == [0.5] * 433 + [1] * 47
    timeline = session.timeline()
    expected = [("CPU", f"block {block} warp {warp}") for block in range(6) for warp in range(3)]
    assert list(timeline.tracks) == expected[:-1]
    assert (calls(session), timeline.lost) == ({"all": 17, "halve": 17}, 0)


@pytest.mark.parametrize("tracks", [5, 40])
def test_overflows_keep_the_newest(mod, tracks):
    session = TraceSession("cpu", tracks=tracks, records=20)
    mod.steps[20, 64, 64 * 16 + 1024](session, 100)
    assert calls(session) == {"step": 9 * tracks, "almost": tracks, "done": tracks}
    assert session.timeline().lost == 40 * 202 - tracks * 20


def test_a_second_tracer_is_reported(mod):
    mod.two_tracers[3, 64](session := TraceSession("cpu"))
    assert calls(session) == {"inner": 6} and "second jc::Tracer" in session.summary().notes[0]


def test_any_literal_arrives(mod):
    session = TraceSession("cpu")
    mod.awkward[8, 128](session)
    names = Counter(span.name for span in spans_of(session.timeline()))
    assert names == dict.fromkeys(AWKWARD, 32)


def test_the_originals_profiler():
    kernel = emulated(ORIGINAL.partition('extern "C"')[0], "kernel").kernel
    buffer = torch.zeros(1 + 3 * 5 * 2, dtype=torch.int64)
    kernel[5, 64](torch.zeros(5, 64), buffer.data_ptr().to_bytes(8, "little"))
    assert [span[:3] for span in spans_of(_drop_in.decode(buffer, ["work", "mark"]))] == [
        (f"block_{block}", f"group_{group}", name)
        for block, group, name in itertools.product(range(5), range(2), ["work", "mark"])
    ]


def test_the_examples_kernel_multiplies():
    source = example.KERNEL.read_text()
    helpers = source[source.index("__device__ void start_copy") : source.index("// A block of")]
    source = re.sub(r'asm volatile\("cp.async.*', "", source.replace(helpers, IN_PLAIN_CUDA))
    a, b = (torch.randint(-4, 5, (rows, 256)).half() for rows in (128, 256))
    c, session = torch.empty(128, 256), TraceSession("cpu")
    emulated(source, "matmul").matmul[(2, 1), 128, example.SHARED_BYTES](c, a, b, 256, 256, session)
    torch.testing.assert_close(c, a.float() @ b.float().T)
    assert calls(session) == {"wait": 32, "load": 32, "multiply": 32, "store": 8}
