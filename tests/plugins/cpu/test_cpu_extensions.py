"""CUDA extensions for torch run on the CPU."""

import sys

import pytest
import torch
from optional import need

import jitcu
from jitcu import KernelError
from jitcu.cpp_extension import load, load_inline


@pytest.mark.parametrize("around", ["#ifdef WITH_TORCH\n{}\n#endif", "/*\n{}\n*/"])
def test_an_unused_include_of_torch_needs_no_torch(monkeypatch, around):
    monkeypatch.setitem(sys.modules, "jitcu._extension.kernels", None)
    source = around.format("#include <torch/extension.h>") + "\n__global__ void k() {}"
    assert list(jitcu.load_kernels("k", source, backend="cpu")) == ["k"]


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
