// The race check in lockstep, where volatile accesses count as relaxed atomics.

__global__ void last_warp(int* x, int skip) {
  __shared__ int s[64];
  const int t = threadIdx.x;
  s[t] = t;
  if (!skip) __syncthreads();
  volatile int* v = s;
  for (int by = 32; by && t < 32; by /= 2) v[t] += v[t + by];
  if (t == 0) x[0] = s[0];
}

// The second warp hands a value to the first.
__global__ void message(int* x, int is_fenced) {
  __shared__ int value;
  __shared__ volatile int is_ready;
  if (threadIdx.x == 0) is_ready = 0;
  __syncthreads();
  if (threadIdx.x == 32) {
    value = 5;
    if (is_fenced) __threadfence_block();
    is_ready = 1;
  }
  while (!is_ready) {
  }
  x[threadIdx.x] = value;
}

// All lanes write before any reads, so the latest writer is seldom the reader.
__global__ void agreed(int* x, int odd_one) {
  __shared__ int s;
  s = threadIdx.x == odd_one ? 4 : 3;
  if (threadIdx.x % 2) x[threadIdx.x] = s;
}
