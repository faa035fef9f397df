// Thrust's default generator and its uniform distributions, which give the same numbers as Thrust's own.
#pragma once

#include <stdint.h>

#include <limits>

namespace thrust {
inline namespace random {

struct minstd_rand {
  using result_type = uint32_t;
  static constexpr uint32_t multiplier = 48271, modulus = 2147483647, min = 1, max = modulus - 1, default_seed = 1;

  explicit minstd_rand(uint32_t seed_ = default_seed) { seed(seed_); }
  void seed(uint32_t seed_ = default_seed) { state_ = seed_ % modulus ? seed_ % modulus : 1; }
  uint32_t operator()() { return state_ = uint64_t(state_) * multiplier % modulus; }
  // In logarithmic time, since each thread usually skips to a part of its own.
  void discard(unsigned long long count_) {
    for (uint64_t power_ = multiplier; count_; count_ /= 2, power_ = power_ * power_ % modulus)
      if (count_ % 2) state_ = state_ * power_ % modulus;
  }

  uint32_t state_;
};
using default_random_engine = minstd_rand;

template <class Real_ = double> struct uniform_real_distribution {
  using result_type = Real_;
  explicit uniform_real_distribution(Real_ from_ = 0, Real_ to_ = 1) : low_(from_), high_(to_) {}
  template <class Engine_> Real_ operator()(Engine_& engine_) const {
    const Real_ unit_ = Real_(engine_() - Engine_::min) / (1 + Real_(Engine_::max - Engine_::min));
    return unit_ * (high_ - low_) + low_;
  }

  Real_ low_, high_;
};

template <class Integer_ = int> struct uniform_int_distribution {
  using result_type = Integer_;
  explicit uniform_int_distribution(Integer_ from_ = 0, Integer_ to_ = std::numeric_limits<Integer_>::max())
      : reals_(double(from_), double(to_) + 1) {}
  template <class Engine_> Integer_ operator()(Engine_& engine_) const { return Integer_(reals_(engine_)); }

  uniform_real_distribution<double> reals_;
};

}  // namespace random
}  // namespace thrust
