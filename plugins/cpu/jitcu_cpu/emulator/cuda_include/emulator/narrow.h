// The roundings that the 16-bit and 8-bit floats share. It needs no prelude.h.
#pragma once

#include <emulator/saturate.h>
#include <jitcu/detail/host_half.h>
#include <vector_types.h>

namespace jitcu_detail {

// Truncates, and sets the last bit if that lost anything. Rounding the result is like rounding once.
inline float to_odd_(double value_, double lost_ = 0) {
  const float nearest_ = value_;
  const double over_ = (value_ - nearest_) + lost_;
  const uint32_t bits_ = bits_of_(nearest_);
  if (!(over_ < 0 || over_ > 0) || bits_ & 1 || !__builtin_isfinite(value_)) return nearest_;
  return float_of_((over_ > 0) == !(bits_ >> 31) ? bits_ + 1 : bits_ - 1);
}

template <class Integer_> inline float integer_to_odd_(Integer_ value_) {
  if constexpr (sizeof value_ < 8) return to_odd_(value_);
  else return to_odd_(value_, __int128(value_) - __int128(double(value_)));
}

inline float fused_(double x_, double y_, double z_) {
  const double product_ = x_ * y_, sum_ = product_ + z_, part_ = sum_ - product_;
  return to_odd_(sum_, (product_ - (sum_ - part_)) + (z_ - part_));
}

// -0 is less than +0, and NaN loses to a number. With fminf, a signalling NaN would win.
inline float least_(float x_, float y_) {
  return x_ == y_ ? float_of_(bits_of_(x_) | bits_of_(y_)) : x_ < y_ || y_ != y_ ? x_ : y_;
}
inline float most_(float x_, float y_) {
  return x_ == y_ ? float_of_(bits_of_(x_) & bits_of_(y_)) : x_ > y_ || y_ != y_ ? x_ : y_;
}
inline float within_unit_(float x_) { return x_ > 0 ? (x_ < 1 ? x_ : 1) : 0; }

// Rounds up if `direction_` is 1, down if it is -1, and towards zero if it is 0.
template <class Half_> inline Half_ directed_(float value_, int direction_) {
  Half_ near_ = Half_::of_(value_);
  const bool outwards_ = direction_ && (direction_ > 0) == (value_ > 0);
  const float got_ = __builtin_fabsf(near_.float_()), wanted_ = __builtin_fabsf(value_);
  if (outwards_ ? got_ < wanted_ : got_ > wanted_) near_.bits_ += outwards_ ? 1 : -1;
  return near_;
}

}  // namespace jitcu_detail

// Template parameters that let a template take only integers and enums.
#define JITCU_IF_INTEGER_(type_) class = decltype(type_() % 2), char (*)[!__is_class(type_)] = nullptr
#define JITCU_PASTE_(a_, b_) JITCU_PASTED_(a_, b_)
#define JITCU_PASTED_(a_, b_) a_##b_
