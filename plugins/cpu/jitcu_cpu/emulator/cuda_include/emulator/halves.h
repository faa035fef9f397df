// A 16-bit float, its pair, and their functions. cuda_fp16.h and cuda_bf16.h each include it with:
//   JITCU_ONE_, JITCU_TWO_   the two types
//   JITCU_PLAIN_             the type of jitcu/half.h that converts
//   JITCU_TO_(a, b)          a name that has the type's word between a and b
// An operation in float, rounded once more, is exact: float has over twice their precision.
#ifndef JITCU_EMULATOR_HALVES_H
#define JITCU_EMULATOR_HALVES_H

#include <jitcu/detail/host_half.h>

namespace jitcu_detail {

// Truncates, and sets the last bit if that lost anything. Rounding the result is like rounding once.
inline float to_odd_(double value_, double lost_ = 0) {
  const float nearest_ = value_;
  const double over_ = (value_ - nearest_) + lost_;
  const uint32_t bits_ = bits_of_(nearest_);
  if (!(over_ < 0 || over_ > 0) || bits_ & 1 || !__builtin_isfinite(value_)) return nearest_;
  return float_of_((over_ > 0) == !(bits_ >> 31) ? bits_ + 1 : bits_ - 1);
}

inline float fused_(double x_, double y_, double z_) {
  const double product_ = x_ * y_, sum_ = product_ + z_, part_ = sum_ - product_;
  return to_odd_(sum_, (product_ - (sum_ - part_)) + (z_ - part_));
}

// -0 is less than +0, and NaN loses to a number.
inline float least_(float x_, float y_) { return x_ == y_ ? float_of_(bits_of_(x_) | bits_of_(y_)) : fminf(x_, y_); }
inline float most_(float x_, float y_) { return x_ == y_ ? float_of_(bits_of_(x_) & bits_of_(y_)) : fmaxf(x_, y_); }

// Rounds up if `direction_` is 1, down if it is -1, and towards zero if it is 0.
template <class Half_> inline Half_ directed_(float value_, int direction_) {
  Half_ near_ = value_;
  const bool outwards_ = direction_ && (direction_ > 0) == (value_ > 0);
  if (outwards_ ? fabsf(near_) < fabsf(value_) : fabsf(near_) > fabsf(value_)) near_.bits_ += outwards_ ? 1 : -1;
  return near_;
}

}  // namespace jitcu_detail

#define JITCU_PASTE_(a_, b_) JITCU_PASTED_(a_, b_)
#define JITCU_PASTED_(a_, b_) a_##b_
#endif

struct alignas(2) JITCU_PASTE_(JITCU_ONE_, _raw) {
  unsigned short x;
};
struct alignas(4) JITCU_PASTE_(JITCU_TWO_, _raw) {
  unsigned short x, y;
};

struct alignas(2) JITCU_ONE_ {
  unsigned short bits_;

  JITCU_ONE_() = default;
  constexpr JITCU_ONE_(JITCU_PASTE_(JITCU_ONE_, _raw) raw_) : bits_(raw_.x) {}
  JITCU_ONE_(float value_) : bits_(value_ == value_ ? JITCU_PLAIN_(value_).bits_ : 0x7fff) {}
  JITCU_ONE_(double value_) : JITCU_ONE_(jitcu_detail::to_odd_(value_)) {}
  template <class Integer_, class = decltype(Integer_() % 2), char (*)[!__is_class(Integer_)] = nullptr>
  JITCU_ONE_(Integer_ value_) : JITCU_ONE_(double(value_)) {}
  // Converts from the other 16-bit float.
  template <class Other_, class = decltype(Other_::bits_), char (*)[!__is_same(Other_, JITCU_ONE_)] = nullptr,
            class = void>
  explicit JITCU_ONE_(Other_ value_) : JITCU_ONE_(value_.operator float()) {}
  // These two are templates, so that the type stays trivially copyable.
  template <class = void> JITCU_ONE_(const volatile JITCU_ONE_& other_) : bits_(other_.bits_) {}
  template <class = void> void operator=(const JITCU_ONE_& other_) volatile { bits_ = other_.bits_; }

  operator float() const { return jitcu_detail::bit_cast_<JITCU_PLAIN_>(bits_); }
  operator JITCU_PASTE_(JITCU_ONE_, _raw)() const { return {bits_}; }
  // Like CUDA's, these conversions saturate.
  template <class Integer_, class = decltype(Integer_() % 2),
            char (*)[!__is_class(Integer_) && !__is_same(Integer_, bool)] = nullptr>
  explicit operator Integer_() const {
    return jitcu_detail::saturate_<Integer_>(truncf(*this));
  }
};

struct alignas(4) JITCU_TWO_ {
  JITCU_ONE_ x, y;

  JITCU_TWO_() = default;
  constexpr JITCU_TWO_(JITCU_ONE_ x_, JITCU_ONE_ y_) : x(x_), y(y_) {}
  JITCU_TWO_(JITCU_PASTE_(JITCU_TWO_, _raw) raw_) : JITCU_TWO_(jitcu_detail::bit_cast_<JITCU_TWO_>(raw_)) {}
  operator JITCU_PASTE_(JITCU_TWO_, _raw)() const { return {x.bits_, y.bits_}; }
};

// Conversions.
inline float JITCU_TO_(__, 2float)(JITCU_ONE_ a_) { return a_; }
inline JITCU_ONE_ JITCU_TO_(__float2, )(float a_) { return a_; }
inline JITCU_ONE_ JITCU_TO_(__double2, )(double a_) { return a_; }
inline JITCU_TWO_ JITCU_TO_(__float2, 2_rn)(float a_) { return {a_, a_}; }
inline JITCU_TWO_ JITCU_TO_(__floats2, 2_rn)(float a_, float b_) { return {a_, b_}; }
inline JITCU_TWO_ JITCU_TO_(__float22, 2_rn)(float2 a_) { return {a_.x, a_.y}; }
inline float2 JITCU_TO_(__, 22float2)(JITCU_TWO_ a_) { return {a_.x, a_.y}; }
inline JITCU_TWO_ JITCU_TO_(make_, 2)(JITCU_ONE_ a_, JITCU_ONE_ b_) { return {a_, b_}; }
inline JITCU_TWO_ JITCU_TO_(__halves2, 2)(JITCU_ONE_ a_, JITCU_ONE_ b_) { return {a_, b_}; }
inline JITCU_ONE_ JITCU_TO_(__low2, )(JITCU_TWO_ a_) { return a_.x; }
inline JITCU_ONE_ JITCU_TO_(__high2, )(JITCU_TWO_ a_) { return a_.y; }
inline JITCU_TWO_ JITCU_TO_(__low2, 2)(JITCU_TWO_ a_) { return {a_.x, a_.x}; }
inline JITCU_TWO_ JITCU_TO_(__high2, 2)(JITCU_TWO_ a_) { return {a_.y, a_.y}; }
inline JITCU_TWO_ JITCU_TO_(__lows2, 2)(JITCU_TWO_ a_, JITCU_TWO_ b_) { return {a_.x, b_.x}; }
inline JITCU_TWO_ JITCU_TO_(__highs2, 2)(JITCU_TWO_ a_, JITCU_TWO_ b_) { return {a_.y, b_.y}; }
inline JITCU_TWO_ __lowhigh2highlow(JITCU_TWO_ a_) { return {a_.y, a_.x}; }
inline float __low2float(JITCU_TWO_ a_) { return a_.x; }
inline float __high2float(JITCU_TWO_ a_) { return a_.y; }
inline short JITCU_TO_(__, _as_short)(JITCU_ONE_ a_) { return a_.bits_; }
inline unsigned short JITCU_TO_(__, _as_ushort)(JITCU_ONE_ a_) { return a_.bits_; }
inline JITCU_ONE_ JITCU_TO_(__short_as_, )(short a_) { return jitcu_detail::bit_cast_<JITCU_ONE_>(a_); }
inline JITCU_ONE_ JITCU_TO_(__ushort_as_, )(unsigned short a_) { return jitcu_detail::bit_cast_<JITCU_ONE_>(a_); }

#define JITCU_ROUNDED_(from_, type_, value_)                                                                   \
  inline JITCU_ONE_ JITCU_TO_(from_, _rn)(type_ a_) { return value_; }                                         \
  inline JITCU_ONE_ JITCU_TO_(from_, _rz)(type_ a_) { return jitcu_detail::directed_<JITCU_ONE_>(value_, 0); } \
  inline JITCU_ONE_ JITCU_TO_(from_, _ru)(type_ a_) { return jitcu_detail::directed_<JITCU_ONE_>(value_, 1); } \
  inline JITCU_ONE_ JITCU_TO_(from_, _rd)(type_ a_) { return jitcu_detail::directed_<JITCU_ONE_>(value_, -1); }
#define JITCU_WITH_INTEGER_(word_, type_)                                                                         \
  JITCU_ROUNDED_(__##word_##2, type_, jitcu_detail::to_odd_(a_))                                                  \
  inline type_ JITCU_TO_(__, 2##word_##_rn)(JITCU_ONE_ a_) { return jitcu_detail::saturate_<type_>(rintf(a_)); }  \
  inline type_ JITCU_TO_(__, 2##word_##_rz)(JITCU_ONE_ a_) { return jitcu_detail::saturate_<type_>(truncf(a_)); } \
  inline type_ JITCU_TO_(__, 2##word_##_ru)(JITCU_ONE_ a_) { return jitcu_detail::saturate_<type_>(ceilf(a_)); }  \
  inline type_ JITCU_TO_(__, 2##word_##_rd)(JITCU_ONE_ a_) { return jitcu_detail::saturate_<type_>(floorf(a_)); }
JITCU_ROUNDED_(__float2, float, a_)
JITCU_WITH_INTEGER_(short, short)
JITCU_WITH_INTEGER_(ushort, unsigned short)
JITCU_WITH_INTEGER_(int, int)
JITCU_WITH_INTEGER_(uint, unsigned)

// Each defines a function of single values, which sees them as the floats a_, b_ and c_, and one of pairs.
#define JITCU_UNARY_(one_, two_, result_) \
  inline JITCU_ONE_ one_(JITCU_ONE_ x_) { \
    const float a_ = x_;                  \
    return result_;                       \
  }                                       \
  inline JITCU_TWO_ two_(JITCU_TWO_ x_) { return {one_(x_.x), one_(x_.y)}; }
#define JITCU_BINARY_(one_, two_, result_)               \
  inline JITCU_ONE_ one_(JITCU_ONE_ x_, JITCU_ONE_ y_) { \
    const float a_ = x_, b_ = y_;                        \
    return result_;                                      \
  }                                                      \
  inline JITCU_TWO_ two_(JITCU_TWO_ x_, JITCU_TWO_ y_) { return {one_(x_.x, y_.x), one_(x_.y, y_.y)}; }
#define JITCU_FUSED_(one_, two_, result_)                                   \
  inline JITCU_ONE_ one_(JITCU_ONE_ x_, JITCU_ONE_ y_, JITCU_ONE_ z_) {     \
    const float a_ = jitcu_detail::fused_(float(x_), float(y_), float(z_)); \
    return result_;                                                         \
  }                                                                         \
  inline JITCU_TWO_ two_(JITCU_TWO_ x_, JITCU_TWO_ y_, JITCU_TWO_ z_) {     \
    return {one_(x_.x, y_.x, z_.x), one_(x_.y, y_.y, z_.y)};                \
  }

#define JITCU_OPERATOR_(name_, of_pairs_, sign_)                                                      \
  JITCU_BINARY_(operator sign_, operator sign_, a_ sign_ b_)                                          \
  JITCU_BINARY_(__h##name_, of_pairs_, a_ sign_ b_)                                                   \
  JITCU_BINARY_(__h##name_##_rn, __h##name_##2_rn, a_ sign_ b_)                                       \
  JITCU_BINARY_(__h##name_##_sat, __h##name_##2_sat, __saturatef(a_ sign_ b_))                        \
  inline JITCU_ONE_& operator sign_## = (JITCU_ONE_ & x_, JITCU_ONE_ y_) { return x_ = x_ sign_ y_; } \
  inline JITCU_TWO_& operator sign_## = (JITCU_TWO_ & x_, JITCU_TWO_ y_) { return x_ = x_ sign_ y_; }
JITCU_OPERATOR_(add, __hadd2, +)
JITCU_OPERATOR_(sub, __hsub2, -)
JITCU_OPERATOR_(mul, __hmul2, *)
JITCU_OPERATOR_(div, __h2div, /)
JITCU_UNARY_(operator+, operator+, a_)
JITCU_UNARY_(operator-, operator-, -a_)
inline JITCU_ONE_& operator++(JITCU_ONE_& x_) { return x_ += JITCU_ONE_(1); }
inline JITCU_ONE_& operator--(JITCU_ONE_& x_) { return x_ -= JITCU_ONE_(1); }
inline JITCU_ONE_ operator++(JITCU_ONE_& x_, int) {
  const JITCU_ONE_ old_ = x_;
  ++x_;
  return old_;
}
inline JITCU_ONE_ operator--(JITCU_ONE_& x_, int) {
  const JITCU_ONE_ old_ = x_;
  --x_;
  return old_;
}

JITCU_FUSED_(__hfma, __hfma2, a_)
JITCU_FUSED_(__hfma_sat, __hfma2_sat, __saturatef(a_))
JITCU_FUSED_(__hfma_relu, __hfma2_relu, a_ <= 0 ? 0.f : a_)
JITCU_BINARY_(__hmin, __hmin2, jitcu_detail::least_(a_, b_))
JITCU_BINARY_(__hmax, __hmax2, jitcu_detail::most_(a_, b_))
JITCU_BINARY_(__hmin_nan, __hmin2_nan, a_ != a_ || b_ != b_ ? NAN : jitcu_detail::least_(a_, b_))
JITCU_BINARY_(__hmax_nan, __hmax2_nan, a_ != a_ || b_ != b_ ? NAN : jitcu_detail::most_(a_, b_))
JITCU_UNARY_(__hneg, __hneg2, -a_)
JITCU_UNARY_(__habs, __habs2, fabsf(a_))
JITCU_UNARY_(hrcp, h2rcp, 1 / a_)
#define JITCU_LIKE_FLOAT_(name_) JITCU_UNARY_(h##name_, h2##name_, name_##f(a_))
JITCU_LIKE_FLOAT_(sqrt)
JITCU_LIKE_FLOAT_(rsqrt)
JITCU_LIKE_FLOAT_(sin)
JITCU_LIKE_FLOAT_(cos)
JITCU_LIKE_FLOAT_(exp)
JITCU_LIKE_FLOAT_(exp2)
JITCU_LIKE_FLOAT_(exp10)
JITCU_LIKE_FLOAT_(tanh)
JITCU_LIKE_FLOAT_(log)
JITCU_LIKE_FLOAT_(log2)
JITCU_LIKE_FLOAT_(log10)
JITCU_LIKE_FLOAT_(ceil)
JITCU_LIKE_FLOAT_(floor)
JITCU_LIKE_FLOAT_(trunc)
JITCU_LIKE_FLOAT_(rint)

inline bool __hisnan(JITCU_ONE_ x_) { return __builtin_isnan(float(x_)); }
inline JITCU_TWO_ __hisnan2(JITCU_TWO_ x_) { return {float(__hisnan(x_.x)), float(__hisnan(x_.y))}; }
inline int __hisinf(JITCU_ONE_ x_) { return __builtin_isinf_sign(float(x_)); }

// With NaN, the ordered comparisons are false and those that end in u true.
#define JITCU_TEST_(name_, result_)                                                 \
  inline bool __h##name_(JITCU_ONE_ x_, JITCU_ONE_ y_) {                            \
    const float a_ = x_, b_ = y_;                                                   \
    return result_;                                                                 \
  }                                                                                 \
  inline bool __hb##name_##2(JITCU_TWO_ x_, JITCU_TWO_ y_) {                        \
    return __h##name_(x_.x, y_.x) && __h##name_(x_.y, y_.y);                        \
  }                                                                                 \
  inline JITCU_TWO_ __h##name_##2(JITCU_TWO_ x_, JITCU_TWO_ y_) {                   \
    return {float(__h##name_(x_.x, y_.x)), float(__h##name_(x_.y, y_.y))};          \
  }                                                                                 \
  inline unsigned __h##name_##2_mask(JITCU_TWO_ x_, JITCU_TWO_ y_) {                \
    return 0xffffu * __h##name_(x_.x, y_.x) | 0xffff0000u * __h##name_(x_.y, y_.y); \
  }
#define JITCU_COMPARISON_(name_, sign_)                                                          \
  JITCU_TEST_(name_, !__builtin_isunordered(a_, b_) && a_ sign_ b_)                              \
  JITCU_TEST_(name_##u, __builtin_isunordered(a_, b_) || a_ sign_ b_)                            \
  inline bool operator sign_(JITCU_ONE_ x_, JITCU_ONE_ y_) { return float(x_) sign_ float(y_); } \
  inline bool operator sign_(JITCU_TWO_ x_, JITCU_TWO_ y_) { return x_.x sign_ y_.x && x_.y sign_ y_.y; }
JITCU_COMPARISON_(eq, ==)
JITCU_COMPARISON_(ne, !=)
JITCU_COMPARISON_(lt, <)
JITCU_COMPARISON_(le, <=)
JITCU_COMPARISON_(gt, >)
JITCU_COMPARISON_(ge, >=)

JITCU_ATOMIC_(atomicAdd, JITCU_ONE_, old_ + value_)
JITCU_ATOMIC_(atomicAdd, JITCU_TWO_, old_ + value_)

#undef JITCU_ONE_
#undef JITCU_TWO_
#undef JITCU_PLAIN_
#undef JITCU_TO_
