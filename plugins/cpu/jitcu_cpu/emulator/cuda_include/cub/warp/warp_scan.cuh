// Prefix scans within a logical warp.
#pragma once
#include <cub/thread/thread_operators.cuh>
#include <cub/util_ptx.cuh>

namespace cub {

template <class T_, int Lanes_ = 32, int = 0> class WarpScan {
  using Warp_ = jitcu_detail::LogicalWarp_<T_, Lanes_>;

 public:
  struct TempStorage : Warp_::Storage_ {};
  WarpScan(TempStorage& given_) : storage_(given_) {}

#define JITCU_WARP_SCANS_(name_, inclusive_, exclusive_)                                             \
  template <class Op_> void name_(T_ in_, T_& out_, Op_ op_, JITCU_HERE_) {                          \
    scan_(in_, inclusive_, exclusive_, nullptr, op_, nullptr, site_);                                \
  }                                                                                                  \
  template <class Op_> void name_(T_ in_, T_& out_, T_ initial_, Op_ op_, JITCU_HERE_) {             \
    scan_(in_, inclusive_, exclusive_, &initial_, op_, nullptr, site_);                              \
  }                                                                                                  \
  template <class Op_> void name_(T_ in_, T_& out_, Op_ op_, T_& total_, JITCU_HERE_) {              \
    scan_(in_, inclusive_, exclusive_, nullptr, op_, &total_, site_);                                \
  }                                                                                                  \
  template <class Op_> void name_(T_ in_, T_& out_, T_ initial_, Op_ op_, T_& total_, JITCU_HERE_) { \
    scan_(in_, inclusive_, exclusive_, &initial_, op_, &total_, site_);                              \
  }
  JITCU_WARP_SCANS_(InclusiveScan, &out_, nullptr)
  JITCU_WARP_SCANS_(ExclusiveScan, nullptr, &out_)

  template <class Op_> void Scan(T_ in_, T_& inclusive_, T_& exclusive_, Op_ op_, JITCU_HERE_) {
    scan_(in_, &inclusive_, &exclusive_, nullptr, op_, nullptr, site_);
  }
  template <class Op_> void Scan(T_ in_, T_& inclusive_, T_& exclusive_, T_ initial_, Op_ op_, JITCU_HERE_) {
    scan_(in_, &inclusive_, &exclusive_, &initial_, op_, nullptr, site_);
  }

  void InclusiveSum(T_ in_, T_& out_, JITCU_HERE_) { InclusiveScan(in_, out_, Sum(), site_); }
  void InclusiveSum(T_ in_, T_& out_, T_& total_, JITCU_HERE_) { InclusiveScan(in_, out_, Sum(), total_, site_); }
  void ExclusiveSum(T_ in_, T_& out_, JITCU_HERE_) { ExclusiveScan(in_, out_, T_{}, Sum(), site_); }
  void ExclusiveSum(T_ in_, T_& out_, T_& total_, JITCU_HERE_) { ExclusiveScan(in_, out_, T_{}, Sum(), total_, site_); }

  T_ Broadcast(T_ value_, unsigned from_, JITCU_HERE_) { return Warp_{site_, &storage_}.from_(value_, from_ % Lanes_); }

 private:
  // The total leaves out the initial value.
  template <class Op_>
  void scan_(T_ value_, T_* inclusive_, T_* exclusive_, T_* initial_, Op_& op_, T_* total_, jitcu_detail::Site_ site_) {
    const Warp_ warp_{site_, &storage_};
    value_ = warp_.scan_(value_, op_);
    if (total_) *total_ = warp_.from_(value_, Lanes_ - 1);
    if (initial_) value_ = op_(*initial_, value_);
    if (inclusive_) *inclusive_ = value_;
    if (!exclusive_) return;
    *exclusive_ = warp_.previous_(value_);
    if (initial_ && !warp_.rank_) *exclusive_ = *initial_;
  }

  TempStorage& storage_;
};

}  // namespace cub
