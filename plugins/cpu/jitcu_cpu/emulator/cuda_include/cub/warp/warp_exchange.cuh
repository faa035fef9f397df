// Moves a logical warp's items from one arrangement to another.
#pragma once
#include <emulator/arrangements.h>

namespace cub {

enum WarpExchangeAlgorithm { WARP_EXCHANGE_SMEM, WARP_EXCHANGE_SHUFFLE };

template <class T_, int Items_, int Lanes_ = 32, WarpExchangeAlgorithm Algorithm_ = WARP_EXCHANGE_SMEM>
class WarpExchange {
  static_assert(PowerOfTwo<Lanes_>::VALUE, "the logical warp's size must be a power of two");
  static constexpr bool shuffles_ = Algorithm_ == WARP_EXCHANGE_SHUFFLE;
  template <int Width_> using Places_ = jitcu_detail::Arrangement_<Width_, Items_>;

 public:
  struct TempStorage : jitcu_detail::Slots_<T_, shuffles_ ? 1 : Lanes_ * Items_> {};
  explicit WarpExchange(TempStorage& given_) : storage_(given_) {}

  template <class Out_> void BlockedToStriped(const T_ (&in_)[Items_], Out_ (&out_)[Items_], JITCU_HERE_) {
    move_(in_, out_, Places_<1>{rank_}, Places_<Lanes_>{rank_}, site_);
  }
  template <class Out_> void StripedToBlocked(const T_ (&in_)[Items_], Out_ (&out_)[Items_], JITCU_HERE_) {
    move_(in_, out_, Places_<Lanes_>{rank_}, Places_<1>{rank_}, site_);
  }
  template <class Out_, class Rank_>
  void ScatterToStriped(const T_ (&in_)[Items_], Out_ (&out_)[Items_], Rank_ (&ranks_)[Items_], JITCU_HERE_) {
    static_assert(!shuffles_, "WARP_EXCHANGE_SHUFFLE cannot scatter");
    move_(in_, out_, ranks_, Places_<Lanes_>{rank_}, site_);
  }
  template <class Rank_> void ScatterToStriped(T_ (&items_)[Items_], Rank_ (&ranks_)[Items_], JITCU_HERE_) {
    ScatterToStriped(items_, items_, ranks_, site_);
  }

 private:
  template <class Out_, class To_, class From_>
  void move_(const T_ (&in_)[Items_], Out_ (&out_)[Items_], const To_& to_, From_ from_, jitcu_detail::Site_ site_) {
    const jitcu_detail::LogicalWarp_<T_, Lanes_> warp_{site_};
    if constexpr (shuffles_) {
      static_assert(Items_ == Lanes_, "WARP_EXCHANGE_SHUFFLE needs as many items as threads");
      T_ taken_[Items_];  // a square is transposed along its diagonals
      for (int i_ = 0; i_ < Items_; ++i_) taken_[rank_ ^ i_] = warp_.from_(in_[rank_ ^ i_], rank_ ^ i_);
      for (int i_ = 0; i_ < Items_; ++i_) out_[i_] = taken_[i_];
    } else {
      jitcu_detail::rearrange_(storage_, in_, out_, to_, from_, [&] { __syncwarp(warp_.mask_, site_); });
    }
  }

  TempStorage& storage_;
  const int rank_ = LaneId() % Lanes_;
};

}  // namespace cub
