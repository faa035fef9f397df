"""The emulator's 8-bit and 16-bit floats give what CUDA's give on a GPU, where these tests also run."""

import math
import subprocess
from pathlib import Path

import pytest
import torch
from emulated import load
from emulated.libraries import UNSHUFFLED, run, same_bits
from torch.testing import assert_close

import jitcu_cpu.emulator

E4, E5 = torch.float8_e4m3fn, torch.float8_e5m2


@pytest.fixture(scope="module", params=UNSHUFFLED)
def way(request):
    return request.param


@pytest.fixture
def mod(way):
    torch.manual_seed(0)
    return load(way, "narrow.cu")


def test_floats_round_to_8_bits_as_in_torch(mod, way):
    # Every bfloat16 and its two neighbours, which covers each tie from both sides.
    x = (
        ((torch.arange(1 << 16) << 16)[:, None] + torch.tensor([-1, 0, 1]))
        .int()
        .view(torch.float32)
    )
    x = x.flatten()
    e4, e5 = torch.empty_like(x, dtype=E4), torch.empty_like(x, dtype=E5)
    codes = torch.empty(len(x), 4, dtype=torch.uint8)
    run(mod.encode, way, len(x) // 256, 256, e4, e5, codes, x)
    nan = x.isnan()
    assert e4.float()[nan].isnan().all() and e5.float()[nan].isnan().all()
    assert (codes[nan] == torch.tensor([0x7F, 0x7F, 0xFF, 0xFF])).all()
    x, e4, e5, codes = x[~nan], e4.view(torch.uint8)[~nan], e5.view(torch.uint8)[~nan], codes[~nan]
    assert same_bits(e4, x.clamp(-448, 448).to(E4))
    assert same_bits(e5, x.clamp(-57344, 57344).to(E5))
    assert torch.equal(codes[:, 0], torch.where(x.abs() > 464, e4 | 0x7F, e4))
    assert same_bits(codes[:, 1], x.to(E5))
    powers = x.double().abs().log2()
    assert torch.equal(codes[:, 2], (powers.ceil() + 127).clamp(0, 254).byte())
    assert torch.equal(codes[:, 3], (powers.floor() + 127).clamp(0, 255).byte())


def test_every_8_bit_float_widens(mod, way):
    codes = torch.arange(256).byte()
    out, whole = torch.empty(2, 256), torch.empty(256, dtype=torch.int32)
    run(mod.decode, way, 1, 64, out, whole, codes.view(E4), codes.view(E5))
    expected = torch.stack([codes.view(E4).float(), codes.view(E5).float()])
    assert_close(out, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(whole, expected[0].nan_to_num(0).clamp(-128, 127).int())


def test_halves_without_their_operators_and_conversions(mod, way):
    x, out = torch.randint(-20, 20, (64, 2)).half(), torch.empty(64, 6)
    n = (torch.randint(-200, 200, (64,)) << 55) + torch.randint(-1, 2, (64,))
    run(mod.halves, way, 1, 64, out, n, x)
    for (a, b), value, row in zip(x.tolist(), n.tolist(), out.tolist(), strict=True):
        z, step = complex(a, b), 1 << max(abs(value).bit_length() - 8, 0)
        below, above = value // step * step, -(-value // step) * step
        assert row == [a - b, (z * z + z).real, (z * z + z).imag, below, above, math.floor(a / 4)]


def test_the_types_work_in_plain_cxx(tmp_path):
    (tmp_path / "plain.cpp").write_text(
        "#include <cuda_fp8.h>\n"
        "__host__ __device__ float twice(half x) { return x + x; }\n"
        "int main() { return twice(3.5) + float(__nv_fp8_e5m2(make_float2(9.5, 0).x)); }\n"
    )
    headers = Path(jitcu_cpu.emulator.__file__).with_name("cuda_include")
    command = [
        "c++",
        "-std=c++17",
        "-isystem",
        headers,
        "-I",
        Path(__file__).parents[3] / "include",
    ]
    subprocess.run([*command, "plain.cpp"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 17
