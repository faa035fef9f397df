"""Rare built-ins and cuRAND give on the CPU what they give on a GPU, where these tests also run."""

import math

import pytest
import torch
from emulated import load
from emulated.libraries import UNSHUFFLED, compiler_of, run
from torch.testing import assert_close

import jitcu

XORWOW, PHILOX = "draw<curandState>", "draw<curandStatePhilox4_32_10_t>"


@pytest.fixture(scope="module", params=UNSHUFFLED)
def way(request):
    return request.param


def launch(way, name, block, *args):
    run(load(way, "rare.cu")[name], way, 1, block, *args)


def test_intrinsics_on_bytes_and_halves(way):
    torch.manual_seed(0)
    edges = torch.tensor([0, 1, 127, 128, 255])[torch.randint(5, (2, 512))]
    both = torch.cat([edges, torch.randint(256, (2, 512))], 1).byte()
    out = torch.zeros(256, 18, dtype=torch.int32)
    launch(way, "packed", 256, out.view(torch.uint32), *both.view(torch.uint32))
    u4, s4, s2, s1 = (
        both.view(dtype).long().view(2, 256, -1)
        for dtype in (torch.uint8, torch.int8, torch.int16, torch.int32)
    )
    u2, total = s2 & 0xFFFF, s4.sum(0)
    expected = [
        total,
        total.clamp(-128, 127),
        (u2[0] - u2[1]).clamp(min=0),
        s4[0].abs().clamp(max=127),
    ]
    expected += [
        -s2[0],
        total.sign() * ((total.abs() + 1) // 2),
        u2.sum(0) // 2,
        (s4[0] - s4[1]).abs(),
    ]
    expected += [255 * (u4[0] > u4[1]), (s2[0] <= s2[1]).long(), s4.amin(0)]
    expected += [s2.sum(0).short().maximum(s2[0]).clamp(min=0), u2.amin(0)]
    expected += [((u2[0] <= u2[1]) * torch.tensor([1, 2])).sum(1, True)]
    expected += [(u4[0] - u4[1]).abs().sum(1, True), (s2[0] - s2[1]).abs().sum(1, True)]
    expected += [s1.amax(0).clamp(min=7), 1 + (s2[0] * s4[1, :, 2:]).sum(1, True)]
    dtypes = {4: torch.int8, 2: torch.int16, 1: torch.int32}
    words = [lanes.to(dtypes[lanes.shape[1]]).view(torch.int32) for lanes in expected]
    assert out.T.tolist() == torch.cat(words, 1).T.tolist()


def test_special_functions(way):
    x = torch.tensor([0, 1e-9, 0.3, -2, 7.5, -20, 24.9, 25.1, 300], dtype=torch.float64)
    launch(way, "special", len(x), out := torch.zeros(len(x), 6, dtype=torch.float64), x)
    special = torch.special
    expected = [special.erfcx(x), special.i0(x), special.i1(x), (x * x).cumsum(0).sqrt()]
    assert_close(out[:, :4], torch.stack(expected, 1), rtol=1e-13, atol=0)
    assert out[:2, 4:].tolist() == [[2**64 - 2**11, 2**63], [2**64 - 2**11, 2**63 + 2**40]]


def test_a_kernel_named_as_a_built_in():
    launch("cpu", "norm", 1, x := torch.tensor([3.0, 4.0]))
    assert x[0] == 5


def draw(way, name, seed, first, offset):
    bits, reals = torch.zeros(8, 6, dtype=torch.uint32), torch.zeros(8, 4, dtype=torch.float64)
    try:
        mod = load(way, "random.cu", XORWOW, PHILOX, **compiler_of(way))
    except jitcu.CompilationError as error:
        if way == "cuda" and "curand_kernel.h: No such file" in str(error):
            pytest.skip("the CUDA toolkit has no cuRAND")
        raise
    run(mod[name], way, 1, 8, bits, reals, seed, first, offset)
    return bits.long(), reals


def test_the_generators_give_cudas_numbers(way):
    # The published test vector of Philox, and two numbers from cuRAND's header compiled for a CPU.
    assert draw(way, PHILOX, 0, 0, 0)[0][0, :4].tolist() == [
        0x6627E8D5,
        0xE169C58D,
        0xBC57AC4C,
        0x9B00DBD8,
    ]
    assert draw(way, XORWOW, 1234, 123456, 0)[0][0, 0] == 1273571923
    assert draw(way, XORWOW, 1234, 123450, 1000000007)[0][6, 0] == 2997374091


@pytest.mark.parametrize("name", [XORWOW, PHILOX])
def test_offsets_and_distributions(way, name):
    start = (0x0123456789ABCDEF, (1 << 40) - 3)
    bits, reals = draw(way, name, *start, (1 << 34) - 2)
    assert torch.equal(draw(way, name, *start, (1 << 34) + 1)[0][:, :3], bits[:, 3:])
    uniform = bits.float() / 2**32 + 2**-33
    assert torch.equal(reals[:, [1, 3]], uniform[:, [2, 5]].double())
    normal = torch.polar((-2 * uniform[:, 0].log()).sqrt(), 2 * math.pi * uniform[:, 1])
    assert_close(reals[:, [2, 0]].float(), torch.view_as_real(normal), atol=1e-5, rtol=0)
    if way == "cuda":
        assert torch.equal(bits, draw("cpu", name, *start, (1 << 34) - 2)[0])
