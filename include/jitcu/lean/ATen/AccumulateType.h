#pragma once
#include <ATen/ATen.h>

namespace at {

// On the CPU, sums of float are kept in double.
template <class T, bool IsCuda> struct AccumulateType {
  static auto example() {
    if constexpr (jitcu_lean::is_short_float<T>) return float();
    else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) return int64_t();
    else if constexpr (IsCuda || std::is_same_v<T, bool>) return T();
    else if constexpr (jitcu_lean::is_complex<T>) return typename jitcu_lean::Deferred<c10::complex<double>, T>::type();
    else return std::enable_if_t<std::is_floating_point_v<T>, double>();
  }
  using type = decltype(example());
};

#if defined(__CUDACC__) && defined(JITCU_MENTIONS_HALF)
template <> struct AccumulateType<__half, true> {
  using type = float;
};
#endif

template <class T, bool IsCuda> using acc_type = typename AccumulateType<T, IsCuda>::type;

}  // namespace at
