// Faulty kernels. The tests find a line by its comment.
#include <cooperative_groups.h>
#include <jitcu/ops.h>

__global__ void skips(int* x, int absent) {
  if (blockIdx.x == 1 && blockIdx.y >= 2 && threadIdx.y * 8 + threadIdx.x == absent) return;
  __syncthreads();  // skipped
  atomicAdd(x, 1);
}

__global__ void forks(int* x) {
  if (threadIdx.x < 40) {
    __syncthreads();  // left
    x[threadIdx.x] = 1 + x[63];
  } else {
    x[threadIdx.x] = 1;
    __syncthreads();
  }
}

__global__ void warps(int* x, int which) {
  if (which < 2 && threadIdx.x < 16) *x = __shfl_sync(~0u, 1, 0);  // half
  else if (which == 1) *x = __shfl_sync(0xffff0001, 1, 0);
  if (which == 2) __syncwarp(0xffff);  // own lane
  if (which == 3) *x = __shfl_down_sync(~0u, 1, 1, 12);  // width
  __syncthreads();
}

__global__ void grid(int absent) {
  if (blockIdx.x != absent) cooperative_groups::this_grid().sync();
}

__global__ void waits(int* flag) {
  while (threadIdx.x == 3 && !atomicAdd(flag, 0)) {
  }
  __syncthreads();  // too late
  *flag = 1;
}

__global__ void unwritten(float* x) {
  __shared__ float real;
  __shared__ int whole;
  extern __shared__ float dynamic[];
  x += 4 * blockIdx.x;
  x[0] = real, x[1] = dynamic[0], x[2] = whole;
  real = dynamic[0] = whole = 1;
  x[3] = real;
}

__global__ void racy(int* x) {
  __shared__ int s[64];
  s[threadIdx.x] = threadIdx.x;
  x[blockIdx.x * 64 + threadIdx.x] = s[max(int(threadIdx.x) - 1, 0)];
}

__global__ void stops(int which) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (which == 0) assert(i % 1000 != 227);  // assert
  if (which == 1 && i == 227) __trap();  // trap
  if (which == 2) JITCU_CHECK(i != 227);
}

__device__ __noinline__ int endless(int* below, int n) {
  int own[64] = {n};
  return n < 0 ? *below : endless(own, n + 1) ^ own[*below & 63];
}

__global__ void faults(int* x, int* null, int which) {
  if (which == 0) *null = 1;
  if (which == 1) x[1] = endless(x, 0);
  if (which == 2) x[1] = 100 / x[0];
}

__global__ void reaches(int* x, jc::View<int, 2> view, int which, int i) {
  __shared__ int first[4], second[4];
  extern __shared__ int dynamic[];
  int own = 0;
  if (threadIdx.x != 1) return;
  if (which == 0) x[i] = 1;  // 0
  if (which == 1) own = x[i];  // 1
  if (which == 2) atomicAdd(x + i, 1);  // 2
  if (which == 3) own = view(i, 0);  // 3
  if (which == 4) first[i] = second[0];  // 4
  if (which == 5) dynamic[i] = 1;  // 5
  if (which == 6) memset(x, 1, 4 * i);  // 6
  if (which == 7) own = __ldg((int4*)x + i).x;  // 7
  if (which == 8) own = ((int4*)(x + i))->x;  // 8
  if (which == 9) own = 1u << i;  // 9
  if (which == 10) own = i * 1e9f;  // 10
  if (which == 11) {
    int* heap = new int[2];
    heap[i] = own;  // 11
    delete[] heap;
  }
}

struct Holder {
  const int* data;
};
__global__ void indirect(int* out, const void* address, const int* const* table, Holder holder, int i) {
  out[i] = static_cast<const int*>(address)[9] + table[0][9] + holder.data[9];
}

// No bug: it polls for seconds, and all its state is in memory.
__device__ __noinline__ bool is_before(const long long* end) { return clock64() < *end; }
__global__ void patient(long long* x, long long nanoseconds) {
  x[0] = clock64() + nanoseconds;
  while (is_before(x)) ++x[1], __threadfence();
}
