"""What the tests of load_kernels share."""

import os
import subprocess

import pytest
from support import ARCHES, ROOT, need_program

import jitcu
from jitcu_cuda.nvrtc.find import find_nvrtc


def kernels(source, *args, name="kernels", **kwargs):
    return jitcu.load_kernels(name, source, *args, backend="cuda", **{"arches": ARCHES, **kwargs})


def emulated(source):
    """The same kernels, run on the CPU."""
    return jitcu.load_kernels("kernels", source, backend="cpu")


@pytest.fixture(scope="module")
def nvrtc():
    try:
        return find_nvrtc()
    except jitcu.ToolchainNotFoundError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


def build_mock_driver(nvrtc, folder):
    command = [need_program("g++"), "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    command += [f"-I{path}" for path in nvrtc.identity]
    source = ROOT / "tests/helpers/kernels/driver.cpp"
    subprocess.run([*command, source, "-o", folder / "libcuda.so.1"], check=True)
    return folder / "libcuda.so.1"
