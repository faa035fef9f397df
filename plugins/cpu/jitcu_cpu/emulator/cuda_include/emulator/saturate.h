// The conversion of a whole float to an integer, which bits.h and the narrow floats share.
#pragma once

namespace jitcu_detail {

// Converts as PTX's cvt does: a value out of range saturates. NaN gives 0, or just the top bit if either side
// has 64 bits.
template <class To_, class From_> inline To_ saturate_(From_ whole_) {
  constexpr To_ top_ = To_(1ull << (8 * sizeof(To_) - 1));
  constexpr To_ least_ = top_ < 0 ? top_ : 0, most_ = To_(~least_);
  if (whole_ != whole_) return sizeof(To_) == 8 || sizeof(From_) == 8 ? top_ : 0;
  return whole_ <= From_(least_) ? least_ : whole_ >= From_(most_) ? most_ : To_(whole_);
}

}  // namespace jitcu_detail
