"""A tuned bfloat16 RMSNorm that reads and writes each number once."""

import torch
import tuned_rows as rows

import jitcu
from jitcu.benchmark import compare

SOURCE = r"""
__global__ void __launch_bounds__(BLOCK, RESIDENT)
rms_norm(View<bf16, 2> out, View<const bf16, 2> x, const bf16* weight, float eps) {
  Row row{known(out), known(x), weight};
  float sum = 0;
  row.read([&](auto& values) {
    for (float value : values) sum += value * value;
  });
  const float scale = rsqrtf(reduce(sum, [](float a, float b) { return a + b; }) / row.length + eps);
  row.write([&](auto& values, int column) {
    float weights[sizeof(values) / sizeof(float)], *next = weights;
    load(weights, weight + column);
    for (float& value : values) value = value * scale * *next++;
  });
}
"""


def load(backend, **defines):
    return jitcu.load_kernels("rms_norm", [rows.HEADER, SOURCE], backend=backend, defines=defines)


def reference(out, x, weight, eps):
    out.copy_(torch.rms_norm(x.float(), weight.shape, weight.float(), eps))


@jitcu.autotune(rows.CONFIGS, rows.key, prune=rows.prune, reference=reference)
def rms_norm_into(out, x, weight, eps, *, THREADS, PACKS):
    kernel = load(x.device.type, **rows.fit(out, x, THREADS, PACKS)).rms_norm
    return kernel[rows.grid_and_block(x, THREADS)]


def rms_norm(x, weight, eps=1e-6):
    """x / sqrt(mean(x * x) + eps) * weight along the last dimension, without a gradient."""
    if not x.dtype == weight.dtype == torch.bfloat16:
        raise TypeError(f"rms_norm takes bfloat16, not {x.dtype} and {weight.dtype}.")
    if weight.shape != x.shape[-1:]:
        raise ValueError(f"weight must have a row's shape, {x.shape[-1:]}, not {weight.shape}.")
    out = x.new_empty(x.shape)
    if x.numel():
        rms_norm_into(rows.matrix(out), rows.matrix(x), weight.flatten().contiguous(), eps)
    return out


if __name__ == "__main__":
    device, count = ("cuda", 16384) if torch.cuda.is_available() else ("cpu", 8)
    x, weight = (torch.randn(shape, device=device).bfloat16() for shape in ((count, 4096), 4096))
    contestants = {"jitcu": rms_norm, "torch": lambda x, w: torch.rms_norm(x, w.shape, w, 1e-6)}
    compare(contestants, (x, weight), reference="torch", bytes=2 * x.nbytes)
    print(rms_norm_into.best_config(torch.empty_like(x), x, weight, 1e-6))
