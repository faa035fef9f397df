// Barriers, and the operations of a warp. Part of prelude.h.
#pragma once

inline void __syncthreads(JITCU_HERE_) { jitcu_detail::runtime_->barrier_(site_, false); }
inline int __syncthreads_count(int vote_, JITCU_HERE_) { return jitcu_detail::runtime_->barrier_(site_, vote_); }
inline int __syncthreads_or(int vote_, JITCU_HERE_) { return __syncthreads_count(vote_, site_) != 0; }
inline int __syncthreads_and(int vote_, JITCU_HERE_) { return __syncthreads_count(!vote_, site_) == 0; }

namespace jitcu_detail {

inline unsigned lane_() { return rank_() % 32; }

inline Word_ exchange_(Site_ site_, Exchange_ kind_, unsigned mask_, Word_ value_ = 0, unsigned source_ = 0) {
  return runtime_->exchange_(site_, kind_, mask_, value_, source_);
}

template <class Value_> inline Word_ word_of_(const Value_& value_) {
  static_assert(sizeof value_ <= 8, "a warp operation takes a value of at most 8 bytes");
  Word_ word_ = 0;
  __builtin_memcpy(&word_, (const void*)&value_, sizeof value_);
  return word_;
}

template <class Value_>
inline Value_ from_lane_(Site_ site_, unsigned mask_, Value_ value_, unsigned source_, int width_ = 32) {
  if (width_ < 1 || width_ > 32 || width_ & (width_ - 1))
    fail_(site_, "the width of a shuffle must be 1, 2, 4, 8, 16 or 32.");
  const Word_ word_ = exchange_(site_, Exchange_::shuffle_, mask_, word_of_(value_), source_);
  __builtin_memcpy((void*)&value_, &word_, sizeof value_);
  return value_;
}

}  // namespace jitcu_detail

inline void __syncwarp(unsigned mask_ = ~0u, JITCU_HERE_) {
  jitcu_detail::exchange_(site_, jitcu_detail::Exchange_::sync_, mask_);
}

// A source that names this function is run in lockstep.
inline unsigned __activemask() { return jitcu_detail::runtime_->active_lanes_(); }

// As in PTX's shfl.sync, only the operand's low five bits count. A lane whose source is past the
// end of its segment keeps its own value.
#define JITCU_SHUFFLE_(name_, operand_, source_, is_valid_)                                              \
  template <class Value_>                                                                                \
  inline Value_ name_(unsigned mask_, Value_ value_, operand_ given_, int width_ = 32, JITCU_HERE_) {    \
    const int own_ = jitcu_detail::lane_(), by_ = given_ & 31, first_ = own_ & -width_, from_ = source_; \
    return jitcu_detail::from_lane_(site_, mask_, value_, is_valid_ ? from_ : own_, width_);             \
  }
JITCU_SHUFFLE_(__shfl_sync, int, first_ | (by_ & (width_ - 1)), true)
JITCU_SHUFFLE_(__shfl_up_sync, unsigned, own_ - by_, from_ >= first_)
JITCU_SHUFFLE_(__shfl_down_sync, unsigned, own_ + by_, from_ < first_ + width_)
JITCU_SHUFFLE_(__shfl_xor_sync, int, own_ ^ by_, from_ < first_ + width_)

inline unsigned __ballot_sync(unsigned mask_, int vote_, JITCU_HERE_) {
  return jitcu_detail::exchange_(site_, jitcu_detail::Exchange_::ballot_, mask_, vote_ != 0);
}
inline int __any_sync(unsigned mask_, int vote_, JITCU_HERE_) { return __ballot_sync(mask_, vote_, site_) != 0; }
inline int __all_sync(unsigned mask_, int vote_, JITCU_HERE_) { return __ballot_sync(mask_, !vote_, site_) == 0; }
inline int __uni_sync(unsigned mask_, int vote_, JITCU_HERE_) {
  const auto both_ = jitcu_detail::exchange_(site_, jitcu_detail::Exchange_::ballot_, mask_, vote_ != 0);
  return !unsigned(both_) || unsigned(both_) == both_ >> 32;
}

template <class Value_> inline unsigned __match_any_sync(unsigned mask_, Value_ value_, JITCU_HERE_) {
  return jitcu_detail::exchange_(site_, jitcu_detail::Exchange_::match_, mask_, jitcu_detail::word_of_(value_));
}
template <class Value_> inline unsigned __match_all_sync(unsigned mask_, Value_ value_, int* all_, JITCU_HERE_) {
  const unsigned alike_ = __match_any_sync(mask_, value_, site_);
  *all_ = alike_ == __ballot_sync(mask_, 1, site_);
  return *all_ ? alike_ : 0;
}

#define JITCU_REDUCE_(name_, type_)                                                                     \
  inline type_ __reduce_##name_##_sync(unsigned mask_, type_ value_, JITCU_HERE_) {                     \
    return jitcu_detail::exchange_(site_, jitcu_detail::Exchange_::name_##_, mask_, (long long)value_); \
  }
JITCU_REDUCE_(add, int)
JITCU_REDUCE_(add, unsigned)
JITCU_REDUCE_(min, int)
JITCU_REDUCE_(min, unsigned)
JITCU_REDUCE_(max, int)
JITCU_REDUCE_(max, unsigned)
JITCU_REDUCE_(and, unsigned)
JITCU_REDUCE_(or, unsigned)
JITCU_REDUCE_(xor, unsigned)
