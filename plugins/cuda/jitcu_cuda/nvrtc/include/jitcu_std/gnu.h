// What nvcc takes over from g++. No source includes this: prelude.py picks the lines that one needs.
#pragma once
#define __asm__ asm
#define __asm asm
#define __volatile volatile
#define __const const
#define __signed__ signed
#define __extension__
#define __builtin_inff() (+::jitcu_detail::infinity_)
#define __builtin_huge_valf() (+::jitcu_detail::infinity_)
#define __builtin_inf() double(::jitcu_detail::infinity_)
#define __builtin_huge_val() double(::jitcu_detail::infinity_)
#define __builtin_nanf(empty) (+::jitcu_detail::nan_)
#define __builtin_nan(empty) double(::jitcu_detail::nan_)
#define __FLT_MAX__ 0x1.fffffep127f
#define __FLT_MIN__ 0x1p-126f
#define __FLT_EPSILON__ 0x1p-23f
#define __DBL_MAX__ 0x1.fffffffffffffp1023
#define __INT_MAX__ 2147483647
