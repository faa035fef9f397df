"""CUDA sources with host code run on the CPU through load_ops."""

import os
import pickle
import signal
import time

import pytest
import torch
from emulated import emulated, ops
from optional import need
from support import start_python

import jitcu
from jitcu import CompilationError, KernelError

OPS = """
#include <jitcu/ops.h>
#include <jitcu/parallel.h>
#include <stdexcept>
int cublasDoesNotExist();
int never_reached() { return cublasDoesNotExist(); }
__device__ void nor_this() { asm("pmevent 1;"); }

__global__ void scale(jc::View<T, 1> x, float by) { x(threadIdx.x) = float(x(threadIdx.x)) * by; }
__global__ void store(int* x, int at) { x[at] = 1; }
extern "C" __global__ void not_for_the_host(cudaStream_t) {}

extern "C" void twice(cudaStream_t stream, jc::View<T, 1> x) { scale<<<1, x.size(0), 0, stream>>>(x, 2); }
extern "C" void count(jc::Stream stream, int* x, int n) { jc::parallel_for(stream, n, JITCU_LAMBDA(int64_t i) { x[i] = i; }); }
extern "C" int launch(jc::Stream, int threads, bool checks) {
  store<<<1, threads>>>(nullptr, 0);
  if (threads == 2 && cudaDeviceSynchronize()) throw std::runtime_error("only a code");
  if (threads == 0) throw std::runtime_error("the source's own");
  return checks ? cudaGetLastError() : 0;
}
extern "C" void overrun(jc::Stream, int at) {
  int* x;
  cudaMalloc(&x, 16), store<<<1, 1>>>(x, at), cudaFree(x);
}
extern "C" void bad_device(jc::Stream) { cudaSetDevice(9); }
"""


def test_load_ops():
    lib = ops(OPS, defines={"T": torch.float16})
    assert list(lib) == ["twice", "count", "launch", "overrun", "bad_device"]
    for each in (lib, pickle.loads(pickle.dumps(lib))):
        each.twice(x := torch.arange(5, dtype=torch.float16))
        assert x.tolist() == [0, 2, 4, 6, 8]
    lib.count(y := torch.zeros(1000, dtype=torch.int32), 999)
    assert y.tolist() == [*range(999), 0]


@pytest.mark.parametrize(
    "threads, checks, message",
    [
        (1, False, r"launch\(\): store\(\): .*illegal"),
        (1, True, r"store\(\): .*illegal"),
        (2, False, r"store\(\): .*illegal"),
        (2000, False, r"store\(\): the block is 2000 in x"),
        (0, False, "the source's own"),
    ],
)
def test_a_failed_launch_fails_the_call_and_no_later_one(threads, checks, message):
    lib = ops(OPS, defines={"T": torch.float16})
    with pytest.raises(KernelError, match=message):
        lib.launch(threads, checks)
    assert (
        lib.launch(2000, True) == 9
    )  # cudaErrorInvalidConfiguration, which the source has handled


def test_an_unchecked_error_fails_the_call():
    with pytest.raises(KernelError, match="error 101, and nothing checked it"):
        ops(OPS, defines={"T": torch.float16}).bad_device()


@pytest.mark.slow
def test_debug_finds_an_overrun_of_an_allocation():
    lib = ops(OPS, defines={"T": torch.float32}, options="--debug")
    lib.overrun(3)
    lib.twice(x := torch.ones(3))
    assert x.tolist() == [2] * 3
    with pytest.raises(KernelError, match=r"(?s)offset 16 is outside an allocation.*x\[at\] = 1"):
        lib.overrun(4)


def test_several_units_share_kernels_and_device_functions(tmp_path):
    files = {
        "both.h": "inline __device__ int rank() { return threadIdx.x; } __global__ void first(int*);",
        "a.cu": '#include "both.h"\n__global__ void first(int* x) { x[rank()] = rank(); }',
        "b.cu": """#include "both.h"
            __global__ void second(int* x) { __shared__ int s[4]; s[rank()] = x[rank()]; __syncthreads(); x[rank()] = s[3 - rank()] * BY; }
            void both(int* x) { first<<<1, 4>>>(x), second<<<1, 4>>>(x); }""",
        "c.cpp": """#include <cuda_runtime.h>
            void both(int*);
            extern "C" int run(cudaStream_t stream, int* x) { return both(x), cudaStreamSynchronize(stream); }""",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    flags = [
        "-gencode",
        "arch=compute_80,code=sm_80",
        "--use_fast_math",
        "-DUNUSED,BY=2",
        "-std=c++14",
    ]
    sources = [tmp_path / name for name in files if name != "both.h"]
    lib = ops(sources, extra_cuda_cflags=flags, extra_ldflags=["-lcudart", "-lcublas"])
    assert lib.run(x := torch.zeros(4, dtype=torch.int32)) == 0
    assert x.tolist() == [6, 4, 2, 0]


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=pytest.mark.slow)])
def test_each_unit_keeps_its_own_device_functions(tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("CXX", need(compiler))
    sources = [tmp_path / "a.cu", tmp_path / "b.cu"]
    for number, path in enumerate(sources, 1):
        path.write_text(f"""
            constexpr int own = {number};
            __device__ __forceinline__ int plain() {{ return own; }}
            extern "C" {{ __device__ inline int of_c() {{ return 0; }} }}
            template <class T> __device__ T special() {{ return own; }}
            template <> __device__ inline char special() {{ return own; }}
            struct Op {{ int value; __device__ Op() : value(own) {{}} __device__ int operator()() {{ return value * own; }} }};
            template <class T> __global__ void k(T* x) {{
              x[0] = plain() + of_c(), x[1] = special<T>(), x[2] = special<char>(), x[3] = Op()();
            }}
            extern "C" void {path.stem}(cudaStream_t, int* x) {{ k<<<1, 1>>>(x); }}""")
    lib = ops(sources, options="--opt-level=0")
    lib.a(x := torch.zeros(4, dtype=torch.int32))
    lib.b(y := torch.zeros(4, dtype=torch.int32))
    assert (x.tolist(), y.tolist()) == ([1, 1, 1, 1], [2, 2, 2, 4])


@pytest.mark.parametrize(
    "code, message",
    [
        ("k<<<1, 1>>>(1, 2);", r":3:\d+: error: too many arguments"),
        ("k<<<1, 1>>(1);", ":3: error: expected >>>"),
        ("<<<1, 1>>>(1);", ":3: error: expected a kernel"),
        ("hidden<int&><<<1, 1>>>(x);", "reference parameter must have a name"),
    ],
)
def test_a_bad_launch_does_not_compile(code, message):
    source = f"""__global__ void k(int) {{}}
        template <class T> __global__ void hidden(T x) {{ ++x; }}
        extern "C" void f(cudaStream_t, int x) {{ {code} }}"""
    with pytest.raises(CompilationError, match=message):
        ops(source)


def test_kernels_may_declare_what_nvcc_would_include():
    source = """
        #include <cuda_runtime.h>
        typedef int cudaError_t;
        namespace std { template <class T> struct numeric_limits { static constexpr T most = 5; }; }
        __device__ float time = 2;
        __device__ float normf(int, const float*) { return 7; }
        __global__ void k(float* x) { *x = time * normf(1, x) + std::numeric_limits<cudaError_t>::most; }
    """
    jitcu.load_kernels("own", source, backend="cpu").k[1, 1](x := torch.zeros(1))
    assert x.item() == 19


ENDLESS = """
import signal, sys, numpy, jitcu
signal.signal(signal.SIGINT, signal.default_int_handler)
kernels = '''
__global__ void spins(unsigned* x) { for (unsigned i = 1; i != *x; i += 2) asm volatile(""); }
__global__ void waits(unsigned* x) { for (unsigned i = 1; i != *x; i += 2) __syncthreads(); }
__global__ void sets(unsigned* x) { *x = 5; }
'''
mod = jitcu.load_kernels("endless", kernels, backend="cpu")
host = 'extern "C" void many(cudaStream_t, unsigned* x) { while (!cudaDeviceSynchronize()) sets<<<1, 1>>>(x); }'
lib = jitcu.load_ops("endless", kernels + host, backend="cpu", toolchain="emulator")
for call in (mod.spins[8, 32], mod.waits[8, 64], lib.many):
    x = numpy.zeros(1, "uint32")
    try:
        print("started", flush=True)
        call(x)
    except KeyboardInterrupt:
        mod.sets[1, 1](x)
        print("stopped", x[0], flush=True)
"""


def test_ctrl_c_stops_a_launch():
    with start_python(ENDLESS) as child:
        try:
            for _ in range(3):
                assert child.stdout.readline() == "started\n"
                time.sleep(0.3)
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == "stopped 5\n"
        finally:
            child.kill()


def test_a_plain_kernel_pays_for_no_prelude_of_host_code():
    paths = emulated("__global__ void k(int* x) { *x = 1; }")._entry.inputs.paths
    names = {os.path.basename(path) for path in paths}
    assert "prelude.h" in names and not names & {"std_prelude.h", "cuda_runtime.h"}
