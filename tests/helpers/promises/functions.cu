#include <jitcu/ops.h>

__global__ void scale_kernel(jc::View<float, 1> x, float factor) { x(threadIdx.x) *= factor; }

extern "C" void scale(jc::Stream stream, jc::View<float, 1> x, float factor) {
  scale_kernel<<<1, x.size(0), 0, stream>>>(x, factor);
}

extern "C" int twice(jc::Stream, int x) {
  JITCU_CHECK(x >= 0, "x is negative");
  return 2 * x;
}
