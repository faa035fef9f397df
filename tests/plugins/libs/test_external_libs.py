"""The built-in external libraries, each proved by a result."""

import functools
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import nvshmem_ring
import pytest
import torch
from optional import need
from support import OPS, ROOT, cached, cpu, cuda, run_python

import jitcu

OPENMP = """
#include <omp.h>
extern "C" double total(Stream, View<const double, 1> x) {
  double sum = 0;
  #pragma omp parallel for reduction(+ : sum) num_threads(3)
  for (int64_t i = 0; i < x.size(0); ++i) sum += x(i);
  return sum;
}
extern "C" int team(Stream) {
  int threads = 0;
  #pragma omp parallel reduction(+ : threads) num_threads(3)
  threads += 1;
  return threads;
}
"""
SOURCES = {
    "cutlass": """
#include <cute/tensor.hpp>
#include <cutlass/util/command_line.h>

__global__ void transpose_kernel(float* out, const float* in) {
  const auto shape = cute::Shape<cute::_32, cute::_16>{};
  auto from = cute::make_tensor(cute::make_gmem_ptr(in), shape, cute::LayoutRight{});
  auto to = cute::make_tensor(cute::make_gmem_ptr(out), shape, cute::LayoutLeft{});
  const auto threads = cute::Layout<cute::Shape<cute::_8, cute::_8>>{};
  auto mine = cute::local_partition(to, threads, threadIdx.x);
  cute::copy(cute::local_partition(from, threads, threadIdx.x), mine);
}
extern "C" void transpose(jc::Stream stream, float* out, const float* in) {
  transpose_kernel<<<1, 64, 0, stream>>>(out, in);
}
extern "C" int offset(jc::Stream, int row, int column) {
  return cute::make_layout(cute::make_shape(4, 8), cute::LayoutRight{})(row, column);
}
""",
    "cublas": """
#include <cublas_v2.h>
using jc::View;

extern "C" void product(jc::Stream stream, View<float, 2> c, View<const float, 2> a,
                        View<const float, 2> b) {
  cublasHandle_t handle;
  JITCU_CHECK(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS);
  JITCU_CHECK(cublasSetStream(handle, stream) == CUBLAS_STATUS_SUCCESS);
  const float one = 1, zero = 0;
  const int m = c.size(0), n = c.size(1), k = a.size(1);
  // cuBLAS is column-major, so it computes the transposed product.
  const int status = cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, b.data, n,
                                 a.data, k, &zero, c.data, n);
  cublasDestroy(handle);
  JITCU_CHECK(status == CUBLAS_STATUS_SUCCESS, "status ", status);
}
extern "C" bool versions_agree(jc::Stream) {
  int major = 0;
  cublasGetProperty(MAJOR_VERSION, &major);
  return major == CUBLAS_VER_MAJOR;
}
""",
    "nccl": """
#include <nccl.h>
#define NCCL(call) { ncclResult_t r = call; JITCU_CHECK(r == ncclSuccess, #call, ncclGetErrorString(r)); }

// With one rank a plain sum is only a copy; a scaled one has to run NCCL's kernel.
extern "C" void scaled_sum(jc::Stream stream, float* out, const float* in, int64_t n, float scale) {
  int device;
  cudaGetDevice(&device);
  ncclComm_t comm;
  ncclRedOp_t op;
  NCCL(ncclCommInitAll(&comm, 1, &device));
  NCCL(ncclRedOpCreatePreMulSum(&op, &scale, ncclFloat, ncclScalarHostImmediate, comm));
  NCCL(ncclAllReduce(in, out, n, ncclFloat, op, comm, stream));
  cudaStreamSynchronize(stream);
  NCCL(ncclRedOpDestroy(op, comm));
  NCCL(ncclCommDestroy(comm));
}
extern "C" bool versions_agree(jc::Stream) {
  int version = 0;
  NCCL(ncclGetVersion(&version));
  return version / 10000 == NCCL_MAJOR;
}
""",
}


@functools.cache
def built(name):
    need(name)
    return cuda("#include <jitcu/ops.h>\n" + SOURCES[name], name=name, external_libs=[name])


def test_openmp_sum():
    lib = cpu(OPS + OPENMP, external_libs=["openmp"])
    assert lib.total(np.arange(100_001, dtype=np.float64)) == 100_000 * 100_001 / 2
    assert lib.team() == 3
    assert cpu(OPS + OPENMP).team() == 1


@pytest.mark.nvcc
def test_openmp_through_nvcc():
    lib = cuda(OPS + OPENMP, external_libs=["openmp"], strict=False)
    assert lib.total(np.arange(101, dtype=np.float64)) == 5050
    assert lib.team() == 3


@pytest.mark.slow
@pytest.mark.nvcc
def test_cute_builds_and_computes_on_the_host():
    assert built("cutlass").offset(2, 5) == 21


@pytest.mark.gpu
def test_cute_kernel():
    matrix = torch.arange(32 * 16, dtype=torch.float32, device="cuda").reshape(32, 16)
    out = torch.zeros(16, 32, device="cuda")
    built("cutlass").transpose(out, matrix)
    assert torch.equal(out, matrix.T)


@pytest.mark.nvcc
@pytest.mark.parametrize("name", ["cublas", "nccl"])
def test_library_loads_and_answers(name):
    assert built(name).versions_agree()


@pytest.mark.gpu
def test_cublas_product():
    # Small integers, so that the product is exact in any order.
    a, b = ((torch.arange(m * n).reshape(m, n) % 7 - 3).float() for m, n in [(33, 20), (20, 17)])
    c = torch.zeros(33, 17, device="cuda")
    built("cublas").product(c, a.cuda(), b.cuda())
    assert torch.equal(c.cpu(), a @ b)


@pytest.mark.gpu
def test_nccl_all_reduce(monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_IB_DISABLE", "1")
    values = torch.arange(1000, dtype=torch.float32, device="cuda")
    out = torch.zeros_like(values)
    built("nccl").scaled_sum(out, values, values.numel(), 3.0)
    assert torch.equal(out, 3 * values)


@pytest.mark.slow
@pytest.mark.nvcc
def test_nvshmem_links_and_loads_with_no_library_path():
    found = need("nvshmem")
    lib = cuda(nvshmem_ring.SOURCE, name="ring", external_libs=["nvshmem"])
    assert cached(cuda(nvshmem_ring.SOURCE, name="ring", external_libs=["nvshmem"]))
    info = jitcu.build_info(lib)
    assert "-rdc=true" in info.commands[0]
    assert any(kernel.name.startswith("send_to_next") for kernel in info.kernels)

    # A process without torch, which may bring NVSHMEM itself. Making an ID needs no GPU, and has
    # NVSHMEM open its own bootstrap plugin.
    code = """
        import ctypes, os, sys
        library = ctypes.CDLL(sys.argv[1], os.RTLD_NOW)
        unique_id = ctypes.create_string_buffer(128)
        tensor = (ctypes.c_void_p * 5)(ctypes.addressof(unique_id))
        library.make_id(None, tensor)
        print(any(unique_id.raw[4:]))
        print(next(line.split(None, 5)[5] for line in open("/proc/self/maps") if "nvshmem_host" in line))
    """
    env = {"LD_LIBRARY_PATH": None, **nvshmem_ring.ONE_MACHINE}
    made_id, host_library = run_python(code, info.path, env=env).splitlines()[-2:]
    assert made_id == "True"
    assert os.path.samefile(os.path.dirname(host_library), found.lib_paths[0])


@pytest.mark.gpu
def test_nvshmem_ring_shift_under_torchrun():
    need("nvshmem")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    with subprocess.Popen(
        [*command, ROOT / "examples/nvshmem_ring.py"],
        env=os.environ | nvshmem_ring.ONE_MACHINE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as launcher:
        try:
            output = launcher.communicate(timeout=120)[0]
        except subprocess.TimeoutExpired:
            launcher.send_signal(signal.SIGTERM)  # on which it ends its workers
            pytest.fail(f"no result in 120 s:\n{launcher.communicate(timeout=60)[0]}")
    assert launcher.returncode == 0, output
    assert "rank 0 received the values of rank 1" in output
    assert "rank 1 received the values of rank 0" in output
