"""CUDA's built-ins give on the CPU what they give on a GPU, where these tests also run."""

import functools
import itertools
import math
import operator
import struct

import pytest
import torch
from emulated import MATRIX, device_of, load
from torch.testing import assert_close

WORD = (1 << 32) - 1


@pytest.fixture(scope="module", params=MATRIX)
def way(request):
    return request.param


@pytest.fixture(autouse=True)
def on_its_device(way):
    torch.manual_seed(0)
    with torch.device(device_of(way)):
        yield


@pytest.fixture
def mod(way):
    return load(way, "features.cu")


@pytest.fixture
def in_step(way):
    return load(way, "lockstep.cu")


def zeros(*shape, dtype=torch.int32):
    return torch.zeros(shape, dtype=dtype)


def mask(lanes):
    return sum(1 << lane % 32 for lane in lanes)


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@pytest.mark.parametrize("grid, block", [((5, 3, 2), (3, 4, 5)), ((300, 1, 1), (1, 1, 1))])
def test_every_thread_knows_its_place(mod, grid, block):
    expected = list(map(list, itertools.product(*map(range, (*grid[::-1], *block[::-1])))))
    for _ in range(2):  # the second launch is shared out by the time of the first
        out = zeros(len(expected), 6)
        mod.places[grid, block](out)
        assert out.tolist() == expected


@pytest.mark.parametrize("by, width", [(1, 32), (5, 8), (9, 8), (31, 32), (0, 1), (16, 16)])
def test_shuffles(mod, by, width):
    out = zeros(64, 4, dtype=torch.float64)
    mod.shuffles[1, (8, 4, 2)](out, by, width)
    for t, row in enumerate((out - 0.5).tolist()):
        first = t - t % width
        up, down, across = t - by, t + by, t ^ by
        assert row == [
            first + by % width,
            up if up >= first else t,
            down if down < first + width else t,
            across if across < first + width else t,
        ]


def test_votes_leave_out_lanes_that_ended_or_never_were(mod):
    out = zeros(40, 10, dtype=torch.int64)
    mod.votes[1, 40](out)
    for first, end in ((0, 32), (32, 40)):
        warp = [t for t in range(first, end) if t % 32 != 1]
        for t in warp:
            assert out[t].tolist() == [
                *(mask(u for u in warp if u % 2), first == 32, first == 0, first == 0),
                *(mask(u for u in warp if u % 3 == t % 3), first == 0),
                *(sum(warp), 4 - end, max((3 - u) & WORD for u in warp)),
                first + (3 if t % 32 < 4 else 102),
            ]


def test_barriers_that_count(mod):
    out = zeros(70, 5)
    mod.counts[1, 70](out)
    assert out.tolist() == [[24, 0, 1, 1, 0]] * 70


def test_tiles(mod):
    out = zeros(64, 8)
    mod.tiles[1, 64](out)
    for t, row in enumerate(out.tolist()):
        before, down = sum(range(t & ~7, t)), t + 3 * (t % 8 < 5)
        assert row[:7] == [t % 32 // 8, 0x11, t ^ 1, t | 7, before + t, before, down]
        assert row[7] == 64 + t + 1000 * (4 + t % 4)


def test_atomics(mod):
    n = 2000
    i, u = zeros(10), zeros(2, dtype=torch.int64)
    f, h = zeros(1, dtype=torch.float32), zeros(2, dtype=torch.float16)
    i[6] = -1
    mod.atomics[20, 100](i, u.view(torch.uint64), f, h)
    squares = functools.reduce(operator.xor, (t * t for t in range(n)))
    assert i.tolist() == [
        *(sum(range(n)), -2 * n, 6 - n, n - 1, (1 << 20) - 1, squares, -32, n % 7, -n % 7, 3 * n)
    ]
    assert (u.tolist(), f.item(), h.tolist()) == ([n << 33, n - 1 << 40], n / 2, [n / 2] * 2)


def test_blocks_wait_for_later_blocks(mod):
    out = zeros(100, 32)
    mod.rendezvous[100, 32, 128](out, zeros(1))
    assert torch.equal(out, 1001 * torch.arange(3200).view(100, 32).flip(1).int())


def test_threads_wait_for_later_threads(mod, in_step):
    for kernel in (mod.backwards, in_step.relay):
        x = zeros(3 * 40)
        kernel[3, 40](x)
        assert x.tolist() == list(range(120, 0, -1))


def test_a_lock_within_a_warp(in_step):
    total = zeros(1)
    in_step.locked[2, 40](total, zeros(1))
    assert total.item() == 80


def test_a_volatile_warp_needs_no_barrier(in_step):
    x, out = torch.randint(999, (5, 128)).int(), zeros(5)
    in_step.unrolled_sum[5, 128](out, x)
    assert torch.equal(out, x.sum(1).int())
    in_step.mirror[1, 32](halves := torch.arange(32).half())
    assert halves.tolist() == list(range(31, -1, -1))


def test_lanes_meet_again_after_a_branch(in_step, way):
    if way == "cuda":
        pytest.skip("a GPU does so as a rule, and does not promise it")
    x, out = torch.randperm(32).int(), zeros(40, 8, dtype=torch.int64)
    in_step.warp_sort[1, 32](x)
    assert x.tolist() == list(range(32))
    in_step.masks[1, 40](out)
    for t, row in enumerate(out.tolist()):
        warp, lane = range(32 if t < 32 else 8), t % 32
        thirds = [mask(u for u in warp if u % 3 == i) * (lane % 3 == i) for i in (0, 1)]
        whole = mask(warp)
        assert row[:6] == [whole, whole, thirds[0], whole, thirds[1], mask(warp[:20]) * (lane < 20)]


def test_coalesced_threads(in_step):
    out = zeros(30)
    in_step.tickets[1, 90](out, zeros(1))
    assert sorted(out.tolist()) == list(range(30))


def test_integer_intrinsics(mod):
    a, b = torch.randint(-(1 << 31), 1 << 31, (2, 64)).int()
    a[:3] = torch.tensor([0, -1, -(1 << 31)])
    out = zeros(64, 14, dtype=torch.int64)
    mod.bits[1, 64](out, a, b)
    for x, y, row in zip(a.tolist(), b.tolist(), out.tolist(), strict=True):
        u, v, packed = x & WORD, y & WORD, struct.pack("ii", x, y)
        both, small = v << 32 | u, struct.unpack("8b", packed)
        assert row == [
            *(u.bit_count(), 32 - u.bit_length(), (u & -u).bit_length(), int(f"{u:032b}"[::-1], 2)),
            *(x * y >> 32, u * v >> 32, sum(packed[v >> 4 * i & 7] << 8 * i for i in range(4))),
            *(both << v % 32 >> 32 & WORD, both >> min(v & 63, 32) & WORD, abs(x - y) + 1 & WORD),
            *(signed(signed(x, 24) * signed(y, 24)), min(u, v)),
            *(7 + sum(map(operator.mul, small[:4], small[4:])), signed(x, 8)),
        ]


def test_roundings_and_saturation(mod):
    x = torch.tensor([2.5, 3.5, -2.5, 0.1, -0.1, 1e-9, 65510, 1e10, -1e10, math.inf, math.nan])
    out = zeros(len(x), 9, dtype=torch.float64)
    mod.roundings[1, len(x)](out, x)
    x, out = x.cpu().double(), out.cpu()
    whole = torch.stack([x.round(), x.trunc(), x.ceil()], 1).nan_to_num(0)
    assert torch.equal(out[:, :3], whole.clamp(-(2**31), 2**31 - 1))
    assert torch.equal(out[:, 3], x.floor().nan_to_num(0).clamp(0, WORD))
    assert torch.equal(out[:, 6], x.nan_to_num(0).clamp(0, 1))
    for column, exact, dtype in ((4, x[:-1] / 3, torch.float32), (7, x[:-1], torch.float16)):
        low, high = out[:-1, column], out[:-1, column + 1]
        above = low.to(dtype).nextafter(torch.tensor(math.inf, dtype=dtype, device="cpu"))
        assert (low <= exact).all() and (exact <= high).all()
        assert torch.equal(high, torch.where(low == exact, low, above.double()))


def test_math_functions(mod):
    x, out = torch.linspace(0.001, 0.999, 128), torch.empty(128, 10)
    mod.functions[1, 128](out, x)
    x, out = x.cpu(), out.cpu()
    v, turn, normal = x.double(), (9 * x).double() * math.pi, torch.special.ndtri
    expected = [v.rsqrt(), (2 * x - 1).double().erfinv(), normal(v), turn.sin(), turn.cos(), v]
    expected += [v.log(), (v * v + 5).sqrt(), v ** (-1 / 3), -normal(v * 5e-21) / 2**0.5]
    assert_close(out, torch.stack(expected, 1).float())


@pytest.mark.parametrize("name, dtype", [("halves", torch.float16), ("brains", torch.bfloat16)])
def test_16_bit_floats_round_as_torch_does(mod, name, dtype):
    x, y = (torch.randn(2, 512) * 4.0 ** torch.randint(-7, 7, (2, 512))).to(dtype)
    out = zeros(512, 9, dtype=dtype)
    mod[name][2, 256](out, x, y)
    expected = [x + y, x - y, x * y, 2 * y, out[:, 4], torch.maximum(x, y)]
    expected += [torch.where(x < y, -x, x.abs()), (x.float() * 1.0001).to(dtype)]
    assert torch.equal(out, torch.stack([*expected, x.view(-1, 2).flip(1).flatten()], 1))
    # torch would round the fused result twice.
    exact = x.double() * y.double() + x.double()
    error, torchs = ((value.double() - exact).abs() for value in (out[:, 4], exact.to(dtype)))
    assert (error <= torchs).all()


def test_declarations_of_shared_memory(mod):
    out = zeros(3, 32, 8)
    mod.declarations[3, 32, 128](out)
    assert out.tolist() == [[[128, *(k * (31 - t) for k in range(1, 8))] for t in range(32)]] * 3


def test_big_locals_and_recursion(mod, way):
    if way == "cuda":
        pytest.skip("a GPU's stack is 1 KiB unless the host raises it")
    levels, out = 3000, zeros(33)
    mod.locals[1, 33](out, levels)
    total = 1 + sum(range(levels + 1))
    assert out.tolist() == [total + ((total + t) % 20000 ^ t) for t in range(33)]


def test_type_punning_and_the_heap(mod):
    out = zeros(1)
    mod.punned[1, 1](torch.zeros(1), out)
    assert out.item() == 2


def test_a_restricted_pointer_is_read_again_after_a_barrier(mod, way):
    if way == "cuda":
        pytest.skip("CUDA does not say whether restrict holds across threads")
    mod.restricted[1, 4](zeros(1), out := zeros(4))
    assert out.tolist() == [7] * 4


def test_partitions_by_label(mod):
    mod.partitions[1, 32](out := zeros(32))
    assert out.tolist() == [100 * (11 - t % 3 // 2) + t - 10 * (t >= 10) for t in range(32)]
