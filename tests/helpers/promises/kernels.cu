#include <jitcu/ops.h>

// Each block of 64 threads reverses its row, and adds the row's sum to the total.
__global__ void reverse_and_sum(jc::View<float, 2> rows, float* total, int offset) {
  extern __shared__ float row[];
  row[threadIdx.x] = rows(blockIdx.x, threadIdx.x);
  __syncthreads();
  float value = row[blockDim.x - 1 - threadIdx.x];
  rows(blockIdx.x, threadIdx.x) = value + offset;
  for (int step = 16; step; step /= 2) value += __shfl_down_sync(0xffffffff, value, step);
  if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}
