// Twenty kernels that need every barrier they have. Each leaves out the one whose number is `skip`.
// A block has 64 threads, and a row of 256 floats in `x` and in `out`. No variant can hang or leave its arrays.
#include <cuda_fp16.h>

#define BARRIER(number) \
  if (skip != number) __syncthreads()
#define WARP_BARRIER(number, mask) \
  if (skip != number) __syncwarp(mask)
#define START                \
  const int t = threadIdx.x; \
  x += blockIdx.x * 256, out += blockIdx.x * 256

__global__ void reverse(float* out, const float* x, int skip) {
  START;
  extern __shared__ float dynamic[];
  dynamic[t] = x[t];
  BARRIER(1);
  out[t] = dynamic[63 - t];
}

__global__ void tree_sum(float* out, const float* x, int skip) {
  START;
  __shared__ float s[64];
  s[t] = x[t];
  BARRIER(1);
  for (int half = 32; half; half /= 2) {
    if (t < half) s[t] += s[t + half];
    BARRIER(2);
  }
  if (t == 0) out[0] = s[0];
}

// Without barrier 3, every thread reads s[0] and one then overwrites it.
__global__ void softmax(float* out, const float* x, int skip) {
  START;
  __shared__ float s[2];
  float most = x[t];
  for (int by = 16; by; by /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, by));
  if (t % 32 == 0) s[t / 32] = most;
  BARRIER(1);
  if (t == 0) s[0] = fmaxf(s[0], s[1]);
  BARRIER(2);
  const float own = expf(x[t] - s[0]);
  BARRIER(3);
  float sum = own;
  for (int by = 16; by; by /= 2) sum += __shfl_xor_sync(~0u, sum, by);
  if (t % 32 == 0) s[t / 32] = sum;
  BARRIER(4);
  out[t] = own / (s[0] + s[1]);
}

__global__ void layer_norm(float* out, const float* x, int skip) {
  START;
  __shared__ float s[64], mean, variance;
  s[t] = x[t];
  BARRIER(1);
  if (t == 63) {
    mean = 0;
    for (int i = 0; i < 64; ++i) mean += s[i] / 64;
  }
  BARRIER(2);
  s[t] = (x[t] - mean) * (x[t] - mean);
  BARRIER(3);
  if (t == 0) {
    variance = 0;
    for (int i = 0; i < 64; ++i) variance += s[i] / 64;
  }
  BARRIER(4);
  out[t] = (x[t] - mean) * rsqrtf(variance);
}

__global__ void doubling_scan(float* out, const float* x, int skip) {
  START;
  __shared__ float s[64];
  s[t] = x[t];
  for (int by = 1; by < 64; by *= 2) {
    BARRIER(1);
    const float before = t >= by ? s[t - by] : 0;
    BARRIER(2);
    s[t] += before;
  }
  out[t] = s[t];
}

__global__ void tree_scan(float* out, const float* x, int skip) {
  START;
  __shared__ float s[128];
  s[t] = x[t], s[t + 64] = x[t + 64];
  for (int step = 1; step < 128; step *= 2) {
    BARRIER(1);
    if (const int i = (t + 1) * 2 * step - 1; i < 128) s[i] += s[i - step];
  }
  for (int step = 32; step; step /= 2) {
    BARRIER(2);
    if (const int i = (t + 1) * 2 * step - 1; i + step < 128) s[i + step] += s[i];
  }
  BARRIER(3);
  out[t] = s[t], out[t + 64] = s[t + 64];
}

// An 8 x 16 matrix times a 16 x 8 one.
__global__ void tiled_product(float* out, const float* x, int skip) {
  START;
  __shared__ float left[8][8], right[8][8];
  const int row = t / 8, column = t % 8;
  float sum = 0;
  for (int at = 0; at < 16; at += 8) {
    left[row][column] = x[row * 16 + at + column];
    right[row][column] = x[128 + (at + row) * 8 + column];
    BARRIER(1);
    for (int i = 0; i < 8; ++i) sum += left[row][i] * right[i][column];
    BARRIER(2);
  }
  out[t] = sum;
}

__global__ void double_buffer(float* out, const float* x, int skip) {
  START;
  __shared__ float tiles[2][64];
  float sum = 0;
  tiles[0][t] = x[t];
  BARRIER(1);
  for (int i = 0; i < 4; ++i) {
    if (i < 3) tiles[(i + 1) % 2][t] = x[(i + 1) * 64 + t];
    sum += tiles[i % 2][63 - t];
    BARRIER(2);
  }
  out[t] = sum;
}

// Its structs go straight from a call to memory, and from memory into a call.
__global__ void transpose_halves(float* out, const float* x, int skip) {
  START;
  __shared__ __half tile[8][9];
  for (int at = 0; at < 128; at += 64) {
    tile[t / 8][t % 8] = __float2half(x[at + t]);
    BARRIER(1);
    out[at + t] = __half2float(tile[t % 8][t / 8]);
    BARRIER(2);
  }
}

__global__ void histogram(float* out, const float* x, int skip) {
  START;
  __shared__ int counts[8];
  if (t < 8) counts[t] = 0;
  BARRIER(1);
  for (int i = t; i < 256; i += 64) atomicAdd(&counts[int(x[i] * 8)], 1);
  BARRIER(2);
  if (t < 8) out[t] = counts[t];
}

__global__ void bitonic_sort(float* out, const float* x, int skip) {
  START;
  __shared__ float s[64];
  s[t] = x[t];
  BARRIER(1);
  for (int size = 2; size <= 64; size *= 2)
    for (int gap = size / 2; gap; gap /= 2) {
      if (const int other = t ^ gap; other > t && (s[t] > s[other]) == !(t & size)) {
        const float kept = s[t];
        s[t] = s[other], s[other] = kept;
      }
      BARRIER(2);
    }
  out[t] = s[t];
}

__global__ void rank_sort(float* out, const float* x, int skip) {
  START;
  __shared__ float s[64];
  s[t] = x[t];
  BARRIER(1);
  int rank = 0;
  for (int i = 0; i < 64; ++i) rank += s[i] < x[t] || (s[i] == x[t] && i < t);
  BARRIER(2);
  s[rank % 64] = x[t];
  BARRIER(3);
  out[t] = s[t];
}

__global__ void stencil(float* out, const float* x, int skip) {
  START;
  __shared__ float s[66];
  s[t] = x[t];
  if (t < 2) s[64 + t] = x[64 + t];
  BARRIER(1);
  out[t] = s[t] - 2 * s[t + 1] + s[t + 2];
}

__global__ void diffusion(float* out, const float* x, int skip) {
  START;
  __shared__ float even[64], odd[64];
  even[t] = x[t];
  for (int i = 0; i < 2; ++i) {
    BARRIER(1);
    odd[t] = (even[(t + 1) % 64] + even[(t + 63) % 64]) / 2;
    BARRIER(2);
    even[t] = (odd[(t + 1) % 64] + odd[(t + 63) % 64]) / 2;
  }
  out[t] = even[t];
}

__global__ void warp_sums(float* out, const float* x, int skip) {
  START;
  __shared__ float s[64];
  float sum = x[t];
  for (int by = 16; by; by /= 2) {
    s[t] = sum;
    WARP_BARRIER(1, ~0u);
    sum += s[t ^ by];
    WARP_BARRIER(2, ~0u);
  }
  out[t] = sum;
}

// Groups of eight lanes each rotate their values twice.
__global__ void group_rotation(float* out, const float* x, int skip) {
  START;
  __shared__ float s[64];
  const unsigned group = 0xffu << (t & 24);
  float value = x[t];
  for (int i = 0; i < 2; ++i) {
    s[t] = value;
    WARP_BARRIER(1, group);
    value = s[(t & ~7) + (t + 1) % 8];
    WARP_BARRIER(2, group);
  }
  out[t] = value;
}

// A Walsh-Hadamard transform of 64 pairs.
__global__ void butterflies(float* out, const float* x, int skip) {
  START;
  __shared__ float2 s[64];
  s[t] = make_float2(x[2 * t], x[2 * t + 1]);
  for (int gap = 1; gap < 64; gap *= 2) {
    BARRIER(1);
    const float2 low = s[t & ~gap], high = s[t | gap];
    const float sign = t & gap ? -1 : 1;
    BARRIER(2);
    s[t] = make_float2(low.x + sign * high.x, low.y + sign * high.y);
  }
  out[2 * t] = s[t].x, out[2 * t + 1] = s[t].y;
}

// Queues the values above a half, and adds them up.
__global__ void queue_sum(float* out, const float* x, int skip) {
  START;
  __shared__ float queue[64];
  __shared__ unsigned length;
  if (t == 63) length = 0;
  BARRIER(1);
  if (x[t] > 0.5f) queue[atomicAdd(&length, 1) % 64] = x[t];
  BARRIER(2);
  float sum = 0;
  for (unsigned i = 0; t == 0 && i < min(length, 64u); ++i) sum += queue[i];
  if (t == 0) out[0] = sum;
}

// Neighbouring threads write the bytes of one word.
__global__ void run_starts(float* out, const float* x, int skip) {
  START;
  __shared__ unsigned char is_high[64];
  __shared__ bool has_peak;
  if (t == 0) has_peak = false;
  is_high[t] = x[t] > 0.5f;
  BARRIER(1);
  if (t == 40) has_peak = is_high[39] < is_high[40];
  out[t] = is_high[t] > is_high[(t + 63) % 64];
  BARRIER(2);
  out[64 + t] = has_peak;
}

// Each body is pulled by all 128, which come in tiles that memcpy fills.
__global__ void attraction(float* out, const float* x, int skip) {
  START;
  __shared__ struct {
    float place, mass;
  } bodies[64];
  float pull = 0;
  for (int at = 0; at < 256; at += 128) {
    memcpy(&bodies[t], x + at + 2 * t, sizeof bodies[t]);
    BARRIER(1);
    for (int i = 0; i < 64; ++i) pull += bodies[i].mass * (bodies[i].place - x[2 * t]);
    BARRIER(2);
  }
  out[t] = pull;
}
