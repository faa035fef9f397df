// The differences of a block's adjacent items. An item with no neighbour is copied.
#pragma once
#include <emulator/neighbours.h>

namespace cub {

template <class T_, int X_, int Y_ = 1, int Z_ = 1, int = 0> class BlockAdjacentDifference {
 public:
  struct TempStorage : jitcu_detail::Neighbours_<T_, X_ * Y_ * Z_> {};
  JITCU_BLOCK_COLLECTIVE_(BlockAdjacentDifference)

#define JITCU_SUBTRACT_(name_, how_, valid_, outer_, ...)                       \
  template <int Items_, class Out_, class Op_>                                  \
  void name_(T_(&in_)[Items_], Out_(&out_)[Items_], __VA_ARGS__, JITCU_HERE_) { \
    how_(in_, out_, op_, valid_, outer_, site_);                                \
  }
  JITCU_SUBTRACT_(SubtractLeft, left_, INT_MAX, nullptr, Op_ op_)
  JITCU_SUBTRACT_(SubtractLeft, left_, INT_MAX, &before_, Op_ op_, T_ before_)
  JITCU_SUBTRACT_(SubtractLeftPartialTile, left_, valid_, nullptr, Op_ op_, int valid_)
  JITCU_SUBTRACT_(SubtractLeftPartialTile, left_, valid_, &before_, Op_ op_, int valid_, T_ before_)
  JITCU_SUBTRACT_(SubtractRight, right_, INT_MAX, nullptr, Op_ op_)
  JITCU_SUBTRACT_(SubtractRight, right_, INT_MAX, &after_, Op_ op_, T_ after_)
  JITCU_SUBTRACT_(SubtractRightPartialTile, right_, valid_, nullptr, Op_ op_, int valid_)

 private:
  // The two loops run in the directions that let the output be the input.
  template <int Items_, class Out_, class Op_>
  void left_(T_ (&in_)[Items_], Out_* out_, Op_& op_, int valid_, T_* outer_, jitcu_detail::Site_ site_) {
    storage_.share_(rank_, in_, false, true, site_);
    for (int i_ = Items_ - 1; i_ >= 0; --i_) {
      T_* const other_ = storage_.before_(rank_, in_ + i_, i_ == 0, outer_);
      if (other_ && rank_ * Items_ + i_ < valid_) out_[i_] = op_(in_[i_], *other_);
      else out_[i_] = in_[i_];
    }
  }
  template <int Items_, class Out_, class Op_>
  void right_(T_ (&in_)[Items_], Out_* out_, Op_& op_, int valid_, T_* outer_, jitcu_detail::Site_ site_) {
    storage_.share_(rank_, in_, true, false, site_);
    for (int i_ = 0; i_ < Items_; ++i_) {
      T_* const other_ = storage_.after_(rank_, in_ + i_, i_ == Items_ - 1, outer_);
      if (other_ && rank_ * Items_ + i_ + 1 < valid_) out_[i_] = op_(in_[i_], *other_);
      else out_[i_] = in_[i_];
    }
  }

  TempStorage& storage_;
  const int rank_ = RowMajorTid(X_, Y_, Z_);
};

}  // namespace cub
