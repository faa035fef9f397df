"""Kernel templates and device variables in the emulator."""

import pydoc

import numpy as np
import pytest
from kernels.template_cases import *  # noqa: F403
from kernels.template_cases import TEMPLATES, builds_during
from optional import need

import jitcu


@pytest.fixture(scope="module")
def mod():
    return jitcu.load_kernels("templates", TEMPLATES, backend="cpu")


@pytest.fixture
def device():
    return "cpu"


def test_help_lists_the_templates_and_builds_none(mod):
    assert builds_during(lambda: mod.__doc__) == []
    lines = mod.__doc__.split("\n")
    assert len(lines) == len(list(mod)) and lines[0] == "copy_taps(float* out) -> void"
    assert "template <class T> overloaded(...) is overloaded, so name its instance" in lines
    assert "template <int FACTOR, class T> multiply(T* x) -> void" in pydoc.render_doc(mod)
    assert jitcu.Kernels.__doc__.startswith("The kernels of a built source")


def test_a_comparison_in_a_default_joins_no_parameters():
    source = """
        constexpr int N = 3;
        template <class T> __global__ void put(T* x, bool is_small = N < 4, int value = 7) {
          *x = is_small * value;
        }
    """
    jitcu.load_kernels("compares", source, backend="cpu").put[1, 1](x := np.zeros(1), value=5)
    assert x.tolist() == [5]


@pytest.mark.slow
def test_modules_with_the_same_text_keep_their_own_variables():
    source = "__constant__ int value; template <class T> __global__ void get(T* x) { *x = value; }"
    mods = [jitcu.load_kernels("same", source, names, backend="cpu") for names in (None, ["get"])]
    for value, each in enumerate(mods, 1):
        jitcu.variable(each, "value").write(value)
    out = np.zeros((2, 1), np.int32)
    for each, row in zip(mods, out, strict=True):
        each.get[1, 1](row)
    assert out.tolist() == [[1], [2]]


DECLARATIONS = """
    #include <cuda_bf16.h>
    #include <curand_kernel.h>
    __device__ alignas(16) float aligned[1] = {1}, *pointer = aligned, third{3};
    extern "C" { __constant__ short in_c = 1; }
    namespace a::b { namespace { __device__ __constant__ int nested = 1; } }
    extern __device__ int later;
    __managed__ struct { int x; } unnamed = {1};
    __device__ int later = 1 < 2, hidden = 1;
    __device__ int (parenthesized) = 1;
    __device__ __nv_bfloat16 narrow;
    __constant__ float2 pair;
    __device__ int function(), another();
    template <class T> __device__ T each_type = 1;
    __global__ void sum(float* x) {
      *x = *pointer + third + in_c + a::b::nested + later + unnamed.x + hidden + parenthesized
           + float(narrow) + pair.y + each_type<int>;
    }
    template <class T> __global__ void unrelated(T* x) {
      __shared__ T shared[1];
      curandState state;
      curand_init(1, 2, 3, &state);
      shared[0] = curand(&state) & 0, __syncthreads(), *x = shared[0] + in_c;
    }
"""


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "options"), [("g++", ""), ("clang++", "--debug")])
def test_a_write_is_seen_or_refused_however_it_is_declared(compiler, options, monkeypatch):
    monkeypatch.setenv("CXX", need(compiler))
    mod = jitcu.load_kernels("declarations", DECLARATIONS, backend="cpu", options=options)
    values = {"third": 10, "in_c": 20, "a::b::nested": 30, "narrow": 40, "pair": np.complex64(50j)}
    for name, value in values.items():
        jitcu.variable(mod, name).write(value)
    with pytest.raises(TypeError, match=r"Cannot write parenthesized.*a plain statement"):
        jitcu.variable(mod, "parenthesized").write(0)
    x = np.zeros(1, np.float32)
    mod.sum[1, 1](x)
    assert x[0] == 156
    mod.unrelated[1, 1](x)
    assert x[0] == 20
    assert jitcu.variable(mod, "narrow").read() == 40
