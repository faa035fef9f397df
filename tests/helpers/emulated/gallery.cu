// Ordinary kernels, each in another style. Nothing here knows of the CPU.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <jitcu/ops.h>
namespace cg = cooperative_groups;

#define FULL 0xffffffffu
#define TILE 16
#define LOWEST (-__int_as_float(0x7f800000))

extern "C" __global__ void saxpy(float* __restrict__ y, const float* __restrict__ x, float a, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = fmaf(a, x[i], y[i]);
}

__global__ void gelu4(float4* out, const float4* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const auto gelu = [](float v) { return v * normcdff(v); };
  const float4 v = __ldg(x + i);
  out[i] = make_float4(gelu(v.x), gelu(v.y), gelu(v.z), gelu(v.w));
}

__global__ void tree_sum(double* total, const double* x, int n) {
  extern __shared__ double partial[];
  const unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  partial[t] = i < n ? x[i] : 0;
  for (unsigned half = blockDim.x / 2; half; half >>= 1) {
    __syncthreads();
    if (t < half) partial[t] += partial[t + half];
  }
  if (t == 0) atomicAdd(total, partial[0]);
}

template <class Op> __device__ __forceinline__ float block_reduce(float v, float unit, Op op) {
  static __shared__ float warps[32];
#pragma unroll
  for (int by = warpSize / 2; by; by /= 2) v = op(v, __shfl_xor_sync(FULL, v, by));
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = v;
  __syncthreads();
  v = unit;
  for (int w = 0; w < blockDim.x / 32; ++w) v = op(v, warps[w]);
  return v;
}

__global__ void __launch_bounds__(128) softmax(jc::View<float, 2> out, jc::View<const float, 2> x) {
  const int row = blockIdx.x;
  float most = LOWEST, sum = 0;
  for (int j = threadIdx.x; j < x.size(1); j += blockDim.x) most = fmaxf(most, x(row, j));
  most = block_reduce(most, LOWEST, [](float a, float b) { return max(a, b); });
  for (int j = threadIdx.x; j < x.size(1); j += blockDim.x) sum += __expf(x(row, j) - most);
  sum = block_reduce(sum, 0, [](float a, float b) { return a + b; });
  for (int j = threadIdx.x; j < x.size(1); j += blockDim.x) out(row, j) = __expf(x(row, j) - most) / sum;
}

// An exclusive scan of 512 values a block, up and down a tree.
__global__ void blelloch(int* out, const int* x) {
  __shared__ int tree[512];
  const int t = threadIdx.x, base = blockIdx.x * 512;
  tree[t] = x[base + t], tree[t + 256] = x[base + t + 256];
  for (int step = 1; step < 512; step *= 2) {
    __syncthreads();
    if (const int i = (t + 1) * 2 * step - 1; i < 512) tree[i] += tree[i - step];
  }
  if (t == 0) tree[511] = 0;
  for (int step = 256; step; step /= 2) {
    __syncthreads();
    if (const int i = (t + 1) * 2 * step - 1; i < 512) {
      const int left = tree[i - step];
      tree[i - step] = tree[i], tree[i] += left;
    }
  }
  __syncthreads();
  out[base + t] = tree[t], out[base + t + 256] = tree[t + 256];
}

// An inclusive scan in one pass: each warp-sized block waits for the total of those before it.
__global__ void chained_scan(int* out, const int* x, unsigned long long* totals, unsigned* tickets) {
  const int lane = threadIdx.x;
  const int block = __shfl_sync(FULL, lane ? 0 : atomicInc(tickets, ~0u), 0);
  int v = x[block * 32 + lane];
  for (int by = 1; by < 32; by *= 2)
    if (const int below = __shfl_up_sync(FULL, v, by); lane >= by) v += below;
  unsigned long long before = 0;
  if (lane == 31) {
    while (block && !(before = atomicAdd(totals + block - 1, 0ull))) {
    }
    atomicExch(totals + block, 1ull << 32 | unsigned(int(before) + v));
  }
  out[block * 32 + lane] = v + int(__shfl_sync(FULL, before, 31));
}

__global__ void histogram(int* counts, const unsigned char* bytes, int n) {
  __shared__ int own[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) own[i] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd_block(&own[bytes[i]], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += blockDim.x) atomicAdd(counts + i, own[i]);
}

__global__ void transpose(__half* out, const __half* x, int rows, int columns) {
  __shared__ __half tile[32][33];
  for (int j = threadIdx.y; j < 32; j += blockDim.y)
    if (int r = blockIdx.y * 32 + j, c = blockIdx.x * 32 + threadIdx.x; r < rows && c < columns)
      tile[j][threadIdx.x] = x[r * columns + c];
  __syncthreads();
  for (int j = threadIdx.y; j < 32; j += blockDim.y)
    if (int c = blockIdx.x * 32 + j, r = blockIdx.y * 32 + threadIdx.x; r < rows && c < columns)
      out[c * rows + r] = tile[threadIdx.x][j];
}

__global__ void matmul(float* c, const float* a, const float* b, int m, int n, int k) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int at = 0; at < k; at += TILE) {
    left[y][x] = row < m && at + x < k ? a[row * k + at + x] : 0;
    right[y][x] = column < n && at + y < k ? b[(at + y) * n + column] : 0;
    __syncthreads();
#pragma unroll TILE
    for (int i = 0; i < TILE; ++i) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

__global__ void bitonic(float* keys) {
  extern __shared__ __align__(16) unsigned char bytes[];
  float* s = reinterpret_cast<float*>(bytes);
  const unsigned t = threadIdx.x;
  s[t] = keys[blockIdx.x * blockDim.x + t];
  for (unsigned size = 2; size <= blockDim.x; size <<= 1)
    for (unsigned gap = size >> 1; gap; gap >>= 1) {
      __syncthreads();
      const unsigned other = t ^ gap;
      if (other > t && (s[t] > s[other]) == !(t & size)) {
        const float kept = s[t];
        s[t] = s[other], s[other] = kept;
      }
    }
  __syncthreads();
  keys[blockIdx.x * blockDim.x + t] = s[t];
}

__constant__ float WEIGHTS[2] = {-6, 1};

__global__ void laplacian(jc::View<float, 3> out, jc::View<const float, 3> u) {
  const int3 p = make_int3(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
                           blockIdx.z * blockDim.z + threadIdx.z);
  if (p.z >= out.size(0) || p.y >= out.size(1) || p.x >= out.size(2)) return;
  const auto at = [&](int z, int y, int x) { return u(p.z + 1 + z, p.y + 1 + y, p.x + 1 + x); };
  out(p.z, p.y, p.x) = WEIGHTS[0] * at(0, 0, 0) + WEIGHTS[1] * (at(1, 0, 0) + at(-1, 0, 0) + at(0, 1, 0) +
                                                                at(0, -1, 0) + at(0, 0, 1) + at(0, 0, -1));
}

// Causal attention with a running softmax. A thread has one query, and keys come in tiles.
constexpr int D = 16;
struct Shape {
  int length;
  float scale;
};

__global__ void attention(float* out, const float* q, const float* k, const float* v,
                          const __grid_constant__ Shape shape) {
  __shared__ struct {
    float k[32][D], v[32][D];
  } tile;
  const int head = blockIdx.y * shape.length * D, row = blockIdx.x * 32 + threadIdx.x;
  float query[D], sum[D] = {}, most = LOWEST, weight = 0;
  for (int d = 0; d < D; ++d) query[d] = q[head + row * D + d] * shape.scale;
  for (int first = 0; first <= blockIdx.x * 32; first += 32) {
    __syncthreads();
    memcpy(tile.k[threadIdx.x], k + head + (first + threadIdx.x) * D, sizeof tile.k[0]);
    memcpy(tile.v[threadIdx.x], v + head + (first + threadIdx.x) * D, sizeof tile.v[0]);
    __syncthreads();
    for (int j = 0; j < 32 && first + j <= row; ++j) {
      float score = 0;
      for (int d = 0; d < D; ++d) score += query[d] * tile.k[j][d];
      const float higher = fmaxf(most, score), fade = expf(most - higher), p = expf(score - higher);
      for (int d = 0; d < D; ++d) sum[d] = sum[d] * fade + p * tile.v[j][d];
      weight = weight * fade + p, most = higher;
    }
  }
  for (int d = 0; d < D; ++d) out[head + row * D + d] = sum[d] / weight;
}

// A warp to a row. Warps past the last row leave.
__global__ void rms_norm(__nv_bfloat162* out, const __nv_bfloat162* x, int rows, int pairs) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
  if (row >= rows) return;
  float squares = 0;
  for (int j = warp.thread_rank(); j < pairs; j += warp.size()) {
    const float2 v = __bfloat1622float2(x[row * pairs + j]);
    squares += v.x * v.x + v.y * v.y;
  }
  const float scale = rsqrtf(cg::reduce(warp, squares, cg::plus<float>()) / (2 * pairs) + 1e-5f);
  for (int j = warp.thread_rank(); j < pairs; j += warp.size()) {
    const __nv_bfloat162 v = x[row * pairs + j];
    out[row * pairs + j] = __floats2bfloat162_rn(__low2float(v) * scale, __high2float(v) * scale);
  }
}

// Keeps the positive values, with one atomic for each warp.
__global__ void compact(float* out, int* count, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x & 31;
  const bool keep = i < n && x[i] > 0;
  const unsigned keepers = __ballot_sync(FULL, keep);
  if (!keep) return;
  const int leader = __ffs(keepers) - 1;
  const int first = __shfl_sync(keepers, lane == leader ? atomicAdd(count, __popc(keepers)) : 0, leader);
  out[first + __popc(keepers & ((1u << lane) - 1))] = x[i];
}

// A sparse matrix times a vector, with eight lanes to a row.
__global__ void spmv(float* y, const int64_t* starts, const int64_t* columns, const float* values, const float* x,
                     int rows) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / 8, lane = threadIdx.x % 8;
  float sum = 0;
  if (row < rows)
    for (int64_t j = starts[row] + lane; j < starts[row + 1]; j += 8) sum += values[j] * x[columns[j]];
  for (int by = 4; by; by /= 2) sum += __shfl_down_sync(FULL, sum, by, 8);
  if (row < rows && lane == 0) y[row] = sum;
}

// The last block to finish picks among the blocks' winners.
__device__ unsigned finished;

__global__ void argmax(int* best, int* winners, const float* x, int n) {
  __shared__ int index[64];
  __shared__ bool is_last;
  const int t = threadIdx.x;
  index[t] = min(int(blockIdx.x * 64 + t), n - 1);
  for (int half = 32; half; half /= 2) {
    __syncthreads();
    if (t < half && x[index[t + half]] > x[index[t]]) index[t] = index[t + half];
  }
  if (t == 0) {
    winners[blockIdx.x] = index[0];
    __threadfence();
    is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && t == 0) {
    *best = __ldcg(winners);
    for (int b = 1; b < gridDim.x; ++b)
      if (const int other = __ldcg(winners + b); x[other] > x[*best]) *best = other;
  }
}

__global__ void dot_int8(int* out, const char4* a, const char4* b, int words) {
  int sum = 0;
  for (int j = threadIdx.x; j < words; j += 32) sum = __dp4a(a[blockIdx.x * words + j], b[j], sum);
  for (int by = 16; by; by /= 2) sum += __shfl_down_sync(FULL, sum, by);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// A radix-2 transform of 256 points.
__global__ void fft(float2* data) {
  __shared__ float2 s[256];
  data += blockIdx.x * 256;
  for (int i = threadIdx.x; i < 256; i += 128) s[__brev(i) >> 24] = data[i];
  for (int half = 1; half < 256; half *= 2) {
    __syncthreads();
    const int j = threadIdx.x % half, low = (threadIdx.x - j) * 2 + j;
    float sine, cosine;
    sincospif(-float(j) / half, &sine, &cosine);
    const float2 a = s[low], b = s[low + half], turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
    s[low] = {a.x + turned.x, a.y + turned.y}, s[low + half] = {a.x - turned.x, a.y - turned.y};
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 128) data[i] = s[i];
}

// Steps of diffusion on a ring, with the whole grid synchronized between them.
__global__ void diffuse(float* x, int steps) {
  __shared__ float next[64];
  cg::grid_group grid = cg::this_grid();
  const int i = grid.thread_rank(), n = grid.size();
  while (steps--) {
    next[threadIdx.x] = (x[(i + 1) % n] + x[(i + n - 1) % n]) / 2;
    grid.sync();
    x[i] = next[threadIdx.x];
    grid.sync();
  }
}

template <class T, int Items> __global__ void __launch_bounds__(256 / Items, 1) scaled(T* x, T by) {
  __shared__ T staged[256 / Items][Items];
  T* own = x + (blockIdx.x * blockDim.x + threadIdx.x) * Items;
  for (int i = 0; i < Items; ++i) staged[threadIdx.x][i] = own[i] * by;
  __syncwarp();
  for (int i = 0; i < Items; ++i) own[i] = staged[threadIdx.x ^ 1][i];
}
