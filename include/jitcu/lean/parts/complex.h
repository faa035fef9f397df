// c10::complex of float and double, for the host and the device.
#pragma once
#include <jitcu/lean/parts/errors.h>

namespace c10 {

template <class T> struct alignas(2 * sizeof(T)) complex {
  static_assert(std::is_floating_point_v<T>);
  using value_type = T;

  constexpr complex() = default;
  C10_HOST_DEVICE constexpr complex(const T& real, const T& imag = T()) : real_(real), imag_(imag) {}
  template <class U> explicit constexpr complex(const std::complex<U>& other) : complex(other.real(), other.imag()) {}
  template <class U, std::enable_if_t<(sizeof(U) < sizeof(T)), int> = 0>
  C10_HOST_DEVICE constexpr complex(const complex<U>& narrower) : complex(narrower.real_, narrower.imag_) {}
  template <class U, std::enable_if_t<(sizeof(U) > sizeof(T)), long> = 0>
  C10_HOST_DEVICE explicit constexpr complex(const complex<U>& wider) : complex(wider.real_, wider.imag_) {}
  template <class U> explicit constexpr operator std::complex<U>() const { return std::complex<U>(real_, imag_); }
  C10_HOST_DEVICE explicit constexpr operator bool() const { return real_ || imag_; }

  C10_HOST_DEVICE constexpr T real() const { return real_; }
  C10_HOST_DEVICE constexpr T imag() const { return imag_; }
  C10_HOST_DEVICE constexpr void real(T value) { real_ = value; }
  C10_HOST_DEVICE constexpr void imag(T value) { imag_ = value; }

  // clang-format off
  C10_HOST_DEVICE constexpr complex& operator+=(T b) { return real_ += b, *this; }
  C10_HOST_DEVICE constexpr complex& operator-=(T b) { return real_ -= b, *this; }
  C10_HOST_DEVICE constexpr complex& operator*=(T b) { return real_ *= b, imag_ *= b, *this; }
  C10_HOST_DEVICE constexpr complex& operator/=(T b) { return real_ /= b, imag_ /= b, *this; }
  C10_HOST_DEVICE constexpr complex& operator+=(const complex& b) { return real_ += b.real_, imag_ += b.imag_, *this; }
  C10_HOST_DEVICE constexpr complex& operator-=(const complex& b) { return real_ -= b.real_, imag_ -= b.imag_, *this; }
  // clang-format on
  C10_HOST_DEVICE constexpr complex& operator*=(const complex& b) {
    return *this = {real_ * b.real_ - imag_ * b.imag_, real_ * b.imag_ + imag_ * b.real_};
  }
  // Smith's method, which avoids overflow. It rounds as NumPy's and torch's do.
  C10_HOST_DEVICE constexpr complex& operator/=(const complex& b) {
    const T real_size = b.real_ < 0 ? -b.real_ : b.real_, imag_size = b.imag_ < 0 ? -b.imag_ : b.imag_;
    if (real_size == 0 && imag_size == 0) return *this /= T(0);
    if (real_size >= imag_size) {
      const T ratio = b.imag_ / b.real_, scale = T(1) / (b.real_ + b.imag_ * ratio);
      return *this = {(real_ + imag_ * ratio) * scale, (imag_ - real_ * ratio) * scale};
    }
    const T ratio = b.real_ / b.imag_, scale = T(1) / (b.imag_ + b.real_ * ratio);
    return *this = {(real_ * ratio + imag_) * scale, (imag_ * ratio - real_) * scale};
  }

  T real_ = 0, imag_ = 0;
};

#define JITCU_LEAN_COMPLEX template <class T> C10_HOST_DEVICE constexpr
// clang-format off
JITCU_LEAN_COMPLEX complex<T> operator-(const complex<T>& a) { return {-a.real_, -a.imag_}; }
JITCU_LEAN_COMPLEX complex<T> operator+(complex<T> a, const complex<T>& b) { return a += b; }
JITCU_LEAN_COMPLEX complex<T> operator-(complex<T> a, const complex<T>& b) { return a -= b; }
JITCU_LEAN_COMPLEX complex<T> operator*(complex<T> a, const complex<T>& b) { return a *= b; }
JITCU_LEAN_COMPLEX complex<T> operator/(complex<T> a, const complex<T>& b) { return a /= b; }
JITCU_LEAN_COMPLEX complex<T> operator+(complex<T> a, const T& b) { return a += b; }
JITCU_LEAN_COMPLEX complex<T> operator-(complex<T> a, const T& b) { return a -= b; }
JITCU_LEAN_COMPLEX complex<T> operator*(complex<T> a, const T& b) { return a *= b; }
JITCU_LEAN_COMPLEX complex<T> operator/(complex<T> a, const T& b) { return a /= b; }
JITCU_LEAN_COMPLEX complex<T> operator+(const T& a, complex<T> b) { return b += a; }
JITCU_LEAN_COMPLEX complex<T> operator-(const T& a, const complex<T>& b) { return -b + a; }
JITCU_LEAN_COMPLEX complex<T> operator*(const T& a, complex<T> b) { return b *= a; }
JITCU_LEAN_COMPLEX complex<T> operator/(const T& a, const complex<T>& b) { return complex<T>(a) / b; }
JITCU_LEAN_COMPLEX bool operator==(const complex<T>& a, const complex<T>& b) { return a.real_ == b.real_ && a.imag_ == b.imag_; }
JITCU_LEAN_COMPLEX bool operator!=(const complex<T>& a, const complex<T>& b) { return !(a == b); }
// clang-format on

}  // namespace c10

namespace std {
// clang-format off
JITCU_LEAN_COMPLEX T real(const c10::complex<T>& z) { return z.real_; }
JITCU_LEAN_COMPLEX T imag(const c10::complex<T>& z) { return z.imag_; }
JITCU_LEAN_COMPLEX T norm(const c10::complex<T>& z) { return z.real_ * z.real_ + z.imag_ * z.imag_; }
JITCU_LEAN_COMPLEX c10::complex<T> conj(const c10::complex<T>& z) { return {z.real_, -z.imag_}; }
template <class T> C10_HOST_DEVICE T abs(const c10::complex<T>& z) { return std::hypot(z.real_, z.imag_); }
template <class T> C10_HOST_DEVICE T arg(const c10::complex<T>& z) { return std::atan2(z.imag_, z.real_); }
// clang-format on
}  // namespace std
#undef JITCU_LEAN_COMPLEX

template <class T> struct jitcu_lean::Printer<c10::complex<T>> {
  static void print(Text& text, const c10::complex<T>& z) { text.add(text_of("(", z.real_, ",", z.imag_, ")")); }
};
