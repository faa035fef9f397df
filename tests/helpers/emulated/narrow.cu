// The 8-bit floats, and the 16-bit ones as a torch extension sees them.
#define __CUDA_NO_HALF_OPERATORS__
#define __CUDA_NO_HALF2_OPERATORS__
#define __CUDA_NO_HALF_CONVERSIONS__
#define __CUDA_NO_BFLOAT16_CONVERSIONS__
#include <cuda_fp8.h>

template <class To, class From> __device__ constexpr auto converts(int) -> decltype(To(From()), true) { return true; }
template <class To, class From> __device__ constexpr bool converts(long) { return false; }
static_assert(!converts<float, half>(0) && !converts<half, float>(0) && !converts<nv_bfloat16, int>(0));
static_assert(converts<half, __half_raw>(0) && sizeof(__nv_fp8x4_e5m2) == 4 && alignof(__nv_fp8x2_e4m3) == 2);

// These would collide with the header's own.
__device__ half operator+(half a, half b) { return __hsub(a, b); }
__device__ half2 operator*(half2 a, half2 b) { return __hcmadd(a, b, b); }

__global__ void encode(__nv_fp8_e4m3* e4, __nv_fp8_e5m2* e5, unsigned char* codes, const float* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  e4[i] = __nv_fp8_e4m3(x[i]);
  e5[i] = __nv_fp8_e5m2(double(x[i]));
  codes += 4 * i;
  codes[0] = __nv_cvt_float_to_fp8(x[i], __NV_NOSAT, __NV_E4M3);
  codes[1] = __nv_cvt_float2_to_fp8x2(make_float2(0, x[i]), __NV_NOSAT, __NV_E5M2) >> 8;
  codes[2] = __nv_fp8_e8m0(x[i]).__x;
  codes[3] = __nv_cvt_float_to_e8m0(x[i], __NV_NOSAT, cudaRoundZero);
}

__global__ void decode(float4* out, int* whole, const __nv_fp8x4_e4m3* e4, const __nv_fp8x2_e5m2* e5) {
  const int i = threadIdx.x;
  const float2 low = float2(e5[2 * i]), high = __half22float2(half2(e5[2 * i + 1]));
  out[i] = float4(e4[i]);
  out[64 + i] = make_float4(low.x, low.y, high.x, high.y);
  for (int j = 4 * i; j < 4 * i + 4; ++j) whole[j] = (signed char)((const __nv_fp8_e4m3*)e4)[j];
}

__global__ void halves(float* out, const long long* n, const half2* x) {
  const int i = threadIdx.x;
  const half2 product = x[i] * x[i];
  out += 6 * i;
  out[0] = __half2float(x[i].x + x[i].y);
  out[1] = __low2float(product), out[2] = __high2float(product);
  out[3] = __bfloat162float(__ll2bfloat16_rd(n[i])), out[4] = __bfloat162float(__ll2bfloat16_ru(n[i]));
  out[5] = __half2ll_rd(__hdiv(x[i].x, __float2half(4)));
}
