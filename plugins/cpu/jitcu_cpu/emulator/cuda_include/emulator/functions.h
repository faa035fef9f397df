// The floating-point functions that CUDA has beyond C's. Part of prelude.h.
#pragma once

// glibc declares these names for its own use, and does not export them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
#define __powf powf

inline float min(float x_, float y_) { return fminf(x_, y_); }
inline float max(float x_, float y_) { return fmaxf(x_, y_); }
#define JITCU_DOUBLE_MIN_MAX_(first_, second_)                                \
  inline double min(first_ x_, second_ y_) { return __builtin_fmin(x_, y_); } \
  inline double max(first_ x_, second_ y_) { return __builtin_fmax(x_, y_); }
JITCU_DOUBLE_MIN_MAX_(double, double)
JITCU_DOUBLE_MIN_MAX_(float, double)
JITCU_DOUBLE_MIN_MAX_(double, float)

inline float __saturatef(float x_) { return x_ > 0 ? (x_ < 1 ? x_ : 1) : 0; }
inline float fdividef(float x_, float y_) { return x_ / y_; }
inline float __fdividef(float x_, float y_) { return x_ / y_; }
inline float __frsqrt_rn(float x_) { return 1 / __builtin_sqrt(x_); }

#define JITCU_ARITHMETIC_(letter_, type_, suffix_)                                    \
  JITCU_ROUNDINGS_(__##letter_##add, type_, (type_ x_, type_ y_), x_ + y_)            \
  JITCU_ROUNDINGS_(__##letter_##sub, type_, (type_ x_, type_ y_), x_ - y_)            \
  JITCU_ROUNDINGS_(__##letter_##mul, type_, (type_ x_, type_ y_), (x_ * y_))          \
  JITCU_ROUNDINGS_(__##letter_##div, type_, (type_ x_, type_ y_), x_ / y_)            \
  JITCU_ROUNDINGS_(__##letter_##rcp, type_, (type_ x_), 1 / x_)                       \
  JITCU_ROUNDINGS_(__##letter_##sqrt, type_, (type_ x_), __builtin_sqrt##suffix_(x_)) \
  JITCU_ROUNDINGS_(__fma##suffix_, type_, (type_ x_, type_ y_, type_ z_), __builtin_fma##suffix_(x_, y_, z_))
JITCU_ARITHMETIC_(f, float, f)
JITCU_ARITHMETIC_(d, double, )

namespace jitcu_detail {

constexpr double pi_ = 3.14159265358979323846, root_two_ = 1.41421356237309504880;

// sin(pi * x + quarters * pi / 2), exact wherever that is 0 or 1.
inline double sin_turns_(double x_, int quarters_) {
  if (!__builtin_isfinite(x_)) return x_ - x_;
  const double within_ = fmod(x_, 2), halves_ = rint(2 * within_), rest_ = pi_ * (within_ - halves_ / 2);
  const int quarter_ = (int(halves_) + quarters_) & 3;
  const double size_ = quarter_ & 1 ? cos(rest_) : sin(rest_);
  return size_ == 0 ? (quarters_ ? 0 : copysign(0., x_)) : quarter_ & 2 ? -size_ : size_;
}

// The y >= 0 for which erf(y) is `head_` and erfc(y) is `tail_`, by Newton's method.
inline double invert_erf_(double head_, double tail_) {
  if (!(tail_ > 0)) return tail_ == 0 ? INFINITY : NAN;
  double y_ = head_ < 0.5 ? head_ : sqrt(-log(tail_)) - 0.2;
  for (int step_ = 0; step_ < 8; ++step_) {
    const double slope_ = 2 / sqrt(pi_) * exp(-y_ * y_);
    y_ += head_ < 0.5 ? (head_ - erf(y_)) / slope_ : log(erfc(y_) / tail_) * (erfc(y_) / slope_);
  }
  return y_;
}

}  // namespace jitcu_detail

// Defines name(double), and namef(float) and name(float), which compute in double.
#define JITCU_FUNCTION_(name_, result_)                                                                 \
  JITCU_LAZY_ double name_(double x_) { return result_; }                                               \
  JITCU_LAZY_ float name_##f(float x_) { return name_(double(x_)); }                                    \
  template <class Float_, char (*)[__is_same(Float_, float)] = nullptr> inline float name_(Float_ x_) { \
    return name_##f(x_);                                                                                \
  }
JITCU_FUNCTION_(rsqrt, 1 / sqrt(x_))
JITCU_FUNCTION_(rcbrt, 1 / cbrt(x_))
JITCU_FUNCTION_(sinpi, jitcu_detail::sin_turns_(x_, 0))
JITCU_FUNCTION_(cospi, jitcu_detail::sin_turns_(x_, 1))
JITCU_FUNCTION_(erfinv, copysign(jitcu_detail::invert_erf_(fabs(x_), 1 - fabs(x_)), x_))
JITCU_FUNCTION_(erfcinv, x_ > 1 ? -jitcu_detail::invert_erf_(x_ - 1, 2 - x_) : jitcu_detail::invert_erf_(1 - x_, x_))
JITCU_FUNCTION_(normcdf, erfc(-x_ / jitcu_detail::root_two_) / 2)
JITCU_FUNCTION_(normcdfinv, -erfcinv(2 * x_) * jitcu_detail::root_two_)

#define JITCU_GEOMETRY_(type_, suffix_)                                                                               \
  inline type_ rhypot##suffix_(type_ x_, type_ y_) { return 1 / __builtin_hypot(x_, y_); }                            \
  inline type_ norm3d##suffix_(type_ x_, type_ y_, type_ z_) { return __builtin_hypot(__builtin_hypot(x_, y_), z_); } \
  inline type_ rnorm3d##suffix_(type_ x_, type_ y_, type_ z_) { return 1 / norm3d(x_, y_, z_); }                      \
  inline type_ norm4d##suffix_(type_ x_, type_ y_, type_ z_, type_ w_) {                                              \
    return __builtin_hypot(norm3d(x_, y_, z_), w_);                                                                   \
  }                                                                                                                   \
  inline type_ rnorm4d##suffix_(type_ x_, type_ y_, type_ z_, type_ w_) { return 1 / norm4d(x_, y_, z_, w_); }        \
  inline void sincospi##suffix_(type_ x_, type_* sin_, type_* cos_) { *sin_ = sinpi(x_), *cos_ = cospi(x_); }
JITCU_GEOMETRY_(double, )
JITCU_GEOMETRY_(float, f)

inline void sincos(float x_, float* sin_, float* cos_) { sincosf(x_, sin_, cos_); }
inline void sincospi(float x_, float* sin_, float* cos_) { sincospif(x_, sin_, cos_); }
