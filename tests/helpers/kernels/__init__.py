"""What the tests of load_kernels share."""

import subprocess
import sys

import pytest
from optional import need
from support import ARCHES, ROOT

import jitcu
from jitcu_cuda import toolkit


def kernels(source, *args, name="kernels", **kwargs):
    return jitcu.load_kernels(name, source, *args, backend="cuda", **{"arches": ARCHES, **kwargs})


def emulated(source):
    """The same kernels, run on the CPU."""
    return jitcu.load_kernels("kernels", source, backend="cpu")


@pytest.fixture(scope="module")
def nvrtc():
    return need("nvrtc")


@pytest.fixture
def no_toolkit(tmp_path, monkeypatch):
    """Hides every toolkit but that on PATH. The search looks in site/, prefix/ and usual/ instead."""
    jitcu.backends()  # plugins are found through sys.path
    for name in ("CUDACXX", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "NVCC_CCBIN", "CUDAHOSTCXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "prefix"))
    # No setting can hide /usr/local/cuda.
    monkeypatch.setattr(toolkit, "_DEFAULT_ROOTS", [f"{tmp_path}/usual/cuda"])
    monkeypatch.setattr(toolkit, "_OTHER_ROOTS", [(f"{tmp_path}/usual", "cuda-*")])


def build_mock_driver(nvrtc, folder):
    command = [need("g++"), "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    command += [f"-I{path}" for path in nvrtc.identity]
    source = ROOT / "tests/helpers/kernels/driver.cpp"
    subprocess.run([*command, source, "-o", folder / "libcuda.so.1"], check=True)
    return folder / "libcuda.so.1"
