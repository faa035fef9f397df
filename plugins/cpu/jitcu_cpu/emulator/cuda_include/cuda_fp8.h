// CUDA's 8-bit floats, on the CPU. Many sources include this and never use it, so it is mostly templates.
#pragma once
#include <assert.h>
#include <cuda_bf16.h>  // as CUDA's does
#include <device_types.h>

#define __CUDA_FP8_H__
#define __CUDA_FP8_TYPES_EXIST__

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };
using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;

namespace jitcu_detail {

// Rounds to the nearest even. E4M3 has no infinity, so it overflows to NaN.
inline unsigned char to_fp8_(float value_, __nv_saturation_t saturation_, __nv_fp8_interpretation_t format_) {
  if (value_ != value_) return 0x7f;
  const bool is_e4_ = format_ == __NV_E4M3;
  const int digits_ = is_e4_ ? 3 : 2, least_ = is_e4_ ? -6 : -14, largest_ = is_e4_ ? 0x7e : 0x7b;
  const float size_ = __builtin_fminf(__builtin_fabsf(value_), 65536);
  const int own_ = int(bits_of_(size_) >> 23) - 127, exponent_ = own_ < least_ ? least_ : own_;
  // The leading bit of the rounded significand carries into the exponent's field.
  const int significand_ = __builtin_rintf(size_ * float_of_((127 + digits_ - exponent_) << 23));
  const int code_ = ((exponent_ - least_) << digits_) + significand_;
  return (code_ <= largest_ ? code_ : largest_ + (saturation_ == __NV_NOSAT)) | (bits_of_(value_) >> 24 & 0x80);
}

inline float from_fp8_(unsigned char code_, __nv_fp8_interpretation_t format_) {
  const unsigned short size_ = code_ & 0x7f, sign_ = (code_ & 0x80) << 8;
  if (size_ > (format_ == __NV_E4M3 ? 0x7e : 0x7c)) return float_of_(0x7fffffff);
  if (format_ == __NV_E5M2) return __ushort_as_half(sign_ | size_ << 8).float_();
  return __ushort_as_half(sign_ | size_ << 7).float_() * 256;  // the two biases differ by 8
}

// E8M0 is a power of two with no sign and no zero. Its least value, 2^-127, is a subnormal float.
inline unsigned char to_e8m0_(float value_, __nv_saturation_t saturation_, cudaRoundMode rounding_) {
  assert(rounding_ == cudaRoundZero || rounding_ == cudaRoundPosInf);
  if (value_ != value_) return 0xff;
  const uint32_t size_ = bits_of_(value_) & 0x7fffffff;
  const uint32_t code_ = (size_ + (rounding_ == cudaRoundPosInf && size_ > 0x400000 ? 0x7fffff : 0)) >> 23;
  return code_ == 0xff && saturation_ == __NV_SATFINITE ? 0xfe : code_;
}

inline float from_e8m0_(unsigned char code_) {
  return float_of_(code_ == 0xff ? 0x7fff0000 : code_ ? code_ << 23 : 0x400000);
}

// Any source of a conversion as a float that rounds as the source would.
inline float widened_(float value_) { return value_; }
inline float widened_(double value_) { return to_odd_(value_); }
inline float widened_(__half value_) { return value_.float_(); }
inline float widened_(__nv_bfloat16 value_) { return value_.float_(); }

constexpr int e8m0_ = 2;  // the format after the two of __nv_fp8_interpretation_t

template <int Format_, class Value_> inline unsigned encode_fp8_(Value_ value_) {
  if constexpr (Format_ == e8m0_) return to_e8m0_(widened_(value_), __NV_SATFINITE, cudaRoundPosInf);
  else return to_fp8_(widened_(value_), __NV_SATFINITE, __nv_fp8_interpretation_t(Format_));
}
template <int Format_, class Pair_> inline unsigned encode_fp8_pair_(Pair_ pair_) {
  return encode_fp8_<Format_>(pair_.x) | encode_fp8_<Format_>(pair_.y) << 8;
}
template <int Format_> inline float decode_fp8_(unsigned char code_) {
  if constexpr (Format_ == e8m0_) return from_e8m0_(code_);
  else return from_fp8_(code_, __nv_fp8_interpretation_t(Format_));
}

#if !defined(__CUDA_NO_FP8_CONVERSIONS__) && !defined(__CUDA_NO_FP8_CONVERSION_OPERATORS__)
#define JITCU_FP8_OPERATORS_
#endif

template <int Format_> struct Fp8_ {
  __nv_fp8_storage_t __x;

  Fp8_() = default;
#ifndef __CUDA_NO_FP8_CONVERSIONS__
  explicit Fp8_(float value_) : __x(encode_fp8_<Format_>(value_)) {}
  explicit Fp8_(double value_) : __x(encode_fp8_<Format_>(value_)) {}
  explicit Fp8_(__half value_) : __x(encode_fp8_<Format_>(value_)) {}
  explicit Fp8_(__nv_bfloat16 value_) : __x(encode_fp8_<Format_>(value_)) {}
  template <class Integer_, JITCU_IF_INTEGER_(Integer_)>
  explicit Fp8_(Integer_ value_) : Fp8_(integer_to_odd_(value_)) {}
#endif
#ifdef JITCU_FP8_OPERATORS_
  explicit operator float() const { return decode_fp8_<Format_>(__x); }
  explicit operator double() const { return decode_fp8_<Format_>(__x); }
  explicit operator bool() const { return decode_fp8_<Format_>(__x) != 0; }
  explicit operator __half() const { return __half::of_(decode_fp8_<Format_>(__x)); }
  explicit operator __nv_bfloat16() const { return __nv_bfloat16::of_(decode_fp8_<Format_>(__x)); }
  template <class Integer_, JITCU_IF_INTEGER_(Integer_)> explicit operator Integer_() const {
    return saturate_<Integer_>(__builtin_truncf(decode_fp8_<Format_>(__x)));
  }
#endif
};

template <int Format_> struct Fp8x2_ {
  __nv_fp8x2_storage_t __x;

  Fp8x2_() = default;
#ifndef __CUDA_NO_FP8_CONVERSIONS__
  explicit Fp8x2_(float2 pair_) : __x(encode_fp8_pair_<Format_>(pair_)) {}
  explicit Fp8x2_(double2 pair_) : __x(encode_fp8_pair_<Format_>(pair_)) {}
  explicit Fp8x2_(__half2 pair_) : __x(encode_fp8_pair_<Format_>(pair_)) {}
  explicit Fp8x2_(__nv_bfloat162 pair_) : __x(encode_fp8_pair_<Format_>(pair_)) {}
#endif
#ifdef JITCU_FP8_OPERATORS_
  explicit operator float2() const { return {decode_fp8_<Format_>(__x), decode_fp8_<Format_>(__x >> 8)}; }
  explicit operator __half2() const { return __float22half2_rn(operator float2()); }
  explicit operator __nv_bfloat162() const { return __float22bfloat162_rn(operator float2()); }
#endif
};

template <int Format_> struct Fp8x4_ {
  __nv_fp8x4_storage_t __x;

  Fp8x4_() = default;
#ifndef __CUDA_NO_FP8_CONVERSIONS__
  explicit Fp8x4_(__half2 low_, __half2 high_)
      : __x(encode_fp8_pair_<Format_>(low_) | encode_fp8_pair_<Format_>(high_) << 16) {}
  explicit Fp8x4_(__nv_bfloat162 low_, __nv_bfloat162 high_)
      : __x(encode_fp8_pair_<Format_>(low_) | encode_fp8_pair_<Format_>(high_) << 16) {}
  template <class Four_ = float4, class = decltype(Four_::w)>
  explicit Fp8x4_(Four_ four_)
      : __x(encode_fp8_pair_<Format_>(four_) | encode_fp8_<Format_>(four_.z) << 16 |
            encode_fp8_<Format_>(four_.w) << 24) {}
#endif
#ifdef JITCU_FP8_OPERATORS_
  explicit operator float4() const {
    return {decode_fp8_<Format_>(__x), decode_fp8_<Format_>(__x >> 8), decode_fp8_<Format_>(__x >> 16),
            decode_fp8_<Format_>(__x >> 24)};
  }
#endif
};

}  // namespace jitcu_detail

// These are structs and not aliases, since a kernel's parameter is recognised by its type's name.
#define JITCU_FP8_TYPES_(name_, format_)                      \
  struct __nv_fp8_##name_ : jitcu_detail::Fp8_<format_> {     \
    using Fp8_::Fp8_;                                         \
  };                                                          \
  struct __nv_fp8x2_##name_ : jitcu_detail::Fp8x2_<format_> { \
    using Fp8x2_::Fp8x2_;                                     \
  };                                                          \
  struct __nv_fp8x4_##name_ : jitcu_detail::Fp8x4_<format_> { \
    using Fp8x4_::Fp8x4_;                                     \
  };
JITCU_FP8_TYPES_(e4m3, __NV_E4M3)
JITCU_FP8_TYPES_(e5m2, __NV_E5M2)
JITCU_FP8_TYPES_(e8m0, jitcu_detail::e8m0_)

// Defines the conversions of one value and of a pair. `how_` is the type of their last parameter.
#define JITCU_CVT_(one_, two_, kind_, one_type_, two_type_, as_pair_, how_)                                        \
  inline __nv_fp8_storage_t __nv_cvt_##one_##_to_##kind_(one_type_ x_, __nv_saturation_t saturation_, how_ way_) { \
    return jitcu_detail::to_##kind_##_(jitcu_detail::widened_(x_), saturation_, way_);                             \
  }                                                                                                                \
  inline __nv_fp8x2_storage_t __nv_cvt_##two_##_to_##kind_##x2(two_type_ x_, __nv_saturation_t saturation_,        \
                                                               how_ way_) {                                        \
    return __nv_cvt_##one_##_to_##kind_(as_pair_(x_).x, saturation_, way_) |                                       \
           __nv_cvt_##one_##_to_##kind_(as_pair_(x_).y, saturation_, way_) << 8;                                   \
  }
JITCU_CVT_(float, float2, fp8, float, float2, , __nv_fp8_interpretation_t)
JITCU_CVT_(double, double2, fp8, double, double2, , __nv_fp8_interpretation_t)
JITCU_CVT_(halfraw, halfraw2, fp8, __half_raw, __half2_raw, __half2, __nv_fp8_interpretation_t)
JITCU_CVT_(bfloat16raw, bfloat16raw2, fp8, __nv_bfloat16_raw, __nv_bfloat162_raw, __nv_bfloat162,
           __nv_fp8_interpretation_t)
JITCU_CVT_(float, float2, e8m0, float, float2, , cudaRoundMode)
JITCU_CVT_(double, double2, e8m0, double, double2, , cudaRoundMode)
JITCU_CVT_(bfloat16raw, bfloat162raw, e8m0, __nv_bfloat16_raw, __nv_bfloat162_raw, __nv_bfloat162, cudaRoundMode)

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x_, __nv_fp8_interpretation_t format_) {
  return __half::of_(jitcu_detail::from_fp8_(x_, format_));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x_, __nv_fp8_interpretation_t format_) {
  return {__nv_cvt_fp8_to_halfraw(x_, format_).x, __nv_cvt_fp8_to_halfraw(x_ >> 8, format_).x};
}
inline __nv_bfloat16_raw __nv_cvt_e8m0_to_bf16raw(__nv_fp8_storage_t x_) {
  return __nv_bfloat16::of_(jitcu_detail::from_e8m0_(x_));
}
inline __nv_bfloat162_raw __nv_cvt_e8m0x2_to_bf162raw(__nv_fp8x2_storage_t x_) {
  return {__nv_cvt_e8m0_to_bf16raw(x_).x, __nv_cvt_e8m0_to_bf16raw(x_ >> 8).x};
}
