"""What the tests of CUDA kernels on the CPU share."""

import functools
import os
from pathlib import Path
from unittest import mock

import pytest
from optional import need

import jitcu

HERE = Path(__file__).parent
# The ways to run a source that must all give the same results. A GPU is the judge of the others.
WAYS = {
    "cpu": {},
    "clang": {},
    "shuffled": {"shuffle_seed": 1},
    "debug": {"options": "--debug"},
    "cuda": {},
}
MATRIX = [pytest.param(way, marks=[pytest.mark.gpu] * (way == "cuda")) for way in WAYS]


def emulated(source, *args, name="emulated", **kwargs):
    return jitcu.load_kernels(name, source, *args, backend="cpu", **kwargs)


def load(way, file, *names, **kwargs):
    return load_source(way, Path(file).stem, HERE / file, *names, **kwargs)


def ops(source, *args, **kwargs):
    return jitcu.load_ops("host", source, *args, backend="cpu", toolchain="emulator", **kwargs)


@functools.cache
def load_source(way, name, source, *names, **kwargs):
    compiler = {"CXX": need("clang++")} if way == "clang" else {}
    with mock.patch.dict(os.environ, compiler):
        return jitcu.load_kernels(
            name, source, names or None, backend=device_of(way), **WAYS[way] | kwargs
        )


def device_of(way):
    return "cuda" if way == "cuda" else "cpu"
