"""A tuned bfloat16 softmax that reads and writes each number once."""

import torch
import tuned_rows as rows

import jitcu
from jitcu.benchmark import compare

SOURCE = r"""
__global__ void __launch_bounds__(BLOCK, RESIDENT) softmax(View<bf16, 2> out, View<const bf16, 2> x) {
  Row row{known(out), known(x)};
  float top = -3.4e38f, sum = 0;  // below any number, but finite: -inf minus -inf would be NaN
  row.read([&](auto& values) {
    const float before = top;
    for (float value : values) top = fmaxf(top, value);
    sum *= __expf(before - top);
    for (float value : values) sum += __expf(value - top);
  });
  const float peak = reduce(top, [](float a, float b) { return fmaxf(a, b); });
  const float scale = 1 / reduce(sum * __expf(top - peak), [](float a, float b) { return a + b; });
  row.write([&](auto& values, int) {
    for (float& value : values) value = __expf(value - peak) * scale;
  });
}
"""


def load(backend, **defines):
    flags = ["-ftz=true"]  # without subnormal results, an exponential is two instructions
    return jitcu.load_kernels(
        "softmax", [rows.HEADER, SOURCE], backend=backend, defines=defines, extra_cuda_cflags=flags
    )


def reference(out, x):
    out.copy_(torch.softmax(x, -1))


@jitcu.autotune(rows.CONFIGS, rows.key, prune=rows.prune, reference=reference)
def softmax_into(out, x, *, THREADS, PACKS):
    kernel = load(x.device.type, **rows.fit(out, x, THREADS, PACKS)).softmax
    return kernel[rows.grid_and_block(x, THREADS)]


def softmax(x):
    """torch.softmax(x, -1), without a gradient."""
    if x.dtype != torch.bfloat16:
        raise TypeError(f"softmax takes bfloat16, not {x.dtype}.")
    out = x.new_empty(x.shape)
    if x.numel():
        softmax_into(rows.matrix(out), rows.matrix(x))
    return out


if __name__ == "__main__":
    device, count = ("cuda", 16384) if torch.cuda.is_available() else ("cpu", 8)
    x = torch.randn(count, 4096, device=device).bfloat16()
    contestants = {"jitcu": softmax, "torch": lambda x: torch.softmax(x, -1)}
    compare(contestants, (x,), reference="torch", bytes=2 * x.nbytes)
    print(softmax_into.best_config(torch.empty_like(x), x))
