"""load_kernels: from an edit to its result, and the cost of a launch."""

import functools
import importlib.util
import itertools
import os
import random
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch
from contestants import RAW_KERNEL
from harness import Result, Target, interleave, milliseconds

import jitcu

_HALF_HEADERS = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
_EDITED = 'extern "C" __global__ void put(int* x) { x[threadIdx.x] = %d; }'
_ADD = RAW_KERNEL["cuda"].partition('extern "C"')[0]
_LOOP = """
extern "C" void loop(void* stream, float* c, const float* a, const float* b, long n, int count) {
  while (count--) add_kernel<<<1, 256, 0, cudaStream_t(stream)>>>(c, a, b, n);
}"""
_LAUNCHES = 500  # fewer than the driver queues, so that a launch never waits for the device

if importlib.util.find_spec("triton"):
    import triton
    import triton.language as tl

    @triton.jit
    def triton_add(c, a, b, n):
        i = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(c + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)

else:
    triton_add = None


def measure(device: str) -> list[Result]:
    if device != "cuda":
        return []
    folder = tempfile.mkdtemp(dir=os.environ["JITCU_CACHE_DIR"])
    cupy = importlib.import_module("cupy") if importlib.util.find_spec("cupy") else None
    plain = [Target("jitcu", slack=100), Target("jitcu", "RawKernel", 1.15)]
    halves = [Target("jitcu", "RawKernel", 0.65)]
    return [
        Result("Edit a kernel, load, launch, read", "ms", _edits("", cupy, folder), plain),
        Result("The same with fp16 and bf16", "ms", _edits(_HALF_HEADERS, cupy, folder), halves),
        _launches(cupy),
    ]


def _edits(headers: str, cupy: Any, folder: str) -> dict[str, float]:
    values = itertools.count(random.randrange(1 << 30))  # new to the driver's own cache too
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    y = cupy and cupy.zeros(1, "int32")

    def ours() -> None:
        value = next(values)
        jitcu.load_kernels("edited", headers + _EDITED % value, backend="cuda").put[1, 1](x)
        assert x.item() == value

    def theirs() -> None:
        value = next(values)
        cupy.RawKernel(headers + _EDITED % value, "put")((1,), (1,), (y,))
        assert y.item() == value

    def torchs(*flags: str) -> None:
        value = next(values)
        kernel = torch.cuda._compile_kernel(headers + _EDITED % value, "put", nvcc_options=[*flags])
        kernel((1, 1, 1), (1, 1, 1), [x])
        assert x.item() == value

    works: dict[str, Callable[[], None]] = {"jitcu": ours} | ({"RawKernel": theirs} if cupy else {})
    if torch.__version__ >= "2.9":
        works["_compile_kernel"] = torchs
        if headers and torch.torch_version.TorchVersion(torch.version.cuda) >= "12.8":
            precompiling = ("--pch", f"--pch-dir={folder}", "--pch-messages=false")
            works["_compile_kernel, --pch"] = functools.partial(torchs, *precompiling)
    for work in [*works.values()] * 2:  # the first load, and the first edit
        work()
    return interleave({name: functools.partial(milliseconds, w) for name, w in works.items()}, 31)


def _launches(cupy: Any) -> Result:
    tensors = c, a, b = [torch.randn(256, device="cuda") for _ in range(3)]
    lib = jitcu.load_ops("loop", _ADD + _LOOP, backend="cuda")

    def repeating(statement: str, given: Any, arrays: list[Any]) -> Callable[[], float]:
        setup = "k, c, a, b = given"  # locals, as in a function
        timer = timeit.Timer(statement, setup, globals={"given": (given, *arrays)})
        return lambda: timer.timeit(_LAUNCHES)

    def loop() -> float:
        started = time.perf_counter()
        lib.loop(c, a, b, 256, _LAUNCHES)
        return time.perf_counter() - started

    mod = jitcu.load_kernels("launch", _ADD, backend="cuda")
    seconds = {"jitcu": repeating("k.add_kernel[1, 256](c, a, b, 256)", mod, tensors)}
    seconds["C++ loop"] = loop
    if cupy:
        raw = cupy.RawKernel(f'extern "C" {_ADD}', "add_kernel")
        shared = [cupy.from_dlpack(tensor) for tensor in tensors]
        seconds["RawKernel"] = repeating("k((1,), (256,), (c, a, b, 256))", raw, shared)
    if triton_add is not None:
        seconds["Triton"] = repeating("k[(1,)](c, a, b, 256)", triton_add, tensors)
    for run in seconds.values():
        c.fill_(torch.nan)
        run()
        torch.cuda.synchronize()
        torch.testing.assert_close(c, a + b)

    def per_launch_us(run: Callable[[], float]) -> float:
        torch.cuda.synchronize()
        return run() / _LAUNCHES * 1e6

    timed = {name: functools.partial(per_launch_us, run) for name, run in seconds.items()}
    ratios = {"C++ loop": 1.1, "RawKernel": 1, "Triton": 1}
    targets = [Target("jitcu", peer, ratio) for peer, ratio in ratios.items()]
    return Result("mod.add[grid, block](...), per launch", "us", interleave(timed, 201), targets)
