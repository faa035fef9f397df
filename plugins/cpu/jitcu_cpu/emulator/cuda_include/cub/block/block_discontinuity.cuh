// Flags the items of a block that differ from the one before or after.
#pragma once
#include <emulator/neighbours.h>

namespace cub {

template <class T_, int X_, int Y_ = 1, int Z_ = 1, int = 0> class BlockDiscontinuity {
 public:
  struct TempStorage : jitcu_detail::Neighbours_<T_, X_ * Y_ * Z_> {};
  JITCU_BLOCK_COLLECTIVE_(BlockDiscontinuity)

#define JITCU_FLAGS_(name_, heads_, before_, tails_, after_, ...)                      \
  template <int Items_, class Flag_, class Op_> void name_(__VA_ARGS__, JITCU_HERE_) { \
    flag_<Flag_>(heads_, before_, tails_, after_, in_, op_, site_);                    \
  }
#define JITCU_HEADS_ Flag_(&heads_)[Items_]
#define JITCU_TAILS_ Flag_(&tails_)[Items_]
#define JITCU_INPUT_ T_(&in_)[Items_], Op_ op_
  JITCU_FLAGS_(FlagHeads, heads_, nullptr, nullptr, nullptr, JITCU_HEADS_, JITCU_INPUT_)
  JITCU_FLAGS_(FlagHeads, heads_, &before_, nullptr, nullptr, JITCU_HEADS_, JITCU_INPUT_, T_ before_)
  JITCU_FLAGS_(FlagTails, nullptr, nullptr, tails_, nullptr, JITCU_TAILS_, JITCU_INPUT_)
  JITCU_FLAGS_(FlagTails, nullptr, nullptr, tails_, &after_, JITCU_TAILS_, JITCU_INPUT_, T_ after_)
  JITCU_FLAGS_(FlagHeadsAndTails, heads_, nullptr, tails_, nullptr, JITCU_HEADS_, JITCU_TAILS_, JITCU_INPUT_)
  JITCU_FLAGS_(FlagHeadsAndTails, heads_, nullptr, tails_, &after_, JITCU_HEADS_, JITCU_TAILS_, T_ after_, JITCU_INPUT_)
  JITCU_FLAGS_(FlagHeadsAndTails, heads_, &before_, tails_, nullptr, JITCU_HEADS_, T_ before_, JITCU_TAILS_,
               JITCU_INPUT_)
  JITCU_FLAGS_(FlagHeadsAndTails, heads_, &before_, tails_, &after_, JITCU_HEADS_, T_ before_, JITCU_TAILS_, T_ after_,
               JITCU_INPUT_)

 private:
  template <class Flag_, int Items_, class Op_>
  void flag_(Flag_* heads_, T_* before_, Flag_* tails_, T_* after_, T_ (&in_)[Items_], Op_& op_,
             jitcu_detail::Site_ site_) {
    const int rank_ = RowMajorTid(X_, Y_, Z_);
    storage_.share_(rank_, in_, tails_, heads_, site_);
    // The operation may also take the index of its second item.
    const auto differ_ = [&](T_* a_, T_* b_, int item_) -> Flag_ {
      if (!a_ || !b_) return 1;
      if constexpr (std::is_invocable_v<Op_&, T_&, T_&, int>) return op_(*a_, *b_, rank_ * Items_ + item_);
      else return op_(*a_, *b_);
    };
    for (int i_ = 0; i_ < Items_; ++i_) {
      T_* const item_ = in_ + i_;
      if (heads_) heads_[i_] = differ_(storage_.before_(rank_, item_, i_ == 0, before_), item_, i_);
      if (tails_) tails_[i_] = differ_(item_, storage_.after_(rank_, item_, i_ == Items_ - 1, after_), i_ + 1);
    }
  }

  TempStorage& storage_;
};

}  // namespace cub
