// Kernels that count the visits to each index. Those named swept_ run as one loop on the CPU, and
// the others look alike but could tell.
#include <jitcu/ops.h>
#include <stdint.h>

#define INDEX blockIdx.x* blockDim.x + threadIdx.x
#define EACH(i, n) for (int i = INDEX; i < (n); i += blockDim.x * gridDim.x)

__device__ int lane() { return threadIdx.x; }
__device__ int through() { return lane(); }
__device__ int next(int& state) { return state++; }

__global__ void swept_view(jc::View<int, 1> x, int) {
  int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (i < x.size(0)) x(i) += 1;
}

// Each thread changes its own parameters.
__global__ void __launch_bounds__(256) swept_return(int* __restrict__ x, int n) {
  const size_t i = threadIdx.x + static_cast<size_t>(blockDim.x) * blockIdx.x;
  if (i >= n) {
    return;
  }
  x += i, n = 0;
  if (++*x) return;
  *x = -1;
}

__global__ void swept_stride(int* x, int n) {
  unsigned first = INDEX;
  unsigned step = gridDim.x * blockDim.x;
  for (unsigned i = first; i < n; i += step) x[i] += 1;
}

__global__ void swept_macro(int* x, int n) {
  EACH(i, n) { x[i] = max(x[i] + 1, n - n); }
}

__global__ void lanes(int* x, int n) { EACH(i, n) x[i] += through(); }
__global__ void rounds(int* x, int n) { EACH(i, 1000) x[i] += n++; }
__global__ void by_reference(int* x, int n) { EACH(i, 1000) x[i] += next(n); }
__global__ void first_only(int* x, int n) {
  EACH(i, n) {
    x[i] += 1;
    break;
  }
}
