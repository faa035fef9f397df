#pragma once
#include <ATen/ATen.h>

namespace at {

// The bounds are the infinities, for a type that has them.
template <class T> struct numeric_limits {
  static C10_HOST_DEVICE T lowest() { return Standard::lowest(); }
  static C10_HOST_DEVICE T max() { return Standard::max(); }
  static C10_HOST_DEVICE T lower_bound() { return Standard::has_infinity ? T(-upper_bound()) : lowest(); }
  static C10_HOST_DEVICE T upper_bound() { return Standard::has_infinity ? Standard::infinity() : max(); }

 private:
  using Standard = std::numeric_limits<T>;
};

}  // namespace at
