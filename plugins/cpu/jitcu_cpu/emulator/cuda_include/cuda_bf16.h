// CUDA's bfloat16 types, on the CPU.
#pragma once
#include <cuda_fp16.h>  // as CUDA's does

#define __CUDA_BF16_H__
#define __CUDA_BF16_TYPES_EXIST__

#define JITCU_ONE_ __nv_bfloat16
#define JITCU_TWO_ __nv_bfloat162
#define JITCU_PLAIN_ ::jitcu::BFloat16
#define JITCU_TO_(before_, after_) before_##bfloat16##after_
#ifndef __CUDA_NO_BFLOAT16_CONVERSIONS__
#define JITCU_CONVERTS_
#endif
#ifndef __CUDA_NO_BFLOAT16_OPERATORS__
#define JITCU_ONE_OPERATORS_
#endif
#ifndef __CUDA_NO_BFLOAT162_OPERATORS__
#define JITCU_TWO_OPERATORS_
#endif
#include <emulator/halves.h>

inline __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 a_) { return {a_, a_}; }

using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(1)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
