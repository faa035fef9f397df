// Shifts items along a block's threads.
#pragma once
#include <cub/util_ptx.cuh>

namespace cub {

template <class T_, int X_, int Y_ = 1, int Z_ = 1, int = 0> class BlockShuffle {
  static constexpr int threads_ = X_ * Y_ * Z_;

 public:
  struct TempStorage : jitcu_detail::Slots_<T_, threads_> {};
  JITCU_BLOCK_COLLECTIVE_(BlockShuffle)

  // A thread whose source is outside the block keeps its output.
  void Offset(T_ in_, T_& out_, int by_ = 1, JITCU_HERE_) {
    storage_[rank_] = in_;
    __syncthreads(site_);
    if (rank_ + by_ >= 0 && rank_ + by_ < threads_) out_ = storage_[rank_ + by_];
  }
  void Rotate(T_ in_, T_& out_, unsigned by_ = 1, JITCU_HERE_) {
    Offset(in_, out_, int((rank_ + by_) % threads_) - rank_, site_);
  }

  template <int Items_> void Up(T_ (&in_)[Items_], T_ (&out_)[Items_], JITCU_HERE_) {
    const T_ last_ = in_[Items_ - 1];
    for (int i_ = Items_ - 1; i_ > 0; --i_) out_[i_] = in_[i_ - 1];
    Offset(last_, out_[0], -1, site_);
  }
  template <int Items_> void Down(T_ (&in_)[Items_], T_ (&out_)[Items_], JITCU_HERE_) {
    const T_ first_ = in_[0];
    for (int i_ = 1; i_ < Items_; ++i_) out_[i_ - 1] = in_[i_];
    Offset(first_, out_[Items_ - 1], 1, site_);
  }
  template <int Items_> void Up(T_ (&in_)[Items_], T_ (&out_)[Items_], T_& last_, JITCU_HERE_) {
    Up(in_, out_, site_);
    last_ = storage_[threads_ - 1];
  }
  template <int Items_> void Down(T_ (&in_)[Items_], T_ (&out_)[Items_], T_& first_, JITCU_HERE_) {
    Down(in_, out_, site_);
    first_ = storage_[0];
  }

 private:
  TempStorage& storage_;
  const int rank_ = RowMajorTid(X_, Y_, Z_);
};

}  // namespace cub
