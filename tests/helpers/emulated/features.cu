// One kernel for each family of built-ins.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <stdint.h>
namespace cg = cooperative_groups;

#define FULL 0xffffffffu
#define RANK (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void places(int* out) {
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const dim3 size = blockDim;
  out += 6 * (block * size.x * size.y * size.z + RANK);
  out[0] = blockIdx.z, out[1] = blockIdx.y, out[2] = blockIdx.x;
  if (block % 3 == 1) __syncthreads();  // so some blocks leave the plain loop
  out[3] = threadIdx.z, out[4] = threadIdx.y, out[5] = threadIdx.x;
}

__global__ void shuffles(double* out, int by, int width) {
  const double v = RANK + 0.5;
  out += 4 * RANK;
  out[0] = __shfl_sync(FULL, v, by, width), out[1] = __shfl_up_sync(FULL, v, by, width);
  out[2] = __shfl_down_sync(FULL, v, by, width), out[3] = __shfl_xor_sync(FULL, v, by, width);
}

// For a block of 40, whose second warp has 8 lanes. Lanes 1 and 33 leave first.
__global__ void votes(long long* out) {
  const int t = threadIdx.x, lane = t % 32;
  if (lane == 1) return;
  out += 10 * t;
  out[0] = __ballot_sync(FULL, t % 2), out[1] = !!__any_sync(FULL, t == 35), out[2] = !!__all_sync(FULL, t < 33);
  out[3] = !!__uni_sync(FULL, t > 35), out[4] = __match_any_sync(FULL, t % 3);
  int same;
  __match_all_sync(FULL, t / 36, &same);
  out[5] = !!same;
#if __CUDA_ARCH__ >= 800
  out[6] = __reduce_add_sync(FULL, t), out[7] = __reduce_min_sync(FULL, 3 - t),
  out[8] = __reduce_max_sync(FULL, 3u - t);
#endif
  // Two groups at once, and then both branches meet.
  const int first = lane % 2 ? __shfl_sync(0xaaaaaaaa, t, 3) : __shfl_sync(0x55555555, t, 2);
  if (lane < 4) out[9] = __shfl_sync(FULL, first, 5);
  else out[9] = 100 + __shfl_sync(FULL, first, 0);
}

__global__ void counts(int* out) {
  const int t = threadIdx.x;
  out += 5 * t;
  out[0] = __syncthreads_count(t % 3 == 0), out[1] = !!__syncthreads_and(t < 69), out[2] = !!__syncthreads_and(t < 70);
  out[3] = !!__syncthreads_or(t == 69), out[4] = !!__syncthreads_or(t == 70);
}

__device__ int describe(cg::thread_group group) { return group.sync(), group.size() + group.thread_rank(); }

__global__ void tiles(int* out) {
  const auto block = cg::this_thread_block();
  const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(cg::tiled_partition<32>(block));
  const int t = block.thread_rank();
  out += 8 * t;
  out[7] = describe(block) + 1000 * describe(cg::tiled_partition(block, 4));
  out[0] = tile.meta_group_rank(), out[1] = tile.ballot(t % 4 == 0), out[2] = tile.shfl_xor(t, 1);
  out[3] = cg::reduce(tile, t, cg::greater<int>()), out[4] = cg::inclusive_scan(tile, t);
  out[5] = cg::exclusive_scan(tile, t), out[6] = tile.shfl_down(t, 3);
  cg::sync(block);
}

__global__ void atomics(int* i, unsigned long long* u, float* f, __half* h) {
  const int t = INDEX;
  atomicAdd(i, t), atomicSub(i + 1, 2), atomicMin(i + 2, 5 - t), atomicMax(i + 3, t), atomicOr(i + 4, 1 << t % 20);
  atomicXor(i + 5, t * t), atomicAnd(i + 6, ~(1 << t % 5));
  atomicInc((unsigned*)i + 7, 6), atomicDec((unsigned*)i + 8, 6);
  for (int seen = 0, old; (old = atomicCAS(i + 9, seen, seen + 3)) != seen;) seen = old;
  atomicAdd(u, 1ull << 33), atomicMax(u + 1, (unsigned long long)t << 40), atomicAdd(f, 0.5f);
  atomicAdd(h + t % 2, __float2half(1));
}

// A barrier over the grid, made by hand. Shared memory must outlast the wait.
__global__ void rendezvous(int* out, int* arrived) {
  __shared__ int fixed[32];
  extern __shared__ int dynamic[];
  fixed[threadIdx.x] = INDEX, dynamic[threadIdx.x] = 1000 * INDEX;
  __syncthreads();
  if (threadIdx.x == 0)
    for (atomicAdd(arrived, 1); atomicAdd(arrived, 0) < gridDim.x;) __nanosleep(20);
  __syncthreads();
  out[INDEX] = fixed[31 - threadIdx.x] + dynamic[31 - threadIdx.x];
}

// No barrier and no shared memory, yet the first thread needs the last.
__global__ void backwards(int* x) {
  const int i = INDEX;
  int next = 0;
  while (i + 1 < gridDim.x * blockDim.x && !(next = atomicOr(x + i + 1, 0))) {
  }
  atomicExch(x + i, next + 1);
}

__global__ void bits(long long* out, const int* a, const int* b) {
  const int x = a[INDEX], y = b[INDEX];
  out += 14 * INDEX;
  out[0] = __popc(x), out[1] = __clz(x), out[2] = __ffs(x), out[3] = __brev(x), out[4] = __mulhi(x, y);
  out[5] = __umulhi(x, y), out[6] = __byte_perm(x, y, y & 0x7777), out[7] = __funnelshift_l(x, y, y);
  out[8] = __funnelshift_rc(x, y, y & 63), out[9] = __sad(x, y, 1), out[10] = __mul24(x, y);
  out[11] = min(x, unsigned(y)), out[12] = __dp4a(x, y, 7), out[13] = char(x);
}

__global__ void roundings(double* out, const float* x) {
  const float v = x[INDEX];
  out += 9 * INDEX;
  out[0] = __float2int_rn(v), out[1] = __float2int_rz(v), out[2] = __float2int_ru(v), out[3] = __float2uint_rd(v);
  out[4] = __fdiv_rd(v, 3), out[5] = __fdiv_ru(v, 3), out[6] = __saturatef(v);
  out[7] = __half2float(__float2half_rd(v)), out[8] = __half2float(__float2half_ru(v));
}

// x is within (0, 1).
__global__ void functions(float* out, const float* x) {
  const float v = x[INDEX];
  static_assert(sizeof(sqrt(v) + exp(v) + abs(v) + fabs(v) + pow(v, v) + rsqrt(v) + max(v, v) + tanh(v)) == 4, "");
  out += 10 * INDEX;
  out[0] = rsqrtf(v), out[1] = erfinvf(2 * v - 1), out[2] = normcdfinvf(v), out[3] = sinpif(9 * v),
  out[4] = cospif(-9 * v);
  out[5] = abs(-v), out[6] = __logf(v), out[7] = norm3df(v, 1, 2), out[8] = rcbrtf(v), out[9] = erfcinvf(v * 1e-20f);
}

template <class T, class Pair> __device__ void arithmetic(T* out, const T* a, const T* b) {
  const T x = a[INDEX], y = b[INDEX];
  const Pair both = __hmul2(Pair(x, y), Pair(y, T(2)));
  out += 9 * INDEX;
  out[0] = x + y, out[1] = __hsub(x, y), out[2] = both.x, out[3] = both.y, out[4] = __hfma(x, y, x),
  out[5] = __hmax(x, y);
  out[6] = x < y ? -x : __habs(x), out[7] = T(float(x) * 1.0001f), out[8] = __shfl_xor_sync(FULL, x, 1);
}
__global__ void halves(half* out, const half* a, const half* b) { arithmetic<half, half2>(out, a, b); }
__global__ void brains(nv_bfloat16* out, const nv_bfloat16* a, const nv_bfloat16* b) {
  arithmetic<nv_bfloat16, nv_bfloat162>(out, a, b);
}

// Every way to declare shared memory.
__shared__ int outer[32];
namespace space {
extern __shared__ int outer_dynamic[];
}
namespace space {
extern __shared__ int outer_dynamic[];
}
template <class A, int N> struct Box {
  A items[N];
};
template <int N> __device__ int* own_array() {
  __shared__ int each[32];
  return each;
}

__global__ void declarations(int* out) {
  __shared__ alignas(128) int aligned[32], *pointer, scalar;
  static __shared__ Box<Box<int, 4>, (16 >> 1)> boxes;
  __shared__ union {
    int whole[32];
    float real[32];
  } either;
  extern __shared__ float4 vectors[];
  const int t = threadIdx.x, other = 31 - t;
  if (t == 0) pointer = aligned, scalar = sizeof aligned;
  [](int i) { aligned[i] = i; }(t);
  [=] { boxes.items[t / 4].items[t % 4] = 2 * t; }();
  either.real[t] = __int_as_float(3 * t), outer[t] = 4 * t, space::outer_dynamic[t] = 5 * t;
  own_array<0>()[t] = 6 * t, own_array<1>()[t] = 7 * t;
  __syncthreads();
  out += 8 * INDEX;
  out[0] = scalar + uintptr_t(aligned) % 128, out[1] = pointer[other], out[2] = boxes.items[other / 4].items[other % 4];
  out[3] = either.whole[other], out[4] = outer[other], out[5] = ((int*)&vectors)[other];
  out[6] = own_array<0>()[other], out[7] = own_array<1>()[other];
}

__device__ __noinline__ int depth(int n, int* through) {
  int own = n;
  if (n == 0) return __syncthreads(), *through;
  return depth(n - 1, &own) + own;
}

// Locals, and pointers to them, outlast a barrier.
__global__ void locals(int* out, int levels) {
  int big[20000];
  for (int i = 0; i < 20000; ++i) big[i] = i ^ threadIdx.x;
  const int sum = depth(levels, big);
  out[threadIdx.x] = sum + big[(sum + threadIdx.x) % 20000];
}

__global__ void punned(float* x, int* out) {
  *x = 1;
  *reinterpret_cast<int*>(x) += 1 << 23;
  int* heap = static_cast<int*>(malloc(8));
  heap[1] = *x;
  *out = heap[1];
  free(heap);
}

// Another thread writes through the same restricted pointer, between barriers.
__global__ void restricted(int* __restrict__ x, int* __restrict__ out) {
  const int before = *x;
  __syncthreads();
  if (threadIdx.x == 1) *x = 7;
  __syncthreads();
  out[threadIdx.x] = *x + before;
}

__global__ void partitions(int* out) {
  __shared__ Box<int, 1 << 5> shifted;
  __shared__ Box<int, 1 <= 2 ? 32 : 0> chosen;
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int t = threadIdx.x;
  shifted.items[t] = cg::labeled_partition(warp, t % 3).size();
  chosen.items[t] = cg::binary_partition(warp, t < 10).thread_rank();
  out[t] = 100 * shifted.items[t] + chosen.items[t];
}
