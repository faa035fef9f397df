"""What tuned_softmax.py and tuned_rms_norm.py share: a row's way through registers, and the configs."""

import jitcu

HEADER = r"""
#include <cuda_bf16.h>
#include <jitcu/ops.h>
using bf16 = __nv_bfloat16;
using jc::View;

// THREADS threads work on a row, and a block has one row or several.
constexpr int BLOCK = THREADS > 64 ? THREADS : 64;
constexpr int RESIDENT = 1024 / BLOCK;  // blocks that must fit together, so that one loads as one works
constexpr int ROUND = THREADS * PACKS;  // the packs that a row's threads hold at once

// Eight numbers travel as one pack of 16 bytes.
__device__ inline void unpack(float (&values)[8], uint4 pack) {
  const unsigned pairs[] = {pack.x, pack.y, pack.z, pack.w};
  for (int i = 0; i < 4; ++i) {
    values[2 * i] = __uint_as_float(pairs[i] << 16);
    values[2 * i + 1] = __uint_as_float(pairs[i] & 0xffff0000);
  }
}

__device__ inline uint4 pack(const float (&values)[8]) {
  unsigned pairs[4];
  for (int i = 0; i < 4; ++i) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(values[2 * i], values[2 * i + 1]);
    memcpy(&pairs[i], &pair, 4);
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

__device__ inline void load(float (&values)[8], const bf16* from) {
  unpack(values, *reinterpret_cast<const uint4*>(from));
}
__device__ inline void load(float (&values)[1], const bf16* from) { values[0] = float(*from); }

// With EXACT, the compiler knows the layout, and drops most of Row's checks.
template <class T>
__device__ View<T, 2> known(View<T, 2> x) {
  if (EXACT) x.shape[1] = x.strides[0] = 8 * ROUND, x.strides[1] = 1;
  return x;
}

// A thread's share of a row. The first round of packs stays in registers, and any more are read twice.
// The unaligned ends go one number at a time, as does a row that is strided, or aligned unlike
// `out` or `beside`.
struct Row {
  View<bf16, 2> out;
  View<const bf16, 2> x;
  const bf16* beside = nullptr;  // an array that is read by column too, such as weights
  int64_t row = int64_t(blockIdx.x) * (BLOCK / THREADS) + threadIdx.x / THREADS;
  int length = BLOCK == THREADS || row < x.size(0) ? x.size(1) : 0;
  int lane = threadIdx.x % THREADS;
  const bf16* from = &x(row, 0);
  bf16* to = &out(row, 0);
  // A long row's packs start at a coarser boundary, so that warps move whole cache lines.
  int head = EXACT ? 0 : -uintptr_t(from) % (LONGER && THREADS > 16 ? THREADS : 16) / 2;
  uintptr_t starts = uintptr_t(from + head) | uintptr_t(to + head) | (beside ? uintptr_t(beside + head) : 0);
  bool packed = (x.stride(1) == 1) & (out.stride(1) == 1) & (starts % 16 == 0);
  int packs = packed && length > head ? unsigned(length - head) / 8 : 0, loose = length - 8 * packs;
  uint4 held[PACKS];
  bf16 first_loose;

  // Calls see(values) with arrays of eight floats or of one.
  template <class See>
  __device__ void read(See see) {
    if (!EXACT && lane < loose) first_loose = x(row, loose_column(lane));
#pragma unroll 1
    for (int first = lane + (LONGER ? (packs - 1) / ROUND * ROUND : 0); first >= 0; first -= ROUND)
      fetch(first), visit_held(first, [&](auto& values, int) { see(values); });
    visit_loose([&](auto& values, int) { see(values); });
  }

  // Calls change(values, column) likewise, and stores the values.
  template <class Change>
  __device__ void write(Change change) {
#pragma unroll 1
    for (int first = lane;; fetch(first)) {
      visit_held(first, [&](auto& values, int column) {
        change(values, column);
        // A streaming store leaves the caches to what is read again.
        if (LONGER) __stcs(reinterpret_cast<uint4*>(to + column), pack(values));
        else *reinterpret_cast<uint4*>(to + column) = pack(values);
      });
      if (!LONGER || (first += ROUND) >= packs) break;
    }
    visit_loose([&](auto& values, int column) {
      change(values, column);
      out(row, column) = bf16(values[0]);
    });
  }

  // All loads start before the first is needed.
  __device__ void fetch(int first) {
    const uint4* next = reinterpret_cast<const uint4*>(from + head) + first;
#pragma unroll
    for (int i = 0; i < PACKS; ++i) held[i] = first + i * THREADS < packs ? next[i * THREADS] : uint4{};
  }

  template <class Use>
  __device__ void visit_held(int first, Use use) {
    float eight[8];
#pragma unroll
    for (int i = 0; i < PACKS; ++i)
      if (const int at = first + i * THREADS; at < packs) unpack(eight, held[i]), use(eight, head + 8 * at);
  }

  __device__ int loose_column(int at) { return at < head ? at : at + 8 * packs; }

  template <class Use>
  __device__ void visit_loose(Use use) {
#pragma unroll 1
    for (int at = lane; at < loose; at += THREADS) {
      float one[] = {float(!EXACT && at == lane ? first_loose : x(row, loose_column(at)))};
      use(one, loose_column(at));
    }
  }
};

// Combines a value from each of a row's threads, for all of them. Each lambda gets its own `partial`.
template <class Combine>
__device__ float reduce(float value, Combine combine) {
  constexpr int warps = (THREADS + 31) / 32;
  for (int step = THREADS / warps / 2; step; step /= 2)
    value = combine(value, __shfl_xor_sync(~0u, value, step));
  if constexpr (warps > 1) {
    __shared__ float partial[warps];
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = partial[threadIdx.x % warps];
    for (int step = warps / 2; step; step /= 2)
      value = combine(value, __shfl_xor_sync(~0u, value, step));
  }
  return value;
}
"""
# Each is right for any row, and differs only in speed.
CONFIGS = jitcu.Config.grid(THREADS=[8, 16, 32, 64, 128, 256, 512, 1024], PACKS=[1, 2, 4, 8])


def key(out, x, *rest):
    """Batches of about the same size share a winner."""
    return len(x).bit_length(), x.shape[1]


def prune(out, x, *rest, THREADS, PACKS):
    """Leaves the configs whose registers hold from half a row to two."""
    length = min(max(x.shape[1], 64), 32768)
    return not length / 2 < 8 * THREADS * PACKS <= 2 * length


def fit(out, x, threads, packs):
    """The defines. A candidate serves one shape and strides, so it may build them in."""
    held, length = 8 * threads * packs, x.shape[1]
    if length > 1 << 30:
        raise ValueError(f"A row may have up to 2**30 numbers, not {length}.")
    exact = length == held and x.is_contiguous() and out.is_contiguous()
    return {"THREADS": threads, "PACKS": packs, "EXACT": exact, "LONGER": length > held}


def grid_and_block(x, threads):
    block = max(threads, 64)
    return -(-len(x) * threads // block), block


def matrix(x):
    return x if x.ndim == 2 else x.reshape(-1, x.shape[-1] if x.ndim else 1)
