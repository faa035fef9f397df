"""A Llama-style block on two fused, tuned kernels with gradients, and a CUB sort, in one graph.

It runs on a GPU if there is one, and else in the emulator.
"""

from pathlib import Path

import torch
from torch import empty_like as new
from torch import zeros_like as zeros
from torch.library import register_autograd
from torch.nn import functional

import jitcu
from jitcu import torch_op

HERE = Path(__file__).parent
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BLOCKS = jitcu.Config.grid(THREADS=[64, 256, 1024] if DEVICE == "cuda" else [32, 64])

mod = jitcu.load_kernels("llama", HERE / "llama_kernels.cu", backend=DEVICE)
toolchain = "nvcc" if DEVICE == "cuda" else "emulator"
lib = jitcu.load_ops("sort", HERE / "llama_sort.cu", backend=DEVICE, toolchain=toolchain)


def rows(first, *others):
    return len(first)


def save(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


# fmt: off
@jitcu.autotune(BLOCKS, key=["x"])
def tuned_norm(y, total, x, residual, weight, *, THREADS):
    return mod.add_rms_norm[rows, THREADS]
add_rms_norm = torch_op(tuned_norm, outputs=lambda x, *_: (new(x), new(x)), name="llama::add_rms_norm")
d_norm = torch_op(mod.norm_grad[rows, 128], outputs=lambda x, r, w, *_: (new(x), new(r), zeros(w).float()))
register_autograd(add_rms_norm, lambda ctx, *d: d_norm(*ctx.saved_tensors, *d), setup_context=save)

@jitcu.autotune(BLOCKS, key=["gate"])
def tuned_silu(y, gate, up, *, THREADS):
    return mod.silu_mul[rows, THREADS]
silu_mul = torch_op(tuned_silu, outputs=lambda gate, up: new(gate), name="llama::silu_mul")
d_silu = torch_op(mod.silu_mul_grad[rows, 128], outputs=lambda gate, up, d: (new(gate), new(up)))
register_autograd(silu_mul, lambda ctx, d: d_silu(*ctx.saved_tensors, d), setup_context=save)

sort = torch_op(lib.sort, outputs=lambda keys: new(keys), name="llama::sort")
# fmt: on


def block(x, residual, weight, w_in, w_out):
    """Returns the next residual, and the sorted lengths of its tokens."""
    y, residual = add_rms_norm(x, residual, weight)
    out = residual + silu_mul(*(y @ w_in).chunk(2, dim=1)) @ w_out
    return out, sort(out.detach().float().norm(dim=1))


def plain_block(x, residual, weight, w_in, w_out):
    residual = x + residual
    gate, up = (functional.rms_norm(residual, weight.shape, weight, 1e-6) @ w_in).chunk(2, dim=1)
    out = residual + (functional.silu(gate) * up) @ w_out
    return out, out.detach().norm(dim=1).sort().values


def check(compiled, dtype, tokens, width=256):
    """Compares the results and every gradient with plain torch's, in float64."""
    shapes = [(tokens, width), (tokens, width), (width,), (width, 4 * width), (2 * width, width)]
    scales = [1, 1, 1, width**-0.5, width**-0.5]
    inputs = [
        torch.randn(s, device=DEVICE).mul(k).to(dtype) for s, k in zip(shapes, scales, strict=True)
    ]
    results = []
    for function, kind in ((compiled, dtype), (plain_block, torch.float64)):
        leaves = [tensor.to(kind).detach().requires_grad_() for tensor in inputs]
        out, lengths = function(*leaves)
        results.append([out, lengths, *torch.autograd.grad(out.square().sum() / 64, leaves)])
    # The weights' gradients are sums over all the tokens, in float32.
    tolerance = 10 * torch.finfo(dtype).eps + tokens**0.5 * torch.finfo(torch.float32).eps
    for ours, exact in zip(*results, strict=True):
        error = (ours.double() - exact).norm() / exact.norm()
        assert error < tolerance, f"{dtype}: the relative error is {error:.1e}"


def main():
    torch.manual_seed(0)
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        for tokens in (24, 5000 if DEVICE == "cuda" else 7):
            check(compiled, dtype, tokens)
        print(f"{dtype}: the results and the gradients match torch's")


if __name__ == "__main__":
    main()
