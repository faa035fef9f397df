#pragma once
#include <ATen/ceil_div.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/Atomic.cuh>

namespace at::cuda {
template <class T> __host__ __device__ T ATenCeilDiv(T a, T b) { return ceil_div(a, b); }
}  // namespace at::cuda
