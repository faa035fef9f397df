// The reduction of one thread's items.
#pragma once
#include <cub/thread/thread_operators.cuh>

namespace cub {

// CUB adds and multiplies small types as a tree. For its other known operations, the order makes no difference.
template <class Value_, int Items_, class Op_> auto ThreadReduce(const Value_ (&items_)[Items_], Op_ op_) {
  constexpr bool is_tree_ =
      sizeof(Value_) < 8 && (__is_same(Op_, std::plus<>) || __is_same(Op_, std::plus<Value_>) ||
                             __is_same(Op_, std::multiplies<>) || __is_same(Op_, std::multiplies<Value_>));
  std::decay_t<decltype(op_(std::declval<Value_&>(), std::declval<Value_&>()))> parts_[Items_];
  for (int i_ = 0; i_ < Items_; ++i_) parts_[i_] = items_[i_];
  if constexpr (is_tree_) {
    for (int by_ = 1; by_ < Items_; by_ *= 2)
      for (int i_ = 0; i_ + by_ < Items_; i_ += 2 * by_) parts_[i_] = op_(parts_[i_], parts_[i_ + by_]);
  } else {
    for (int i_ = 1; i_ < Items_; ++i_) parts_[0] = op_(parts_[0], parts_[i_]);
  }
  return parts_[0];
}

template <class Value_, int Items_, class Op_, class Prefix_>
auto ThreadReduce(const Value_ (&items_)[Items_], Op_ op_, Prefix_ prefix_) {
  std::decay_t<decltype(op_(prefix_, items_[0]))> all_[Items_ + 1];
  all_[0] = prefix_;
  for (int i_ = 0; i_ < Items_; ++i_) all_[i_ + 1] = items_[i_];
  return ThreadReduce(all_, op_);
}

}  // namespace cub
