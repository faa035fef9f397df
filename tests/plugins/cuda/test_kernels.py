"""Building and binding kernels, which needs no GPU."""

import gc
import re
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import row_sums
import torch
from hypothesis import given
from hypothesis import strategies as st
from kernels import emulated, kernels, nvrtc  # noqa: F401
from support import ARCHES, ROOT, cached, cpu, cuda, returning, run_python

import jitcu
import jitcu_cuda
from jitcu_core._interface.dtypes import DTYPES as CORE_DTYPES
from jitcu_core._interface.registry import get_registry
from jitcu_cuda.elements import ELEMENT_TYPES
from jitcu_cuda.kernels import kernel_file
from jitcu_cuda.nvrtc.binding import Nvrtc
from jitcu_cuda.tiles.parameters import DTYPES, Extent, Extents, Parameter
from jitcu_cuda.tiles.rules import Check

pytestmark = pytest.mark.usefixtures("nvrtc")
both = pytest.mark.parametrize("toolchain", ["nvrtc", pytest.param("nvcc", marks=pytest.mark.nvcc)])

VARIED = r"""
#include <jitcu/ops.h>
constexpr int twice(int x) { return 2 * x; }
template <class T, int N> __global__ void scale(T* x, T by) { x[twice(N)] *= by; }
extern "C" __global__ void __launch_bounds__(64) plain(const float4* __restrict__ x, unsigned n) {}
namespace a { __global__ void same() {} __global__ void only(bool flag) {} }
namespace b { __global__ void same(int) {} }
namespace { __global__ void hidden(jc::View<const double, 2> v) {} }
__global__ void overloaded(int) {}
__global__ void overloaded(float) {}
#ifdef NEVER
__global__ void gone() {}
#endif
__global__ void tensor(jc::Tensor t) {}
__global__ void list(jc::TensorList t) {}
__global__ void text(const char* t) {}
__global__ void reference(const jc::View<float, 1>& t) {}
__device__ void helper() {}
"""
STORE = "__global__ void k(int* x) { *x = VALUE; }\n"


def stored(mod):
    """The constant that the kernel of STORE writes."""
    ptx = get_registry().toolchains["nvrtc"].dump("ptx", jitcu.build_info(mod).path)
    return int(re.search(r"(?:mov\.[bu]32|st\.global\.[bu]32)\s+\S+, (\d+);", ptx)[1])


@pytest.fixture(scope="module")
def simple():
    return kernels("__global__ void k(float* x, int n) {}")


@both
def test_the_kernels_written_out_are_bound(toolchain):
    mod = kernels(VARIED, toolchain=toolchain)
    assert mod.__doc__.split("\n") == [
        "plain(const float4* x, uint32_t n) -> void",
        "a::same() -> void",
        "only(bool flag) -> void",
        "b::same(int32_t) -> void",
        "hidden(View<const double, 2> v) -> void",
        "template <class T, int N> scale(T* x, T by) -> void",
    ]
    for name in ("tensor", "list", "text", "reference"):
        with pytest.raises(AttributeError, match=r"argument 1 is .* host memory"):
            getattr(mod, name)
    for name in ("overloaded", "gone"):
        with pytest.raises(KeyError, match="overloaded, an #if leaves it out"):
            mod[name]
    with pytest.raises(AttributeError, match=r"no kernel 'twice'.*kernel_names"):
        _ = mod.twice
    assert cached(kernels(VARIED, toolchain=toolchain))


@both
def test_named_kernels(toolchain):
    names = ["scale<T, 128>", "static_cast<void (*)(float)>(overloaded)", "a::only"]
    source = VARIED.replace("class T", "class U").replace("T* x, T by", "U* x, U by")
    mod = kernels(source, names, toolchain=toolchain, defines={"T": torch.int64})
    assert [mod[name].__doc__.removeprefix(name) for name in mod] == [
        "(int64_t* x, int64_t by) -> void",
        "(float) -> void",
        "(bool flag) -> void",
    ]


@both
def test_every_feature_builds_and_reports_its_resources(toolchain):
    mod = kernels(ROOT / "tests/helpers/kernels/features.cu", toolchain=toolchain, arches="90a")
    assert len(list(mod)) == 8 and "CUtensorMap_st map" in mod.tile.__doc__
    (reverse,) = (k for k in jitcu.build_info(mod).kernels if k.name.startswith("reverse"))
    assert (reverse.target, reverse.shared_bytes) == ("sm_90a", 1024) and reverse.registers
    with pytest.raises(ValueError, match="must be 16 bytes, not 12"):
        mod.values[1, 1](None, 0, 0.0, bytes(12), 0.0, 0, True)


@both
def test_a_compile_error_points_at_the_source(toolchain):
    with pytest.raises(jitcu.CompilationError, match=r"^\S+\.cu:2: error.*nope.*\n +2 \| +nope"):
        kernels("__global__ void k() {\n  nope;\n}", toolchain=toolchain)


@pytest.mark.parametrize(
    ("source", "names", "more", "error", "message"),
    [
        (VARIED, ["scale<flaot, 1>"], {}, jitcu.CompilationError, "flaot"),
        (VARIED, ["helper"], {}, (jitcu.CompilationError, TypeError), "__global__|not a kernel"),
        (VARIED, ["tensor"], {}, TypeError, "host memory"),
        (VARIED, ["plain); int x("], {}, ValueError, r"not a C\+\+ name"),
        (VARIED, [3], {}, TypeError, "must hold strings"),
        ("__global__ void k() {", None, {}, jitcu.CompilationError, 'expected a "}"'),
        (
            "#include <regex>",
            None,
            {"toolchain": "nvrtc"},
            jitcu.CompilationError,
            "Fix: NVRTC has only",
        ),
        (
            STORE,
            None,
            {"arches": "35"},
            jitcu.CompilationError,
            "Fix: NVRTC .* does not know sm_35",
        ),
        (STORE, None, {"extra_cuda_cflags": ["-rdc=true"]}, ValueError, "device link"),
        (STORE, None, {"extra_cflags": ["-O1"]}, TypeError, "argument of load_ops"),
        (
            "__global__ void k(char (*x)[__CUDA_ARCH__]) {}",
            None,
            {"arches": "80 90"},
            jitcu.CompilationError,
            "differ between sm_80, sm_90",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_load_names_its_cause(source, names, more, error, message):
    with pytest.raises(error, match=message):
        kernels(source, names, **more)


def test_each_loader_needs_its_kind_of_backend_and_toolchain():
    with pytest.raises(ValueError, match=r"nvrtc toolchain.*load_kernels"):
        cuda(STORE, toolchain="nvrtc")
    with pytest.raises(jitcu.BackendUnavailableError, match="does not offer load_kernels"):
        jitcu.load_kernels("k", STORE, backend="ascend")


def test_bad_launches_are_refused_before_the_driver(simple):
    k = simple.k
    for call, error, message in [
        (lambda: k(None, 1), TypeError, r"kernel\[grid, block\]"),
        (lambda: k[1], TypeError, r"kernel\[grid, block\]"),
        (lambda: k[1, 0], ValueError, "block must be an int from 1"),
        (lambda: k[1.0, 1], TypeError, "grid must be an int from 0"),
        (lambda: k[True, 1], TypeError, "grid must be"),
        (lambda: k[1, 1, -1], ValueError, "shared_bytes must be"),
        (lambda: k[lambda x, n: n / 2, 1](None, 1), TypeError, "grid must be.* 0.5"),
        (lambda: k[lambda x, n: 1 // n, 1](None, 0), ZeroDivisionError, "by zero"),
        (lambda: k.configure(1, 1, cluster=0), ValueError, "cluster must be"),
        (lambda: k.configure(1, 1, stream=(1,)), TypeError, "stream must be"),
        (lambda: k[1, 1](None), TypeError, "takes 2 arguments"),
        (lambda: k[0, 1](None, 1 << 31), OverflowError, "argument 2"),
        (lambda: k[1, 1](np.zeros(1, "f"), 1), ValueError, "is on cpu"),
        (lambda: jitcu.torch_op(k), TypeError, "load_ops"),
    ]:
        with pytest.raises(error, match=message):
            call()


@given(st.lists(st.integers(-2, 2) | st.integers(-(1 << 65), 1 << 65), max_size=4))
def test_a_grid_is_one_to_three_sizes(simple, sizes):
    if 1 <= len(sizes) <= 3 and all(0 <= size < 1 << 63 for size in sizes):
        assert "launch of k(" in repr(simple.k[sizes, 1])
    else:
        with pytest.raises(ValueError, match="grid must be"):
            simple.k[sizes, 1]


def test_a_cycle_through_the_grid_is_collected(simple):
    def grid(x, n):
        return 0

    grid.launch, alive = simple.k[grid, 1], weakref.ref(grid)
    del grid
    gc.collect()
    assert alive() is None


def test_a_launch_takes_nothing_from_the_one_before(simple):
    def refuse(x, n):
        raise AssertionError("an earlier launch's grid")

    kept = [simple.k[refuse, 1], simple.k[0, 1]]
    for _ in range(3):
        assert gc.is_tracked(simple.k.configure(refuse, 1, cluster=2, stream=0))
        assert not gc.is_tracked(launch := simple.k[0, 1])
        assert launch(None, 0) is None
    with pytest.raises(AssertionError, match="earlier launch"):
        kept[0](None, 0)

    put = emulated("__global__ void put(int* x) { x[blockIdx.x] = 1; }").put
    x = torch.zeros(4, dtype=torch.int32)
    put.configure(2, 1, cluster=2, shared_bytes=1 << 40)
    put[3, 1](x)
    assert x.tolist() == [1, 1, 1, 0]


def test_each_of_many_names_keeps_its_own_kernel():
    names = [f"k{index}" for index in range(40)]
    mod = kernels("".join(f"__global__ void {name}() {{}}" for name in names))
    for name in (*names, *names[::-1]):
        assert getattr(mod, name).__name__ == name
        fresh = "k" + name[1:]  # perhaps at the address of an earlier name
        assert getattr(mod, fresh) is mod[name]


@pytest.mark.skipif(not ARCHES, reason="this machine has a GPU")
def test_without_a_gpu_only_the_launch_fails(simple):
    assert simple.k[0, 1](None, 0) is None
    with pytest.raises(jitcu.BackendUnavailableError, match="No GPU is usable"):
        simple.k[1, 1](None, 0)


def test_a_header_beside_the_file_and_several_sources(tmp_path):
    (tmp_path / "k.cu").write_text(f'#include "value.h"\n{STORE}')
    for value in (31, 32):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        mod = kernels([tmp_path / "k.cu", "__global__ void other() {}"])
        assert (stored(mod), list(mod)) == (value, ["k", "other"])


def test_a_build_whose_headers_are_unknown_is_not_cached(monkeypatch):
    compile_ = Nvrtc.compile

    def without_listing(self, text, name, flags, *rest):
        return compile_(self, text, name, [flag for flag in flags if "--list=" not in flag], *rest)

    monkeypatch.setattr(Nvrtc, "compile", without_listing)
    assert [cached(kernels(STORE, defines={"VALUE": 41})) for _ in range(2)] == [False, False]


def test_builds_in_threads():
    def build(value):
        return stored(kernels("#include <cuda_fp16.h>\n" + STORE.replace("VALUE", str(value))))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(build, range(50, 62))) == list(range(50, 62))


def test_what_the_minimal_mode_lacks_still_builds():
    source = "__global__ void k(float* x, cudaTextureObject_t t) { *x = tex1D<float>(t, 0); }"
    assert kernels(source, name="texture").k.__doc__ == "k(float* x, uint64_t t) -> void"


def test_a_header_only_library():
    source = """
    #include <cstdint>
    #include <cutlass/half.h>
    __global__ void k(cutlass::half_t* h, std::int64_t n) {}
    """
    with pytest.raises(TypeError, match="must have dtype float16"):
        kernels(source, external_libs=["cutlass"], strict=False).k[0, 1](np.zeros(1), 0)


@both
def test_options_and_kept_files(toolchain, tmp_path):
    source = "__global__ void k(float* x) { *x = sinf(*x) + FLAG; }"
    options = jitcu.CompileOptions(fast_math=True, generate_line_info=True, dump_dir=tmp_path)
    keep = {"keep_ptx": True, "keep_cubin": True, "keep_sass": True}
    with warnings.catch_warnings(record=True) as no_disassembler:
        warnings.simplefilter("always")
        flags = ["-D", "FLAG=1"]
        mod = kernels(source, toolchain=toolchain, options=options, extra_cuda_cflags=flags, **keep)
    files = {path.suffix: path.read_bytes() for path in jitcu.build_info(mod).artifacts}
    assert b"sin.approx" in files[".ptx"] and b".loc" in files[".ptx"]
    assert files[".cubin"].startswith(b"\x7fELF")
    assert no_disassembler or b"MUFU.SIN" in files[".sass"]


def test_a_warning_is_shown():
    with pytest.warns(jitcu.CompilerWarning, match="unused"):
        kernels("__global__ void k() { int unused; }")


def test_another_process_needs_no_compiler(tmp_path):
    arguments = {"backend": "cuda", "defines": {"INPUT": "float"}, "arches": "90 compute_75"}
    names = ["row_sums<INPUT>"]
    jitcu.export(jitcu.load_kernels("sums", row_sums.SOURCE, names, **arguments), tmp_path / "b")
    code = f"""
        import sys, jitcu
        mod = jitcu.load_kernels("sums", sys.argv[1], {names}, **{arguments})
        print(jitcu.build_info(mod).cached, jitcu.load_bundle(sys.argv[2]).__doc__)
        print("libnvrtc" in open("/proc/self/maps").read())
    """
    listing = "row_sums<INPUT>(float* sums, View<const float, 2> x) -> void"
    assert run_python(code, row_sums.SOURCE, tmp_path / "b") == f"True {listing}\nFalse"


def test_nvrtc_beside_the_c_librarys_headers(nvrtc, tmp_path, monkeypatch):  # noqa: F811
    """A distribution's toolkit has /usr for its root."""
    (tmp_path / "lib").symlink_to(Path(nvrtc.command[0]).parent)
    (tmp_path / "include").mkdir()
    (tmp_path / "include/stdint.h").write_text("#error this is the C library's\n")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert stored(kernels("#include <stdint.h>\n" + STORE, defines={"VALUE": 43})) == 43


def test_tile_parameters_are_described_as_the_compiler_describes_them():
    forms = [
        {},
        {"is_pointer": True},
        {"layout": Extents((Extent(),), (Extent(),)), "written": True},
    ]
    parameters = [
        Parameter(f"{name}_{index}", dtype, **form)
        for name, dtype in DTYPES.items()
        for index, form in enumerate(forms)
    ]
    declarations = ", ".join(parameter.declaration for parameter in parameters)
    includes = "#include <cuda_fp8.h>\n#include <jitcu/ops.h>\n"
    mod = kernels(f"{includes}__global__ void k({declarations}) {{}}")
    (compiled,) = kernel_file.read(jitcu.build_info(mod).path).types
    assert [facts[1:] for facts in compiled] == [each.described[1:] for each in parameters]
    # The dispatcher, which knows the C++ names, would take each array in the dtype that DTYPES gives.
    known = {dtype.cxx: dtype.name for dtype in CORE_DTYPES}
    known |= {cxx: element.dtypes[0] for cxx, element in ELEMENT_TYPES.items()}
    assert [known[dtype.cxx] for dtype in DTYPES.values()] == list(DTYPES)


def test_the_tile_rules_have_the_same_numbers_in_python_and_c():
    header = Path(jitcu_cuda.__file__).parent / "tiles/rules.h"
    checks = "".join(f"static_assert(JITCU_{check.name} == {check.value});" for check in Check)
    assert cpu(returning("JITCU_APART + 1", f'#include "{header}"\n{checks}')).value() == len(Check)
