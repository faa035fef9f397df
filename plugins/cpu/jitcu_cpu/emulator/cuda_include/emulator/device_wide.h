// What CUB's device-wide algorithms share. They are plain loops on the calling thread, since device memory is host
// memory and every stream has finished.
#pragma once
#include <cub/thread/thread_operators.cuh>
#include <cuda_runtime_api.h>

// The first two and the last parameter of each algorithm.
#define JITCU_TEMP_ void *temp_, size_t &temp_bytes_
#define JITCU_STREAM_ cudaStream_t = nullptr, bool = false
#define CubDebug(error_) (error_)
#define CubDebugExit(error_) ((error_) ? exit(1) : void())

namespace jitcu_detail {

template <class Iterator_> using ItemOf_ = std::decay_t<decltype(std::declval<Iterator_&>()[0])>;
template <class Op_, class First_, class Item_>
using Total_ = std::decay_t<decltype(std::declval<Op_&>()(std::declval<First_&>(), std::declval<Item_&>()))>;

// A call without storage only asks how much is needed.
template <class Work_> cudaError_t with_storage_(JITCU_TEMP_, Work_ work_) {
  constexpr size_t needed_ = 1;
  if (!temp_) temp_bytes_ = needed_;
  else if (temp_bytes_ < needed_) return cudaErrorInvalidValue;
  else work_();
  return cudaSuccess;
}

// Reduces by halves, so that a long sum of floats is as accurate as a GPU's.
template <class Result_, class Item_, class Op_> Result_ reduce_range_(Item_& item_, long begin_, long end_, Op_& op_) {
  if (end_ - begin_ > 16) {
    const long middle_ = begin_ + (end_ - begin_) / 2;
    Result_ left_ = reduce_range_<Result_>(item_, begin_, middle_, op_);
    Result_ right_ = reduce_range_<Result_>(item_, middle_, end_, op_);
    return op_(left_, right_);
  }
  Result_ total_ = item_(begin_);
  while (++begin_ < end_) total_ = op_(total_, item_(begin_));
  return total_;
}

template <class In_, class Op_, class First_>
auto reduce_items_(In_ in_, long begin_, long end_, Op_ op_, First_ first_) {
  using Result_ = Total_<Op_, First_, ItemOf_<In_>>;
  auto item_ = [&](long i_) -> ItemOf_<In_> { return in_[i_]; };
  return begin_ < end_ ? Result_(op_(first_, reduce_range_<Result_>(item_, begin_, end_, op_))) : Result_(first_);
}

// The key counts from `begin_`. With no items, it is 1 and the value is `none_`.
template <class In_, class Op_> auto best_item_(In_ in_, long begin_, long end_, Op_ op_, ItemOf_<In_> none_) {
  using Pair_ = cub::KeyValuePair<long, ItemOf_<In_>>;
  auto item_ = [&](long i_) { return Pair_(i_ - begin_, in_[i_]); };
  return begin_ < end_ ? reduce_range_<Pair_>(item_, begin_, end_, op_) : Pair_(1, none_);
}

}  // namespace jitcu_detail
