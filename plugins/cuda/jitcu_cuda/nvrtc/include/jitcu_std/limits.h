// std::numeric_limits.
#pragma once

namespace jitcu_detail {

template <class T> struct IntegerLimits_ {
  static constexpr bool is_specialized = true, is_integer = true, is_exact = true, is_signed = T(-1) < T(1);
  static constexpr bool has_infinity = false, has_quiet_NaN = false, is_iec559 = false;
  static constexpr int radix = 2, digits = T(2) == T(1) ? 1 : 8 * sizeof(T) - is_signed, digits10 = digits * 643 / 2136;
  static constexpr T max() noexcept { return T(~0ULL >> (64 - digits)); }
  static constexpr T min() noexcept { return T(is_signed ? -1 - static_cast<long long>(max()) : 0); }
  static constexpr T lowest() noexcept { return min(); }
  static constexpr T epsilon() noexcept { return 0; }
  static constexpr T infinity() noexcept { return 0; }
  static constexpr T quiet_NaN() noexcept { return 0; }
};

template <class T, int Digits> struct FloatLimits_ {
  static constexpr bool is_specialized = true, is_integer = false, is_exact = false, is_signed = true;
  static constexpr bool has_infinity = true, has_quiet_NaN = true, is_iec559 = true;
  static constexpr int radix = 2, digits = Digits, digits10 = (Digits - 1) * 643 / 2136,
                       max_digits10 = 2 + Digits * 643 / 2136;
  static constexpr int max_exponent = 1 << (8 * sizeof(T) - Digits - 1), min_exponent = 3 - max_exponent;
  static constexpr T max() noexcept { return Digits == 24 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023; }
  static constexpr T min() noexcept { return Digits == 24 ? 0x1p-126 : 0x1p-1022; }
  static constexpr T lowest() noexcept { return -max(); }
  static constexpr T epsilon() noexcept { return Digits == 24 ? 0x1p-23 : 0x1p-52; }
  static constexpr T denorm_min() noexcept { return Digits == 24 ? 0x1p-149 : 0x1p-1074; }
  static constexpr T infinity() noexcept { return infinity_; }
  static constexpr T quiet_NaN() noexcept { return nan_; }
};

}  // namespace jitcu_detail

namespace std {

// For any other type the standard's gives zeros, which in a kernel is nearly always a mistake.
template <class T> struct numeric_limits {
  static constexpr bool is_specialized = false, is_integer = false, is_signed = false, has_infinity = false;
};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};
template <> struct numeric_limits<float> : jitcu_detail::FloatLimits_<float, 24> {};
template <> struct numeric_limits<double> : jitcu_detail::FloatLimits_<double, 53> {};
template <> struct numeric_limits<bool> : jitcu_detail::IntegerLimits_<bool> {};
template <> struct numeric_limits<char> : jitcu_detail::IntegerLimits_<char> {};
template <> struct numeric_limits<signed char> : jitcu_detail::IntegerLimits_<signed char> {};
template <> struct numeric_limits<unsigned char> : jitcu_detail::IntegerLimits_<unsigned char> {};
template <> struct numeric_limits<short> : jitcu_detail::IntegerLimits_<short> {};
template <> struct numeric_limits<unsigned short> : jitcu_detail::IntegerLimits_<unsigned short> {};
template <> struct numeric_limits<int> : jitcu_detail::IntegerLimits_<int> {};
template <> struct numeric_limits<unsigned> : jitcu_detail::IntegerLimits_<unsigned> {};
template <> struct numeric_limits<long> : jitcu_detail::IntegerLimits_<long> {};
template <> struct numeric_limits<unsigned long> : jitcu_detail::IntegerLimits_<unsigned long> {};
template <> struct numeric_limits<long long> : jitcu_detail::IntegerLimits_<long long> {};
template <> struct numeric_limits<unsigned long long> : jitcu_detail::IntegerLimits_<unsigned long long> {};

}  // namespace std
