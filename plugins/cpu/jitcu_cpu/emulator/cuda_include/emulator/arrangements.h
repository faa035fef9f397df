// How CUB spreads a tile's items over threads, and how it moves them from one arrangement to another.
#pragma once
#include <cub/util_ptx.cuh>

namespace jitcu_detail {

// Groups of `Width_` threads own consecutive parts of the tile, and their members take turns within a part.
// So a width of 1 is CUB's blocked arrangement, one of 32 the warp-striped, and all the threads the striped.
template <int Width_, int Items_> struct Arrangement_ {
  int rank_;

  int operator[](int item_) const { return rank_ / Width_ * Width_ * Items_ + rank_ % Width_ + item_ * Width_; }

  template <class From_, class Value_> void load_(From_ from_, Value_ (&items_)[Items_], int end_ = INT_MAX) const {
    for (int i_ = 0; i_ < Items_ && (*this)[i_] < end_; ++i_) items_[i_] = from_[(*this)[i_]];
  }
  template <class From_, class Value_, class Default_>
  void load_(From_ from_, Value_ (&items_)[Items_], int end_, Default_ default_) const {
    for (Value_& item_ : items_) item_ = default_;
    load_(from_, items_, end_);
  }
  template <class To_, class Value_> void store_(To_ to_, Value_ (&items_)[Items_], int end_ = INT_MAX) const {
    for (int i_ = 0; i_ < Items_ && (*this)[i_] < end_; ++i_) to_[(*this)[i_]] = items_[i_];
  }
};

// Puts each item at its place in `to_`, calls `wait_`, and takes the items at the places in `from_`.
template <class Slots_, class In_, class Out_, int Items_, class To_, class From_, class Wait_>
void rearrange_(Slots_& slots_, const In_ (&in_)[Items_], Out_ (&out_)[Items_], const To_& to_, const From_& from_,
                Wait_ wait_) {
  for (int i_ = 0; i_ < Items_; ++i_) slots_[to_[i_]] = in_[i_];
  wait_();
  for (int i_ = 0; i_ < Items_; ++i_) out_[i_] = slots_[from_[i_]];
}

}  // namespace jitcu_detail

namespace cub {

#define JITCU_DIRECT_(name_, width_, ...)                                                      \
  template <__VA_ARGS__ class Value_, int Items_, class From_, class... Rest_>                 \
  void LoadDirect##name_(int rank_, From_ from_, Value_(&items_)[Items_], Rest_... rest_) {    \
    jitcu_detail::Arrangement_<width_, Items_>{rank_}.load_(from_, items_, rest_...);          \
  }                                                                                            \
  template <__VA_ARGS__ class Value_, int Items_, class To_>                                   \
  void StoreDirect##name_(int rank_, To_ to_, Value_(&items_)[Items_], int valid_ = INT_MAX) { \
    jitcu_detail::Arrangement_<width_, Items_>{rank_}.store_(to_, items_, valid_);             \
  }
JITCU_DIRECT_(Blocked, 1, )
JITCU_DIRECT_(BlockedVectorized, 1, )
JITCU_DIRECT_(WarpStriped, 32, )
JITCU_DIRECT_(Striped, Threads_, int Threads_, )

}  // namespace cub
