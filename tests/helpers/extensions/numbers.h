// Half, BFloat16, complex and Scalar on the host.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "cases.h"

// The bits of the float that each of the 65,536 values converts to.
template <class T> Tensor widen_every_value() {
  Tensor out = torch::empty({65536}, torch::kInt);
  int* bits = out.data_ptr<int>();
  for (int i = 0; i < 65536; ++i) {
    float value = T(static_cast<uint16_t>(i), T::from_bits());
    if (std::isnan(value)) value = std::copysign(NAN, value);  // whether a NaN turns quiet depends on the processor
    std::memcpy(bits + i, &value, sizeof value);
  }
  return out;
}

// Converts the floats at and next to every value and every tie, in all exponents.
template <class T> Tensor narrow_every_tie() {
  Tensor out = torch::empty({1 << 20, 3}, torch::kShort);
  int16_t* narrowed = out.data_ptr<int16_t>();
  for (uint32_t high = 0; high < 1 << 20; ++high) {
    for (uint32_t bits : {(high << 12) - 1, high << 12, (high << 12) + 1}) {
      float value;
      std::memcpy(&value, &bits, sizeof value);
      *narrowed++ = static_cast<int16_t>(T(value).x);
    }
  }
  return out;
}

template <class A, class B> Shown arithmetic(A a, B b) { return std::make_tuple(a + b, a - b, a * b, a / b); }

template <class A, class B> Shown comparisons(A a, B b) {
  return std::make_tuple(a<b, a <= b, a> b, a >= b, a == b, a != b);
}

template <class T, class U> Shown mixed(U other) {
  T value = 0.3f;
  return arithmetic(value, other).text + arithmetic(other, value).text + comparisons(value, other).text;
}

template <class A, class B> Shown compound(A a, B b) {
  A sum = a, difference = a, product = a, quotient = a;
  sum += b;
  difference -= b;
  product *= b;
  quotient /= b;
  return std::make_tuple(sum, difference, product, quotient, -a);
}

template <class T> Shown limits() {
  using L = std::numeric_limits<T>;
  return std::make_tuple(L::min(), L::max(), L::lowest(), L::epsilon(), L::round_error(), L::infinity(),
                         L::quiet_NaN().x, L::denorm_min(), L::digits, L::digits10, L::max_digits10, L::min_exponent,
                         L::max_exponent, L::is_specialized, L::is_signed, L::is_integer, L::has_infinity);
}

template <class T> Shown math(T a) {
  return std::make_tuple(std::exp(a), std::sqrt(a), std::log(a), std::tanh(a), std::abs(a), std::floor(a),
                         std::pow(a, a), std::max(a, T(1)), std::isnan(a), expf(a));
}

using ComplexFloat = c10::complex<float>;
using ComplexDouble = c10::complex<double>;

inline void add_numbers_cases() {
  RETURNS(widen_every_value<at::Half>(), widen_every_value<at::BFloat16>());
  RETURNS(narrow_every_tie<at::Half>());
  RETURNS(narrow_every_tie<at::BFloat16>());
  RETURNS(at::Half(2049), at::Half(65520.0), at::Half(1.00048828126), at::Half(true), at::Half(at::BFloat16(0.3f)));
  RETURNS(at::BFloat16(257), at::BFloat16(1e39), at::BFloat16(int64_t{1} << 40), at::BFloat16(at::Half(0.3f)));
  RETURNS(static_cast<int>(at::Half(-2.7f)), static_cast<bool>(at::Half(-0.0f)), at::Half().x * 0, at::BFloat16{}.x);
  RETURNS(sizeof(at::Half), alignof(at::Half), std::is_trivially_copyable_v<at::BFloat16>, alignof(ComplexFloat));
  RETURNS(mixed<at::Half>(at::Half(7)), mixed<at::Half>(7.1f), mixed<at::Half>(7.1));
  RETURNS(mixed<at::Half>(2049), mixed<at::Half>(int64_t{2049}));
  RETURNS(mixed<at::BFloat16>(at::BFloat16(7)), mixed<at::BFloat16>(7.1f), mixed<at::BFloat16>(7.1));
  RETURNS(mixed<at::BFloat16>(257), mixed<at::BFloat16>(int64_t{257}));
  RETURNS(arithmetic(at::Half(60000), at::Half(60000)), arithmetic(at::Half(1), at::Half(0)));
  RETURNS(comparisons(at::Half(NAN), at::Half(NAN)), comparisons(at::BFloat16(0.0f), at::BFloat16(-0.0f)));
  RETURNS(compound(at::Half(0.3f), at::Half(7)), compound(at::Half(0.3f), 7.1f), compound(0.3f, at::Half(7)));
  RETURNS(compound(at::BFloat16(0.3f), at::BFloat16(7)), compound(at::BFloat16(0.3f), 7.1f));
  RETURNS(compound(0.3f, at::BFloat16(7)), compound(0.3, at::Half(7)));
  RETURNS(limits<at::Half>(), limits<at::BFloat16>());
  RETURNS(math(at::Half(0.3f)));
  RETURNS(math(at::BFloat16(0.3f)));

  RETURNS(ComplexFloat(), ComplexFloat(2), ComplexDouble(ComplexFloat(0.1f, 2)), ComplexFloat(ComplexDouble(0.1, 2)));
  RETURNS(arithmetic(ComplexFloat(1, 2), ComplexFloat(0.3f, -4)), arithmetic(ComplexDouble(1, 2), ComplexDouble(7, 3)));
  RETURNS(arithmetic(ComplexFloat(1, 2), 0.3f), arithmetic(0.3, ComplexDouble(1, 2)));
  RETURNS(ComplexFloat(1e30f, 1e30f) / ComplexFloat(2e30f, 1e30f), ComplexFloat(1, -1) / ComplexFloat(0, 0));
  RETURNS(compound(ComplexFloat(1, 2), ComplexFloat(0.3f, -4)), compound(ComplexDouble(1, 2), 3.0));
  RETURNS(ComplexFloat(1, 2) == ComplexFloat(1, 2), ComplexFloat(1, 2) != ComplexFloat(1));
  RETURNS(std::abs(ComplexFloat(3, 4)), std::conj(ComplexFloat(3, 4)), std::norm(ComplexFloat(3, 4)));
  RETURNS(std::real(ComplexFloat(3, 4)), std::imag(ComplexDouble(3, 4)), std::arg(ComplexFloat(1, 2)));

  RETURNS(at::Scalar().type(), at::Scalar(1).type(), at::Scalar(1.f).type(), at::Scalar(true).type());
  RETURNS(at::Scalar(1).isIntegral(false), at::Scalar(true).isIntegral(false), at::Scalar(true).isBoolean());
  RETURNS(at::Scalar(at::Half(2)).isFloatingPoint(), at::Scalar(ComplexFloat(1, 2)).isComplex());
  RETURNS(at::Scalar(2.7).toInt(), at::Scalar(-2.7).toLong(), at::Scalar(0.1).toFloat(), at::Scalar(3).toDouble());
  RETURNS(at::Scalar(0.1).to<at::Half>(), at::Scalar(5).toBool(), at::Scalar(-1).to<uint8_t>());
  RETURNS(at::Scalar(INT64_MAX).toLong(), at::Scalar(INFINITY).to<at::Half>(), at::Scalar(NAN).toFloat());
  RETURNS(torch::full({1}, ComplexDouble(1, 2)), at::Scalar(ComplexDouble(1, 0)).toDouble());
  RAISES(RuntimeError, at::Scalar(int64_t{1} << 40).toInt());
  RETURNS(at::Scalar(-255).toByte(), at::Scalar(127.0).toChar(), at::Scalar(UINT64_MAX).toDouble(),
          at::Scalar(UINT64_MAX).type());
  RAISES(RuntimeError, at::Scalar(-256).toByte());
  RAISES(RuntimeError, at::Scalar(-1.0).toByte());
  RAISES(RuntimeError, at::Scalar(1e19).toLong());
  RAISES(RuntimeError, at::Scalar(UINT64_MAX).toLong());
  RAISES(RuntimeError, at::Scalar(1e39).to<at::BFloat16>());
  RAISES(RuntimeError, at::Scalar(256).to<uint8_t>());
  RAISES(RuntimeError, at::Scalar(1e300).toFloat());
  RAISES(RuntimeError, at::Scalar(70000).to<at::Half>());
  RAISES(RuntimeError, at::Scalar(NAN).toLong());
  RAISES(RuntimeError, at::Scalar(ComplexDouble(1, 2)).toDouble());
  RAISES(RuntimeError, torch::full({}, 1e10).item<int>());
  RAISES(RuntimeError, torch::full({}, 200).item<int8_t>());
}
