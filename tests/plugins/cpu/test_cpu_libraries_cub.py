"""The emulator's CUB gives what the real one gives on a GPU, where these tests also run."""

import itertools
import re
import subprocess
import sys

import pytest
import torch
from emulated import HERE, emulated, load
from emulated.libraries import MATRIX, compiler_of, run, same_bits
from torch.testing import assert_close

import jitcu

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
    names = (*REDUCTIONS, *SCANS, *WARPS, "arrange", "adjacent", "sorts")
    out = torch.zeros(rows, width, dtype=dtype)
    run(load(way, "cub.cu", *names, **compiler_of(way))[name], way, 1, block, out, *args)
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
        on_cpu = results("cpu", name, n, 9, n, x, flags)
        assert same_bits(out[~on_cpu.isnan()], on_cpu[~on_cpu.isnan()])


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


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_device_wide_algorithms(backend):
    x = (torch.randint(-3, 4, (2100,)) * (1 + torch.arange(2100) // 500)).tolist()
    command = [sys.executable, "-m", "jitcu", "run", "--backend", backend, HERE / "cub_device.cu"]
    printed = subprocess.check_output([*command, *map(str, x)], text=True)
    peaks = list(itertools.accumulate(x, max))
    runs = [list(run) for _, run in itertools.groupby(x)]
    assert [list(map(int, line.split())) for line in printed.splitlines()] == [
        [sum(x)],
        [sum(x), min(x), max(x), x.index(max(x))],
        [max(x[:10]), -(2**31), max(x[10:])],
        peaks,
        list(itertools.accumulate(peaks[:-1], initial=0)),
        [value for value in x if value % 2],
        [i for i, value in enumerate(x) if value],
        [run[0] for run in runs],
        [len(run) for run in runs],
        sorted(range(len(x)), key=lambda i: -x[i]),
        sorted(x[:10]) + sorted(x[10:]),
        sorted(x),
    ]


# Each is a collective, and a call of it on `items`.
REUSED = {
    "reduce": ("BlockReduce<int, 64>", "Sum(items)"),
    "scan": ("BlockScan<int, 64, cub::BLOCK_SCAN_WARP_SCANS>", "InclusiveSum(items, items)"),
    "load": ("BlockLoad<int, 64, 2, cub::BLOCK_LOAD_TRANSPOSE>", "Load(x + 128 * round, items)"),
    "sort": ("BlockRadixSort<int, 64, 2>", "Sort(items)"),
}


@pytest.mark.slow
def test_reusing_storage_needs_a_barrier():
    source = "#include <cub/cub.cuh>\n" + "".join(
        f"""__global__ void {name}(const int* x, bool waits) {{
          __shared__ cub::{collective}::TempStorage storage;
          for (int round = 0; round < 2; ++round) {{
            int items[2] = {{x[threadIdx.x + 64 * round], round}};
            cub::{collective}(storage).{call};
            if (waits) __syncthreads();
          }}
        }}"""
        for name, (collective, call) in REUSED.items()
    )
    mod, x = emulated(source, check_races=True), torch.arange(256).int()
    for name, (_, call) in REUSED.items():
        mod[name][1, 64](x, True)
        with pytest.raises(jitcu.KernelError, match=rf"(?s)race.*`storage`.*{re.escape(call)}"):
            mod[name][1, 64](x, False)
