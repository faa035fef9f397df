// The device code that jitcu.testing.conformance runs on this backend.
#include <jitcu/ops.h>
#include <kernel_operator.h>

#if defined(__NPU_HOST__) || defined(__NPU_DEVICE__)
#define KERNEL __global__ __vector__
#else
#define KERNEL __global__ __aicore__
#endif

// One core does it all: scalar writes go through a cache that cores do not share.
KERNEL void add_kernel(GM_ADDR c, GM_ADDR a, GM_ADDR b, int64_t n) {
  if ASCEND_IS_AIC
    return;
  if (AscendC::GetBlockIdx() != 0) return;
  for (int64_t i = 0; i < n; ++i) ((__gm__ float*)c)[i] = ((__gm__ float*)a)[i] + ((__gm__ float*)b)[i];
}

extern "C" void add(jc::Stream stream, float* c, const float* a, const float* b, int64_t n) {
  add_kernel<<<1, nullptr, stream>>>((uint8_t*)c, (uint8_t*)a, (uint8_t*)b, n);
}
