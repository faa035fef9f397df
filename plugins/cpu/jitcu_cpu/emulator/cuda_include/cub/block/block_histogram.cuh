// Counts a block's items into bins.
#pragma once
#include <cub/util_ptx.cuh>

namespace cub {

enum BlockHistogramAlgorithm { BLOCK_HISTO_SORT, BLOCK_HISTO_ATOMIC };

template <class T_, int X_, int Items_, int Bins_, BlockHistogramAlgorithm Algorithm_ = BLOCK_HISTO_SORT, int Y_ = 1,
          int Z_ = 1, int = 0>
class BlockHistogram {
  static constexpr int threads_ = X_ * Y_ * Z_;

 public:
  struct TempStorage : jitcu_detail::Slots_<unsigned, Algorithm_ == BLOCK_HISTO_SORT ? Bins_ : 1> {};
  JITCU_BLOCK_COLLECTIVE_(BlockHistogram)

  template <class Count_> void InitHistogram(Count_* counts_) {
    for (int bin_ = rank_; bin_ < Bins_; bin_ += threads_) counts_[bin_] = 0;
  }
  template <class Count_> void Histogram(T_ (&items_)[Items_], Count_* counts_, JITCU_HERE_) {
    InitHistogram(counts_);
    __syncthreads(site_);
    Composite(items_, counts_, site_);
  }
  template <class Count_> void Composite(T_ (&items_)[Items_], Count_* counts_, JITCU_HERE_) {
    if constexpr (Algorithm_ == BLOCK_HISTO_ATOMIC) {
      for (T_ item_ : items_) atomicAdd(counts_ + item_, 1);
    } else {
      // A thread clears other bins than it reads, so that reuse without a barrier is a race, as it is in CUB.
      for (int bin_ = rank_; bin_ < Bins_; bin_ += threads_) storage_[Bins_ - 1 - bin_] = 0;
      __syncthreads(site_);
      for (T_ item_ : items_) atomicAdd(&storage_[item_], 1u);
      __syncthreads(site_);
      for (int bin_ = rank_; bin_ < Bins_; bin_ += threads_) counts_[bin_] += storage_[bin_];
    }
  }

 private:
  TempStorage& storage_;
  const int rank_ = RowMajorTid(X_, Y_, Z_);
};

}  // namespace cub
