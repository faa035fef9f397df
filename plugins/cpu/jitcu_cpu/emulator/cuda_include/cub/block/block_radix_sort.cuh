// Sorts a block's items by their keys' bits.
#pragma once
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_scan.cuh>
#include <emulator/sorting.h>

namespace cub {

// The four unnamed parameters only tune CUB's passes.
template <class Key_, int X_, int Items_, class Value_ = NullType, int = 4, bool = true,
          BlockScanAlgorithm = BLOCK_SCAN_WARP_SCANS, int = 0, int Y_ = 1, int Z_ = 1>
class BlockRadixSort {
  static constexpr int threads_ = X_ * Y_ * Z_;

 public:
  struct TempStorage : jitcu_detail::TileSort_<Key_, Value_, threads_, Items_> {};
  JITCU_BLOCK_COLLECTIVE_(BlockRadixSort)

#define JITCU_RADIX_SORT_(name_, descends_, width_)                                                       \
  void name_(Key_(&keys_)[Items_], int begin_ = 0, int end_ = 8 * sizeof(Key_), JITCU_HERE_) {            \
    sort_<width_>(keys_, nullptr, {begin_, end_, descends_}, site_);                                      \
  }                                                                                                       \
  void name_(Key_(&keys_)[Items_], Value_(&values_)[Items_], int begin_ = 0, int end_ = 8 * sizeof(Key_), \
             JITCU_HERE_) {                                                                               \
    sort_<width_>(keys_, &values_, {begin_, end_, descends_}, site_);                                     \
  }
  JITCU_RADIX_SORT_(Sort, false, 1)
  JITCU_RADIX_SORT_(SortDescending, true, 1)
  JITCU_RADIX_SORT_(SortBlockedToStriped, false, threads_)
  JITCU_RADIX_SORT_(SortDescendingBlockedToStriped, true, threads_)

 private:
  template <int Width_>
  void sort_(Key_ (&keys_)[Items_], Value_ (*values_)[Items_], jitcu_detail::RadixOrder_<Key_> order_,
             jitcu_detail::Site_ site_) {
    const int rank_ = RowMajorTid(X_, Y_, Z_);
    storage_.template sort_<Width_>(rank_, keys_, values_, INT_MAX, order_, [&] { __syncthreads(site_); });
  }

  TempStorage& storage_;
};

}  // namespace cub
