// Reductions within a block. Only its first thread gets the result.
#pragma once
#include <cub/warp/warp_reduce.cuh>

namespace cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };

template <class T_, int X_, BlockReduceAlgorithm Algorithm_ = BLOCK_REDUCE_WARP_REDUCTIONS, int Y_ = 1, int Z_ = 1,
          int = 0>
class BlockReduce {
  static constexpr int threads_ = X_ * Y_ * Z_, warps_ = (threads_ + 31) / 32;
  static constexpr bool rakes_ = Algorithm_ != BLOCK_REDUCE_WARP_REDUCTIONS;

 public:
  struct TempStorage : jitcu_detail::Slots_<T_, rakes_ ? threads_ : warps_> {};
  JITCU_BLOCK_COLLECTIVE_(BlockReduce)

  template <class Op_> T_ Reduce(T_ value_, Op_ op_, int valid_ = threads_, JITCU_HERE_) {
    valid_ = valid_ < threads_ ? valid_ : threads_;
    if constexpr (rakes_) value_ = by_raking_(value_, op_, valid_, site_);
    else value_ = by_warps_(value_, op_, valid_, site_);
    return rank_ ? jitcu_detail::poisoned_(value_) : value_;
  }
  template <int Items_, class Op_> T_ Reduce(T_ (&items_)[Items_], Op_ op_, JITCU_HERE_) {
    return Reduce(T_(ThreadReduce(items_, op_)), op_, threads_, site_);
  }
  T_ Sum(T_ value_, int valid_ = threads_, JITCU_HERE_) { return Reduce(value_, cub::Sum(), valid_, site_); }
  template <int Items_> T_ Sum(T_ (&items_)[Items_], JITCU_HERE_) { return Reduce(items_, cub::Sum(), site_); }

 private:
  template <class Op_> JITCU_WAITS_ T_ by_warps_(T_ value_, Op_& op_, int valid_, jitcu_detail::Site_ site_) {
    const jitcu_detail::LogicalWarp_<T_, (threads_ < 32 ? threads_ : 32)> warp_{site_};
    value_ = warp_.reduce_(value_, op_, valid_ - rank_ / 32 * 32);
    if (!warp_.rank_) storage_[rank_ / 32] = value_;
    __syncthreads(site_);
    for (int i_ = 1; !rank_ && 32 * i_ < valid_; ++i_) value_ = op_(value_, storage_[i_]);
    return value_;
  }

  // Each lane of the first warp reduces a run of values, and the warp then reduces those results.
  template <class Op_> JITCU_WAITS_ T_ by_raking_(T_ value_, Op_& op_, int valid_, jitcu_detail::Site_ site_) {
    constexpr int run_ = warps_, rakers_ = (threads_ + run_ - 1) / run_;
    const jitcu_detail::LogicalWarp_<T_, rakers_> warp_{site_};
    if constexpr (run_ > 1) {
      const bool keeps_own_ = Algorithm_ != BLOCK_REDUCE_RAKING && threads_ % 32 == 0 && valid_ == threads_;
      if (!keeps_own_ || rank_ >= 32) storage_[rank_] = value_;
      __syncthreads(site_);
      if (rank_ >= rakers_) return value_;
      if (keeps_own_) {
        T_ parts_[run_] = {value_};
        for (int i_ = 1; i_ < run_; ++i_) parts_[i_] = storage_[31 + rank_ * (run_ - 1) + i_];
        value_ = ThreadReduce(parts_, op_);
      } else {
        for (int first_ = rank_ * run_, i_ = first_; i_ < first_ + run_ && i_ < valid_; ++i_)
          value_ = i_ == first_ ? storage_[i_] : T_(op_(value_, storage_[i_]));
        __syncwarp(warp_.mask_, site_);
      }
    }
    return warp_.reduce_(value_, op_, (valid_ + run_ - 1) / run_);
  }

  TempStorage& storage_;
  const int rank_ = RowMajorTid(X_, Y_, Z_);
};

}  // namespace cub
