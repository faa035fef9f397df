// c = a * b^T on Hopper (sm_90a): one warp loads through TMA, while two warpgroups multiply.
// a is (m, k) and b is (n, k), in float16; m is a multiple of 128, n of 256, and k of 64.
// Their descriptors have boxes of (128, 64) and (256, 64), and a swizzle of 128.
#include <cuda.h>
#include <jitcu/trace.h>

constexpr int STAGES = 4;
constexpr int A_BYTES = 128 * 64 * 2, STAGE_BYTES = 3 * A_BYTES;

__device__ void wait_for(unsigned barrier, unsigned parity) {
  for (unsigned done = 0; !done;)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier), "r"(parity)
                 : "memory");
}

__device__ void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ void start_copy(unsigned to, const CUtensorMap& from, int row, int column, unsigned barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
      "l"(&from), "r"(column), "r"(row), "r"(barrier)
      : "memory");
}

// Tells the tensor cores of a tile: rows of 128 bytes, swizzled, with 1,024 bytes for every eight.
__device__ uint64_t describe(unsigned tile) { return 1ull << 62 | 64ull << 32 | (tile & 0x3ffff) >> 4; }

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define SUMS SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48), SIXTEEN(64), SIXTEEN(80), SIXTEEN(96), SIXTEEN(112)

__device__ void start_multiply(float (&sums)[128], unsigned a, unsigned b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20,"
      " %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39,"
      " %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58,"
      " %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77,"
      " %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96,"
      " %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112,"
      " %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127},"
      " %128, %129, 1, 1, 1, 0, 0;"
      : SUMS
      : "l"(describe(a)), "l"(describe(b)));
}

// A block of 288 threads makes tiles of 128 x 256 results until none is left, so any grid will do.
// It takes STAGES * (STAGE_BYTES + 16) bytes of shared memory.
__global__ void __launch_bounds__(288, 1)
    matmul(float* c, const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, int m, int n, int k,
           jc::TraceBuffer* trace) {
  jc::Tracer tracer(trace);
  extern __shared__ __align__(1024) char tiles[];
  const unsigned shared = __cvta_generic_to_shared(tiles);
  const unsigned filled = shared + STAGES * STAGE_BYTES, emptied = filled + 8 * STAGES;  // barriers
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
  if (threadIdx.x < 2 * STAGES) {
    const unsigned barrier = filled + 8 * threadIdx.x, arrivals = barrier < emptied ? 1 : 8;
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
  }
  __syncthreads();

  unsigned turn = 0;  // counts the steps of all tiles
  for (int tile = blockIdx.x; tile < m / 128 * (n / 256); tile += gridDim.x) {
    const int top = tile / (n / 256) * 128, left = tile % (n / 256) * 256;
    if (warp == 8) {
      for (int column = 0; column < k; column += 64, ++turn) {
        const unsigned at = turn % STAGES, stage = shared + at * STAGE_BYTES;
        {
          JITCU_TRACE_SCOPE(tracer, "wait for room");
          wait_for(emptied + 8 * at, ~turn / STAGES % 2);
          __syncwarp();  // or a late lane could miss this phase of the barrier
        }
        JITCU_TRACE_SCOPE(tracer, "load");
        if (lane == 0) {
          asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(filled + 8 * at), "n"(STAGE_BYTES)
                       : "memory");
          start_copy(stage, a, top, column, filled + 8 * at);
          start_copy(stage + A_BYTES, b, left, column, filled + 8 * at);
        }
        __syncwarp();
      }
      continue;
    }

    float sums[128] = {};
    for (int column = 0; column < k; column += 64, ++turn) {
      const unsigned at = turn % STAGES, stage = shared + at * STAGE_BYTES;
      {
        JITCU_TRACE_SCOPE(tracer, "wait for data");
        wait_for(filled + 8 * at, turn / STAGES % 2);
      }
      JITCU_TRACE_SCOPE(tracer, "multiply");
      asm volatile("wgmma.fence.sync.aligned;" : SUMS::"memory");
#pragma unroll
      for (int byte = 0; byte < 128; byte += 32)
        start_multiply(sums, stage + warp / 4 * (A_BYTES / 2) + byte, stage + A_BYTES + byte);
      // This step runs on, and the one before it gives its stage back.
      asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (column && lane == 0) arrive(emptied + 8 * ((turn - 1) % STAGES));
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS::"memory");
    if (lane == 0) arrive(emptied + 8 * ((turn - 1) % STAGES));

    JITCU_TRACE_SCOPE(tracer, "store");
    float* to = c + size_t(top + 16 * warp + lane / 4) * n + left + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 64; ++i)
      *reinterpret_cast<float2*>(to + size_t(i % 2 * 8) * n + i / 2 * 8) = {sums[2 * i], sums[2 * i + 1]};
  }
}
