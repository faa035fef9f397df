"""The lean names of CUDA sources behave as torch's do: one module is built both ways."""

import pytest
import torch
from extensions import assert_outcome, assert_same, build, make_inputs, observe, read_cases
from optional import need

CASES = read_cases("gpu.cu")


@pytest.fixture(scope="module")
def builds():
    need("cublas")
    options = {"flags": ["-DWITH_CUBLAS"], "extra_ldflags": ["-lcublas"]}
    return build("gpu.cu", "lean", **options), build("gpu.cu", "torch", **options)


@pytest.fixture(params=[0, 1], ids=["lean", "torch"])
def module(request, builds):
    return builds[request.param]


@pytest.mark.nvcc
@pytest.mark.slow
def test_builds_lean_without_a_gpu(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    assert build("gpu.cu", "lean").count_cases() == len(CASES)


def run(function, case):
    inputs = make_inputs("cuda")
    return observe(lambda: function(case.key, *inputs.values()), inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_case(builds, case):
    lean, real = (run(module.run_case, case) for module in builds)
    assert_outcome(real, case.raises)
    assert_same(lean, real)


@pytest.mark.gpu
def test_follows_the_current_stream(module):
    x, y = make_inputs("cuda").values()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert module.current_stream() == module.cublas_stream() == side.cuda_stream
        torch.cuda._sleep(10**8)  # work on another stream would overtake this
        x.add_(1)
        squares = module.square(x), module.square_without_gil(x.t()).t()
        product = module.multiply_with_cublas(x, y)
    side.synchronize()
    assert module.current_stream() == module.cublas_stream() == 0
    torch.testing.assert_close(squares, (x * x, x * x))
    torch.testing.assert_close(product, x @ y.t())


@pytest.mark.gpu
def test_is_captured_in_a_graph(module):
    x, y = make_inputs("cuda").values()
    module.multiply_with_cublas(module.square(x), y)  # cuBLAS cannot start up during a capture
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product = module.multiply_with_cublas(module.square(x), y)
    x.add_(1)
    graph.replay()
    torch.testing.assert_close(product, (x * x) @ y.t())


@pytest.mark.gpu
def test_allocates_from_torch_and_frees(module):
    x = torch.ones(1 << 20, device="cuda")[::2]
    before = torch.cuda.memory_allocated()
    out = module.square(x)
    assert torch.cuda.memory_allocated() == before + out.nbytes
    del out
    assert torch.cuda.memory_allocated() == before
