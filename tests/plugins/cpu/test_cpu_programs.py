"""`jitcu run` builds and runs a CUDA program with a main."""

import os
import subprocess
import sys

import pytest
from emulated import HERE
from optional import need

from jitcu_core._load import obtain, prepare

PRINTED = """default argument: 1 1 1 1, 0 0
spaced: 2 2 0 0, 0 0
overloads: 1 2 0 0, 0 0
template: 8 0 0 0, 0 0
pack: 100 0 0 0, 0 0
conditional: 5 0 0 0, 0 0
converted once: 1 1 1 1, 0 0
lambda: 0 2 4 6, 0 0
reference: 0 0 9 0, 0 0
name: 111 0 0 0, 0 0
own copies: 11 21 31 41, 0 0
early return: 1 1 0 0, 0 0
object: 8 8 8 0, 0 0
in a class: 3 0 0 0, 0 0
in a namespace: 4 0 0 0, 0 0
from a table: 11 0 0 0, 0 0
through a pointer: 12 12 0 0, 0 0
returned: 23 22 21 20, 0 0
erased: 33 32 31 30, 0 0
erased template: 12 0 0 0, 0 0
cooperative: 240 240 240 240, 0 0
extended: 41 40 0 0, 0 0
empty grid: 0 0 0 0, 1 0
large block: 0 0 0 0, 1 0
beyond its bounds: 0 0 0 0, 1 0
much shared memory: 0 0 0 0, 1 0
once it is allowed: 1 0 0 0, 0 0
sides: 1 13 2 17, 0 0
comparisons: 1 1 2 2, 0 0
--an argument é
"""


def run(*words, **env):
    command = [sys.executable, "-m", "jitcu", "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


@pytest.mark.parametrize(
    "way",
    [
        "cpu",
        pytest.param("clang", marks=pytest.mark.slow),
        pytest.param("debug", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
def test_every_form_of_launch(way):
    flags = ["--backend", "cuda" if way == "cuda" else "cpu"]
    flags += {
        "debug": ["--options=--debug"],
        "cuda": ["--options=--extra-cuda-cflags=--extended-lambda"],
    }.get(way, [])
    compiler = {"CXX": need("clang++")} if way == "clang" else {}
    done = run(*flags, HERE / "launches.cu", "--an argument é", **compiler)
    assert (done.stdout, done.returncode) == (PRINTED, 3), done.stderr


@pytest.mark.nvcc
@pytest.mark.slow
def test_nvcc_takes_the_same_program():
    flags = {"extra_cuda_cflags": ["--extended-lambda"]}
    request = prepare(
        "p",
        HERE / "launches.cu",
        backend="cuda",
        arches=["90"],
        functions={},
        backend_options=flags,
    )
    assert obtain(request, warn=False).info.kernels


def test_a_program_cannot_ignore_a_failed_kernel(tmp_path):
    (program := tmp_path / "a program.cu").write_text("""
        #include <stdio.h>
        __global__ void child(int* x, int depth) {
          *x = *x * 10 + depth;
          if (depth < LEVELS) child<<<1, 1>>>(x, depth + 1);
        }
        __global__ void fails() { assert(threadIdx.x != 2); }
        int main(int count, char**) {
          int* x;
          cudaMallocManaged(&x, sizeof *x), *x = 0;
          child<<<1, 1>>>(x, 1);
          fails<<<1, 4>>>();
          child<<<1, 1>>>(x, 1);
          printf("%d %s", *x, count > 1 ? cudaGetErrorName(cudaDeviceSynchronize()) : "");
        }
    """)
    unchecked, checked = (run("--backend=cpu", "-DLEVELS=3", program, *more) for more in ([], [1]))
    assert (unchecked.stdout, unchecked.returncode) == ("123 ", 1)
    assert (checked.stdout, checked.returncode) == ("123 cudaErrorAssert", 0)
    for done in (unchecked, checked):
        assert "fails(): block (0, 0, 0), thread (2, 0, 0): assertion" in done.stderr
        assert "a program.cu:7" in done.stderr


def test_a_program_needs_a_main(tmp_path):
    (program := tmp_path / "k.cu").write_text("__global__ void k() {}")
    done = run("--backend=cpu", program)
    assert done.returncode == 1 and "k.cu has no main" in done.stderr


BUGS = """
#include <stdio.h>
#include <vector>
__global__ void store(int* x, int at) { x[at] = 1; }
__global__ void never_set(float* x) { float sum; sum += 1; *x = sum; }
int main(int, char** words) {
  int* x;
  cudaMallocManaged(&x, 4000);
  std::vector<int> host(4);
  volatile float large = 1e30f;
  host[0] = large;  // the host's own undefined behaviour is no kernel's
  const auto show = [] { printf("%d ", cudaDeviceSynchronize()), cudaDeviceReset(); };
  if (*words[1] == 'r') return store<<<1, 2000>>>(x, 0), 0;
  store<<<1, 1>>>(x, 999), show();
  never_set<<<1, 1>>>((float*)x), printf("%d ", *(float*)x == 1);
  store<<<1, 1>>>(x, 1500), show();
  store<<<1, 1>>>(host.data(), 0), show();
  store<<<1, 1>>>(nullptr, 0), show();
  cudaFree(x), store<<<1, 1>>>(x, 0), show();
}
"""


@pytest.mark.slow
def test_debug_knows_all_the_memory_of_a_program(tmp_path):
    (program := tmp_path / "bugs.cu").write_text(BUGS)
    done = run("--backend=cpu", "--options=--debug", program, "all")
    assert (done.stdout, done.returncode) == ("0 0 700 700 700 700 ", 1), done.stderr
    assert done.stderr.count("outside every tensor and allocation") == 4
    assert done.stderr.count("bugs.cu:4\n") == 4
    refused = run("--backend=cpu", "--options=--debug", program, "refused")
    assert refused.returncode == 1 and "the block is 2000" in refused.stderr
