// Cooperative groups beyond a warp, and libcu++.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda/atomic>
#include <cuda/cmath>
#include <cuda/functional>
#include <cuda/semaphore>
#include <cuda/std/bit>
#include <cuda/std/limits>
#include <cuda/std/tuple>

namespace cg = cooperative_groups;
template <class T> using Ref = cuda::atomic_ref<T, cuda::thread_scope_device>;

static_assert(cuda::ceil_div(7, 2) == 4 && cuda::maximum<>()(1, 2u) == 2 && cuda::std::identity()(3) == 3);
static_assert(cuda::std::bit_ceil(5u) == 8 && cuda::std::countl_zero(uint16_t(5)) == 13);
static_assert(cuda::std::rotr(6u, 2) == 0x80000001 && cuda::std::get<1>(cuda::std::make_tuple(1, 2)) == 2);

inline __device__ int never_reached(int* x) { return *cg::this_cluster().map_shared_rank(x, 1); }

template <int Size> __global__ void tiles(float* out, const float* x) {
  __shared__ cg::block_tile_memory<256> memory;
  __shared__ float mirror[256];
  const cg::thread_block block = cg::this_thread_block(memory);
  const auto tile = cg::tiled_partition<Size>(block);
  const int t = block.thread_rank();
  if (tile.meta_group_rank() == 1) return;  // the other tiles must not wait for it
  mirror[t] = x[t];
  tile.sync();
  out += 7 * t;
  out[0] = mirror[t ^ (Size - 1)];
  out[1] = cg::reduce(tile, x[t], cg::plus<float>());
  out[2] = cg::inclusive_scan(tile, x[t]);
  out[3] = cg::exclusive_scan(tile, x[t]);
  out[4] = tile.shfl(x[t], Size - 3);
  out[5] = tile.any(t == 5) + 2 * tile.all(t != 255);
  out[6] = cg::invoke_one_broadcast(tile, [&](int by) { return t / Size * by; }, 10);
}

__global__ void updates(int* totals, int* tickets) {
  const auto block = cg::this_thread_block();
  const auto tile = cg::tiled_partition<64>(block);
  const int t = cg::this_grid().thread_rank();
  cg::reduce_update_async(tile, Ref<int>(totals[0]), t, cg::greater<int>());
  tickets[t] = cg::exclusive_scan_update(cg::tiled_partition<8>(block), Ref<int>(totals[1]), 2);
  block.barrier_wait(block.barrier_arrive());
  cg::invoke_one(block, [&] { Ref<int>(totals[2])++; });
  cg::reduce_store_async(tile, totals + 3 + t / 64, 1, cg::plus<int>());
}

__global__ void atomics(int* whole, float* real) {
  __shared__ cuda::atomic<int, cuda::thread_scope_block> count;
  const int t = blockIdx.x * blockDim.x + threadIdx.x;
  if (!threadIdx.x) count = 0;
  __syncthreads();
  count.fetch_add(2, cuda::memory_order_relaxed);
  Ref<int>(whole[0]).fetch_min(5 - t);
  Ref<int>{whole[1]} ^= t * t;
  const Ref<int> product(whole[2]);
  for (int seen = product.load(); !product.compare_exchange_weak(seen, (seen * 3 + 1) % 1009);) continue;
  cuda::std::atomic_ref<float>(*real).fetch_sub(0.5f);
  __syncthreads();
  if (!threadIdx.x) Ref<int>{whole[3]} += count;
}

// Each block waits for the next one, and then reads what that one wrote.
__global__ void relay(int* data, int* flags, bool is_ordered) {
  const int b = blockIdx.x;
  const auto acquire = is_ordered ? cuda::memory_order_acquire : cuda::memory_order_relaxed;
  if (b + 1 < gridDim.x) Ref<int>(flags[b + 1]).wait(0, acquire);
  data[b] = data[b + 1] + 1;
  Ref<int>(flags[b]).store(1, is_ordered ? cuda::memory_order_release : cuda::memory_order_relaxed);
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> lock(1);

__global__ void locked(int* total) {
  lock.acquire();
  const int before = *total;
  __nanosleep(10);
  *total = before + 1;
  lock.release();
}

template <class Half> __device__ void limits_of(float* out) {
  using Limits = cuda::std::numeric_limits<Half>;
  out[0] = Limits::max(), out[1] = Limits::lowest(), out[2] = Limits::min();
  out[3] = Limits::epsilon(), out[4] = Limits::infinity();
}
__global__ void limits(float* out) { limits_of<half>(out), limits_of<nv_bfloat16>(out + 5); }
