// Uses each table of the emulator's runtime: launches, memory, errors, copies, warps and barriers.
#include <cuda_pipeline.h>
#include <mma.h>

using namespace nvcuda;

__global__ void square(float* out, const half* x) {
  __shared__ __align__(32) half tile[256];
  __pipeline_memcpy_async(tile + 8 * threadIdx.x, x + 8 * threadIdx.x, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  asm volatile("bar.sync 1, 32;");
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  wmma::load_matrix_sync(a, tile, 16);
  wmma::load_matrix_sync(b, tile, 16);
  wmma::mma_sync(sum, a, b, sum);
  wmma::store_matrix_sync(out, sum, 16, wmma::mem_row_major);
}

extern "C" void squared(cudaStream_t stream, float* out, const half* x, int threads) {
  float* result;
  cudaMalloc(&result, 1024);
  square<<<1, threads, 0, stream>>>(result, x);
  cudaMemcpy(out, result, 1024, cudaMemcpyDeviceToDevice);
  cudaFree(result);
}
