// The fast functions of math.h, for one float.
#ifndef JITCU_DETAIL_FAST_MATH_H
#define JITCU_DETAIL_FAST_MATH_H

// A kernel that runs on the CPU has __CUDA_ARCH__ too, but no PTX.
#if defined(__CUDA_ARCH__) && !defined(JITCU_EMULATED)
#define JITCU_PTX_ARCH_ __CUDA_ARCH__

namespace jitcu_detail::helpers_ {

// Without .ftz, each would need three more instructions to scale subnormals.
#define JITCU_INSTRUCTION_(name_, text_)                 \
  __device__ __forceinline__ float name_(float value_) { \
    asm(text_ " %0, %0;" : "+f"(value_));                \
    return value_;                                       \
  }
JITCU_INSTRUCTION_(fast_exp2_, "ex2.approx.ftz.f32")
JITCU_INSTRUCTION_(fast_log2_, "lg2.approx.ftz.f32")
JITCU_INSTRUCTION_(fast_rsqrt_, "rsqrt.approx.ftz.f32")
#if __CUDA_ARCH__ >= 750
JITCU_INSTRUCTION_(fast_tanh_, "tanh.approx.f32")
#else
__device__ __forceinline__ float fast_tanh_(float value_) { return ::tanhf(value_); }
#endif

}  // namespace jitcu_detail::helpers_

#else
#define JITCU_PTX_ARCH_ 0

#include <jitcu/detail/host_half.h>  // for bits_of_, float_of_ and pick_

// These have no calls or branches, so that loops over them vectorise. Zero, infinity and NaN give the
// same results as on the GPU. They are recognised by their bits, which also works under fast math.
namespace jitcu_detail::helpers_ {

#define JITCU_HOST_MATH_ __attribute__((__always_inline__)) inline

constexpr uint32_t sign_bit_ = 0x80000000, infinity_bits_ = 0x7f800000, nan_bits_ = 0x7fc00000;

JITCU_HOST_MATH_ bool is_nan_(uint32_t bits_) { return int32_t(bits_ & ~sign_bit_) > 0x7f800000; }
JITCU_HOST_MATH_ bool is_tiny_(uint32_t bits_) { return (bits_ & infinity_bits_) == 0; }  // or zero

JITCU_HOST_MATH_ float fast_exp2_(float value_) {
  // Floats near 1.5 * 2^23 are whole numbers, so the addition rounds.
  const uint32_t whole_ = bits_of_(value_ + 12582912.0f) - bits_of_(12582912.0f);
  const float rest_ = value_ - float(int32_t(whole_));
  float sum_ = 0.00133998483f + rest_ * 0.000153707048f;  // fitted on [-0.5, 0.5]
  sum_ = 0.00961837325f + rest_ * sum_;
  sum_ = 0.0555032904f + rest_ * sum_;
  sum_ = 0.240226485f + rest_ * sum_;
  sum_ = 0.693147206f + rest_ * sum_;
  const uint32_t bits_ = bits_of_(value_);
  uint32_t result_ = bits_of_(1.0f + rest_ * sum_) + (whole_ << 23);
  result_ = pick_(bits_ > bits_of_(-126.0f), 0, result_);
  result_ = pick_(int32_t(bits_) >= int32_t(bits_of_(128.0f)), infinity_bits_, result_);
  return float_of_(pick_(is_nan_(bits_), nan_bits_, result_));
}

JITCU_HOST_MATH_ float fast_log2_(float value_) {
  const uint32_t bits_ = bits_of_(value_);
  const int32_t exponent_ = int32_t(bits_ - bits_of_(0.707106781f)) >> 23;
  const float near_one_ = float_of_(bits_ - (uint32_t(exponent_) << 23));
  // log(x) = 2 atanh((x - 1) / (x + 1)), whose series converges fast.
  const float ratio_ = (near_one_ - 1.0f) / (near_one_ + 1.0f), square_ = ratio_ * ratio_;
  float sum_ = 0.412198583f + square_ * 0.320598898f;
  sum_ = 0.577078016f + square_ * sum_;
  sum_ = 0.961796694f + square_ * sum_;
  sum_ = 2.88539008f + square_ * sum_;
  uint32_t result_ = bits_of_(float(exponent_) + ratio_ * sum_);
  result_ = pick_(bits_ == infinity_bits_, infinity_bits_, result_);
  result_ = pick_(bits_ > infinity_bits_, nan_bits_, result_);  // NaN or negative
  return float_of_(pick_(is_tiny_(bits_), sign_bit_ | infinity_bits_, result_));
}

// Under IEEE rules a square root may set errno, which keeps a loop scalar.
JITCU_HOST_MATH_ float fast_rsqrt_(float value_) {
  const uint32_t bits_ = bits_of_(value_);
  // Scaled by a power of 4 into [0.5, 2), so that no product is ever subnormal.
  const uint32_t scaled_bits_ = (bits_ & 0x00ffffff) | bits_of_(0.5f);
  const float scaled_ = float_of_(scaled_bits_);
  float root_ = float_of_(0x5f375a86 - (scaled_bits_ >> 1));  // within 4 %; then Newton's steps
  root_ *= 1.5f - 0.5f * scaled_ * root_ * root_;
  root_ *= 1.5f - 0.5f * scaled_ * root_ * root_;
  root_ += root_ * (0.5f - 0.5f * scaled_ * root_ * root_);
  uint32_t result_ = bits_of_(root_) - uint32_t(int32_t(bits_ - scaled_bits_) >> 1);
  result_ = pick_(bits_ == infinity_bits_, 0, result_);
  result_ = pick_(bits_ > infinity_bits_, nan_bits_, result_);
  return float_of_(pick_(is_tiny_(bits_), (bits_ & sign_bit_) | infinity_bits_, result_));
}

JITCU_HOST_MATH_ float fast_tanh_(float value_) {
  const uint32_t bits_ = bits_of_(value_), all_ = bits_ & ~sign_bit_;
  const float size_ = float_of_(pick_(int32_t(all_) < int32_t(bits_of_(10.0f)), all_, bits_of_(10.0f)));
  const float far_ = 1.0f - 2.0f / (fast_exp2_(size_ * 2.88539008f) + 1.0f);
  // That difference loses its digits near 0, where the Taylor series takes over.
  const float square_ = size_ * size_;
  float sum_ = -17.0f / 315 + square_ * (62.0f / 2835);
  sum_ = 2.0f / 15 + square_ * sum_;
  sum_ = -1.0f / 3 + square_ * sum_;
  const float near_ = size_ + size_ * square_ * sum_;
  uint32_t result_ = pick_(int32_t(all_) < int32_t(bits_of_(0.3f)), bits_of_(near_), bits_of_(far_));
  result_ = pick_(int32_t(all_) >= int32_t(bits_of_(10.0f)), bits_of_(1.0f), result_);
  return float_of_(pick_(is_nan_(bits_), nan_bits_, result_ | (bits_ & sign_bit_)));
}

}  // namespace jitcu_detail::helpers_

#endif
#endif
