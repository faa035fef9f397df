// A kernel for each feature of a launch. It builds with NVRTC and with nvcc.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <jitcu/ops.h>
namespace cg = cooperative_groups;

__global__ void add(float* c, const float* a, const float* b, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

__global__ void copy2(jc::View<float, 2> to, jc::View<const float, 2> from) {
  to(blockIdx.x, threadIdx.x) = from(blockIdx.x, threadIdx.x);
}

struct Line {
  int slope;
  double offset;
};
static __global__ void values(double* out, int8_t c, half h, Line line, nv_bfloat16 b, int64_t n, bool flag) {
  out[0] = c, out[1] = __half2float(h), out[2] = line.slope, out[3] = line.offset;
  out[4] = __bfloat162float(b), out[5] = n, out[6] = flag;
}

// Reverses x through dynamic shared memory, and adds what went through static shared memory.
__global__ void reverse(int* x, int n) {
  extern __shared__ int dynamic[];
  __shared__ int fixed[256];
  fixed[threadIdx.x] = threadIdx.x;
  for (int i = threadIdx.x; i < n; i += 256) dynamic[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += 256) x[i] = dynamic[n - 1 - i] + fixed[255 - threadIdx.x];
}

__global__ void across_grid(int* out, int* scratch) {
  scratch[blockIdx.x] = blockIdx.x;
  cg::this_grid().sync();
  out[blockIdx.x] = scratch[gridDim.x - 1 - blockIdx.x];
}

__global__ void across_cluster(int* out) {
#if __CUDA_ARCH__ >= 900
  __shared__ int own;
  auto cluster = cg::this_cluster();
  own = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
#endif
}

__global__ void dependent(int* x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
  x[threadIdx.x] = 2 * x[threadIdx.x] + 1;
#endif
}

// Copies the 8 x 32 tile at (row, column), with one thread.
__global__ void tile(float* out, const __grid_constant__ CUtensorMap map, int row, int column) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) float staged[8 * 32];
  __shared__ alignas(8) uint64_t barrier;
  const unsigned to = __cvta_generic_to_shared(staged), at = __cvta_generic_to_shared(&barrier);
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(at) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 1024;" ::"r"(at) : "memory");
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          to),
      "l"(&map), "r"(column), "r"(row), "r"(at)
      : "memory");
  unsigned done = 0;
  for (int tries = 0; !done && tries < 100000; ++tries)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(at)
                 : "memory");
  for (int i = 0; i < 8 * 32; ++i) out[i] = staged[i];
#endif
}
