"""The emulator's CUB gives what the real one gives on a GPU, where these tests also run."""

import itertools

import pytest
import torch
from emulated import load
from emulated.libraries import MATRIX, run, same_bits
from torch.testing import assert_close

REDUCTIONS = {
    "reduce<20, 5, 2>": (20, 5),
    "reduce<75, 1, 1>": (75, 1),
    "reduce<128, 1, 0>": (128, 1),
}
SCANS = {"scan<75, 0>": 75, "scan<96, 2>": 96, "scan<20, 0>": 20}
WARPS = {"warps<8>": (8, 64), "warps<32>": (32, 64), "warps<7>": (7, 7)}
VALID = 131


@pytest.fixture(scope="module", params=MATRIX)
def way(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def results(way, name, block, rows, width, *args, dtype=torch.float32):
    toolchain = {"toolchain": "nvcc"} if way == "cuda" else {}
    names = (*REDUCTIONS, *SCANS, *WARPS, "arrange", "adjacent", "sorts")
    out = torch.zeros(rows, width, dtype=dtype)
    run(load(way, "cub.cu", *names, **toolchain)[name], way, 1, block, out, *args)
    return out


def shifted(x, first):
    return torch.cat([torch.full_like(x[..., :1], first), x[..., :-1]], -1)


def striped(x, threads):
    """The items of a striped tile, as the threads hold them."""
    return x.view(-1, threads).T.flatten()


@pytest.mark.parametrize("name", REDUCTIONS)
def test_block_reduce(way, name):
    block = REDUCTIONS[name]
    n = block[0] * block[1]
    x = torch.randn(5 * n)
    out = results(way, name, block, 4, n, x, 41)
    expected = [x[:n].sum(), x[:41].sum(), x.sum(), x[:n].floor().argmax()]
    assert_close(out[:, 0], torch.stack(expected), atol=1e-4, rtol=0)
    if way == "cuda":
        assert same_bits(out[:, 0], results("cpu", name, block, 4, n, x, 41)[:, 0])
    else:
        assert out[:3, 1:].isnan().all()


@pytest.mark.parametrize("name", SCANS)
def test_block_scan(way, name):
    n = SCANS[name]
    x = torch.randn(3 * n)
    out = results(way, name, n, 9, 3 * n, x)
    few, many = x[:n].cumsum(0), x.cumsum(0)
    maps = itertools.accumulate(range(n), lambda b, t: (3 * b + t) % 2**32)
    expected = [few, shifted(few, 0), few[-1].expand(n), shifted(x[:n], 0.5).cummax(0).values]
    expected += [100 + few, 100 + few[-1] + shifted(many, 0), many, many[-1].expand(n)]
    expected.append(torch.tensor([b % 1000 for b in maps]).float())
    for row, wanted in zip(out, expected, strict=True):
        assert_close(row[: len(wanted)], wanted, atol=1e-4, rtol=0)
    if way == "cuda":
        assert same_bits(out, results("cpu", name, n, 9, 3 * n, x))


@pytest.mark.parametrize("name", WARPS)
def test_warp_reduce_and_scan(way, name):
    lanes, n = WARPS[name]
    x, flags = torch.randn(n), (torch.rand(n + 1) < 0.3).int()
    out = results(way, name, n, 9, n, x, flags)
    warps = x.view(-1, lanes)
    assert_close(out[0, ::lanes], warps.sum(1))
    assert_close(out[1, ::lanes], warps[:, :5].amax(1))
    heads = [t for t in range(n) if flags[t] or t % lanes == 0]
    segments = torch.stack([part.sum() for part in x.tensor_split(heads[1:])])
    assert_close(out[2:4, heads], segments.expand(2, -1))
    sums = warps.cumsum(1)
    expected = [shifted(sums, 0), sums[:, -1:], 2 + sums, 2 + shifted(sums, 0), warps[:, 3:4]]
    assert_close(out[4:], torch.stack(torch.broadcast_tensors(*expected)).view(5, n))
    if way == "cuda":
        emulated = results("cpu", name, n, 9, n, x, flags)
        assert same_bits(out[~emulated.isnan()], emulated[~emulated.isnan()])


def test_loads_stores_and_exchanges(way):
    x, order = torch.randint(1, 999, (192,)).int(), torch.randperm(192).int()
    out = results(way, "arrange", 64, 17, 192, x, order, VALID, dtype=torch.int32)
    loaded = torch.where(torch.arange(192) < VALID, x, -7)
    stored = loaded * (torch.arange(192) < VALID + 2)
    scattered = x[order.argsort()]
    expected = [loaded, stored, striped(loaded, 64), stored, *[loaded, stored] * 4]
    expected += [scattered, striped(scattered, 64), striped(scattered, 64), x, x]
    assert out.tolist() == torch.stack(expected).tolist()


def test_adjacent_items_and_histograms(way):
    x = torch.randint(4, (192,)).int()
    out = results(way, "adjacent", 64, 7, 192, x, VALID, dtype=torch.int32)
    right = torch.cat([x[1:], x[-1:]])
    expected = [x != shifted(x, -1), x != right, x - shifted(x, 9)]
    expected += [x - right * (torch.arange(192) < VALID - 1), x[:64].roll(-5), *[x.bincount()] * 2]
    for row, wanted in zip(out, expected, strict=True):
        assert row[: len(wanted)].tolist() == wanted.int().tolist()


def test_sorts_are_stable(way):
    x = (10 * torch.randn(192)).round() / 2  # with both zeros
    out, whole = results(way, "sorts", 64, 5, 192, x, VALID, dtype=torch.int32), x.int()
    expected = [x.argsort(stable=True), striped((-whole).argsort(stable=True), 64)]
    expected += [whole[(whole & 6).argsort(stable=True)], (-x[:VALID]).argsort(stable=True)]
    expected.append(whole.view(8, 24).sort().values.flatten())
    for row, wanted in zip(out, expected, strict=True):
        assert row[: len(wanted)].tolist() == wanted.tolist()
