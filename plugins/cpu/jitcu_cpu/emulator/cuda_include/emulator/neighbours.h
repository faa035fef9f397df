// Shows each of a block's threads the items on either side of its own, for CUB's collectives of adjacent items.
#pragma once
#include <cub/util_ptx.cuh>

namespace jitcu_detail {

template <class T_, int Threads_> struct Neighbours_ {
  Slots_<T_, Threads_> firsts_, lasts_;

  template <int Items_> void share_(int rank_, T_ (&items_)[Items_], bool first_, bool last_, Site_ site_) {
    if (first_) firsts_[rank_] = items_[0];
    if (last_) lasts_[rank_] = items_[Items_ - 1];
    __syncthreads(site_);
  }

  // These two return `outer_`, which may be null, at the tile's edge.
  T_* before_(int rank_, T_* item_, bool is_first_, T_* outer_) {
    return !is_first_ ? item_ - 1 : rank_ ? &lasts_[rank_ - 1] : outer_;
  }
  T_* after_(int rank_, T_* item_, bool is_last_, T_* outer_) {
    return !is_last_ ? item_ + 1 : rank_ + 1 < Threads_ ? &firsts_[rank_ + 1] : outer_;
  }
};

}  // namespace jitcu_detail
