// Built-ins that few sources use. Part of std_prelude.h, which plan.py includes for a source that names one.
#pragma once

#include <emulator/packed.h>

namespace jitcu_detail {

// The modified Bessel function of the first kind, by its power series, whose terms all have one sign.
JITCU_LAZY_ double bessel_i_(int order_, long double x_) {
  long double term_ = order_ ? x_ / 2 : 1, sum_ = term_;
  for (int k_ = 1; __builtin_fabsl(term_) > 1e-20 * __builtin_fabsl(sum_); ++k_)
    sum_ += term_ *= x_ * x_ / (4.0 * k_ * (k_ + order_));
  return sum_;
}

// exp(x * x) * erfc(x). Where the two factors would leave the range, the asymptotic series is exact enough.
JITCU_LAZY_ double scaled_erfc_(long double x_) {
  if (!(x_ > 25)) return __builtin_expl(x_ * x_) * __builtin_erfcl(x_);
  long double sum_ = 1;
  for (int k_ = 19; k_ > 0; k_ -= 2) sum_ = 1 - k_ * sum_ / (2 * x_ * x_);
  return sum_ / (x_ * __builtin_sqrtl(pi_));
}

template <class Float_> inline double length_(int count_, const Float_* values_) {
  double length_ = 0;
  for (int i_ = 0; i_ < count_; ++i_) length_ = __builtin_hypot(length_, values_[i_]);
  return length_;
}

}  // namespace jitcu_detail

JITCU_FUNCTION_(erfcx, jitcu_detail::scaled_erfc_(x_))
JITCU_FUNCTION_(cyl_bessel_i0, jitcu_detail::bessel_i_(0, x_))
JITCU_FUNCTION_(cyl_bessel_i1, jitcu_detail::bessel_i_(1, x_))
// These are no templates, so that a kernel of the same name can still be found.
inline double norm(int count_, const double* values_) { return jitcu_detail::length_(count_, values_); }
inline float normf(int count_, const float* values_) { return jitcu_detail::length_(count_, values_); }
inline double rnorm(int count_, const double* values_) { return 1 / jitcu_detail::length_(count_, values_); }
inline float rnormf(int count_, const float* values_) { return 1 / jitcu_detail::length_(count_, values_); }
JITCU_LAZY_ double fdivide(double x_, double y_) { return x_ / y_; }
JITCU_ROUNDINGS_(__fmaf_ieee, float, (float x_, float y_, float z_), __builtin_fmaf(x_, y_, z_))

// A long double holds any 64-bit integer.
#define JITCU_FROM_UNSIGNED_(type_)                                                                          \
  JITCU_DIRECTED_(__ull2##type_##_rz, FE_TOWARDZERO, type_, (unsigned long long x_), type_((long double)x_)) \
  JITCU_DIRECTED_(__ull2##type_##_ru, FE_UPWARD, type_, (unsigned long long x_), type_((long double)x_))     \
  JITCU_LAZY_ type_ __ull2##type_##_rd(unsigned long long x_) { return __ull2##type_##_rz(x_); }
JITCU_FROM_UNSIGNED_(float)
JITCU_FROM_UNSIGNED_(double)

inline void __barrier_sync_count(unsigned number_, unsigned threads_, JITCU_HERE_) {
  if (number_ > 15) jitcu_detail::fail_(site_, "a barrier's number must be from 0 to 15.");
  jitcu_detail::runtime_->named_barrier_(site_, number_, threads_, true);
}
inline void __barrier_sync(unsigned number_, JITCU_HERE_) {
  __barrier_sync_count(number_, (jitcu_detail::threads_() + 31) / 32 * 32, site_);
}
inline void __prof_trigger(int) {}  // it only feeds a profiler's counter
