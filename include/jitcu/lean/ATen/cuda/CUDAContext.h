#pragma once
#include <c10/cuda/CUDAStream.h>
#include <cuda.h>

#ifdef JITCU_MENTIONS_HALF
#include <cuda_fp16.h>
#endif
#ifdef JITCU_MENTIONS_BFLOAT16
#include <cuda_bf16.h>
#endif
// The mention may be in code that is switched off, for a toolkit without cuBLAS.
#if defined(JITCU_MENTIONS_CUBLAS) && __has_include(<cublas_v2.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#endif

#define AT_CUDA_CHECK(status) C10_CUDA_CHECK(status)

struct cublasContext;

namespace at::cuda {

inline bool is_available() { return device_count() > 0; }
inline int64_t getNumGPUs() { return device_count(); }

inline cudaDeviceProp* getDeviceProperties(DeviceIndex index) {
  static cudaDeviceProp* known[INT8_MAX + 1];
  if (index == -1) index = current_device();
  TORCH_CHECK(index >= 0, "Invalid device index ", int(index));
  cudaDeviceProp* found = __atomic_load_n(known + index, __ATOMIC_ACQUIRE);
  if (!found) {
    cudaDeviceProp properties;
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
    __atomic_store_n(known + index, found = new cudaDeviceProp(properties), __ATOMIC_RELEASE);
  }
  return found;
}

inline cudaDeviceProp* getCurrentDeviceProperties() { return getDeviceProperties(-1); }
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }

inline cublasContext* getCurrentCUDABlasHandle() {
  return reinterpret_cast<cublasContext*>(jitcu_lean::call<uint64_t>("torch.cuda.current_blas_handle", {}));
}

}  // namespace at::cuda
