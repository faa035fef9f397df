// c = a * b^T on tensor cores, with loads two tiles ahead of the arithmetic. Needs sm_80 or newer.
// a is (m, k) and b is (n, k), in float16; m and n are multiples of 128, and k of 64.
#include <cuda_fp16.h>
#include <jitcu/trace.h>

constexpr int STAGES = 3;
constexpr int TILE_BYTES = 128 * 64 * 2;  // a stage has one tile of a and one of b

// Where a row's 16-byte chunk lies in a tile. The XOR spreads a column over all banks.
__device__ unsigned place(int row, int chunk) { return row * 128 + (chunk ^ row % 8) * 16; }

__device__ void start_copy(unsigned to, const half* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

__device__ void load_fragments(unsigned (&to)[4], unsigned from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(from)
               : "memory");
}

__device__ void multiply(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// A block of four warps makes 128 x 128 results, with STAGES * 2 * TILE_BYTES of shared memory.
__global__ void __launch_bounds__(128, 2)
    matmul(float* c, const half* a, const half* b, int n, int k, jc::TraceBuffer* trace) {
  jc::Tracer tracer(trace);
  extern __shared__ __align__(128) char tiles[];
  const unsigned shared = __cvta_generic_to_shared(tiles);
  const int lane = threadIdx.x % 32, top = threadIdx.x / 64 * 64, left = threadIdx.x / 32 % 2 * 64;
  const int steps = k / 64;

  const auto fetch = [&](int step) {
    if (step < steps) {
      const unsigned stage = shared + step % STAGES * 2 * TILE_BYTES;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int row = threadIdx.x / 8 + 16 * i, chunk = threadIdx.x % 8, column = step * 64 + chunk * 8;
        start_copy(stage + place(row, chunk), a + size_t(blockIdx.y * 128 + row) * k + column);
        start_copy(stage + TILE_BYTES + place(row, chunk), b + size_t(blockIdx.x * 128 + row) * k + column);
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };

  float sums[4][8][4] = {};
  for (int step = 0; step < STAGES - 1; ++step) fetch(step);
  for (int step = 0; step < steps; ++step) {
    {
      JITCU_TRACE_SCOPE(tracer, "wait");
      asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
      __syncthreads();
    }
    {
      JITCU_TRACE_SCOPE(tracer, "load");
      fetch(step + STAGES - 1);
    }
    JITCU_TRACE_SCOPE(tracer, "multiply");
    const unsigned stage = shared + step % STAGES * 2 * TILE_BYTES;
#pragma unroll
    for (int chunk = 0; chunk < 8; chunk += 2) {
      unsigned from_a[4][4], from_b[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int a_row = top + 16 * i + lane % 16, b_row = left + 16 * i + lane / 16 * 8 + lane % 8;
        load_fragments(from_a[i], stage + place(a_row, chunk + lane / 16));
        load_fragments(from_b[i], stage + TILE_BYTES + place(b_row, chunk + lane / 8 % 2));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j)
          multiply(sums[i][j], from_a[i], from_b[j / 2][j % 2 * 2], from_b[j / 2][j % 2 * 2 + 1]);
    }
  }

  JITCU_TRACE_SCOPE(tracer, "store");
  c += size_t(blockIdx.y * 128 + top + lane / 4) * n + blockIdx.x * 128 + left + lane % 4 * 2;
#pragma unroll
  for (int i = 0; i < 8; ++i)
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const float* pair = sums[i / 2][j] + i % 2 * 2;
      *reinterpret_cast<float2*>(c + size_t(8 * i) * n + 8 * j) = {pair[0], pair[1]};
    }
}
