"""jitcu/print.h: what jc::print_from writes, and from which thread."""

import ctypes
import re

import pytest
import torch
from kernels import emulated, kernels, nvrtc  # noqa: F401
from optional import need
from support import cpu, cuda

import jitcu

COMMON = r"""
#include <jitcu/half.h>
#include <jitcu/print.h>
using jc::print_from;
using jc::View;
struct Pair { float x, y; };
enum class Stage : uint64_t { load, last = ~0ULL };
struct Text {
  JITCU_HOST_DEVICE const char* data() const { return "part of it"; }
  JITCU_HOST_DEVICE int size() const { return 4; }
  void substr(int) const;
};

JITCU_HOST_DEVICE inline void values() {
  const char* text = "100%s";
  const float line[3] = {1.5f, -2, 1e10f};
  const int table[2][2] = {{1, -2}, {30, 400}};
  const int stages[2][1][3] = {{{1, 2, 3}}, {{4, 5, 6}}};
  const char unended[2][2] = {{65, 66}, {67, 0}};
  volatile int changing = 3;
  print_from(-7);
  print_from(~0ULL);
  print_from(int8_t(-128));
  print_from(true);
  print_from(0.1f);
  print_from(1 / 3.0);
  print_from(jc::Half(65504.0f));
  print_from(jc::BFloat16(-0.5f));
  print_from("%d as typed");
  print_from(text);
  print_from(Stage::last);
  print_from(changing);
  print_from(Pair{1, 2.5f});
  print_from(line);
  print_from(table);
  print_from(stages);
  print_from(unended[0]);
  print_from(Text{});
}
"""
VALUES = """\
-7
18446744073709551615
-128
true
0.1
0.3333333333333333
65504
-0.5
%d as typed
100%s
18446744073709551615
3
(1, 2.5)
        1.5         -2      1e+10
      1     -2
     30    400
[0, :, :]
      1      2      3
[1, :, :]
      4      5      6
     65     66
part
"""
VIEWS = {
    "scalar": "View<const double, 0>",
    "line": "View<const bool, 1>",
    "table": "View<const jc::Half, 2>",
    "cube": "View<int32_t, 3>",
}
HOST = COMMON + "".join(
    [
        'extern "C" void all(jc::Stream) { values(); }\n',
        'extern "C" void chosen(jc::Stream, int tid, int bid) { print_from(5, tid, bid); }\n',
        *(
            f'extern "C" void {f}(jc::Stream, {v} v) {{ print_from(v); }}\n'
            for f, v in VIEWS.items()
        ),
    ]
)
KERNELS = COMMON + "".join(
    [
        "__global__ void all() { values(); }\n",
        "__global__ void chosen(int tid, int bid) { print_from(threadIdx, tid, bid), print_from(blockIdx, tid, bid); }\n",
        *(f"__global__ void {f}({v} v) {{ print_from(v); }}\n" for f, v in VIEWS.items()),
    ]
)


@pytest.fixture(
    scope="module",
    params=[
        "g++",
        "clang++",
        "emulated",
        pytest.param("nvcc gpu", marks=pytest.mark.gpu),
        pytest.param("nvrtc gpu", marks=pytest.mark.gpu),
    ],
)
def built(request):
    """The library, and the device of its tensors."""
    if request.param.endswith("gpu"):
        return kernels(KERNELS, toolchain=request.param.split()[0]), "cuda"
    if request.param == "emulated":
        return emulated(KERNELS), "cpu"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", need(request.param))
        flags = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow"]
        return cpu(HOST, extra_cflags=flags, defines={"T": "@", "N": "@"}), "cpu"


def flush_the_gpu():
    torch.cuda.synchronize()
    ctypes.CDLL(None).fflush(None)


@pytest.fixture
def printed(built, capfd):
    lib, device = built

    def run(name, *args):
        function = lib[name]
        launch = function[(2, 3, 2), (4, 2, 3)] if hasattr(function, "configure") else function
        launch(*(arg.to(device) if torch.is_tensor(arg) else arg for arg in args))
        if device == "cuda":
            flush_the_gpu()
        return capfd.readouterr().out

    return run


def test_scalars_and_small_arrays_print_once(printed):
    assert printed("all") == VALUES


def test_only_the_chosen_thread_prints(built, printed):
    if not hasattr(built[0].chosen, "configure"):
        assert printed("chosen", 3, 1) == "5\n"
        return
    assert printed("chosen", 0, 0) == "(0, 0, 0)\n(0, 0, 0)\n"
    assert printed("chosen", 22, 9) == "(2, 1, 2)\n(1, 1, 1)\n"
    assert printed("chosen", 24, 0) == printed("chosen", 0, 12) == printed("chosen", -1, 0) == ""


def test_views_print_as_tables(printed):
    assert printed("scalar", torch.tensor(2.5).double()) == "View ():()\n        2.5\n"
    assert printed("line", torch.tensor([True, False])) == "View (2):(1)\n   true  false\n"
    assert printed("table", torch.arange(6).half().view(3, 2).T).splitlines() == [
        "View (2,3):(1,2)",
        "          0          2          4",
        "          1          3          5",
    ]
    assert printed("cube", torch.arange(4).int().view(2, 1, 2)).splitlines() == [
        "View (2,1,2):(2,2,1)",
        "[0, :, :]",
        "      0      1",
        "[1, :, :]",
        "      2      3",
    ]
    assert printed("table", torch.empty(5, 0).half()) == "View (5,0):(1,1)\n"


def test_a_large_view_shows_its_edges(printed):
    assert "..." not in printed("table", torch.zeros(32, 32).half())
    x = torch.arange(2 * 100 * 9).int().view(2, 100, 9)
    text = printed("cube", x)
    edges = x[:, [0, 1, 2, 3, 96, 97, 98, 99]][..., [0, 1, 2, 3, 5, 6, 7, 8]]
    assert list(map(int, re.findall(r" +(\d+)", text))) == edges.flatten().tolist()
    assert text.splitlines()[5:7] == [
        "     27     28     29     30 ...     32     33     34     35",
        " ...",
    ]


def test_an_unknown_type_does_not_compile():
    source = (
        '#include <jitcu/print.h>\nextern "C" void f(void*, jc::Tensor& t) { jc::print_from(t); }'
    )
    with pytest.raises(jitcu.CompilationError, match="print_from takes a number"):
        cpu(source)


def test_the_originals_headers_leave_these_names_free():
    source = """#include <jitcu/all.h>
        using namespace jc;
        namespace math { int two = 2; }
        int print_from = 1;
        extern "C" int f(void*) { return math::two + print_from; }"""
    assert cpu(source).f() == 3


@pytest.mark.usefixtures("nvrtc")
def test_it_compiles_with_nvrtc():
    assert len(list(kernels(KERNELS))) == 6


# It also shows that a layout passes in `defines`, under a name that CuTe's headers use themselves.
CUTE = r"""
#include <jitcu/print.h>
#include <jitcu/math.h>
#include <cute/tensor.hpp>
using namespace cute;

JITCU_HOST_DEVICE inline void tensors(const float* data) {
  auto fragment = make_tensor<half_t>(Shape<_2, _1, _2>{});
  for (int i = 0; i < 4; ++i) fragment(i) = half_t(data[i]);
  jc::print_from(jc::math::exp2(fragment));
  jc::print_from(make_tensor(data, A{}));
  jc::print_from(make_tensor(data, make_layout(make_shape(make_shape(2, _2{})), make_stride(make_stride(3, 1)))));
  jc::print_from(make_identity_tensor(Shape<_1, _2>{}));
  auto nibbles = make_tensor<int4b_t>(_2{});
  nibbles(0) = int4b_t(-8), nibbles(1) = int4b_t(3);
  jc::print_from(nibbles);
  jc::print_from(nibbles(0));
  jc::print_from(A{});
  jc::print_from(size(A{}));
  cutlass::Array<bfloat16_t, 2> pair;
  pair.fill(bfloat16_t(8));
  jc::print_from(jc::math::log2(pair));
}
#ifdef __CUDACC__
__global__ void kernel(const float* data) { tensors(data); }
#endif
#ifndef __CUDACC_RTC__
extern "C" void on_host(jc::Stream, const float* data) { tensors(data); }
#endif
#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
extern "C" void on_gpu(jc::Stream stream, const float* data) { kernel<<<2, 32, 0, stream>>>(data); }
#endif
"""
TENSORS = """\
Tensor (_2,_1,_2):(_1,_0,_2)
[0, :, :]
          1          4
[1, :, :]
          2          8
Tensor Sw<1,0,1> o _0 o (_2,_2):(_2,_1)
          0          1
          3          2
Tensor ((2,_2)):((3,1))
          0          3          1          4
Tensor (_1,_2):(_1@0,_1@1)
 (_0,0) (_0,1)
Tensor _2:_1
         -8          3
-8
Sw<1,0,1> o _0 o (_2,_2):(_2,_1)
_4
          3          3
"""


@pytest.fixture(scope="module")
def defines():
    need("cutlass")
    need("tensor-layouts")
    return {"A": jitcu.layout.Layout((2, 2), (2, 1), jitcu.layout.Swizzle(1, 0, 1))}


@pytest.fixture(scope="module")
def cute(defines):
    return cuda(CUTE, defines=defines, external_libs=["cutlass"], strict=False)


@pytest.mark.slow
@pytest.mark.nvcc
def test_cute_tensors_print_on_the_host(cute, capfd):
    cute.on_host(torch.arange(5.0))
    assert capfd.readouterr().out == TENSORS


@pytest.mark.gpu
def test_cute_tensors_print_on_the_gpu(cute, capfd):
    cute.on_gpu(torch.arange(5.0).cuda())
    flush_the_gpu()
    assert capfd.readouterr().out == TENSORS


@pytest.mark.slow
@pytest.mark.usefixtures("nvrtc")
def test_cute_tensors_compile_with_nvrtc(defines):
    mod = kernels(CUTE, defines=defines, external_libs=["cutlass"])
    assert [kernel.name for kernel in jitcu.build_info(mod).kernels] == ["kernel(float const*)"]
