// CUDA's half types, on the CPU.
#pragma once
// Sources test these to learn whether the types are there.
#define __CUDA_FP16_H__
#define __CUDA_FP16_TYPES_EXIST__

#define JITCU_ONE_ __half
#define JITCU_TWO_ __half2
#define JITCU_PLAIN_ ::jitcu::Half
#define JITCU_TO_(before_, after_) before_##half##after_
#ifndef __CUDA_NO_HALF_CONVERSIONS__
#define JITCU_CONVERTS_
#endif
#ifndef __CUDA_NO_HALF_OPERATORS__
#define JITCU_ONE_OPERATORS_
#endif
#ifndef __CUDA_NO_HALF2_OPERATORS__
#define JITCU_TWO_OPERATORS_
#endif
#include <emulator/halves.h>

inline __half2 __half2half2(__half a_) { return {a_, a_}; }

#ifndef CUDA_NO_HALF
using half = __half;
using half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
using __nv_half = __half;
using __nv_half2 = __half2;
using __nv_half_raw = __half_raw;
using __nv_half2_raw = __half2_raw;
#endif

#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(1)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
