// Kernels that rely on a warp being in step, or on volatile.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;

__device__ void last_warp(volatile int* s, int t) {
  s[t] += s[t + 32];
  s[t] += s[t + 16];
  s[t] += s[t + 8];
  s[t] += s[t + 4];
  s[t] += s[t + 2];
  s[t] += s[t + 1];
}

// The classic reduction, whose last warp has no barrier.
__global__ void unrolled_sum(int* out, const int* x) {
  __shared__ int s[128];
  const int t = threadIdx.x;
  s[t] = x[blockIdx.x * 128 + t];
  __syncthreads();
  if (t < 64) s[t] += s[t + 64];
  __syncthreads();
  if (t < 32) last_warp(s, t);
  if (t == 0) out[blockIdx.x] = s[0];
}

__global__ void mirror(__half* x) {
  __shared__ volatile __half s[32];
  s[threadIdx.x] = x[threadIdx.x];
  const __half other = s[31 - threadIdx.x];
  x[threadIdx.x] = other;
}

// Lanes part and meet again in a loop, and never say so.
__global__ void warp_sort(int* x) {
  __shared__ volatile int s[32];
  const int t = threadIdx.x;
  s[t] = x[t];
  for (int round = 0; round < 32; ++round) {
    if (t % 2 == round % 2 && t < 31) {
      const int a = s[t], b = s[t + 1];
      if (a > b) s[t] = b, s[t + 1] = a;
    }
  }
  x[t] = s[t];
}

__global__ void masks(long long* out) {
  const int lane = threadIdx.x % 32;
  out += threadIdx.x * 8;
  out[0] = __activemask();
  for (int i = 0; i < 2; ++i) {
    out[1 + 2 * i] = __activemask();
    if (lane % 3 == i) out[2 + 2 * i] = __activemask();
  }
  if (lane >= 20) return;
  out[5] = __activemask();
}

__global__ void tickets(int* out, int* counter) {
  if (threadIdx.x % 3) return;
  const cg::coalesced_group group = cg::coalesced_threads();
  const int first = group.thread_rank() ? 0 : atomicAdd(counter, int(group.size()));
  out[threadIdx.x / 3] = group.shfl(first, 0) + group.thread_rank();
}

// Each thread waits for the next, in its own warp, another warp, or a later block.
__global__ void relay(volatile int* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i + 1 == gridDim.x * blockDim.x) {
    x[i] = 1;
    return;
  }
  while (!x[i + 1]) {
  }
  x[i] = x[i + 1] + 1;
}

__global__ void locked(volatile int* total, int* lock) {
  while (atomicCAS(lock, 0, 1)) {
  }
  __threadfence();
  *total = *total + 1;
  __threadfence();
  atomicExch(lock, 0);
}
