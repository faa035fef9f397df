// The race check with asynchronous copies, named barriers and libcu++'s atomics. Case 0 is always correct.
#include <cuda_pipeline.h>

#include <cuda/atomic>

// Two stages, each filled while the other is read.
__global__ void staged(int* x, const int* from, int which) {
  __shared__ int s[2][64];
  const int t = threadIdx.x;
  int sum = 0;
  for (int step = 0; step <= 3; ++step) {
    if (step < 3) __pipeline_memcpy_async(&s[step % 2][t], from + 64 * step + t, 4);
    __pipeline_commit();
    if (!step) continue;
    if (which == 1) __syncthreads();  // too early
    __pipeline_wait_prior(which == 2 ? 2 : 1);
    if (which != 1) __syncthreads();
    sum += s[(step - 1) % 2][63 - t];
    if (which != 3) __syncthreads();
  }
  x[t] = sum;
}

// All threads copy to one place.
__global__ void crowded(int* x, const int* from, int which) {
  __shared__ int s;
  __pipeline_memcpy_async(&s, from + (which == 1 && threadIdx.x == 63 ? 8 : 7), 4);
  __pipeline_commit();
  if (which == 2 && threadIdx.x == 0) x[64] = s;
  __pipeline_wait_prior(0);
  __syncthreads();
  x[threadIdx.x] = s;
}

// Warp 0 fills a buffer three times for warp 1. Warp 2 takes no part in their barriers.
__global__ void handover(int* x, const int* from, int which) {
  __shared__ int s[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int step = 0; step < 3; ++step) {
    if (warp == 0) {
      if (which == 1) asm volatile("bar.arrive 1, 64;" ::: "memory");
      s[lane] = from[32 * step + lane];
      if (which != 1) asm volatile("bar.arrive 1, 64;" ::: "memory");
      asm volatile("bar.sync 2, 64;" ::: "memory");
    } else if (warp == 1) {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      if (which == 2) asm volatile("bar.arrive 2, 64;" ::: "memory");
      x[lane] += s[lane];
      if (which != 2) asm volatile("bar.arrive 2, 64;" ::: "memory");
    } else if (which == 3) {
      x[32 + lane] = s[lane];
    }
  }
}

// Block 1 hands a value to block 0.
__global__ void published(int* x, const int* from, int which) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> flag(x[2]);
  if (threadIdx.x) return;
  if (blockIdx.x == 0) {
    while (!flag.load(cuda::memory_order_acquire)) {
    }
    x[0] = x[1];
    return;
  }
  x[1] = from[9];
  if (which == 2) cuda::atomic_ref<int, cuda::thread_scope_block>(x[2]).store(1, cuda::memory_order_release);
  else flag.store(1, which == 1 ? cuda::memory_order_relaxed : cuda::memory_order_release);
}
