"""The CUDA backend as far as it goes without a GPU."""

import numpy as np
import pytest
import torch
from producers import Foreign
from support import OPS, cuda, run_python

import jitcu

pytestmark = pytest.mark.nvcc

# A runtime with two devices, in which a launch can be made to fail.
MOCK_RUNTIME = (
    OPS
    + r"""
static int current;
static cudaError_t last;
extern "C" {
cudaError_t __wrap_cudaGetDevice(int* device) { *device = current; return cudaSuccess; }
cudaError_t __wrap_cudaGetDeviceCount(int* count) { *count = 2; return cudaSuccess; }
cudaError_t __wrap_cudaSetDevice(int device) {
  if (device > 1) return last = cudaErrorInvalidDevice;
  current = device;
  return cudaSuccess;
}
cudaError_t __wrap_cudaGetLastError() { cudaError_t error = last; last = cudaSuccess; return error; }

int device_now(Stream) { return current; }
int device_in_call(Stream, const Tensor&, const HostTensor*, const Tensor*) { return current; }
void fail(Stream, const Tensor&, bool also_throw) {
  last = cudaErrorInvalidConfiguration;
  JITCU_CHECK(!also_throw, "thrown");
}
}"""
)
WRAPS = [
    f"-Wl,--wrap=cuda{name}"
    for name in ("GetDevice", "GetDeviceCount", "SetDevice", "GetLastError")
]


def on_gpu(index):
    return Foreign([0], device=(2, index))


@pytest.fixture(scope="module")
def mocked():
    return cuda(MOCK_RUNTIME, extra_ldflags=WRAPS)


def test_a_call_runs_on_its_arrays_device_and_puts_the_current_one_back(mocked):
    assert mocked.device_in_call(on_gpu(1), torch.ones(1), on_gpu(1)) == 1
    assert mocked.device_now() == 0
    assert mocked.device_in_call(on_gpu(0), None, Foreign([0], device=(13, 0))) == 0


def test_arrays_on_the_wrong_devices_are_refused_before_the_call(mocked):
    with pytest.raises(ValueError, match=r"argument 3 .*an earlier argument is on device 0"):
        mocked.device_in_call(on_gpu(0), None, on_gpu(1))
    with pytest.raises(ValueError, match=r"is on cpu, but the function runs on cuda.*HostTensor"):
        mocked.device_in_call(torch.ones(1), None, None)
    with pytest.raises(jitcu.KernelError, match="cannot switch to CUDA device 5"):
        mocked.device_in_call(on_gpu(5), None, None)
    assert mocked.device_now() == 0


@pytest.mark.parametrize(
    ("throws", "words"), [(False, "InvalidConfiguration.*grid"), (True, "thrown")]
)
def test_a_failure_stays_with_its_own_call(mocked, throws, words):
    with pytest.raises(jitcu.KernelError, match=words):
        mocked.fail(on_gpu(1), throws)
    assert mocked.device_now() == 0


TYPES = (
    OPS
    + r"""
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
namespace cutlass { struct alignas(2) half_t { uint16_t bits; }; struct float_e5m2_t { uint8_t bits; }; }
extern "C" __global__ void kernel(void*) {}
extern "C" __device__ void device_only(void*) {}
extern "C" {
__host__ __device__ bool is_null(cudaStream_t stream) { return !stream; }
void launch(Stream stream) { kernel<<<1, 1, 0, stream>>>(nullptr); }
void narrow(void*, __half2*, nv_bfloat16*, __nv_fp8_e4m3*, cutlass::half_t*, cutlass::float_e5m2_t*) {}
float corner(Stream, View<const float4, 2> v) { return v(v.size(0) - 1, v.size(1) - 1).w; }
float lane(Stream, const float4* v) { return v[1].x; }
float imaginary(Stream, const cuComplex* z) { return z->y; }
}"""
)


@pytest.fixture(scope="module")
def types():
    return cuda(TYPES, strict=False)


def test_only_host_functions_are_bound(types):
    assert list(types) == ["is_null", "launch", "narrow", "corner", "lane", "imaginary"]


def test_cuda_and_cutlass_element_types_check_their_dtype(types):
    dtypes = [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float16, torch.float8_e5m2]
    tensors = [torch.empty(2, dtype=dtype) for dtype in dtypes]
    types.narrow(*tensors)
    for index, dtype in enumerate(dtypes):
        wrong = [*tensors[:index], torch.empty(2, dtype=torch.int16), *tensors[index + 1 :]]
        with pytest.raises(
            TypeError, match=f"argument {index + 1} .*dtype {str(dtype)[6:]}, not int16"
        ):
            types.narrow(*wrong)
    assert types.imaginary(np.complex64([1 + 2j])) == types.imaginary(torch.tensor([1.0, 2])) == 2


def test_vector_types_check_alignment_and_length(types):
    values = torch.arange(48.0)
    assert types.corner(values.reshape(3, 16)[:, 4:12]) == 43
    assert types.lane(values[4:]) == 8
    with pytest.raises(ValueError, match="aligned to 16 bytes"):
        types.lane(values[1:9])
    for misfit in (values.reshape(8, 6), values.reshape(8, 6)[:, :4], values.reshape(4, 12).t()):
        with pytest.raises(ValueError, match="vectors of 4"):
            types.corner(misfit)


def test_without_a_device_host_code_runs_and_a_launch_raises():
    code = """
        import sys, jitcu
        lib = jitcu.load_ops("ops", sys.argv[1], backend="cuda", arches=90)
        print(lib.is_null())
        try:
            lib.launch()
        except jitcu.KernelError as error:
            print("No GPU is usable" in str(error))
        print(lib.is_null())
        try:
            jitcu.load_ops("ops", sys.argv[1], backend="cuda")
        except jitcu.BackendUnavailableError as error:
            print(all(fix in str(error) for fix in ("arches=", "ARCH_LIST", 'backend="cpu"')))
    """
    assert run_python(code, TYPES, env={"CUDA_VISIBLE_DEVICES": ""}).split() == ["True"] * 4
