"""CUDA sources with host code run on the CPU: in load_ops, as programs, and as torch extensions."""

import os
import pickle
import random
import signal
import subprocess
import sys
import time

import pytest
import torch
from emulated import HERE
from optional import need
from support import start_python

import jitcu
from jitcu import CompilationError, KernelError
from jitcu.cpp_extension import load, load_inline
from jitcu_core._load import obtain, prepare
from jitcu_cpu.emulator.rewrite.alignment import differences
from jitcu_cpu.emulator.rewrite.passes import merge

PRINTED = """default argument: 1 1 1 1, 0 0
spaced: 2 2 0 0, 0 0
overloads: 1 2 0 0, 0 0
template: 8 0 0 0, 0 0
pack: 100 0 0 0, 0 0
conditional: 5 0 0 0, 0 0
converted once: 1 1 1 1, 0 0
lambda: 0 2 4 6, 0 0
reference: 0 0 9 0, 0 0
name: 111 0 0 0, 0 0
own copies: 11 21 31 41, 0 0
early return: 1 1 0 0, 0 0
object: 8 8 8 0, 0 0
in a class: 3 0 0 0, 0 0
in a namespace: 4 0 0 0, 0 0
from a table: 11 0 0 0, 0 0
through a pointer: 12 12 0 0, 0 0
returned: 23 22 21 20, 0 0
erased: 33 32 31 30, 0 0
erased template: 12 0 0 0, 0 0
cooperative: 240 240 240 240, 0 0
extended: 41 40 0 0, 0 0
empty grid: 0 0 0 0, 1 0
large block: 0 0 0 0, 1 0
beyond its bounds: 0 0 0 0, 1 0
much shared memory: 0 0 0 0, 1 0
once it is allowed: 1 0 0 0, 0 0
sides: 1 13 2 17, 0 0
comparisons: 1 1 2 2, 0 0
--an argument é
"""


def run(*words, **env):
    command = [sys.executable, "-m", "jitcu", "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


def ops(source, **kwargs):
    return jitcu.load_ops("host", source, backend="cpu", toolchain="emulator", **kwargs)


@pytest.mark.parametrize(
    "way",
    [
        "cpu",
        pytest.param("clang", marks=pytest.mark.slow),
        pytest.param("debug", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
def test_every_form_of_launch(way):
    flags = ["--backend", "cuda" if way == "cuda" else "cpu"]
    flags += {
        "debug": ["--options=--debug"],
        "cuda": ["--options=--extra-cuda-cflags=--extended-lambda"],
    }.get(way, [])
    compiler = {"CXX": need("clang++")} if way == "clang" else {}
    done = run(*flags, HERE / "launches.cu", "--an argument é", **compiler)
    assert (done.stdout, done.returncode) == (PRINTED, 3), done.stderr


@pytest.mark.nvcc
@pytest.mark.slow
def test_nvcc_takes_the_same_program():
    flags = {"extra_cuda_cflags": ["--extended-lambda"]}
    request = prepare(
        "p",
        HERE / "launches.cu",
        backend="cuda",
        arches=["90"],
        functions={},
        backend_options=flags,
    )
    assert obtain(request, warn=False).info.kernels


def test_a_program_cannot_ignore_a_failed_kernel(tmp_path):
    (program := tmp_path / "a program.cu").write_text("""
        #include <stdio.h>
        __global__ void child(int* x, int depth) {
          *x = *x * 10 + depth;
          if (depth < LEVELS) child<<<1, 1>>>(x, depth + 1);
        }
        __global__ void fails() { assert(threadIdx.x != 2); }
        int main(int count, char**) {
          int* x;
          cudaMallocManaged(&x, sizeof *x), *x = 0;
          child<<<1, 1>>>(x, 1);
          fails<<<1, 4>>>();
          child<<<1, 1>>>(x, 1);
          printf("%d %s", *x, count > 1 ? cudaGetErrorName(cudaDeviceSynchronize()) : "");
        }
    """)
    unchecked, checked = (run("--backend=cpu", "-DLEVELS=3", program, *more) for more in ([], [1]))
    assert (unchecked.stdout, unchecked.returncode) == ("123 ", 1)
    assert (checked.stdout, checked.returncode) == ("123 cudaErrorAssert", 0)
    for done in (unchecked, checked):
        assert "fails(): block (0, 0, 0), thread (2, 0, 0): assertion" in done.stderr
        assert "a program.cu:7" in done.stderr


def test_a_program_needs_a_main(tmp_path):
    (program := tmp_path / "k.cu").write_text("__global__ void k() {}")
    done = run("--backend=cpu", program)
    assert done.returncode == 1 and "k.cu has no main" in done.stderr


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


def merged(source):
    return merge(*(f'# 1 "a.cu"\n{source}\n'.replace("SIDE", side) for side in ("111", "222")))


@pytest.mark.parametrize(
    "source",
    [
        "enum Kind { other, n = SIDE }; int f() { return n; }",
        "enum { n = SIDE }; int f() { return n; }",
        "const int other = 0, n = SIDE; int f() { return n; }",
        "alignas(8) const int n = SIDE; int f() { return n; }",
        "const int n = SIDE; int f(int given = n) { return given; }",
        "const int n = SIDE; struct S { int own; S() : own(n) {} };",
        "const int n = SIDE; struct S { __host__ __device__ int operator()() { return n; } };",
        "const int n = SIDE; __host__ __device__ int g(); int f() { return g(); } int g() { return n; }",
    ],
)
def test_the_host_cannot_use_the_devices_constant(source):
    with pytest.raises(ValueError, match=r"host code uses \w+, whose declaration"):
        merged(source)


def test_a_system_header_has_both_sides():
    header = '# 1 "lib.h" 1 3\n__host__ __device__ int f() { return SIDE; }\n# 2 "a.cu" 2'
    assert "111" in merged(header) and "222" in merged(header)


def test_an_unclear_comparison_cannot_hide_a_host_function():
    with pytest.raises(ValueError, match="put brackets around a comparison"):
        merged("template <class T> If<size < 4, T> f() { return SIDE; } int g() { return SIDE; } ;")


def test_the_differences_turn_one_sequence_into_the_other():
    rng = random.Random(0)
    for _ in range(500):
        ours, theirs = (rng.choices(range(12), k=rng.randrange(12)) for _ in range(2))
        edited = list(ours)
        for start, end, other, other_end in reversed(list(differences(ours, theirs))):
            edited[start:end] = theirs[other:other_end]
        assert edited == theirs and not list(differences(ours, ours))


@pytest.mark.parametrize("around", ["#ifdef WITH_TORCH\n{}\n#endif", "/*\n{}\n*/"])
def test_an_unused_include_of_torch_needs_no_torch(monkeypatch, around):
    monkeypatch.setitem(sys.modules, "jitcu._extension.kernels", None)
    source = around.format("#include <torch/extension.h>") + "\n__global__ void k() {}"
    assert list(jitcu.load_kernels("k", source, backend="cpu")) == ["k"]


def test_what_only_the_host_declares():
    source = """
        #ifndef __CUDA_ARCH__
        namespace host { struct Box { int value = 4; }; }
        static int helper() { return host::Box().value; }
        #endif
        #ifdef __CUDA_ARCH__
        __device__ int side() { return 1; }
        constexpr int tile = 8;
        #else
        int side() { return 2; }
        constexpr int tile = 0;
        #endif
        constexpr int tiles = 2 * tile;
        namespace { __global__ void k(int* x) { *x = side() + tiles; } }
        extern "C" int f(jc_stream, int* x) {
          k<<<1, 1>>>(x);
        #ifndef __CUDA_ARCH__
          return helper() * 10 + side() + MORE;
        #endif
        }
    """
    lib = ops(
        source.replace("MORE", "0"),
        extra_cflags=["-Wall", "-Wextra", "-Werror"],
        defines={"jc_stream": "cudaStream_t"},
    )
    assert (lib.f(x := torch.zeros(1, dtype=torch.int32)), x.item()) == (42, 17)
    with pytest.raises(CompilationError, match=r":18: error: host code uses tile, whose decl"):
        ops(source.replace("MORE", "tiles"), defines={"jc_stream": "cudaStream_t"})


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


EXTENSION = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

template <class T> __global__ void doubled(torch::PackedTensorAccessor32<T, 1> y, const T* x) {
  y[threadIdx.x] = x[threadIdx.x] * 2;
}
__global__ void fails() { __trap(); }

torch::Tensor twice(torch::Tensor x) {
  TORCH_CHECK(x.is_cuda() && !x.is_cpu() && x.device().type() == torch::kCUDA && x.get_device() == 0);
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto y = torch::empty(x.sizes(), torch::dtype(x.scalar_type()).device(torch::kCUDA));
  TORCH_CHECK(y.device() == x.device() && at::cuda::getCurrentDeviceProperties()->major == 9);
  x.cpu().zero_(), x.to(torch::kCPU).zero_(), x.to(torch::kCPU, x.scalar_type()).zero_();
  float staged = 1;
  const auto blob = torch::from_blob(&staged, {1}), moved = blob.to(x.device()), also = blob.cuda();
  staged = 2;
  TORCH_CHECK(moved.item<float>() == 1 && also.item<float>() == 1 && x.to(x.device()).data_ptr() == x.data_ptr());
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "twice", [&] {
    doubled<<<1, x.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(y.packed_accessor32<scalar_t, 1>(), x.data_ptr<scalar_t>());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y.to(torch::Device("cuda")) + 0;
}
void fail(bool checks) {
  fails<<<1, 1>>>();
  if (checks) C10_CUDA_KERNEL_LAUNCH_CHECK();
}
TORCH_LIBRARY(emulated_test, m) { m.def("twice(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(emulated_test, CUDA, m) { m.impl("twice", twice); }
TORCH_LIBRARY_IMPL(emulated_test, CPU, m) { m.impl("twice", [](torch::Tensor x) { return x; }); }
"""


def test_a_torch_extension():
    declared = "torch::Tensor twice(torch::Tensor x); void fail(bool);"
    module = load_inline("emu", declared, EXTENSION, functions=["twice", "fail"], backend="cpu")
    assert jitcu.build_info(module).toolchain == "emulator"
    for checks in (False, True):
        with pytest.raises(KernelError, match=r"(?s)fails\(\): .*__trap.*:8\n"):
            module.fail(checks)
    for twice in (module.twice, torch.ops.emulated_test.twice):
        for dtype in (torch.float16, torch.float64):
            assert twice(torch.arange(3, dtype=dtype)).tolist() == [0, 2, 4]
    with pytest.raises(RuntimeError, match="invalid configuration"):
        module.twice(torch.ones(0))
    with pytest.raises(ValueError, match="only with the lean headers"):
        load_inline("emu", declared, EXTENSION, backend="cpu", headers="torch")


@pytest.mark.slow
def test_clang_links_an_extension_of_two_files(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", need("clang++"))
    (file := tmp_path / "op.cu").write_text("""
        #include <torch/extension.h>
        void second(torch::Tensor);
        void pass_on(torch::Tensor x) { second(x); }
        float first(torch::Tensor x) { return pass_on(x), x.item<float>(); }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("first", &first); }""")
    (other := tmp_path / "other.cu").write_text(
        "#include <torch/extension.h>\nvoid second(torch::Tensor x) { x.add_(1); }"
    )
    assert load("with_clang", [str(file), str(other)], backend="cpu").first(torch.ones(1)) == 2


@pytest.mark.parametrize(
    "backend", ["cpu", pytest.param("cuda", marks=[pytest.mark.nvcc, pytest.mark.slow])]
)
@pytest.mark.parametrize("is_direct", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_kernels_of_an_extensions_file(tmp_path, backend, is_direct):
    (tmp_path / "common.h").write_text(include := "#include <torch/extension.h>")
    (file := tmp_path / "op.cu").write_text(f"""{include if is_direct else '#include "common.h"'}
        __global__ void negate(float* x) {{ x[threadIdx.x] = -{"c10::Half" if is_direct else "half"}(x[threadIdx.x]); }}
        torch::Tensor op(torch::Tensor x) {{ negate<<<1, x.numel()>>>(x.data_ptr<float>()); return x.relu(); }}
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("op", &op); }}""")
    mod = jitcu.load_kernels("op", file, backend=backend, arches=["90"])
    assert list(mod) == ["negate"]
    if backend == "cpu":
        mod.negate[1, 2](x := torch.tensor([1.0, 2049.0]))
        assert x.tolist() == [-1, -2048]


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


BUGS = """
#include <stdio.h>
#include <vector>
__global__ void store(int* x, int at) { x[at] = 1; }
__global__ void never_set(float* x) { float sum; sum += 1; *x = sum; }
int main(int, char** words) {
  int* x;
  cudaMallocManaged(&x, 4000);
  std::vector<int> host(4);
  volatile float large = 1e30f;
  host[0] = large;  // the host's own undefined behaviour is no kernel's
  const auto show = [] { printf("%d ", cudaDeviceSynchronize()), cudaDeviceReset(); };
  if (*words[1] == 'r') return store<<<1, 2000>>>(x, 0), 0;
  store<<<1, 1>>>(x, 999), show();
  never_set<<<1, 1>>>((float*)x), printf("%d ", *(float*)x == 1);
  store<<<1, 1>>>(x, 1500), show();
  store<<<1, 1>>>(host.data(), 0), show();
  store<<<1, 1>>>(nullptr, 0), show();
  cudaFree(x), store<<<1, 1>>>(x, 0), show();
}
"""


@pytest.mark.slow
def test_debug_knows_all_the_memory_of_a_program(tmp_path):
    (program := tmp_path / "bugs.cu").write_text(BUGS)
    done = run("--backend=cpu", "--options=--debug", program, "all")
    assert (done.stdout, done.returncode) == ("0 0 700 700 700 700 ", 1), done.stderr
    assert done.stderr.count("outside every tensor and allocation") == 4
    assert done.stderr.count("bugs.cu:4\n") == 4
    refused = run("--backend=cpu", "--options=--debug", program, "refused")
    assert refused.returncode == 1 and "the block is 2000" in refused.stderr


@pytest.mark.slow
def test_debug_knows_all_the_tensors_of_an_extension():
    source = """
        __global__ void store(float* x, int at) { x[at] = 1; }
        void put(torch::Tensor x, int at) { store<<<1, 1>>>(x.data_ptr<float>(), at); }
    """
    declared = "void put(torch::Tensor x, int at);"
    put = load_inline(
        "put", declared, source, functions="put", backend="cpu", options="--debug"
    ).put
    put(x := torch.zeros(4), 3)
    put(x[1:].as_subclass(type("Mine", (torch.Tensor,), {})), 0)
    for at, message in ((4, "offset 16 is outside a tensor"), (5000, "outside every tensor")):
        with pytest.raises(KernelError, match=message):
            put(x, at)
    assert x.tolist() == [0, 1, 0, 1]


def test_host_code_cannot_use_a_constexpr_function_that_differs():
    source = """
        __host__ __device__ constexpr int side() {
        #ifdef __CUDA_ARCH__
          return 1;
        #endif
          return 2;
        }
        extern "C" int f(cudaStream_t) { const int folded = side(); return folded; }
    """
    with pytest.raises(CompilationError, match=":8: error: host code uses side"):
        ops(source)
