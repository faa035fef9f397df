// Sorts a logical warp's items by a comparison.
#pragma once
#include <emulator/sorting.h>

namespace cub {

template <class Key_, int Items_, int Lanes_ = 32, class Value_ = NullType, int = 0>
class WarpMergeSort : public jitcu_detail::MergeSort_<Key_, Value_, Lanes_, Items_, true> {
  static_assert(PowerOfTwo<Lanes_>::VALUE, "the logical warp's size must be a power of two");
  using Base_ = typename WarpMergeSort::MergeSort_;

 public:
  WarpMergeSort(typename Base_::TempStorage& given_) : Base_(given_, LaneId() % Lanes_) {}
};

}  // namespace cub
