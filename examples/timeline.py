"""Traces a matrix product, prints where its time goes, and writes a trace and a picture.

That is traced_hopper_matmul.cu on a Hopper GPU, traced_matmul.cu on another, and else a loop on CPU threads.
Open the trace at https://ui.perfetto.dev.
"""

import argparse
import functools
from pathlib import Path

import torch

import jitcu
import jitcu_cuda
from jitcu.profiler import TraceSession

ON = {"JC_ENABLE_PROFILER": 1}  # or JITCU_ENABLE_PROFILER=1 in the environment
KERNEL = Path(__file__).with_name("traced_matmul.cu")
SHARED_BYTES = 3 * 2 * 128 * 64 * 2
HOPPER_KERNEL = KERNEL.with_name("traced_hopper_matmul.cu")
HOPPER_SHARED_BYTES = 4 * (3 * 128 * 64 * 2 + 16)

CPU = r"""
#include <jitcu/parallel.h>
#include <jitcu/trace.h>
using jc::View;

// c = a * b^T, for sizes that are multiples of 64.
extern "C" void matmul(jc::Stream stream, View<float, 2> c, View<const float, 2> a,
                       View<const float, 2> b, jc::TraceBuffer* trace) {
  jc::parallel_for(stream, c.numel() / (64 * 64), JITCU_LAMBDA(int64_t tile) {
    jc::Tracer tracer(trace);
    JITCU_TRACE_SCOPE(tracer, "tile");
    const int64_t top = tile / (c.size(1) / 64) * 64, left = tile % (c.size(1) / 64) * 64;
    float sums[64][64] = {}, packed[64][64];
    for (int64_t depth = 0; depth < a.size(1); depth += 64) {
      tracer.enter("load");
      for (int j = 0; j < 64; ++j)
        for (int k = 0; k < 64; ++k) packed[k][j] = b(left + j, depth + k);
      tracer.exit("load");

      JITCU_TRACE_SCOPE(tracer, "multiply");
      for (int i = 0; i < 64; ++i)
        for (int k = 0; k < 64; ++k)
          for (int j = 0; j < 64; ++j) sums[i][j] += a(top + i, depth + k) * packed[k][j];
    }
    JITCU_TRACE_SCOPE(tracer, "store");
    for (int i = 0; i < 64; ++i)
      for (int j = 0; j < 64; ++j) c(top + i, left + j) = sums[i][j];
  }, 1);
}
"""


def on_cpu(c, a, b):
    """Like the next two, it gives a function of the session that sets c to a @ b.T."""
    matmul = jitcu.load_ops("matmul", CPU, backend="cpu", defines=ON).matmul
    return functools.partial(matmul, c, a, b)


def on_gpu(c, a, b, defines=ON):
    (m, k), n = a.shape, len(b)
    matmul = jitcu.load_kernels("matmul", KERNEL, backend="cuda", defines=defines).matmul
    return functools.partial(matmul[(n // 128, m // 128), 128, SHARED_BYTES], c, a, b, n, k)


def on_hopper(c, a, b, defines=ON, blocks=None):
    """A block for each SM is fastest. By default each tile has one, so that its records all fit."""
    mod = jitcu.load_kernels("matmul", HOPPER_KERNEL, backend="cuda", arches="90a", defines=defines)
    maps = [jitcu_cuda.tensor_map(x, (rows, 64), swizzle=128) for x, rows in ((a, 128), (b, 256))]
    launch = mod.matmul[blocks or c.numel() // (128 * 256), 288, HOPPER_SHARED_BYTES]
    return functools.partial(launch, c, *maps, *c.shape, a.shape[1])


def trace_matmul(prepare) -> TraceSession:
    if prepare is on_cpu:
        m, n, k, dtype, device = 128, 256, 256, torch.float32, "cpu"
    else:
        m, n, k, dtype, device = 2048, 2048, 768, torch.float16, "cuda"
    a, b = (torch.randint(-4, 5, (rows, k), device=device).to(dtype) for rows in (m, n))
    c = torch.empty(m, n, device=device)

    matmul, session = prepare(c, a, b), TraceSession(device)
    for _ in range(3):  # only the last, warm run is kept
        session.reset()
        matmul(session)
    torch.testing.assert_close(c, a.float() @ b.float().T)
    return session


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=["timeline.json"], help=".json, .png, .pftrace")
    if torch.cuda.is_available():
        session = trace_matmul(
            on_hopper if torch.cuda.get_device_capability() == (9, 0) else on_gpu
        )
    else:
        session = trace_matmul(on_cpu)
    print(session.summary())
    for file in parser.parse_args().files:
        session.write_trace(file)
        print("Wrote", file)
