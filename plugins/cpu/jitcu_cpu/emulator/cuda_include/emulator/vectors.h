// CUDA's vector types, with its alignments. Part of prelude.h.
#pragma once

#define JITCU_VECTOR4_(name_, type_, align_) \
  struct alignas(align_) name_ {             \
    type_ x, y, z, w;                        \
  };                                         \
  constexpr name_ make_##name_(type_ x_, type_ y_, type_ z_, type_ w_) { return {x_, y_, z_, w_}; }
#define JITCU_VECTORS_(name_, type_)                                                        \
  struct name_##1 { type_ x; };                                                             \
  struct alignas(2 * sizeof(type_)) name_##2 { type_ x, y; };                               \
  struct name_##3 { type_ x, y, z; };                                                       \
  constexpr name_##1 make_##name_##1(type_ x_) { return {x_}; }                             \
  constexpr name_##2 make_##name_##2(type_ x_, type_ y_) { return {x_, y_}; }               \
  constexpr name_##3 make_##name_##3(type_ x_, type_ y_, type_ z_) { return {x_, y_, z_}; } \
  JITCU_VECTOR4_(name_##4, type_, sizeof(type_) < 8 ? 4 * sizeof(type_) : 16)
#define JITCU_WIDE_VECTORS_(name_, type_) \
  JITCU_VECTORS_(name_, type_) JITCU_VECTOR4_(name_##4_16a, type_, 16) JITCU_VECTOR4_(name_##4_32a, type_, 32)

JITCU_VECTORS_(char, signed char)
JITCU_VECTORS_(uchar, unsigned char)
JITCU_VECTORS_(short, short)
JITCU_VECTORS_(ushort, unsigned short)
JITCU_VECTORS_(int, int)
JITCU_VECTORS_(uint, unsigned)
JITCU_VECTORS_(float, float)
JITCU_WIDE_VECTORS_(long, long)
JITCU_WIDE_VECTORS_(ulong, unsigned long)
JITCU_WIDE_VECTORS_(longlong, long long)
JITCU_WIDE_VECTORS_(ulonglong, unsigned long long)
JITCU_WIDE_VECTORS_(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x_ = 1, unsigned y_ = 1, unsigned z_ = 1) : x(x_), y(y_), z(z_) {}
  constexpr dim3(uint3 of_) : x(of_.x), y(of_.y), z(of_.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
