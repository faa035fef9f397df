"""The twenty kernels of barriers.cu: their references, and their variants that lack a barrier."""

import re
from pathlib import Path

import torch

SOURCE = (Path(__file__).parent / "barriers.cu").read_text()
LAUNCH = (2, 64, 256)
# For each kernel, the numbers of its barriers. Leaving out number 0 gives the original.
BARRIERS = {
    body.partition("(")[0]: [int(number) for number in re.findall(r"BARRIER\((\d)", body)]
    for body in SOURCE.split("__global__ void ")[1:]
}


def _diffuse(x):
    for _ in range(4):
        x = (x.roll(1) + x.roll(-1)) / 2
    return x


def _hadamard(x):
    signs = [[(-1.0) ** (i & j).bit_count() for i in range(64)] for j in range(64)]
    return torch.tensor(signs) @ x


def _run_starts(x):
    starts = (x > 0.5) & (x.roll(1) <= 0.5)
    return torch.cat([starts, starts[40].expand(64)])


# What a block writes at the start of its row, from its row of 256 numbers between 0 and 1.
REFERENCES = {
    "reverse": lambda x: x[:64].flip(0),
    "tree_sum": lambda x: x[:64].sum(),
    "softmax": lambda x: x[:64].softmax(0),
    "layer_norm": lambda x: (x[:64] - x[:64].mean()) / x[:64].std(correction=0),
    "doubling_scan": lambda x: x[:64].cumsum(0),
    "tree_scan": lambda x: x[:128].cumsum(0),
    "tiled_product": lambda x: x[:128].view(8, 16) @ x[128:].view(16, 8),
    "double_buffer": lambda x: x.view(4, 64).sum(0).flip(0),
    "transpose_halves": lambda x: x[:128].view(2, 8, 8).mT.half(),
    "histogram": lambda x: (x * 8).int().bincount(minlength=8),
    "bitonic_sort": lambda x: x[:64].sort().values,
    "rank_sort": lambda x: x[:64].sort().values,
    "stencil": lambda x: x[:66].diff(n=2),
    "diffusion": lambda x: _diffuse(x[:64]),
    "warp_sums": lambda x: x[:64].view(2, 32).sum(1).repeat_interleave(32),
    "group_rotation": lambda x: x[:64].view(8, 8).roll(-2, 1),
    "butterflies": lambda x: _hadamard(x[:128].view(64, 2)),
    "queue_sum": lambda x: x[:64][x[:64] > 0.5].sum(),
    "run_starts": lambda x: _run_starts(x[:64]),
    "attraction": lambda x: (x[::2] - x[:128:2, None]) @ x[1::2],
}


def rows():
    return torch.rand(2, 256, generator=torch.Generator().manual_seed(0))


def check_values(name, out):
    for row, written in zip(rows(), out.cpu(), strict=True):
        expected = REFERENCES[name](row).flatten().float()
        torch.testing.assert_close(written[: len(expected)], expected, rtol=1e-4, atol=1e-4)


def renamed_variants():
    """A source with a copy of each kernel for each barrier, since racecheck tells them only by name."""
    most = max(max(numbers) for numbers in BARRIERS.values())
    copy = r"__global__ void \1_without_{}("
    return "".join(
        re.sub(r"__global__ void (\w+)\(", copy.format(i), SOURCE) for i in range(most + 1)
    )


def launch_renamed_variants(mod, device):
    for name, numbers in BARRIERS.items():
        for skip in [0, *numbers]:
            out = torch.zeros(2, 256, device=device)
            mod[f"{name}_without_{skip}"][LAUNCH](out, rows().to(device), skip)
            if not skip:
                check_values(name, out)
