"""What the tests of the emulator's device libraries share."""

import pytest
import torch

from emulated import WAYS, device_of

# The same source runs in every way, but only the plain one is quick enough for each run of the suite.
_MARKS = {"cpu": [], "cuda": [pytest.mark.gpu]}
MATRIX = [pytest.param(way, marks=_MARKS.get(way, [pytest.mark.slow])) for way in WAYS]
# For kernels whose threads do not meet.
UNSHUFFLED = [param for param in MATRIX if param.values != ("shuffled",)]


def compiler_of(way):
    """NVRTC cannot take all of these libraries' headers."""
    return {"toolchain": "nvcc"} if way == "cuda" else {}


def run(kernel, way, grid, block, *args):
    """Launches on copies of the tensors on the way's device, and copies them back."""
    moved = [arg.to(device_of(way)) if torch.is_tensor(arg) else arg for arg in args]
    kernel[grid, block](*moved)
    for arg, copy in zip(args, moved, strict=True):
        if copy is not arg:
            arg.copy_(copy)


def same_bits(a, b):
    return torch.equal(a.contiguous().view(torch.uint8), b.contiguous().view(torch.uint8))
