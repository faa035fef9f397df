// Half and BFloat16 in plain C++. half.h offers them, and the emulator's CUDA types build on them.
#ifndef JITCU_DETAIL_HOST_HALF_H
#define JITCU_DETAIL_HOST_HALF_H

#include <stdint.h>

// The conversions have no branches, so that loops over them vectorise, and no subnormal
// intermediate, so that they stay exact under fast math and flush-to-zero.
namespace jitcu_detail {

inline uint32_t bits_of_(float value_) {
  uint32_t bits_;
  __builtin_memcpy(&bits_, &value_, 4);
  return bits_;
}

inline float float_of_(uint32_t bits_) {
  float value_;
  __builtin_memcpy(&value_, &bits_, 4);
  return value_;
}

// With ?: gcc would move float arithmetic into a branch, and then not vectorise it.
inline uint32_t pick_(bool first_, uint32_t this_, uint32_t that_) {
  const uint32_t mask_ = -uint32_t(first_);
  return (this_ & mask_) | (that_ & ~mask_);
}

}  // namespace jitcu_detail

// Not in jc: the dispatcher drops "jc::" from type names, and would confuse these with a user's Half.
namespace jitcu {

struct Half {
  Half() = default;

  Half(float value_) {
    using namespace jitcu_detail;
    const uint32_t all_ = bits_of_(value_);
    const int32_t size_ = all_ & 0x7fffffff;
    // Floats near 0.5 are as far apart as subnormal halves, so the addition does the rounding.
    const uint32_t subnormal_ = bits_of_(float_of_(size_) + 0.5f) - bits_of_(0.5f);
    const int32_t capped_ = size_ < 0x47800000 ? size_ : 0x47800000;  // becomes infinity
    const uint32_t normal_ = uint32_t(capped_ - 0x38000000 + 0xfff + (capped_ >> 13 & 1)) >> 13;
    const uint32_t nan_ = pick_(size_ > 0x7f800000, 0x200, 0);
    bits_ = uint16_t(pick_(size_ < 0x38800000, subnormal_, normal_) | nan_ | (all_ >> 16 & 0x8000));
  }

  operator float() const {
    using namespace jitcu_detail;
    const uint32_t all_ = uint32_t(bits_) << 16;
    const int32_t size_ = (all_ & 0x7fffffff) >> 3;
    const uint32_t subnormal_ = bits_of_(float(size_) * (1.0f / (1LL << 37)));
    const uint32_t normal_ = size_ + pick_(size_ < 0x0f800000, 0x38000000, 0x70000000);
    return float_of_(pick_(size_ < 0x00800000, subnormal_, normal_) | (all_ & 0x80000000));
  }

  uint16_t bits_;
};

struct BFloat16 {
  BFloat16() = default;

  BFloat16(float value_) {
    using namespace jitcu_detail;
    const uint32_t all_ = bits_of_(value_);
    const uint32_t rounded_ = all_ + 0x7fff + (all_ >> 16 & 1);  // ties to even
    bits_ = uint16_t(pick_(int32_t(all_ & 0x7fffffff) > 0x7f800000, 0x7fc00000, rounded_) >> 16);
  }

  operator float() const { return jitcu_detail::float_of_(uint32_t(bits_) << 16); }

  uint16_t bits_;
};

}  // namespace jitcu

#endif
