// c10::Half and c10::BFloat16, for the host and the device. Arithmetic is done in float.
#pragma once
#include <jitcu/detail/host_half.h>
#include <jitcu/lean/parts/errors.h>

#if defined(__CUDA_ARCH__) && !defined(JITCU_EMULATED)
#define JITCU_LEAN_GPU __CUDA_ARCH__
#else
#define JITCU_LEAN_GPU 0
#endif

namespace c10 {

struct alignas(2) Half {
  struct from_bits_t {};
  C10_HOST_DEVICE static constexpr from_bits_t from_bits() { return {}; }

  Half() = default;
  C10_HOST_DEVICE constexpr Half(unsigned short bits, from_bits_t) : x(bits) {}
  C10_HOST_DEVICE Half(float value) {
#if JITCU_LEAN_GPU
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(x) : "f"(value));
#else
    x = jitcu::Half(value).bits_;
#endif
  }
  C10_HOST_DEVICE operator float() const {
#if JITCU_LEAN_GPU
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x));
    return value;
#else
    jitcu::Half half;
    half.bits_ = x;
    return half;
#endif
  }
#ifdef __CUDACC__
  C10_HOST_DEVICE Half(const __half& value) : x(__half_raw(value).x) {}
  C10_HOST_DEVICE operator __half() const { return __half_raw{x}; }
#endif

  unsigned short x;
};

struct alignas(2) BFloat16 {
  struct from_bits_t {};
  C10_HOST_DEVICE static constexpr from_bits_t from_bits() { return {}; }

  BFloat16() = default;
  C10_HOST_DEVICE constexpr BFloat16(unsigned short bits, from_bits_t) : x(bits) {}
  C10_HOST_DEVICE BFloat16(float value) {
#if JITCU_LEAN_GPU >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(x) : "f"(value));
#elif JITCU_LEAN_GPU
    const uint32_t bits = __float_as_uint(value);
    x = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#else
    x = jitcu::BFloat16(value).bits_;
#endif
  }
  C10_HOST_DEVICE operator float() const {
#if JITCU_LEAN_GPU
    return __uint_as_float(uint32_t(x) << 16);
#else
    return jitcu_detail::float_of_(uint32_t(x) << 16);
#endif
  }
#if defined(__CUDACC__) && defined(JITCU_MENTIONS_BFLOAT16)
  C10_HOST_DEVICE BFloat16(const __nv_bfloat16& value) : x(__nv_bfloat16_raw(value).x) {}
  C10_HOST_DEVICE explicit operator __nv_bfloat16() const { return __nv_bfloat16_raw{x}; }
#endif

  uint16_t x;
};

// With a float or a double the result is that type. An integer is first rounded to the short type.
#define JITCU_LEAN_OPERATOR(T, op)                                                              \
  inline C10_HOST_DEVICE T operator op(const T& a, const T& b) { return float(a) op float(b); } \
  inline C10_HOST_DEVICE float operator op(T a, float b) { return float(a) op b; }              \
  inline C10_HOST_DEVICE float operator op(float a, T b) { return a op float(b); }              \
  inline C10_HOST_DEVICE double operator op(T a, double b) { return double(a) op b; }           \
  inline C10_HOST_DEVICE double operator op(double a, T b) { return a op double(b); }           \
  inline C10_HOST_DEVICE T operator op(T a, int b) { return a op static_cast<T>(b); }           \
  inline C10_HOST_DEVICE T operator op(int a, T b) { return static_cast<T>(a) op b; }           \
  inline C10_HOST_DEVICE T operator op(T a, int64_t b) { return a op static_cast<T>(b); }       \
  inline C10_HOST_DEVICE T operator op(int64_t a, T b) { return static_cast<T>(a) op b; }       \
  inline C10_HOST_DEVICE T& operator op## = (T & a, const T& b) { return a = a op b; }          \
  inline C10_HOST_DEVICE float& operator op## = (float& a, const T& b) { return a op## = float(b); }
#define JITCU_LEAN_ARITHMETIC(T)                                       \
  inline C10_HOST_DEVICE T operator-(const T& a) { return -float(a); } \
  JITCU_LEAN_OPERATOR(T, +) JITCU_LEAN_OPERATOR(T, -) JITCU_LEAN_OPERATOR(T, *) JITCU_LEAN_OPERATOR(T, /)
JITCU_LEAN_ARITHMETIC(Half)
JITCU_LEAN_ARITHMETIC(BFloat16)
#undef JITCU_LEAN_ARITHMETIC
#undef JITCU_LEAN_OPERATOR

#ifdef __CUDACC__
inline __device__ Half __ldg(const Half* from) { return {::__ldg(&from->x), Half::from_bits()}; }
inline __device__ BFloat16 __ldg(const BFloat16* from) { return {::__ldg(&from->x), BFloat16::from_bits()}; }
#endif

}  // namespace c10

namespace jitcu_lean {

template <class T, int Digits, int MaxExponent> struct ShortFloatLimits {
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true, has_signaling_NaN = true, is_bounded = true;
  static constexpr int digits = Digits, radix = 2, max_exponent = MaxExponent, min_exponent = 3 - MaxExponent;
  static constexpr int digits10 = (Digits - 1) * 3 / 10, max_digits10 = Digits * 3 / 10 + 2;
  static constexpr T min() { return with_exponent(1); }
  static constexpr T max() { return {static_cast<unsigned short>(infinity().x - 1), T::from_bits()}; }
  static constexpr T lowest() { return {static_cast<unsigned short>(max().x | 0x8000), T::from_bits()}; }
  static constexpr T epsilon() { return with_exponent(MaxExponent - Digits); }
  static constexpr T round_error() { return with_exponent(MaxExponent - 2); }
  static constexpr T infinity() { return with_exponent(2 * MaxExponent - 1); }
  static constexpr T quiet_NaN() { return {static_cast<unsigned short>(infinity().x | min().x >> 1), T::from_bits()}; }
  static constexpr T denorm_min() { return {1, T::from_bits()}; }

 private:
  static constexpr T with_exponent(int biased) {
    return {static_cast<unsigned short>(biased << (Digits - 1)), T::from_bits()};
  }
};

template <> struct Printer<c10::Half> {
  static void print(Text& text, const c10::Half& value) { text.add(float(value)); }
};
template <> struct Printer<c10::BFloat16> {
  static void print(Text& text, const c10::BFloat16& value) { text.add(float(value)); }
};

}  // namespace jitcu_lean

namespace std {
template <> class numeric_limits<c10::Half> : public jitcu_lean::ShortFloatLimits<c10::Half, 11, 16> {};
template <> class numeric_limits<c10::BFloat16> : public jitcu_lean::ShortFloatLimits<c10::BFloat16, 8, 128> {};
}  // namespace std
