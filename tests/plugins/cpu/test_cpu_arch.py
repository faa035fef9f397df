"""Emulated host code and device code each see their own side of __CUDA_ARCH__."""

import random

import pytest
import torch
from emulated import ops

from jitcu import CompilationError
from jitcu_cpu.emulator.rewrite.alignment import differences
from jitcu_cpu.emulator.rewrite.passes import merge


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
