"""CUDA kernels on the CPU: against Numba's CUDA simulator, a plain C++ loop, and the clock."""

import functools
import importlib.util
import os
import time
from collections.abc import Callable

import numpy as np
import torch
from harness import Result, Target, interleave, milliseconds

import jitcu

TILE = 16
MATMUL = r"""
__global__ void matmul(float* c, const float* a, const float* b, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int at = 0; at < n; at += TILE) {
    left[y][x] = a[row * n + at + x];
    right[y][x] = b[(at + y) * n + column];
    __syncthreads();
    for (int i = 0; i < TILE; ++i) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
"""
WMMA = r"""
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void matmul(float* c, const half* a, const half* b, int n) {
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int at = 0; at < n; at += 16) {
    load_matrix_sync(left, a + 16 * blockIdx.y * n + at, n);
    load_matrix_sync(right, b + at * n + 16 * blockIdx.x, n);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c + 16 * (blockIdx.y * n + blockIdx.x), sum, n, mem_row_major);
}
"""
GUARDED = r"""
__global__ void add(float* c, const float* a, const float* b, int n) {
  INDEX i = blockIdx.x * INDEX(blockDim.x) + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}
"""
VIEWS = r"""
#include <jitcu/ops.h>
using jc::View;
__global__ void add(View<float, 1> c, View<const float, 1> a, View<const float, 1> b, int) {
  INDEX i = blockIdx.x * INDEX(blockDim.x) + threadIdx.x;
  if (i < c.size(0)) c(i) = a(i) + b(i);
}
"""
STRIDED = r"""
__global__ void add(float* c, const float* a, const float* b, int n) {
  for (INDEX i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    c[i] = a[i] + b[i];
}
"""
ADDS = {
    **{f"{index} index": (GUARDED, index) for index in ("int", "unsigned", "int64_t", "size_t")},
    "int64_t index, jc::View": (VIEWS, "int64_t"),
    **{f"{index} grid-stride loop": (STRIDED, index) for index in ("int", "size_t")},
}
LOOP = r"""
extern "C" void add(void*, float* c, const float* a, const float* b, int n) {
  for (int i = 0; i < n; ++i) c[i] = a[i] + b[i];
}
"""
SIMULATOR = "Numba's CUDA simulator"


def simulated_matmul() -> Callable[..., None]:
    global cuda  # the simulator swaps the kernel's global of this name
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    from numba import cuda, float32

    @cuda.jit
    def matmul(c, a, b, n):
        left = cuda.shared.array((TILE, TILE), float32)
        right = cuda.shared.array((TILE, TILE), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        column, row = cuda.grid(2)
        total = float32(0)
        for at in range(0, n, TILE):
            left[y, x] = a[row, at + x]
            right[y, x] = b[at + y, column]
            cuda.syncthreads()
            for i in range(TILE):
                total += left[y, i] * right[i, x]
            cuda.syncthreads()
        c[row, column] = total

    return matmul


def product_timer(n: int, atol: float) -> Callable[..., float]:
    """Returns a function that times a kernel's product of two matrices, and checks it."""
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)

    def sample(kernel) -> float:
        c = np.zeros_like(a)
        spent = milliseconds(lambda: kernel[(n // TILE, n // TILE), (TILE, TILE)](c, a, b, n))
        np.testing.assert_allclose(c, a @ b, atol=atol)
        return spent

    return sample


def tiled_product(n: int = 32) -> Result:
    kernels = {
        "jitcu": jitcu.load_kernels("mm", MATMUL, backend="cpu", defines={"TILE": TILE}).matmul
    }
    if importlib.util.find_spec("numba"):
        kernels[SIMULATOR] = simulated_matmul()
    else:
        print("Numba is left out: `pip install numba` to include it.")
    sample = product_timer(n, atol=1e-4)

    medians = interleave({name: functools.partial(sample, k) for name, k in kernels.items()}, 5)
    return Result(
        f"Tiled product, {n} x {n}, on one core", "ms", medians, [Target("jitcu", SIMULATOR, 0.01)]
    )


def race_check(n: int = 128) -> Result:
    sample = product_timer(n, atol=1e-3)

    ways = {"plain": {}, "check_races": {"check_races": True}, "debug": {"options": "--debug"}}
    contestants = {}
    for name, options in ways.items():
        mod = jitcu.load_kernels("mm", MATMUL, backend="cpu", defines={"TILE": TILE}, **options)
        contestants[name] = functools.partial(sample, mod.matmul)
    medians, targets = interleave(contestants, 9), [Target("check_races", "plain", 20)]
    return Result(f"Checked tiled product, {n} x {n}, on one core", "ms", medians, targets)


def tensor_cores(n: int = 256) -> Result:
    a, b = torch.randn(2, n, n).half().float()

    def sample(source: str, block: tuple[int, int], dtype: torch.dtype) -> float:
        kernel = jitcu.load_kernels("mm", source, backend="cpu", defines={"TILE": TILE}).matmul
        c, x, y = torch.zeros(n, n), a.to(dtype), b.to(dtype)
        spent = milliseconds(lambda: kernel[(n // TILE, n // TILE), block](c, x, y, n))
        torch.testing.assert_close(c, a @ b, atol=1e-3, rtol=0)
        return spent

    contestants = {
        "wmma": functools.partial(sample, WMMA, (32, 1), torch.half),
        "tiles of floats": functools.partial(sample, MATMUL, (TILE, TILE), torch.float),
    }
    return Result(
        f"Product of halves, {n} x {n}, on one core", "ms", interleave(contestants, 5), []
    )


def elementwise(n: int, rounds: int) -> Result:
    functions = {"C++ loop": jitcu.load_ops("loop", LOOP, backend="cpu").add}
    for name, (source, index) in ADDS.items():
        mod = jitcu.load_kernels("add", source, backend="cpu", defines={"INDEX": index})
        functions[name] = mod.add[132 if source is STRIDED else n // 256, 256]
    a, b, c = (torch.randn(n) for _ in range(3))
    calls = max(1, (1 << 22) // n)

    def sample(function) -> float:
        function(c.zero_(), a, b, n)
        assert torch.equal(c, a + b)
        started = time.perf_counter()
        for _ in range(calls):
            function(c, a, b, n)
        return (time.perf_counter() - started) / calls * 1e6

    contestants = {name: functools.partial(sample, f) for name, f in functions.items()}
    medians = interleave(contestants, rounds)
    # Only with an int index can g++ split the loop at `i < n`. The other rows show what that saves.
    targets = [Target("int index", "C++ loop", 2)]
    return Result(f"Add {n:,} floats, on one core", "us", medians, targets)


def cold_builds() -> Result:
    def build(source: str) -> float:
        defines = {"TILE": TILE, "INDEX": "int"}
        return milliseconds(
            lambda: jitcu.load_kernels(
                "cold", source, backend="cpu", defines=defines, force_recompile=True
            )
        )

    sources = {
        "tiled product": MATMUL,
        "product with <mma.h>": WMMA,
        "an add, with <cuda_fp16.h>": "#include <cuda_fp16.h>" + GUARDED,
    }
    medians = interleave({name: functools.partial(build, s) for name, s in sources.items()}, 5)
    return Result("Cold build of kernels", "ms", medians, [Target(n, slack=1000) for n in sources])


def measure(device: str) -> list[Result]:
    if device != "cpu":
        return []
    results, threads = [cold_builds()], torch.get_num_threads()
    torch.set_num_threads(1)  # the C++ loop and the simulator both use one core
    try:
        results += [tiled_product(), race_check(), tensor_cores()]
        return [*results, elementwise(1 << 16, 25), elementwise(1 << 24, 5)]
    finally:
        torch.set_num_threads(threads)
