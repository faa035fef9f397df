// Kernels without barriers, whose threads the CPU runs as a loop. Each adds to the elements it visits.
#include <jitcu/ops.h>
#include <stdint.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define EACH(i, n) for (int i = INDEX; i < (n); i += blockDim.x * gridDim.x)

__device__ int lane() { return threadIdx.x; }
__device__ int through() { return lane(); }
template <class T> __device__ auto lane_plus(T by) -> decltype(by + 1) { return threadIdx.x + by; }
__device__ int lane_noexcept() noexcept(true) { return threadIdx.x; }
__device__ int next(int& state) { return state++; }

__global__ void guarded_view(jc::View<int, 1> x, int) {
  int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (i < x.size(0)) x(i) += 1;
}

// Each thread changes its own parameters.
__global__ void __launch_bounds__(256) returns_early(int* __restrict__ x, int n) {
  const size_t i = threadIdx.x + static_cast<size_t>(blockDim.x) * blockIdx.x;
  if (i >= n) {
    return;
  }
  x += i, n = 0;
  if (++*x) return;
  *x = -1;
}

__global__ void strided(int* x, int n) {
  unsigned first = INDEX;
  unsigned step = gridDim.x * blockDim.x;
  for (unsigned i = first; i < n; i += step) x[i] += 1;
}

__global__ void strided_by_macro(int* x, int n) {
  EACH(i, n) { x[i] = max(x[i] + 1, n - n); }
}

__global__ void lanes(int* x, int n) { EACH(i, n) x[i] += through(); }
__global__ void lanes_by_template(int* x, int n) { EACH(i, n) x[i] += lane_plus(0); }
__global__ void lanes_by_noexcept(int* x, int n) { EACH(i, n) x[i] += lane_noexcept(); }
__global__ void walks(int* x, const int values[]) {
  EACH(i, 1000) {
    x[i] += *values;
    values += 1;
  }
}
__global__ void rounds(int* x, int n) { EACH(i, 1000) x[i] += n++; }
__global__ void by_reference(int* x, int n) { EACH(i, 1000) x[i] += next(n); }
__global__ void first_only(int* x, int n) {
  EACH(i, n) {
    x[i] += 1;
    break;
  }
}
