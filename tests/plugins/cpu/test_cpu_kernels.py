"""One source on the CPU and the GPU: ordinary kernels agree with torch on both."""

import struct

import pytest
import torch
from emulated import HERE, MATRIX, device_of, load
from kernels import kernels, nvrtc  # noqa: F401
from torch.nn import functional
from torch.testing import assert_close

TEMPLATES = ("scaled<float, 4>", "scaled<__half, 2>")


@pytest.fixture(scope="module", params=MATRIX)
def way(request):
    return request.param


@pytest.fixture
def mod(way):
    torch.manual_seed(0)
    with torch.device(device_of(way)):
        yield load(way, "gallery.cu")


def ints(*shape, low=-99, high=99, dtype=torch.int32):
    return torch.randint(low, high, shape, dtype=dtype)


def zeros(count, dtype=torch.int32):
    return torch.zeros(count, dtype=dtype)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["gallery.cu", "features.cu", "lockstep.cu"])
def test_the_sources_compile_for_a_gpu(nvrtc, file):  # noqa: F811
    assert dir(kernels(HERE / file, arches=["90a"])) == dir(load("cpu", file))


@pytest.mark.slow
def test_the_templates_compile_for_a_gpu(nvrtc):  # noqa: F811
    on_gpu, on_cpu = (
        kernels(HERE / "gallery.cu", TEMPLATES, arches=["90a"]),
        load("cpu", "gallery.cu", *TEMPLATES),
    )
    assert [on_gpu[name].__doc__ for name in TEMPLATES] == [on_cpu[n].__doc__ for n in TEMPLATES]


def test_a_grid_stride_loop(mod):
    x, y = torch.randn(2, 10_001)
    expected = 3 * x + y
    mod.saxpy[7, 96](y, x, 3, len(x))
    assert_close(y, expected)


def test_a_vectorised_activation(mod):
    x, out = torch.randn(4000), torch.empty(4000)
    mod.gelu4[4, 256](out, x, 1000)
    assert_close(out, functional.gelu(x))


def test_a_tree_reduction(mod):
    x, total = torch.randn(5000, dtype=torch.float64), zeros(1, torch.float64)
    mod.tree_sum[5, 1024, 8192](total, x, len(x))
    assert_close(total[0], x.sum())


def test_softmax_of_a_strided_view(mod):
    x, out = 10 * torch.randn(333, 9).T, torch.empty(9, 333)
    mod.softmax[9, 128](out, x)
    assert_close(out, x.softmax(1))


def test_a_tree_scan(mod):
    x, out = ints(3, 512), ints(3, 512)
    mod.blelloch[3, 256](out, x)
    assert torch.equal(out, x.cumsum(1).int() - x)


def test_a_single_pass_scan(mod):
    x, out = ints(200 * 32), ints(200 * 32)
    totals = zeros(200, torch.int64).view(torch.uint64)
    mod.chained_scan[200, 32](out, x, totals, zeros(1).view(torch.uint32))
    assert torch.equal(out, x.cumsum(0).int())


def test_a_histogram(mod):
    x, counts = ints(50_000, low=0, high=256, dtype=torch.uint8), zeros(256)
    mod.histogram[6, 100](counts, x, len(x))
    assert torch.equal(counts, torch.bincount(x, minlength=256).int())


def test_a_transpose(mod):
    x, out = torch.randn(70, 45).half(), torch.empty(45, 70).half()
    mod.transpose[(2, 3), (32, 8)](out, x, 70, 45)
    assert torch.equal(out, x.T)


def test_a_tiled_product(mod):
    a, b, c = torch.randn(37, 50), torch.randn(50, 21), torch.empty(37, 21)
    mod.matmul[(2, 3), (16, 16)](c, a, b, 37, 21, 50)
    assert_close(c, (a.double() @ b.double()).float())


def test_a_bitonic_sort(mod):
    keys = torch.randn(3, 256)
    expected = keys.sort().values
    mod.bitonic[3, 256, 1024](keys)
    assert torch.equal(keys, expected)


def test_a_stencil_in_three_dimensions(mod):
    u, out = torch.randn(9, 12, 20), torch.empty(7, 10, 18)
    mod.laplacian[(3, 3, 4), (8, 4, 2)](out, u)
    around = sum(u.roll(step, dim) for step in (-1, 1) for dim in range(3))
    assert_close(out, (around - 6 * u)[1:-1, 1:-1, 1:-1])


def test_attention(mod):
    q, k, v, out = torch.randn(4, 2, 96, 16)
    mod.attention[(3, 2), 32](out, q, k, v, struct.pack("if", 96, 0.25))
    exact = functional.scaled_dot_product_attention(
        *(t.double() for t in (q, k, v)), is_causal=True
    )
    assert_close(out, exact.float())


def test_a_norm_in_bfloat16(mod):
    x, out = torch.randn(2, 10, 200).bfloat16()
    mod.rms_norm[3, 128](out, x, 10, 100)
    assert_close(out, functional.rms_norm(x.float(), [200], eps=1e-5).bfloat16())


def test_compaction(mod):
    x, out, count = torch.randn(1000), torch.zeros(1000), zeros(1)
    mod.compact[8, 128](out, count, x, len(x))
    assert torch.equal(out[: count.item()].sort().values, x[x > 0].sort().values)


def test_a_sparse_product(mod):
    dense, x, y = torch.randn(50, 90) * (torch.rand(50, 90) < 0.2), torch.randn(90), torch.empty(50)
    starts = functional.pad((dense != 0).sum(1).cumsum(0), (1, 0))
    mod.spmv[7, 64](y, starts, dense.nonzero()[:, 1].contiguous(), dense[dense != 0], x, 50)
    assert_close(y, (dense * x).sum(1))


def test_the_last_block_finishes_and_resets_a_global(mod):
    for _ in range(2):
        x, best = torch.randn(3000), zeros(1)
        mod.argmax[47, 64](best, zeros(47), x, len(x))
        assert best.item() == x.argmax().item()


def test_a_product_of_bytes(mod):
    a, b, out = ints(5, 400, dtype=torch.int8), ints(400, dtype=torch.int8), zeros(5)
    mod.dot_int8[5, 32](out, a, b, 100)
    assert torch.equal(out, (a.int() * b.int()).sum(1).int())


def test_a_fourier_transform(mod):
    x = torch.randn(3, 256, dtype=torch.complex64)
    expected = torch.fft.fft(x.cpu())
    mod.fft[3, 128](x)
    assert_close(x.cpu(), expected, rtol=1e-4, atol=1e-4)


def test_a_cooperative_launch(mod):
    expected = x = torch.randn(20 * 64)
    for _ in range(5):
        expected = (expected.roll(1) + expected.roll(-1)) / 2
    mod.diffuse.configure(20, 64, cooperative=True)(x, 5)
    assert_close(x, expected)


@pytest.mark.usefixtures("mod")
def test_templates_by_name(way):
    templates = load(way, "gallery.cu", *TEMPLATES)
    for name, dtype, items in zip(TEMPLATES, (torch.float32, torch.float16), (4, 2), strict=True):
        x = torch.randn(512).to(dtype)
        expected = (x * 1.5).view(-1, 2, items).flip(1).flatten()
        templates[name][2, 256 // items](x, 1.5)
        assert torch.equal(x, expected)
        with pytest.raises(ValueError, match=f"__launch_bounds__ set a limit of {256 // items}"):
            templates[name][1, 256](x, 1.5)
        assert torch.equal(x, expected)
