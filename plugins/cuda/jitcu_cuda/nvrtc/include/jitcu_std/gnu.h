// What nvcc takes over from g++. No source includes this: prelude.py picks the lines that one needs.
#pragma once
#define __asm__ asm
#define __asm asm
#define __volatile volatile
#define __const const
#define __signed__ signed
#define __extension__
#define __builtin_inff() __builtin_bit_cast(float, 0x7f800000)
#define __builtin_huge_valf() __builtin_bit_cast(float, 0x7f800000)
#define __builtin_inf() __builtin_bit_cast(double, 0x7ff0000000000000)
#define __builtin_huge_val() __builtin_bit_cast(double, 0x7ff0000000000000)
#define __builtin_nanf(empty) __builtin_bit_cast(float, 0x7fc00000)
#define __builtin_nan(empty) __builtin_bit_cast(double, 0x7ff8000000000000)
#define __FLT_MAX__ 0x1.fffffep127f
#define __FLT_MIN__ 0x1p-126f
#define __FLT_EPSILON__ 0x1p-23f
#define __DBL_MAX__ 0x1.fffffffffffffp1023
#define __INT_MAX__ 2147483647
