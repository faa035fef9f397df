// The C++ overloads, which spare the caller a cast to `void**` or `const void*`.
#pragma once

#include <emulator/api/kernels.h>
#include <emulator/api/pools.h>

template <class T_> inline cudaError_t cudaMalloc(T_** start_, size_t size_) {
  return cudaMalloc((void**)start_, size_);
}
template <class T_>
inline cudaError_t cudaMallocManaged(T_** start_, size_t size_, unsigned flags_ = cudaMemAttachGlobal) {
  return cudaMallocManaged((void**)start_, size_, flags_);
}
template <class T_> inline cudaError_t cudaMallocPitch(T_** start_, size_t* pitch_, size_t width_, size_t height_) {
  return cudaMallocPitch((void**)start_, pitch_, width_, height_);
}
template <class T_> inline cudaError_t cudaMallocHost(T_** start_, size_t size_, unsigned flags_ = 0) {
  return cudaHostAlloc((void**)start_, size_, flags_);
}
template <class T_> inline cudaError_t cudaHostAlloc(T_** start_, size_t size_, unsigned flags_) {
  return cudaHostAlloc((void**)start_, size_, flags_);
}
template <class T_> inline cudaError_t cudaHostGetDevicePointer(T_** on_device_, void* on_host_, unsigned flags_) {
  return cudaHostGetDevicePointer((void**)on_device_, on_host_, flags_);
}
template <class T_> inline cudaError_t cudaMallocAsync(T_** start_, size_t size_, cudaStream_t stream_) {
  return cudaMallocAsync((void**)start_, size_, stream_);
}
template <class T_>
inline cudaError_t cudaMallocAsync(T_** start_, size_t size_, cudaMemPool_t pool_, cudaStream_t stream_) {
  return cudaMallocFromPoolAsync((void**)start_, size_, pool_, stream_);
}
template <class T_>
inline cudaError_t cudaMallocFromPoolAsync(T_** start_, size_t size_, cudaMemPool_t pool_, cudaStream_t stream_) {
  return cudaMallocFromPoolAsync((void**)start_, size_, pool_, stream_);
}

inline cudaError_t cudaEventCreate(cudaEvent_t* event_, unsigned flags_) {
  return cudaEventCreateWithFlags(event_, flags_);
}

template <class T_> inline cudaError_t cudaFuncSetAttribute(T_* kernel_, cudaFuncAttribute attribute_, int value_) {
  return cudaFuncSetAttribute((const void*)kernel_, attribute_, value_);
}
template <class T_> inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes_, T_* kernel_) {
  return cudaFuncGetAttributes(attributes_, (const void*)kernel_);
}
template <class T_> inline cudaError_t cudaFuncSetCacheConfig(T_* kernel_, cudaFuncCache cache_) {
  return cudaFuncSetCacheConfig((const void*)kernel_, cache_);
}
template <class T_> inline cudaError_t cudaFuncSetSharedMemConfig(T_* kernel_, cudaSharedMemConfig banks_) {
  return cudaFuncSetSharedMemConfig((const void*)kernel_, banks_);
}
