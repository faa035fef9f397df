// Sorts a block's items by a comparison.
#pragma once
#include <emulator/sorting.h>

namespace cub {

template <class Key_, int X_, int Items_, class Value_ = NullType, int Y_ = 1, int Z_ = 1>
class BlockMergeSort : public jitcu_detail::MergeSort_<Key_, Value_, X_ * Y_ * Z_, Items_, false> {
  static_assert(PowerOfTwo<X_ * Y_ * Z_>::VALUE, "the number of threads must be a power of two");
  using Base_ = typename BlockMergeSort::MergeSort_;

 public:
  using typename Base_::TempStorage;
  BlockMergeSort()
      : BlockMergeSort(jitcu_detail::shared_variable_<TempStorage>("cub::BlockMergeSort's private storage")) {}
  explicit BlockMergeSort(TempStorage& given_) : Base_(given_, RowMajorTid(X_, Y_, Z_)) {}
};

}  // namespace cub
