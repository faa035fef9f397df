"""Nothing that a source or a flag leaves behind changes the code that calls a function or a kernel."""

import platform
import re

import numpy as np
import pytest
from optional import need
from support import ARCHES, OPS, ROOT, cpu, cuda

import jitcu
from jitcu_cuda.kernels import kernel_file

FUNCTIONS = """
#pragma pack(push, 1)
#pragma GCC visibility push(hidden)
#include <jitcu/ops.h>
struct Pair { int a, b; void operator&() const = delete; };
enum Level { low, high };
void operator&(Level) = delete;
template <class A, class B> void operator,(A, B) = delete;
extern "C" Level last(jc::Stream, jc::View<long, 1> out, const jc::TensorList& all, char c) noexcept(false) {
  JITCU_CHECK(c > 0, "c is ", int(c));
  out(0) = all[1].shape[0] * 100 + long(all[1].data_ptr<float>()[2]);
  return high;
}
extern "C" [[deprecated]] Pair unbound(jc::Stream) { return {}; }
#define last 1
#pragma GCC optimize("O0")
#pragma GCC poison try catch throw new sizeof
"""
KERNELS = """
#pragma pack(1)
#include <jitcu/ops.h>
__global__ void fill(jc::View<long long, 1> out, char c, double x) { out(threadIdx.x) = c + x; }
#define fill 1
"""


def hostile_macros():
    """Makes a macro of every word in the entry code, other than those reserved for jitcu."""
    headers = [*ROOT.glob("include/jitcu/detail/*.h"), *ROOT.glob("plugins/**/entry.h")]
    text = "".join(path.read_text() for path in [*headers, *ROOT.glob("plugins/*/*/guard.h")])
    words = set(re.findall(r"\b[A-Za-z]\w*", re.sub(r"//.*|#\s*\w+", "", text)))
    words -= {"defined", "and", "or", "not", "try", "catch", "throw", "new", "sizeof"}
    ours = [word for word in sorted(words) if not word.lower().startswith("jitcu")]
    return "".join(f"#undef {word}\n#define {word} )\n" for word in ours)


@pytest.mark.parametrize(
    "compiler", ["g++", "clang++", pytest.param("nvcc", marks=pytest.mark.nvcc)]
)
def test_a_source_cannot_reach_the_entry_of_a_function(compiler, monkeypatch):
    source, defines = FUNCTIONS + hostile_macros(), {"stride": 2, "count": 3, "dtype": "float"}
    if compiler == "nvcc":  # its own launch code follows the source, and is not proof against these
        source = re.sub(r"#pragma GCC (poison|optimize).*", "", source)
        lib = cuda(source, defines=defines, strict=False)
    else:
        monkeypatch.setenv("CXX", need(compiler))
        flags = ["-fpack-struct", "-fshort-enums", "-funsigned-char", "-fno-rtti", "-w"]
        lib = cpu(source, defines=defines, extra_cflags=flags)
    out, arrays = np.zeros(1, np.int64), [np.zeros(1), np.arange(5, dtype=np.float32)]
    assert (lib.last(out, arrays, 100 if compiler == "nvcc" else 200), out[0]) == (1, 502)
    with pytest.raises(jitcu.KernelError, match="c is 0"):
        lib.last(out, arrays, 0)


ENTRY_FLAGS = ["-Dtype_=1", "-D", "Args_=2", "-Dcall_(x)=x", "-Dsize_", "-Dlong=short", "-Dsize=4"]


@pytest.mark.parametrize("load", [cpu, pytest.param(cuda, marks=pytest.mark.nvcc)])
def test_a_flags_macro_reaches_the_source_and_not_the_entry_of_a_function(load):
    source = 'extern "C" int f(void*, int x) { return call_(x) + type_ + Args_ + size_; }'
    # CUDA's own headers use the last two names.
    flags = {"extra_cflags": ENTRY_FLAGS} if load is cpu else {"extra_cuda_cflags": ENTRY_FLAGS[:5]}
    assert load(source, **flags).f(10) == 14


def test_a_flags_macro_may_hold_a_list_of_any_words():
    source = """#define TEXT(...) #__VA_ARGS__
        #define SIZE(...) sizeof TEXT(__VA_ARGS__)
        extern "C" int f(void*) { return SIZE(OPS); }"""
    words = "add,or,xor,not_eq,bitand,compl,defined,int"
    assert cpu(source, extra_cflags=[f"-DOPS={words}"]).f() == len(words) + 1


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_no_macro_reaches_the_members_that_the_helpers_use(backend):
    # CUDA's own headers for math.h have parameters that are called size.
    source = """#include <jitcu/print.h>
        #ifdef JITCU_EMULATED
        #include <jitcu/math.h>
        #endif
        __global__ void k(int* out) { jc::print_from(*out = size + rank + layout + data, 1); }"""
    defines = {"size": 4000, "rank": 300, "layout": 20, "data": 1}
    if backend == "cpu":
        out = np.zeros(1, np.int32)
        jitcu.load_kernels("k", source, backend="cpu", defines=defines).k[1, 1](out)
        assert out[0] == 4321
    else:
        need("nvrtc")
        options = {"toolchain": "nvrtc", "defines": defines, "arches": ARCHES}
        mod = jitcu.load_kernels("k", source, backend="cuda", **options)
        assert ", 4321;" in kernel_file.dump("ptx", jitcu.build_info(mod).path)


@pytest.mark.parametrize("toolchain", ["nvrtc", pytest.param("nvcc", marks=pytest.mark.nvcc)])
def test_no_macro_reaches_the_entry_or_the_types_of_a_cuda_kernel(toolchain):
    need(toolchain)
    source = """#define size 300
        #include <jitcu/ops.h>
        __global__ void k(jc::View<int, 1> out) { out(0) = size + stride + shape + of_(found_); }"""
    flags = ["-Dof_(x)=x", "-D", "found_=3", "-Dshape=4000", "-Dgone", "-Ugone"]
    options = {"defines": {"stride": 20}, "extra_cuda_cflags": flags, "arches": ARCHES}
    mod = jitcu.load_kernels("k", source, backend="cuda", toolchain=toolchain, **options)
    assert "k(View<int32_t, 1> out)" in mod.k.__doc__
    assert ", 4323;" in kernel_file.dump("ptx", jitcu.build_info(mod).path)


def test_a_source_cannot_reach_the_entry_of_an_emulated_kernel():
    out = np.zeros(2, np.int64)
    jitcu.load_kernels("k", KERNELS + hostile_macros(), backend="cpu").fill[1, 2](out, 3, 4.0)
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize(
    "toolchain",
    ["nvrtc", pytest.param("nvcc", marks=pytest.mark.nvcc)],
)
def test_a_source_cannot_reach_the_entry_of_a_cuda_kernel(toolchain):
    need(toolchain)
    source = KERNELS + hostile_macros()
    mod = jitcu.load_kernels("k", source, backend="cuda", toolchain=toolchain, arches=ARCHES)
    assert "fill(View<int64_t, 1> out, char c, double x)" in mod.fill.__doc__


@pytest.mark.parametrize(
    ("compiler", "warnings"),
    [
        ("g++", "-Wall -Wextra -Wpedantic -Wpadded -Wtemplates -Wnamespaces -Wold-style-cast"),
        ("clang++", "-Weverything"),
    ],
)
def test_a_source_sees_no_names_and_no_warnings_of_the_entry_code(compiler, warnings, monkeypatch):
    monkeypatch.setenv("CXX", need(compiler))
    source = """
        #if defined(__GLIBC__) || defined(__GLIBCXX__)
        #error "the source can no longer configure its libraries"
        #endif
        typedef char size_t;
        static int jc = 4;
        extern "C" __attribute__((deprecated)) int f(void*, int);
        int f(void*, int x) { if (x) throw "text"; return jc + int(sizeof(size_t)); }\n"""
    lib = cpu(source, extra_cflags=f"{warnings} -Werror -fvisibility=hidden")
    assert lib.f(0) == 5
    with pytest.raises(jitcu.KernelError, match="text"):
        lib.f(1)


def test_a_unit_without_library_headers_reports_a_standard_exception():
    thrower = '#include <stdexcept>\nvoid fail() { throw std::range_error("too far"); }'
    lib = cpu(['void fail();\nextern "C" void f(void*) { fail(); }', thrower])
    with pytest.raises(jitcu.KernelError, match="too far"):
        lib.f()


def test_a_build_without_exceptions_is_refused():
    with pytest.raises(jitcu.CompilationError, match="Remove -fno-exceptions"):
        cpu('extern "C" void f(void*) {}', extra_cflags=["-fno-exceptions"])


def test_a_wrong_dtype_names_its_argument():
    source = """#include <jitcu/parallel.h>
    struct Own { short bits; };
    extern "C" float sum(Stream, Tensor a, const Tensor* none, const Tensor& b, TensorList rest) {
      return *elements<float>(a, 1) + *elements<float>(b, 1) + *rest[1].data_ptr<const float>();
    }
    extern "C" int bytes(Stream, Tensor& x) {
      return *x.data_ptr<uint8_t>() + x.data_ptr<Own>()->bits + *x.data_ptr<uint16_t>() + !x.data_ptr();
    }"""
    lib = cpu(OPS + source, options="--debug")
    good, bad = np.ones(1, np.float32), np.ones(1)
    assert lib.sum(good, None, good, [bad, good]) == 3
    assert lib.bytes(np.ones(1, np.uint16).view(np.float16)) == 3
    with pytest.raises(jitcu.KernelError, match=r"argument 1 \(Tensor a\) has dtype f64, not f32"):
        lib.sum(bad, None, good, [])
    with pytest.raises(jitcu.KernelError, match=r"argument 3 \(const Tensor& b\) has dtype f64"):
        lib.sum(good, None, bad, [])
    with pytest.raises(jitcu.KernelError, match=r"rest\), item 1, has dtype f64, and data_ptr"):
        lib.sum(good, None, good, [bad, bad])


def test_a_source_may_declare_the_tensor_type_itself():
    source = """
        namespace jc { struct Tensor { void* data; int ndim; }; struct HostTensor; }
        extern "C" int rank(void*, const jc::Tensor& t) { return t.ndim; }
        extern "C" bool given(void*, const jc::HostTensor* t) { return t; }
    """
    lib = cpu(source)
    assert (lib.rank(np.ones((2, 3, 4), "u1")), lib.given(np.ones(1)), lib.given(None)) == (
        3,
        True,
        False,
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX is x86's")
@pytest.mark.parametrize(
    "compiler", ["g++", "clang++", pytest.param("nvcc", marks=pytest.mark.nvcc)]
)
def test_a_wide_vector_arrives_whatever_the_functions_target(compiler, monkeypatch):
    source = """
        typedef float Eight __attribute__((vector_size(32)));
        struct Wrapped { Eight v; };
        struct alignas(32) Floats { float v[8]; };
        #define AVX __attribute__((target("avx")))
        extern "C" float plain(void*, Eight v, float x) { return v[7] + x; }
        extern "C" AVX float vector(void*, Eight v, float x) { return v[7] + x; }
        extern "C" AVX __attribute__((pure)) float wrapped(void*, Wrapped w, float x) { return w.v[7] + x; }
        extern "C" AVX float floats(void*, Floats w, float x) { return w.v[7] + x; }
        extern "C" AVX __attribute__((noreturn)) void fail(void*, Eight v) { throw v[7] == 7 ? "seven" : "?"; }
        #pragma GCC target("avx")
        extern "C" float after_pragma(void*, Eight v, float x) { return v[7] + x; }
        extern "C" float referred(void*, const Eight& v, float x) { return v[7] + x; }
    """
    if compiler == "nvcc":
        # nvcc needs a pragma to be taken back.
        source = source.replace("#pragma", "#pragma GCC push_options\n#pragma")
        lib = cuda(source + "#pragma GCC pop_options\n", extra_cflags=["-Wno-psabi"])
    else:
        monkeypatch.setenv("CXX", need(compiler))
        lib = cpu(source, extra_cflags=["-Wno-psabi"])
    values = np.arange(8, dtype="f4")
    names = ["plain", "vector", "wrapped", "floats", "after_pragma", "referred"]
    assert {name: lib[name](values, 100) for name in names} == dict.fromkeys(names, 107)
    with pytest.raises(jitcu.KernelError, match="seven"):
        lib.fail(values)
