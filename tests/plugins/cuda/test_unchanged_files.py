"""load_kernels takes CUDA files as they are written for nvcc: under NVRTC if it can, else with nvcc."""

import pytest
import torch
from kernels import nvrtc  # noqa: F401
from support import ARCHES, cached

import jitcu

pytestmark = pytest.mark.usefixtures("nvrtc")

HEADERS = """
#include <stdio.h>
#include <stdlib.h>
#include <assert.h>
#include <float.h>
#include <math.h>
#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <limits>
#include <type_traits>
#include <vector>
"""
# Both compilers must accept each of these, so the stand-ins have the real values and types.
FACTS = """
struct Pair { char first; double second; };
enum class Mode : short {};
template <class T> using L = std::numeric_limits<T>;
template <class A, class B> constexpr bool same = std::is_same<A, B>::value;
static_assert(FLT_MAX == 3.40282347e38f && FLT_MIN == 1.17549435e-38f && FLT_EPSILON == 1.19209290e-7f);
static_assert(DBL_MAX == 1.7976931348623157e308 && DBL_EPSILON == 2.220446049250313e-16);
static_assert(M_PI == 3.141592653589793 && M_E == 2.718281828459045 && M_LN2 == 0.6931471805599453);
static_assert(M_SQRT1_2 == 0.7071067811865476 && M_2_SQRTPI == 1.1283791670955126);
static_assert(M_LOG2E == 1.4426950408889634 && M_LOG10E == 0.4342944819032518);
static_assert(INT_MIN == -INT_MAX - 1 && UINT_MAX == ~0u && LLONG_MAX == INT64_MAX && SIZE_MAX == ~0ul);
static_assert(L<float>::max() == FLT_MAX && L<float>::lowest() == -FLT_MAX && L<float>::min() == FLT_MIN);
static_assert(L<float>::infinity() > FLT_MAX && L<double>::epsilon() == DBL_EPSILON);
static_assert(L<double>::max() == DBL_MAX && L<const float>::epsilon() == FLT_EPSILON);
static_assert(L<double>::digits10 == 15 && L<float>::max_digits10 == 9 && L<float>::min_exponent == -125);
static_assert(L<int>::min() == INT_MIN && L<uint8_t>::max() == 255 && L<int8_t>::lowest() == -128);
static_assert(L<uint64_t>::max() == UINT64_MAX && L<int64_t>::min() == INT64_MIN && L<bool>::digits == 1);
static_assert(same<uint, unsigned> && sizeof(ushort) == 2 && same<std::size_t, decltype(sizeof 0)>);
#ifndef _LIBCUDACXX_VERSION  // older ones replace these with what is not constant
static_assert(INFINITY > FLT_MAX && HUGE_VAL > DBL_MAX && same<decltype(NAN), float>);
static_assert(offsetof(Pair, second) == 8);
#endif
static_assert(std::max(1, 2) == 2 && std::min({3, 1, 2}) == 1);
static_assert(std::clamp(7, 1, 5) == 5 && std::bool_constant<true>::value);
static_assert(std::is_signed_v<float> && std::is_unsigned_v<bool> && !std::is_signed_v<Pair>);
static_assert(std::is_pointer_v<int* const> && !std::is_pointer_v<const int> && std::is_integral_v<const long>);
static_assert(same<std::decay_t<const int (&)[2]>, const int*> && same<std::make_unsigned_t<long>, ulong>);
static_assert(same<std::conditional_t<false, int, char>, char> && same<std::underlying_type_t<Mode>, short>);
static_assert(std::is_convertible_v<int, float> && !std::is_convertible_v<Pair, int>);
__global__ void k(float* x) {
  static_assert(same<decltype(std::sqrt(*x)), float> && same<decltype(std::abs(*x)), float>);
  static_assert(same<decltype(std::pow(*x, *x)), float> && same<decltype(std::pow(*x, 2.0)), double>);
  static_assert(same<decltype(std::pow(*x, 2)), double>);
  __asm__ __volatile__("add.f32 %0, %0, %0;" : "+f"(*x));
}
"""
WITH_HOST_CODE = """
#include <cstdio>
#include <vector>
__global__ void fill(float* x) { x[threadIdx.x] = 3; }
int main() {
  std::vector<float> values(4);
  float* x;
  cudaMalloc(&x, 16);
  fill<<<1, 4>>>(x);
}
"""


def load(source, name="unchanged", **arguments):
    return jitcu.load_kernels(name, source, backend="cuda", arches=ARCHES, **arguments)


@pytest.mark.parametrize(
    ("toolchain", "head"),
    [
        ("nvrtc", ""),
        ("nvrtc", HEADERS),
        ("nvrtc", HEADERS + "#include <cuda/std/climits>\n#include <cuda/std/cmath>\n"),
        ("nvrtc", "#include <cuda/std/cfloat>\n#include <cuda/std/cstdint>\n" + HEADERS),
        pytest.param("nvcc", HEADERS, marks=pytest.mark.nvcc),
    ],
    ids=["unasked", "included", "before libcu++", "after libcu++", "nvcc"],
)
def test_the_standard_names_are_there(toolchain, head):
    assert list(load(head + FACTS, toolchain=toolchain)) == ["k"]


@pytest.mark.parametrize(
    "own",
    [
        "#define FLT_MAX 7",
        "#ifndef FLT_MAX\n#define FLT_MAX 7\n#endif",
        "constexpr int FLT_MAX = 7;",
        "enum { FLT_MAX = 7 }; typedef long uint;",
        "struct uint {}; namespace std { template <class> struct numeric_limits; }\n#define FLT_MAX 7",
    ],
)
@pytest.mark.parametrize("in_header", [False, True])
def test_a_source_may_declare_such_a_name_itself(own, in_header, tmp_path):
    (tmp_path / "own.h").write_text(own + "\nconstexpr double half_turn = M_PI;\n")
    head = '#include "own.h"' if in_header else (tmp_path / "own.h").read_text()
    source = f"{head}\n__global__ void k(uint*, float* x) {{ *x = INFINITY + half_turn; }}\n"
    if "ifndef" not in own:  # nvcc has no FLT_MAX unasked, so both answers to that are right
        source += "static_assert(FLT_MAX == 7);"
    assert "k" in load(source, toolchain="nvrtc", extra_include_paths=[tmp_path])


def test_an_infinite_define():
    source = "static_assert(BIG > 1e308); __global__ void k() {}"
    assert "k" in load(source, toolchain="nvrtc", defines={"BIG": float("inf")})


@pytest.mark.nvcc
def test_nvcc_builds_what_nvrtc_cannot_and_that_is_remembered(cache, monkeypatch):
    info = jitcu.build_info(load(iter([WITH_HOST_CODE])))
    assert info.toolchain == "nvcc" and 'has no member "vector"' in info.toolchain_reason
    monkeypatch.setattr("jitcu_cuda.nvrtc.build.compile_tracked", None)
    again = load(WITH_HOST_CODE)
    assert cached(again) and jitcu.build_info(again).toolchain_reason == info.toolchain_reason


def test_a_chosen_toolchain_is_kept():
    with pytest.raises(jitcu.CompilationError, match="small part of the standard library"):
        load(WITH_HOST_CODE, toolchain="nvrtc")


def test_without_nvcc_the_error_says_what_stopped_nvrtc(monkeypatch):
    monkeypatch.setenv("CUDACXX", "/nonexistent/nvcc")
    with pytest.raises(
        jitcu.CompilationError, match=r'(?s)no member "vector".*nvcc toolchain might'
    ):
        load(WITH_HOST_CODE, name="no_nvcc")


@pytest.mark.nvcc
def test_a_mistake_after_host_code_is_the_error_that_is_shown():
    with pytest.raises(jitcu.CompilationError, match=r'^\S+:11: error: identifier "absent"'):
        load(WITH_HOST_CODE + "__global__ void k() { absent(); }")


@pytest.mark.nvcc
def test_so_is_one_after_a_header_with_host_code(tmp_path):
    (header := tmp_path / "host.h").write_text(WITH_HOST_CODE)
    with pytest.raises(jitcu.CompilationError, match=r'^\S+:2: error: identifier "absent"'):
        load(f'#include "{header}"\n__global__ void other() {{ absent(); }}')


@pytest.mark.gpu
def test_such_kernels_run():
    x = torch.zeros(4, device="cuda")
    load(WITH_HOST_CODE).fill[1, 4](x)
    assert x.tolist() == [3] * 4
    source = """__global__ void k(float* x) {
      x[0] = -INFINITY, x[1] = std::pow(x[1], 2) * M_PI, x[2] = std::numeric_limits<float>::max(), x[3] = NAN;
    }"""
    load(source, toolchain="nvrtc").k[1, 1](x)
    expected = torch.tensor([-torch.inf, 9 * torch.pi, torch.finfo().max, torch.nan])
    torch.testing.assert_close(x.cpu(), expected, equal_nan=True)


BYTES = "struct Bytes { char values[24]; };\n"
COMPILED = """
extern "C" __global__ void add(float* out, const float* x, Bytes bytes, short more) {
  out[threadIdx.x] = x[threadIdx.x] + bytes.values[3] + more;
}
namespace ops { template <class T, int N> __global__ void fill(T* out) { *out = N; } }
template __global__ void ops::fill<int, 7>(int*);
__global__ void nothing() {}
"""
SPECS = {
    "add": "float* out, const float* x, Bytes bytes, int16_t more",
    "ops::fill<int, 7>": "int*",
    "_Z7nothingv": "",
}


@pytest.fixture(scope="module", params=["ptx", "cubin"])
def compiled(request, tmp_path_factory):
    """The file lies in a folder of its own, as another program would have left it."""
    built = load(BYTES + COMPILED, options=f"--keep-{request.param}", toolchain="nvrtc")
    path = tmp_path_factory.mktemp("compiled") / f"my kernels.{request.param}"
    path.write_bytes(jitcu.build_info(built).artifacts[0].read_bytes())
    return path


def test_a_compiled_file_is_loaded_by_its_specs(compiled):
    mod = load([compiled, BYTES], kernel_names=SPECS)
    assert list(mod) == list(SPECS) and cached(load([compiled, BYTES], kernel_names=SPECS))
    with pytest.raises(OverflowError, match=r"argument 4 .*more"):
        mod.add[1, 1](None, None, bytes(24), 1 << 15)


@pytest.mark.parametrize(
    ("specs", "error", "words"),
    [
        (None, ValueError, "Give each kernel's parameters"),
        (["nothing"], ValueError, "which types nothing takes"),
        ({"nothing": "int n); int f("}, ValueError, "Give each kernel's parameters"),
        ({"nothing": "flaot"}, jitcu.CompilationError, "flaot"),
        ({"absent": ""}, jitcu.CompilationError, "^error: .* 0 kernels called absent.*_Z7nothingv"),
        ({"add": "float*, float*, int, short"}, jitcu.CompilationError, r"\[8, 8, 24, 2\] bytes"),
    ],
)
def test_a_spec_must_fit_the_file(compiled, specs, error, words):
    with pytest.raises(error, match=words):
        load(compiled, kernel_names=specs)


def test_a_changed_or_damaged_file_is_noticed(compiled, tmp_path):
    path, whole = tmp_path / compiled.name, compiled.read_bytes()
    path.write_bytes(whole)
    assert "nothing" in load(path, kernel_names={"nothing": ""})
    for length in (0, 30, 100):
        path.write_bytes(whole[:length])
        with pytest.raises(jitcu.CompilationError, match="is damaged"):
            load(path, kernel_names={"nothing": ""})


@pytest.mark.gpu
def test_a_compiled_files_kernels_run(compiled):
    mod, x = load([compiled, BYTES], kernel_names=SPECS), torch.arange(4.0, device="cuda")
    out, count = torch.empty_like(x), torch.zeros(1, dtype=torch.int32, device="cuda")
    mod.add[1, 4](out, x, bytes(range(24)), 10)
    mod["ops::fill<int, 7>"][1, 1](count)
    assert out.tolist() == [13, 14, 15, 16] and count.item() == 7
