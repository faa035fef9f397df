// Each kernel reverses every run of 64 values, through shared memory. A block has 64 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_pipeline.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

constexpr int kRuns = 5;

__device__ void emit(int* out, int run, const int* tile) { out[64 * run + threadIdx.x] = tile[63 - threadIdx.x]; }

__global__ void by_primitives(int* out, const int* in, bool waits) {
  __shared__ int tiles[kRuns][64];
  for (int run = 0; run < kRuns; ++run) {
    __pipeline_memcpy_async(&tiles[run][threadIdx.x], in + 64 * run + threadIdx.x, 4);
    __pipeline_commit();
  }
  for (int run = 0; run < kRuns; ++run) {
    __pipeline_wait_prior(kRuns - run - waits);
    __syncthreads();
    emit(out, run, tiles[run]);
  }
}

__global__ void by_group(int* out, const int* in, bool waits) {
  __shared__ int tile[64];
  const auto block = cg::this_thread_block();
  for (int run = 0; run < kRuns; ++run) {
    if (run % 2) cg::memcpy_async(block, tile, in + 64 * run, sizeof tile);
    else cg::memcpy_async(block, tile, 64, in + 64 * run, 1000);
    waits ? cg::wait(block) : block.sync();
    emit(out, run, tile);
    block.sync();
  }
}

__global__ void by_thread_pipeline(int* out, const int* in, bool waits) {
  __shared__ int tiles[2][64];
  auto pipeline = cuda::make_pipeline();
  for (int run = 0, next = 0; run < kRuns; ++run) {
    for (; next < kRuns && next < run + 2; ++next) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&tiles[next % 2][threadIdx.x], in + 64 * next + threadIdx.x, cuda::aligned_size_t<4>(4),
                         pipeline);
      pipeline.producer_commit();
    }
    if (waits) pipeline.consumer_wait();
    __syncthreads();
    emit(out, run, tiles[run % 2]);
    pipeline.consumer_release();
    __syncthreads();
  }
}

__global__ void by_block_pipeline(int* out, const int* in, bool waits) {
  __shared__ int tiles[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int run = 0, next = 0; run < kRuns; ++run) {
    for (; next < kRuns && next < run + 2; ++next) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tiles[next % 2], in + 64 * next, sizeof tiles[0], pipeline);
      pipeline.producer_commit();
    }
    waits ? pipeline.consumer_wait() : block.sync();
    emit(out, run, tiles[run % 2]);
    pipeline.consumer_release();
  }
}

__global__ void by_roles(int* out, const int* in, bool waits) {
  __shared__ int tiles[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto role = threadIdx.x % 2 ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, role);
  for (int run = 0, pair = threadIdx.x & ~1; run < (waits ? kRuns : 1); ++run) {
    if (role == cuda::pipeline_role::producer) {
      pipeline.producer_acquire();
      cuda::memcpy_async(tiles[run % 2] + pair, in + 64 * run + pair, 8, pipeline);
      pipeline.producer_commit();
    } else {
      if (waits) pipeline.consumer_wait();
      for (int i = pair; i < pair + 2; ++i) out[64 * run + i] = tiles[run % 2][63 - i];
      pipeline.consumer_release();
    }
  }
}

__global__ void by_barrier(int* out, const int* in, bool waits) {
  __shared__ int tile[64];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const auto block = cg::this_thread_block();
  if (!threadIdx.x) init(&barrier, 64);
  block.sync();
  for (int run = 0; run < kRuns; ++run) {
    cuda::memcpy_async(block, tile, in + 64 * run, sizeof tile, barrier);
    waits ? barrier.arrive_and_wait() : block.sync();
    emit(out, run, tile);
    barrier.wait(barrier.arrive());
  }
}

struct Count {
  int* phases;
  __device__ void operator()() noexcept { ++*phases; }
};

// Thread t leaves after t + 1 phases, and notes how many had ended before its last.
__global__ void dropping_out(int* out) {
  using Barrier = cuda::barrier<cuda::thread_scope_block, Count>;
  __shared__ __align__(16) char room[sizeof(Barrier)];
  __shared__ int phases;
  Barrier& barrier = *(Barrier*)room;
  if (!threadIdx.x) phases = 0, init(&barrier, blockDim.x, Count{&phases});
  __syncthreads();
  for (int phase = 0; phase < threadIdx.x; ++phase) barrier.arrive_and_wait();
  out[threadIdx.x] = phases;
  barrier.arrive_and_drop();
}

__global__ void never_initialized() {
  __shared__ __mbarrier_t barrier;
  __mbarrier_arrive(&barrier);
}
