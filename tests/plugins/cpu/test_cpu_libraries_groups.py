"""Cooperative groups and libcu++ give on the CPU what they give on a GPU, where these tests also run."""

import functools
import math
import operator

import pytest
import torch
from emulated import load
from emulated.libraries import MATRIX, compiler_of, run, same_bits
from torch.testing import assert_close

import jitcu

SIZES = (16, 64, 128)
NAMES = (*(f"tiles<{size}>" for size in SIZES), "updates", "atomics", "relay", "locked", "limits")


@pytest.fixture(scope="module", params=MATRIX)
def way(request):
    return request.param


def launch(way, name, grid, block, *args):
    run(load(way, "groups.cu", *NAMES, **compiler_of(way))[name], way, grid, block, *args)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int32)


@pytest.mark.parametrize("size", SIZES)
def test_tiles(way, size):
    x = torch.randn(256 // size, size, generator=torch.Generator().manual_seed(0))
    out, index = torch.zeros(*x.shape, 7), torch.arange(len(x))[:, None]
    launch(way, f"tiles<{size}>", 1, 256, out, x)
    expected = [x.flip(1), x.sum(1, True), x.cumsum(1), x.cumsum(1) - x, x[:, -3:-2]]
    expected += [(index == 0) + 2 * (index < len(x) - 1), 10 * index]
    expected = torch.stack(torch.broadcast_tensors(*expected), 2) * (index != 1)[..., None]
    assert_close(out, expected)
    if way == "cuda":
        launch("cpu", f"tiles<{size}>", 1, 256, emulated := torch.zeros_like(out), x)
        assert same_bits(out, emulated)


def test_reductions_and_scans_into_atomics(way):
    totals, tickets = zeros(9), zeros(384)
    launch(way, "updates", 3, 128, totals, tickets)
    assert totals.tolist() == [383, 768, 3, *[64] * 6]
    assert sorted(tickets.tolist()) == list(range(0, 768, 2))
    assert (tickets.view(-1, 8).diff() == 2).all()


def test_atomics(way):
    whole, real, n = zeros(4), torch.zeros(1), 300
    launch(way, "atomics", 6, 50, whole, real)
    squares = functools.reduce(operator.xor, (t * t for t in range(n)))
    assert whole.tolist() == [6 - n, squares, (3**n - 1) // 2 % 1009, 2 * n]
    assert real.item() == -n / 2


def test_blocks_wait_on_atomics_and_semaphores(way):
    launch(way, "relay", 20, 1, data := zeros(21), zeros(20), True)
    assert data.tolist() == list(range(20, -1, -1))
    launch(way, "locked", 3, 40, total := zeros(1))
    assert total.item() == 120


def test_limits_of_the_halves(way):
    launch(way, "limits", 1, 1, out := torch.zeros(2, 5))
    infos = map(torch.finfo, (torch.float16, torch.bfloat16))
    assert out.tolist() == [[i.max, i.min, i.tiny, i.eps, math.inf] for i in infos]


@pytest.mark.slow
def test_the_race_check_knows_memory_orders():
    mod = load("cpu", "groups.cu", *NAMES, check_races=True)
    mod["tiles<64>"][1, 256](torch.zeros(256, 7), torch.ones(256))
    mod.updates[3, 128](zeros(9), zeros(384))
    mod.atomics[2, 50](zeros(4), torch.zeros(1))
    mod.locked[2, 8](zeros(1))
    mod.relay[4, 1](zeros(5), zeros(4), True)
    with pytest.raises(jitcu.KernelError, match=r"(?s)race.*data\[b\] = data"):
        mod.relay[4, 1](zeros(5), zeros(4), False)
