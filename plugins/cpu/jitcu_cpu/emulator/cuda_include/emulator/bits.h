// Integer intrinsics and conversions. Part of prelude.h.
#pragma once

#include <emulator/saturate.h>
#include <fenv.h>

inline int __popc(unsigned x_) { return __builtin_popcount(x_); }
inline int __popcll(unsigned long long x_) { return __builtin_popcountll(x_); }
inline int __clz(int x_) { return x_ ? __builtin_clz(x_) : 32; }
inline int __clzll(long long x_) { return x_ ? __builtin_clzll(x_) : 64; }
inline int __ffs(int x_) { return __builtin_ffs(x_); }
inline int __ffsll(long long x_) { return __builtin_ffsll(x_); }
inline unsigned long long __brevll(unsigned long long x_) {
  x_ = (x_ & 0x5555555555555555) << 1 | (x_ >> 1 & 0x5555555555555555);
  x_ = (x_ & 0x3333333333333333) << 2 | (x_ >> 2 & 0x3333333333333333);
  return __builtin_bswap64((x_ & 0x0f0f0f0f0f0f0f0f) << 4 | (x_ >> 4 & 0x0f0f0f0f0f0f0f0f));
}
inline unsigned __brev(unsigned x_) { return __brevll(x_) >> 32; }
inline unsigned __fns(unsigned mask_, unsigned base_, int offset_) {
  if (!offset_) return base_ < 32 && mask_ >> base_ & 1 ? base_ : ~0u;
  for (const int step_ = offset_ < 0 ? -1 : 1; base_ < 32; base_ += step_)
    if (mask_ >> base_ & 1 && !(offset_ -= step_)) return base_;
  return ~0u;
}

inline unsigned __byte_perm(unsigned x_, unsigned y_, unsigned picks_) {
  const uint64_t both_ = uint64_t(y_) << 32 | x_;
  unsigned result_ = 0;
  for (int i_ = 0; i_ < 4; ++i_) result_ |= unsigned(both_ >> 8 * (picks_ >> 4 * i_ & 7) & 255) << 8 * i_;
  return result_;
}
inline unsigned __funnelshift_lc(unsigned low_, unsigned high_, unsigned by_) {
  return (uint64_t(high_) << 32 | low_) << (by_ < 32 ? by_ : 32) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low_, unsigned high_, unsigned by_) {
  return (uint64_t(high_) << 32 | low_) >> (by_ < 32 ? by_ : 32);
}
inline unsigned __funnelshift_l(unsigned low_, unsigned high_, unsigned by_) {
  return __funnelshift_lc(low_, high_, by_ & 31);
}
inline unsigned __funnelshift_r(unsigned low_, unsigned high_, unsigned by_) {
  return __funnelshift_rc(low_, high_, by_ & 31);
}

inline int __mulhi(int x_, int y_) { return int64_t(x_) * y_ >> 32; }
inline unsigned __umulhi(unsigned x_, unsigned y_) { return uint64_t(x_) * y_ >> 32; }
inline long long __mul64hi(long long x_, long long y_) { return __int128(x_) * y_ >> 64; }
inline unsigned long long __umul64hi(unsigned long long x_, unsigned long long y_) {
  return (unsigned __int128)x_ * y_ >> 64;
}
inline int __mul24(int x_, int y_) { return int64_t(int(unsigned(x_) << 8) >> 8) * (int(unsigned(y_) << 8) >> 8); }
inline unsigned __umul24(unsigned x_, unsigned y_) { return (x_ & 0xffffff) * (y_ & 0xffffff); }
inline unsigned __sad(int x_, int y_, unsigned z_) { return (x_ > y_ ? unsigned(x_) - y_ : unsigned(y_) - x_) + z_; }
inline unsigned __usad(unsigned x_, unsigned y_, unsigned z_) { return (x_ > y_ ? x_ - y_ : y_ - x_) + z_; }
inline int __hadd(int x_, int y_) { return (int64_t(x_) + y_) >> 1; }
inline int __rhadd(int x_, int y_) { return (int64_t(x_) + y_ + 1) >> 1; }
inline unsigned __uhadd(unsigned x_, unsigned y_) { return (uint64_t(x_) + y_) >> 1; }
inline unsigned __urhadd(unsigned x_, unsigned y_) { return (uint64_t(x_) + y_ + 1) >> 1; }

#define JITCU_DOT_(type_, bytes_)                                                                  \
  inline type_ __dp4a(bytes_ x_, bytes_ y_, type_ sum_) {                                          \
    return unsigned(sum_) + (x_.x * y_.x + x_.y * y_.y + x_.z * y_.z + x_.w * y_.w);               \
  }                                                                                                \
  inline type_ __dp4a(type_ x_, type_ y_, type_ sum_) {                                            \
    return __dp4a(jitcu_detail::bit_cast_<bytes_>(x_), jitcu_detail::bit_cast_<bytes_>(y_), sum_); \
  }
JITCU_DOT_(int, char4)
JITCU_DOT_(unsigned, uchar4)

// Mixed signs compare as unsigned, and mixed floats as double.
#define JITCU_MIN_MAX_(least_, most_, type_, first_, second_)                               \
  constexpr type_ least_(first_ x_, second_ y_) { return (type_)y_ < (type_)x_ ? y_ : x_; } \
  constexpr type_ most_(first_ x_, second_ y_) { return (type_)y_ > (type_)x_ ? y_ : x_; }
#define JITCU_BOTH_SIGNS_(type_)                                           \
  JITCU_MIN_MAX_(min, max, type_, type_, type_)                            \
  JITCU_MIN_MAX_(min, max, unsigned type_, unsigned type_, unsigned type_) \
  JITCU_MIN_MAX_(min, max, unsigned type_, unsigned type_, type_)          \
  JITCU_MIN_MAX_(min, max, unsigned type_, type_, unsigned type_)
JITCU_BOTH_SIGNS_(int)
JITCU_BOTH_SIGNS_(long)
JITCU_BOTH_SIGNS_(long long)
// int64_t is long here and long long under NVRTC, so a source may mix the two.
JITCU_MIN_MAX_(min, max, long long, long, long long)
JITCU_MIN_MAX_(min, max, long long, long long, long)
JITCU_MIN_MAX_(min, max, unsigned long long, unsigned long, unsigned long long)
JITCU_MIN_MAX_(min, max, unsigned long long, unsigned long long, unsigned long)
JITCU_MIN_MAX_(umin, umax, unsigned, unsigned, unsigned)
JITCU_MIN_MAX_(llmin, llmax, long long, long long, long long)
JITCU_MIN_MAX_(ullmin, ullmax, unsigned long long, unsigned long long, unsigned long long)

#define JITCU_BITS_(name_, to_, from_) \
  inline to_ name_(from_ x_) { return jitcu_detail::bit_cast_<to_>(x_); }
JITCU_BITS_(__float_as_int, int, float)
JITCU_BITS_(__float_as_uint, unsigned, float)
JITCU_BITS_(__int_as_float, float, int)
JITCU_BITS_(__uint_as_float, float, unsigned)
JITCU_BITS_(__double_as_longlong, long long, double)
JITCU_BITS_(__longlong_as_double, double, long long)
inline int __double2hiint(double x_) { return __double_as_longlong(x_) >> 32; }
inline int __double2loint(double x_) { return __double_as_longlong(x_); }
inline double __hiloint2double(int high_, int low_) {
  return __longlong_as_double(uint64_t(high_) << 32 | unsigned(low_));
}

#define JITCU_TO_INTEGER_(name_, to_, from_, suffix_)                                                         \
  JITCU_LAZY_ to_ name_##_rn(from_ x_) { return jitcu_detail::saturate_<to_>(__builtin_rint##suffix_(x_)); }  \
  JITCU_LAZY_ to_ name_##_rz(from_ x_) { return jitcu_detail::saturate_<to_>(__builtin_trunc##suffix_(x_)); } \
  JITCU_LAZY_ to_ name_##_ru(from_ x_) { return jitcu_detail::saturate_<to_>(__builtin_ceil##suffix_(x_)); }  \
  JITCU_LAZY_ to_ name_##_rd(from_ x_) { return jitcu_detail::saturate_<to_>(__builtin_floor##suffix_(x_)); }
#define JITCU_TO_INTEGERS_(name_, from_, suffix_)           \
  JITCU_TO_INTEGER_(name_##2int, int, from_, suffix_)       \
  JITCU_TO_INTEGER_(name_##2uint, unsigned, from_, suffix_) \
  JITCU_TO_INTEGER_(name_##2ll, long long, from_, suffix_)  \
  JITCU_TO_INTEGER_(name_##2ull, unsigned long long, from_, suffix_)
JITCU_TO_INTEGERS_(__float, float, f)
JITCU_TO_INTEGERS_(__double, double, )

// One operation on x_ under a rounding mode. The empty asms keep it between the two switches, and
// it has no branch, at which a thread in lockstep would give way to another.
#define JITCU_DIRECTED_(name_, mode_, type_, parameters_, result_) \
  JITCU_LAZY_ type_ name_ parameters_ {                            \
    fesetround(mode_);                                             \
    __asm__ __volatile__("" : "+m"(x_));                           \
    type_ rounded_ = result_;                                      \
    __asm__ __volatile__("" : "+m"(rounded_));                     \
    fesetround(FE_TONEAREST);                                      \
    return rounded_;                                               \
  }
#define JITCU_ROUNDINGS_(name_, type_, parameters_, result_)              \
  JITCU_LAZY_ type_ name_##_rn parameters_ { return result_; }            \
  JITCU_DIRECTED_(name_##_rz, FE_TOWARDZERO, type_, parameters_, result_) \
  JITCU_DIRECTED_(name_##_ru, FE_UPWARD, type_, parameters_, result_)     \
  JITCU_DIRECTED_(name_##_rd, FE_DOWNWARD, type_, parameters_, result_)
JITCU_ROUNDINGS_(__int2float, float, (int x_), float(x_))
JITCU_ROUNDINGS_(__uint2float, float, (unsigned x_), float((long long)x_))
JITCU_ROUNDINGS_(__ll2float, float, (long long x_), float(x_))
JITCU_ROUNDINGS_(__ll2double, double, (long long x_), double(x_))
JITCU_ROUNDINGS_(__double2float, float, (double x_), float(x_))
inline float __ull2float_rn(unsigned long long x_) { return x_; }
inline double __ull2double_rn(unsigned long long x_) { return x_; }
inline double __int2double_rn(int x_) { return x_; }
inline double __uint2double_rn(unsigned x_) { return x_; }
