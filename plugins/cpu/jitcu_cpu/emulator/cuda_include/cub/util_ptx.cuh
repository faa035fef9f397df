// CUB's shuffles, and its names for a thread's place. CUDA 13 dropped some of these.
#pragma once
#include <cub/util_type.cuh>

namespace cub {

inline int RowMajorTid(int x_, int y_, int z_) {
  return (z_ == 1 ? 0 : threadIdx.z * x_ * y_) + (y_ == 1 ? 0 : threadIdx.y * x_) + threadIdx.x;
}
inline unsigned LaneId() { return jitcu_detail::lane_(); }
inline unsigned WarpId() { return jitcu_detail::rank_() / 32; }
inline unsigned LaneMaskLt() { return (1u << LaneId()) - 1; }
inline unsigned LaneMaskLe() { return (2u << LaneId()) - 1; }
inline unsigned LaneMaskGt() { return ~LaneMaskLe(); }
inline unsigned LaneMaskGe() { return ~LaneMaskLt(); }
inline void CTA_SYNC(JITCU_HERE_) { __syncthreads(site_); }
inline void WARP_SYNC(unsigned mask_, JITCU_HERE_) { __syncwarp(mask_, site_); }

// A warp holds several logical warps only if their size is a power of two.
template <int Lanes_, int = 0> inline unsigned WarpMask(unsigned warp_) {
  return ~0u >> (32 - Lanes_) << (PowerOfTwo<Lanes_>::VALUE && Lanes_ < 32 ? warp_ * Lanes_ : 0);
}

template <class Bits_> inline unsigned BFE(Bits_ source_, unsigned first_, unsigned count_) {
  return first_ < 8 * sizeof source_ ? source_ >> first_ & (count_ < 32 ? (1u << count_) - 1 : ~0u) : 0;
}

template <int Lanes_, class Value_> inline Value_ ShuffleIndex(Value_ value_, int from_, unsigned mask_, JITCU_HERE_) {
  return jitcu_detail::whole_from_lane_(site_, mask_, value_, (LaneId() & -Lanes_) | (from_ & (Lanes_ - 1)));
}
template <int Lanes_, class Value_>
inline Value_ ShuffleUp(Value_ value_, int by_, int first_, unsigned mask_, JITCU_HERE_) {
  const int own_ = LaneId() % Lanes_;
  return ShuffleIndex<Lanes_>(value_, own_ - by_ < (first_ & (Lanes_ - 1)) ? own_ : own_ - by_, mask_, site_);
}
template <int Lanes_, class Value_>
inline Value_ ShuffleDown(Value_ value_, int by_, int last_, unsigned mask_, JITCU_HERE_) {
  const int own_ = LaneId() % Lanes_;
  return ShuffleIndex<Lanes_>(value_, own_ + by_ > (last_ & (Lanes_ - 1)) ? own_ : own_ + by_, mask_, site_);
}

}  // namespace cub

namespace jitcu_detail {

// A logical warp. Its reduction and scan combine values in CUB's order.
template <class Value_, int Lanes_> struct LogicalWarp_ {
  static_assert(Lanes_ >= 1 && Lanes_ <= 32, "a logical warp has 1 to 32 threads");
  static constexpr bool shuffles_ = cub::PowerOfTwo<Lanes_>::VALUE;
  using Storage_ = Slots_<std::conditional_t<shuffles_, char, Value_>, shuffles_ ? 1 : Lanes_>;

  Site_ site_;
  Storage_* storage_ = nullptr;  // as in CUB, it takes the place of shuffles for other sizes
  const int rank_ = lane_() % Lanes_;
  const unsigned mask_ = cub::WarpMask<Lanes_>(lane_() / Lanes_);

  Value_ from_(Value_ value_, int source_) const {
    if constexpr (!shuffles_) {
      if (storage_) {
        (*storage_)[rank_] = value_;
        __syncwarp(mask_, site_);
        value_ = (*storage_)[source_];
        __syncwarp(mask_, site_);
        return value_;
      }
    }
    return whole_from_lane_(site_, mask_, value_, lane_() - rank_ + source_);
  }

  // Gives each lane the result for the lanes from its own up to `end_`.
  template <class Op_> JITCU_WAITS_ Value_ reduce_(Value_ value_, Op_& op_, int end_) const {
    end_ = end_ < Lanes_ ? end_ : Lanes_;
    for (int by_ = 1; by_ < Lanes_; by_ *= 2) {
      Value_ later_ = from_(value_, rank_ + by_ < end_ ? rank_ + by_ : rank_);
      if (rank_ + by_ < end_) value_ = op_(value_, later_);
    }
    return value_;
  }

  template <class Op_> JITCU_WAITS_ Value_ scan_(Value_ value_, Op_& op_) const {
    for (int by_ = 1; by_ < Lanes_; by_ *= 2) {
      Value_ earlier_ = from_(value_, rank_ >= by_ ? rank_ - by_ : rank_);
      if (rank_ >= by_) value_ = op_(earlier_, value_);
    }
    return value_;
  }

  Value_ previous_(Value_ value_) const {
    value_ = from_(value_, rank_ ? rank_ - 1 : 0);
    return rank_ ? value_ : poisoned_(value_);
  }
};

}  // namespace jitcu_detail
