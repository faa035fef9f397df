"""Programs written for the original jitcu."""

import ctypes
import re
from pathlib import Path

import pytest
import torch
from optional import need
from support import cached, cpu, run_python

import jitcu
from jitcu import load_cuda_ops
from jitcu.library import Tensor

SOURCE = r"""
#include "jitcu/all.h"
using namespace jc;
// Names that ops.h would have taken.
struct View {}; struct Stream {}; struct HostTensor {}; struct TensorList {};
View view; Stream stream; HostTensor host; TensorList list;

__global__ void add_kernel(float* c, const float* a, const float* b) {
  c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x] / 3;
}
extern "C" {
void add(cudaStream_t stream, Tensor& c, const Tensor& a, const Tensor& b) {
  assert(c.dtype == kFloat32);
  add_kernel<<<1, c.size(-1), 0, stream>>>(c.data_ptr<float>(), a.data_ptr<float>(), b.data_ptr<float>());
  CUDA_CHECK_KERNEL_LAUNCH()
}
void store(cudaStream_t, const Tensor& out, const float* raw, uint32_t bits, float x, bool flag) {
  double* values = out.data_ptr<double>();
  values[0] = *raw, values[1] = bits, values[2] = x, values[3] = flag;
}
int optional(cudaStream_t, Tensor* maybe, Tensor& out) { *out.data_ptr<int>() = maybe != nullptr; return 5; }
void fails(cudaStream_t) { CUDA_CHECK(cudaErrorInvalidValue); }
}
"""
SPECS = {"add": "t_t_t", "store": "t_i64_i32_f32_b", "optional": "t_t", "fails": ""}


@pytest.fixture(scope="module")
def lib():
    return load_cuda_ops("old", SOURCE, SPECS)


@pytest.mark.nvcc
def test_both_signatures_mean_the_same_build(lib):
    names, params = list(SPECS), list(SPECS.values())
    for again in (
        load_cuda_ops("old", SOURCE, names, params, None, [], []),
        load_cuda_ops("old", SOURCE, names, func_params=params),
        load_cuda_ops(name="old", sources=SOURCE, func_names=names, func_params=params, arches=[]),
        load_cuda_ops(name="old", sources=SOURCE, func_specs=SPECS),
        jitcu.core.load_cuda_ops("old", SOURCE, SPECS, None, verbose=False),
    ):
        assert again.lib_path == lib.lib_path
    assert ctypes.CDLL(str(lib.lib_path)).store
    with pytest.raises(TypeError, match="needs func_specs, or func_names and func_params"):
        load_cuda_ops("old", SOURCE, names)
    with pytest.raises(TypeError, match=r"load_cuda_ops\(\) got an unexpected keyword"):
        load_cuda_ops("old", SOURCE, SPECS, arch="90")


@pytest.mark.nvcc
def test_the_spec_is_the_abi(lib):
    out, raw = torch.zeros(4, dtype=torch.float64, requires_grad=True), torch.tensor([1.5])
    for bits in (-1, 2**32 - 1):
        lib.store(out, raw.data_ptr(), bits, 2, 1)
        assert out.tolist() == [1.5, 2**32 - 1, 2, 1]
    lib.store(out, ctypes.c_int64(raw.data_ptr()), ctypes.c_int32(3), ctypes.c_float(4), True)
    assert out.tolist() == [1.5, 3, 4, 1]
    with pytest.raises(OverflowError):
        lib.store(out, raw.data_ptr(), 2**32, 2, 1)
    with pytest.raises(RuntimeError, match="cudaErrorInvalidValue: invalid argument"):
        lib.fails()


@pytest.mark.nvcc
def test_none_goes_only_where_it_cannot_crash(lib):
    out = torch.ones(1, dtype=torch.int32)
    assert lib.optional(None, out) is None
    assert out.item() == 0
    with pytest.raises(TypeError, match=r"argument 2 .*not None"):
        lib.optional(out, None)


@pytest.mark.nvcc
def test_the_original_flags_are_on(lib):
    info = jitcu.build_info(lib)
    ptx = "".join(path.read_text() for path in info.path.parent.glob("*.ptx"))
    assert ".ftz." in ptx
    assert ".loc" in ptx
    assert {"-O3", "-std=c++17", "--expt-relaxed-constexpr"} <= set(info.commands[0])
    assert any("--register-usage-level=10" in word for word in info.commands[0])
    assert b"__assert_fail" in info.path.read_bytes()


@pytest.mark.gpu
def test_a_kernel_runs(lib):
    a, b, c = torch.randn(3, 32, device="cuda").unbind()
    lib.add(c, a, b)
    torch.testing.assert_close(c, a + b / 3)


@pytest.mark.slow
@pytest.mark.nvcc
def test_files_flags_and_the_build_directory(tmp_path, monkeypatch):
    need("cuobjdump")
    need("nvdisasm")
    monkeypatch.chdir(tmp_path)
    Path("build").mkdir()
    Path("build/local.h").write_text("#define LOCAL 1000\n")
    Path("k.cu").write_text(
        '#include <jitcu/tensor.h>\n#include "local.h"\n__global__ void k() {}\n'
        'extern "C" void get(void*, jc::Tensor& t) { *t.data_ptr<int>() = A + B + C + LOCAL; }\n'
    )
    flags = (["-DA=1"], ["-D", "B=20", "-std=c++20"], ["-DC=300", "-lcuda", "-Xlinker", "-z,now"])
    out = torch.zeros(1, dtype=torch.int32)
    load_cuda_ops("k", ["k.cu"], {"get": "t"}, ["90a"], *flags, ["build"]).get(out)
    assert out.item() == 1321

    monkeypatch.setenv("JITCU_NVCC_KEEP", "1")
    text = Path("k.cu").read_text()
    lib = load_cuda_ops("k", text, ["get"], ["t"], ["90"], *flags, build_directory="build")
    assert Path("build/k.cu").read_text() == text
    assert Path("build/k.so").read_bytes() == lib.lib_path.read_bytes()
    assert "sm_90" in Path("build/k.sass").read_text()
    assert ".entry" in Path("build/k.ptx").read_text()

    with pytest.raises(ValueError, match=r"pass \['k.cu'\]"):
        load_cuda_ops("k", "k.cu", {"get": "t"})
    with pytest.raises(FileNotFoundError):
        load_cuda_ops("k", ["missing"], {"get": "t"})


@pytest.mark.nvcc
def test_it_works_without_cuda_python(lib):
    code = """
        import sys
        sys.modules["cuda"] = None
        import jitcu
        print(jitcu.load_cuda_ops("old", sys.argv[1], eval(sys.argv[2])).lib_path)
    """
    assert run_python(code, SOURCE, SPECS) == str(lib.lib_path)


def test_the_profiler_switch_is_read_at_each_load(monkeypatch):
    source = '#ifndef JC_ENABLE_PROFILER\n#define JC_ENABLE_PROFILER 0\n#endif\nextern "C" int on(void*) { return JC_ENABLE_PROFILER; }'
    assert cpu(source).on() == 0
    monkeypatch.setenv("JITCU_ENABLE_PROFILER", "1")
    assert cpu(source).on() == 1
    assert cached(cpu(source))


def test_the_python_names(cache):
    assert [member.name for member in Tensor.Dtype][:4] == ["UINT64", "INT64", "FLOAT64", "UINT32"]
    assert Tensor.Dtype.from_torch_dtype(torch.float8_e5m2fnuz) is Tensor.Dtype.FLOAT8_E5M2FNUZ
    assert Tensor.Dtype.FLOAT8_E5M2FNUZ.value == 15
    assert (cache, cache / "cached_ops") == (jitcu.env.JITCU_WORKSPACE_DIR, jitcu.env.JITCU_JIT_DIR)
    assert (jitcu.env.JITCU_INCLUDE_DIR / "jitcu" / "tensor.h").is_file()


ENUMERATORS = [f"k{member.name.capitalize()} == {member.value}" for member in Tensor.Dtype]
HEADERS = r"""
#include <jitcu/all.h>
#include <map>
#include <optional>
using namespace jc;
static_assert(ALL_ENUMERATORS);
static_assert(sv_of(kBfloat16) == "bf16" && sv_of(kFloat8_e4m3fn) == "f8_e4m3fn");
static_assert(std::is_aggregate_v<Tensor> && sizeof(Tensor) == 40);
struct Opaque {};
extern "C" {
void show(void*, const Tensor& t) {
  std::cout << t << ' ' << t.stride(-1) << ' ' << (t.data_ptr() == t.data) << std::endl;
  utils::dump_rowmajor_matrix(t.data_ptr<float>(), 2, 2);
  fflush(stdout);
}
int debug(void*, int n) {
  std::map<int, std::string> names{{1, "a"}};
  int grid[2] = {3, 4};
  dbg(names, grid, std::optional<bool>(true), Opaque{}, std::pair<int, char>(1, ','));
  dbg(n) += 1;
  return dbg(n < 3, n * 2);
}
void check(void*, const Tensor& t) {
  try {
    JITCU_CHECK(t.ndim == 9, "never seen")
  } catch (const std::runtime_error&) {
  }
  JITCU_CHECK(t.ndim == 2);
  JITCU_CHECK(t.numel() == 0, JITCU_CHECK_MSG(a > b, 1, "!"), ' ', sv_of(t.dtype), ' ', t.size(0));
}
}"""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_headers_print_and_check(compiler, monkeypatch, capfd):
    monkeypatch.setenv("CXX", need(compiler))
    lib = cpu(
        HEADERS,
        defines={"ALL_ENUMERATORS": " && ".join(ENUMERATORS)},
        extra_cflags=["-Wall", "-Wextra"],
    )
    tensor = torch.tensor([[1, 2], [3, 4.5]])
    lib.show(tensor)
    assert lib.debug(4) == 10
    out, err = capfd.readouterr()
    assert (
        f"Tensor(dtype=f32, ndim=2, shape=[2, 2], strides=[2, 1], data={tensor.data_ptr():#x}) 1 1"
        in out
    )
    assert "  1.0000   2.0000 \n  3.0000   4.5000" in out
    assert re.findall(r"\(debug\)\] (.*?) \([\w:]", err) == [
        'names = {{1, "a"}}',
        "grid = {3, 4}",
        "std::optional<bool>(true) = true",
        "Opaque{} = <no operator<<>",
        "std::pair<int, char>(1, ',') = {1, ','}",
        "n = 4",
        "n < 3 = false",
        "n * 2 = 10",
    ]
    assert "[ops.cpp:20 (debug)] n = 4 (int)\n" in err
    with pytest.raises(jitcu.KernelError, match=r"ops\.cpp:29, a > b CHECK FAILED 1! f32 2$"):
        lib.check(tensor)


CUTE = r"""
#include <cute/tensor.hpp>
#include <cutlass/cutlass.h>
#include <jitcu/all.h>
using namespace cute;

template <bool ColumnMajor>
__global__ void store_kernel(float* out) {
  __shared__ float tile[16 * 8];
  auto mma = make_tiled_mma(SM80_16x8x8_F32F16F16F32_TN{});
  auto places = mma.get_slice(threadIdx.x).partition_C(make_identity_tensor(Shape<_16, _8>{}));
  auto acc = partition_fragment_C(mma, Shape<_16, _8>{});
  for (int i = 0; i < size(acc); ++i) acc(i) = get<0>(places(i)) * 8 + get<1>(places(i));
  jc::utils::store_Cregs_into_smem<ColumnMajor, 16, 8>(mma, acc, tile);
  __syncthreads();
  for (int i = threadIdx.x; i < 128; i += 32) out[i] = tile[i];
  if (!out) jc::utils::dump_cute_matrix(make_tensor(make_smem_ptr(tile), Shape<_2, _2>{}));
}
extern "C" void store(cudaStream_t s, jc::Tensor& rows, jc::Tensor& columns) {
  store_kernel<false><<<1, 32, 0, s>>>(rows.data_ptr<float>());
  store_kernel<true><<<1, 32, 0, s>>>(columns.data_ptr<float>());
}
extern "C" void show(cudaStream_t, jc::Tensor& t) {
  auto matrix = make_tensor(t.data_ptr<half_t>(), make_shape(2, _2{}));
  jc::utils::dump_cute_matrix(matrix);
  jc::utils::dump_cute_vector(matrix(1, _));
  CUTE_PRINT(matrix.layout());
  fflush(stdout);
  CUTLASS_CHECK(cutlass::Status::kSuccess)
  CUTLASS_CHECK(cutlass::Status::kErrorInternal);
}"""


@pytest.fixture(scope="module")
def cute():
    include = need("cutlass").include_paths[0]
    return load_cuda_ops(
        "cute", CUTE, {"store": "t_t", "show": "t"}, ["90"], extra_include_paths=[include]
    )


@pytest.mark.slow
@pytest.mark.nvcc
def test_the_cute_helpers_print(cute, capfd):
    with pytest.raises(jitcu.KernelError, match="kErrorInternal: Error Internal"):
        cute.show(torch.arange(4).half())
    out = capfd.readouterr().out
    assert "  0.0000   2.0000 \n  1.0000   3.0000" in out
    assert "vector\n  1.0000   3.0000" in out
    assert "matrix.layout(): (2,_2):(_1,2)\n" in out


@pytest.mark.gpu
def test_an_accumulator_is_stored_in_either_order(cute):
    rows, columns = torch.empty(16, 8, device="cuda"), torch.empty(8, 16, device="cuda")
    cute.store(rows, columns)
    assert rows.flatten().tolist() == columns.t().flatten().tolist() == list(range(128))
