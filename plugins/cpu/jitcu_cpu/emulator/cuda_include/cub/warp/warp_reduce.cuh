// Reductions within a logical warp. Only its first lane, or that of a segment, gets a result.
#pragma once
#include <cub/thread/thread_reduce.cuh>
#include <cub/util_ptx.cuh>

namespace cub {

template <class Value_, int Lanes_ = 32, int = 0> class WarpReduce {
  using Warp_ = jitcu_detail::LogicalWarp_<Value_, Lanes_>;

 public:
  struct TempStorage : Warp_::Storage_ {};
  WarpReduce(TempStorage& given_) : storage_(given_) {}

  template <class Op_> Value_ Reduce(Value_ value_, Op_ op_, int valid_ = Lanes_, JITCU_HERE_) {
    const Warp_ warp_{site_, &storage_};
    value_ = warp_.reduce_(value_, op_, valid_);
    return warp_.rank_ ? jitcu_detail::poisoned_(value_) : value_;
  }
  template <class Op_, class Flag_> Value_ HeadSegmentedReduce(Value_ value_, Flag_ flag_, Op_ op_, JITCU_HERE_) {
    return segmented_(value_, flag_, 0, op_, site_);
  }
  template <class Op_, class Flag_> Value_ TailSegmentedReduce(Value_ value_, Flag_ flag_, Op_ op_, JITCU_HERE_) {
    return segmented_(value_, flag_, 1, op_, site_);
  }

  Value_ Sum(Value_ value_, int valid_ = Lanes_, JITCU_HERE_) { return Reduce(value_, cub::Sum(), valid_, site_); }
  template <class Flag_> Value_ HeadSegmentedSum(Value_ value_, Flag_ flag_, JITCU_HERE_) {
    return HeadSegmentedReduce(value_, flag_, cub::Sum(), site_);
  }
  template <class Flag_> Value_ TailSegmentedSum(Value_ value_, Flag_ flag_, JITCU_HERE_) {
    return TailSegmentedReduce(value_, flag_, cub::Sum(), site_);
  }

 private:
  // A segment starts `after_` lanes after a flag.
  template <class Op_> Value_ segmented_(Value_ value_, bool flag_, int after_, Op_& op_, jitcu_detail::Site_ site_) {
    const Warp_ warp_{site_, &storage_};
    const uint64_t flags_ = __ballot_sync(warp_.mask_, flag_, site_) >> (LaneId() - warp_.rank_);
    const uint64_t starts_ = (flags_ << after_ | 1 | 1ull << Lanes_) >> warp_.rank_;
    value_ = warp_.reduce_(value_, op_, warp_.rank_ + __builtin_ctzll(starts_ & ~1ull));
    return starts_ & 1 ? value_ : jitcu_detail::poisoned_(value_);
  }

  TempStorage& storage_;
};

}  // namespace cub
