// Moves a block's items from one arrangement to another.
#pragma once
#include <emulator/arrangements.h>

namespace cub {

template <class T_, int X_, int Items_, bool Sliced_ = false, int Y_ = 1, int Z_ = 1, int = 0> class BlockExchange {
  using Site_ = jitcu_detail::Site_;
  static constexpr int threads_ = X_ * Y_ * Z_, lanes_ = threads_ < 32 ? threads_ : 32;
  static constexpr int size_ = (Sliced_ ? lanes_ : threads_) * Items_;
  template <int Width_> using Places_ = jitcu_detail::Arrangement_<Width_, Items_>;

 public:
  struct alignas(16) TempStorage : jitcu_detail::Slots_<T_, size_> {};
  JITCU_BLOCK_COLLECTIVE_(BlockExchange)

#define JITCU_EXCHANGE_(name_, how_, to_, from_)                                               \
  template <class Out_> void name_(const T_(&in_)[Items_], Out_(&out_)[Items_], JITCU_HERE_) { \
    how_(in_, out_, Places_<to_>{rank_}, Places_<from_>{rank_}, site_);                        \
  }                                                                                            \
  void name_(T_(&items_)[Items_], JITCU_HERE_) { name_(items_, items_, site_); }
  JITCU_EXCHANGE_(StripedToBlocked, across_block_, threads_, 1)
  JITCU_EXCHANGE_(BlockedToStriped, across_block_, 1, threads_)
  JITCU_EXCHANGE_(WarpStripedToBlocked, within_warps_<true>, lanes_, 1)
  JITCU_EXCHANGE_(BlockedToWarpStriped, within_warps_<false>, 1, lanes_)

#define JITCU_SCATTER_(name_, ...)                                                               \
  template <class Out_, class Rank_>                                                             \
  void name_(const T_(&in_)[Items_], Out_(&out_)[Items_], Rank_(&ranks_)[Items_], JITCU_HERE_) { \
    __VA_ARGS__;                                                                                 \
  }                                                                                              \
  template <class Rank_> void name_(T_(&items_)[Items_], Rank_(&ranks_)[Items_], JITCU_HERE_) {  \
    name_(items_, items_, ranks_, site_);                                                        \
  }
  JITCU_SCATTER_(ScatterToBlocked, across_block_(in_, out_, ranks_, Places_<1>{rank_}, site_))
  JITCU_SCATTER_(ScatterToStriped, across_block_(in_, out_, ranks_, Places_<threads_>{rank_}, site_))
  JITCU_SCATTER_(ScatterToStripedGuarded,
                 scatter_some_(in_, out_, ranks_, [&](int i_) { return ranks_[i_] >= 0; }, site_))

  template <class Out_, class Rank_, class Flag_>
  void ScatterToStripedFlagged(const T_ (&in_)[Items_], Out_ (&out_)[Items_], Rank_ (&ranks_)[Items_],
                               Flag_ (&flags_)[Items_], JITCU_HERE_) {
    scatter_some_(in_, out_, ranks_, [&](int i_) { return bool(flags_[i_]); }, site_);
  }
  template <class Rank_, class Flag_>
  void ScatterToStripedFlagged(T_ (&items_)[Items_], Rank_ (&ranks_)[Items_], Flag_ (&flags_)[Items_], JITCU_HERE_) {
    ScatterToStripedFlagged(items_, items_, ranks_, flags_, site_);
  }

 private:
  // When sliced, the storage holds one warp's worth of the tile at a time.
  template <class Out_, class To_, class From_>
  JITCU_WAITS_ void across_block_(const T_ (&in_)[Items_], Out_ (&out_)[Items_], const To_& to_, From_ from_,
                                  Site_ site_) {
    if constexpr (Sliced_) {
      T_ taken_[Items_];
      for (int slice_ = 0; slice_ * size_ < threads_ * Items_; ++slice_) {
        __syncthreads(site_);
        for (int i_ = 0; i_ < Items_; ++i_)
          if (int(to_[i_]) / size_ == slice_) storage_[to_[i_] % size_] = in_[i_];
        __syncthreads(site_);
        for (int i_ = 0; i_ < Items_; ++i_)
          if (from_[i_] / size_ == slice_) taken_[i_] = storage_[from_[i_] % size_];
      }
      for (int i_ = 0; i_ < Items_; ++i_) out_[i_] = taken_[i_];
    } else {
      jitcu_detail::rearrange_(storage_, in_, out_, to_, from_, [&] { __syncthreads(site_); });
    }
  }

  template <bool WaitsFirst_, class Out_, class To_, class From_>
  JITCU_WAITS_ void within_warps_(const T_ (&in_)[Items_], Out_ (&out_)[Items_], To_ to_, From_ from_, Site_ site_) {
    static_assert(threads_ % lanes_ == 0, "a warp-striped arrangement needs whole warps");
    const auto wait_ = [&] { __syncwarp(~0u, site_); };
    if constexpr (Sliced_) {
      for (int warp_ = 0; warp_ < threads_ / lanes_; ++warp_) {
        if (warp_ || WaitsFirst_) __syncthreads(site_);
        if (warp_ == rank_ / 32)
          jitcu_detail::rearrange_(storage_, in_, out_, To_{rank_ % 32}, From_{rank_ % 32}, wait_);
      }
    } else {
      jitcu_detail::rearrange_(storage_, in_, out_, to_, from_, wait_);
    }
  }

  template <class Out_, class Rank_, class Chosen_>
  void scatter_some_(const T_ (&in_)[Items_], Out_ (&out_)[Items_], Rank_* ranks_, Chosen_ is_chosen_, Site_ site_) {
    static_assert(!Sliced_, "a guarded or flagged scatter needs room for the whole tile");
    for (int i_ = 0; i_ < Items_; ++i_)
      if (is_chosen_(i_)) storage_[ranks_[i_]] = in_[i_];
    __syncthreads(site_);
    for (int i_ = 0; i_ < Items_; ++i_) out_[i_] = unwatched_(storage_[rank_ + i_ * threads_]);
  }

  // Correct code reads places that nothing was scattered to, which the race check would report.
  JITCU_UNWATCHED_ static T_ unwatched_(const T_& slot_) {
    jitcu_detail::Slots_<T_, 1> copy_;
    for (size_t i_ = 0; i_ < sizeof slot_; ++i_) copy_.bytes_[i_] = ((const char*)&slot_)[i_];
    return copy_[0];
  }

  TempStorage& storage_;
  const int rank_ = RowMajorTid(X_, Y_, Z_);
};

}  // namespace cub
