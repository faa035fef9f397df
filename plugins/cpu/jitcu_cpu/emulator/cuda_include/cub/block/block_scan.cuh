// Prefix scans within a block.
#pragma once
#include <cub/thread/thread_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T_, int X_, BlockScanAlgorithm Algorithm_ = BLOCK_SCAN_RAKING, int Y_ = 1, int Z_ = 1, int = 0>
class BlockScan {
  using Site_ = jitcu_detail::Site_;
  static constexpr int threads_ = X_ * Y_ * Z_, warps_ = (threads_ + 31) / 32;
  static constexpr bool rakes_ = Algorithm_ != BLOCK_SCAN_WARP_SCANS || threads_ % 32;
  static constexpr int extra_ = rakes_ ? threads_ : warps_;  // the slot for the total or the prefix

  // What comes before the first item is one of these two, or a pointer to the function that returns it.
  struct Nothing_ {};
  struct Initial_ {
    T_ value_;
  };

 public:
  struct TempStorage : jitcu_detail::Slots_<T_, extra_ + 1> {};
  JITCU_BLOCK_COLLECTIVE_(BlockScan)

// Defines the scans of one value or of an array. `sum_seed_` is what a sum starts from.
#define JITCU_BLOCK_SCANS_(kind_, inclusive_, sum_seed_, ...)                                                       \
  template <int Items_ = 1, class Op_> void kind_##Scan(__VA_ARGS__, Op_ op_, JITCU_HERE_) {                        \
    scan_<inclusive_>(in_, out_, Nothing_(), op_, nullptr, site_);                                                  \
  }                                                                                                                 \
  template <int Items_ = 1, class Op_> void kind_##Scan(__VA_ARGS__, Op_ op_, T_& total_, JITCU_HERE_) {            \
    scan_<inclusive_>(in_, out_, Nothing_(), op_, &total_, site_);                                                  \
  }                                                                                                                 \
  template <int Items_ = 1, class Op_> void kind_##Scan(__VA_ARGS__, T_ first_, Op_ op_, JITCU_HERE_) {             \
    scan_<inclusive_>(in_, out_, Initial_{first_}, op_, nullptr, site_);                                            \
  }                                                                                                                 \
  template <int Items_ = 1, class Op_> void kind_##Scan(__VA_ARGS__, T_ first_, Op_ op_, T_& total_, JITCU_HERE_) { \
    scan_<inclusive_>(in_, out_, Initial_{first_}, op_, &total_, site_);                                            \
  }                                                                                                                 \
  template <int Items_ = 1, class Op_, class Callback_,                                                             \
            class = decltype(std::declval<Callback_&>()(std::declval<T_&>()))>                                      \
  void kind_##Scan(__VA_ARGS__, Op_ op_, Callback_& callback_, JITCU_HERE_) {                                       \
    scan_<inclusive_>(in_, out_, &callback_, op_, nullptr, site_);                                                  \
  }                                                                                                                 \
  template <int Items_ = 1> void kind_##Sum(__VA_ARGS__, JITCU_HERE_) {                                             \
    scan_<inclusive_>(in_, out_, sum_seed_{}, Sum(), nullptr, site_);                                               \
  }                                                                                                                 \
  template <int Items_ = 1> void kind_##Sum(__VA_ARGS__, T_& total_, JITCU_HERE_) {                                 \
    scan_<inclusive_>(in_, out_, sum_seed_{}, Sum(), &total_, site_);                                               \
  }                                                                                                                 \
  template <int Items_ = 1, class Callback_> void kind_##Sum(__VA_ARGS__, Callback_& callback_, JITCU_HERE_) {      \
    scan_<inclusive_>(in_, out_, &callback_, Sum(), nullptr, site_);                                                \
  }
  JITCU_BLOCK_SCANS_(Inclusive, true, Nothing_, T_ in_, T_& out_)
  JITCU_BLOCK_SCANS_(Exclusive, false, Initial_, T_ in_, T_& out_)
  JITCU_BLOCK_SCANS_(Inclusive, true, Nothing_, T_ (&in_)[Items_], T_ (&out_)[Items_])
  JITCU_BLOCK_SCANS_(Exclusive, false, Initial_, T_ (&in_)[Items_], T_ (&out_)[Items_])

 private:
  template <bool Inclusive_, int Items_, class Seed_, class Op_>
  void scan_(T_ (&in_)[Items_], T_ (&out_)[Items_], Seed_ seed_, Op_ op_, T_* total_, Site_ site_) {
    if constexpr (Items_ == 1 && !__is_same(Seed_, Initial_)) {
      scan_<Inclusive_>(in_[0], out_[0], seed_, op_, total_, site_);
    } else {
      T_ prefix_ = ThreadReduce(in_, op_);
      scan_<false>(prefix_, prefix_, seed_, op_, total_, site_);
      scan_run_<Inclusive_>(in_, out_, Items_, prefix_, rank_ || !__is_same(Seed_, Nothing_), op_);
    }
  }

  template <bool Inclusive_, class Seed_, class Op_>
  void scan_(T_ in_, T_& out_, Seed_ seed_, Op_ op_, T_* total_, Site_ site_) {
    if constexpr (threads_ <= 32 && rakes_) out_ = in_one_warp_<Inclusive_, threads_>(in_, seed_, op_, total_, site_);
    else if constexpr (rakes_) out_ = by_raking_<Inclusive_>(in_, seed_, op_, total_, site_);
    else out_ = by_warps_<Inclusive_>(in_, seed_, op_, total_, site_);
  }

  template <bool Inclusive_, class Op_>
  static void scan_run_(T_* in_, T_* out_, int count_, T_ prefix_, bool has_prefix_, Op_& op_) {
    for (int i_ = 0; i_ < count_; ++i_) {
      const T_ through_ = has_prefix_ || i_ ? T_(op_(prefix_, in_[i_])) : in_[i_];
      out_[i_] = Inclusive_ ? through_ : prefix_;
      prefix_ = through_;
    }
  }

  // Every lane calls the callback, and the first lane's answer counts.
  template <bool Inclusive_, int Lanes_, class Seed_, class Op_>
  T_ in_one_warp_(T_ value_, Seed_ seed_, Op_& op_, T_* total_, Site_ site_) {
    const jitcu_detail::LogicalWarp_<T_, Lanes_> warp_{site_};
    value_ = warp_.scan_(value_, op_);
    T_ all_ = total_ || std::is_pointer_v<Seed_> ? warp_.from_(value_, Lanes_ - 1) : value_;
    if (total_) *total_ = all_;
    if (!Inclusive_) value_ = warp_.previous_(value_);
    if constexpr (std::is_pointer_v<Seed_>)
      return after_(warp_.from_((*seed_)(all_), 0), value_, Inclusive_ || warp_.rank_, op_);
    else if constexpr (__is_same(Seed_, Initial_)) return after_(seed_.value_, value_, Inclusive_ || warp_.rank_, op_);
    else return value_;
  }

  // Each lane of the first warp scans a run of values, from a prefix that the warp's scan gives it.
  template <bool Inclusive_, class Seed_, class Op_>
  JITCU_WAITS_ T_ by_raking_(T_ value_, Seed_ seed_, Op_& op_, T_* total_, Site_ site_) {
    constexpr int run_ = warps_, rakers_ = (threads_ + run_ - 1) / run_;
    storage_[rank_] = value_;
    __syncthreads(site_);
    if (rank_ < rakers_) {
      T_* const own_ = &storage_[rank_ * run_];
      const int count_ = rank_ < rakers_ - 1 ? run_ : threads_ - rank_ * run_;
      T_ part_ = own_[0];
      for (int i_ = 1; i_ < count_; ++i_) part_ = op_(part_, own_[i_]);
      part_ = in_one_warp_<false, rakers_>(part_, seed_, op_, total_ ? &value_ : nullptr, site_);
      scan_run_<Inclusive_>(own_, own_, count_, part_, rank_ || !__is_same(Seed_, Nothing_), op_);
      if (total_ && !rank_) storage_[extra_] = value_;
    }
    __syncthreads(site_);
    if (total_) *total_ = storage_[extra_];
    return storage_[rank_];
  }

  template <bool Inclusive_, class Seed_, class Op_>
  JITCU_WAITS_ T_ by_warps_(T_ value_, Seed_ seed_, Op_& op_, T_* total_, Site_ site_) {
    const jitcu_detail::LogicalWarp_<T_, 32> warp_{site_};
    value_ = warp_.scan_(value_, op_);
    if (warp_.rank_ == 31) storage_[rank_ / 32] = value_;
    if (!Inclusive_) value_ = warp_.previous_(value_);
    __syncthreads(site_);
    T_ all_ = storage_[0], prefix_ = all_;
    for (int i_ = 1; i_ < warps_; ++i_) {
      if (i_ == rank_ / 32) prefix_ = all_;
      all_ = op_(all_, storage_[i_]);
    }
    if (total_) *total_ = all_;
    if constexpr (__is_same(Seed_, Initial_)) prefix_ = after_(seed_.value_, prefix_, rank_ >= 32, op_);
    if (rank_ >= 32 || __is_same(Seed_, Initial_)) value_ = after_(prefix_, value_, Inclusive_ || warp_.rank_, op_);
    if constexpr (std::is_pointer_v<Seed_>) {
      if (rank_ < 32) prefix_ = (*seed_)(all_);
      if (!rank_) storage_[extra_] = prefix_;
      __syncthreads(site_);
      value_ = after_(storage_[extra_], value_, Inclusive_ || rank_, op_);
    }
    return value_;
  }

  template <class Op_> static T_ after_(T_ prefix_, T_ value_, bool has_value_, Op_& op_) {
    return has_value_ ? T_(op_(prefix_, value_)) : prefix_;
  }

  TempStorage& storage_;
  const int rank_ = RowMajorTid(X_, Y_, Z_);
};

}  // namespace cub
