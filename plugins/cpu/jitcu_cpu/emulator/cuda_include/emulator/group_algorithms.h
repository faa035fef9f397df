// The reductions and scans of cooperative groups, which combine values in CUDA's order. Part of cooperative_groups.h.
#pragma once

namespace cooperative_groups {

#define JITCU_OPERATION_(name_, result_)                              \
  template <class Value_> struct name_ {                              \
    Value_ operator()(Value_ a_, Value_ b_) const { return result_; } \
  };
JITCU_OPERATION_(plus, a_ + b_)
JITCU_OPERATION_(less, b_ < a_ ? b_ : a_)
JITCU_OPERATION_(greater, a_ < b_ ? b_ : a_)
JITCU_OPERATION_(bit_and, (a_ & b_))
JITCU_OPERATION_(bit_or, a_ | b_)
JITCU_OPERATION_(bit_xor, a_ ^ b_)

template <class Value_, class Operation_>
JITCU_WAITS_ Value_ butterfly_(const coalesced_group& group_, unsigned size_, Value_ value_, Operation_& operation_,
                               jitcu_detail::Site_ site_) {
  for (unsigned by_ = size_ / 2; by_; by_ /= 2)
    value_ = operation_(value_, group_.shfl(value_, group_.thread_rank() ^ by_, site_));
  return value_;
}

template <class Value_, class Operation_ = plus<Value_>>
Value_ inclusive_scan(const coalesced_group& group_, Value_ value_, Operation_ operation_ = {}, JITCU_HERE_) {
  for (unsigned by_ = 1; by_ < group_.size(); by_ *= 2) {
    const Value_ before_ = group_.shfl_up(value_, by_, site_);
    if (group_.thread_rank() >= by_) value_ = operation_(value_, before_);
  }
  return value_;
}

template <class Value_, class Operation_ = plus<Value_>>
Value_ exclusive_scan(const coalesced_group& group_, Value_ value_, Operation_ operation_ = {}, JITCU_HERE_) {
  value_ = group_.shfl_up(inclusive_scan(group_, value_, operation_, site_), 1, site_);
  return group_.thread_rank() ? value_ : Value_{};
}

template <class Value_, class Operation_>
Value_ reduce(const coalesced_group& group_, Value_ value_, Operation_ operation_, JITCU_HERE_) {
  if (group_.size() == 32) return butterfly_(group_, 32, value_, operation_, site_);
  return group_.shfl(inclusive_scan(group_, value_, operation_, site_), group_.size() - 1, site_);
}

template <unsigned Size_, bool IsWide_, class Value_, class Operation_>
Value_ reduce(const Tile_<Size_, IsWide_>& tile_, Value_ value_, Operation_ operation_, JITCU_HERE_) {
  if constexpr (IsWide_) {
    const coalesced_group warp_(~0u);
    value_ = tile_.of_warps_(butterfly_(warp_, 32, value_, operation_, site_), 0, site_);
    return butterfly_(warp_, Size_ / 32, value_, operation_, site_);
  } else {
    return butterfly_(tile_, Size_, value_, operation_, site_);
  }
}

template <unsigned Size_, class Value_, class Operation_>
Value_ scan_warps_(bool is_inclusive_, Value_ value_, Operation_& operation_, jitcu_detail::Site_ site_) {
  const coalesced_group warp_(~0u);
  const unsigned rank_ = Tile_<Size_>::thread_rank();
  value_ = inclusive_scan(warp_, value_, operation_, site_);
  const Value_ totals_ = Tile_<Size_>::of_warps_(value_, 31, site_);
  const Value_ before_ = warp_.shfl(exclusive_scan(warp_, totals_, operation_, site_), rank_ / 32, site_);
  if (!is_inclusive_) value_ = warp_.shfl_up(value_, 1, site_);
  if (!is_inclusive_ && rank_ % 32 == 0) return before_;
  return rank_ < 32 ? value_ : Value_(operation_(value_, before_));
}

template <unsigned Size_, class Value_, class Operation_ = plus<Value_>>
Value_ inclusive_scan(const Tile_<Size_, true>&, Value_ value_, Operation_ operation_ = {}, JITCU_HERE_) {
  return scan_warps_<Size_>(true, value_, operation_, site_);
}
template <unsigned Size_, class Value_, class Operation_ = plus<Value_>>
Value_ exclusive_scan(const Tile_<Size_, true>&, Value_ value_, Operation_ operation_ = {}, JITCU_HERE_) {
  return scan_warps_<Size_>(false, value_, operation_, site_);
}

// Combines a value into a cuda::atomic or atomic_ref, with relaxed order, and returns the old value.
template <class Atomic_, class Value_, class Operation_>
Value_ fetch_combine_(Atomic_& total_, Value_ value_, Operation_& operation_) {
  return total_.relaxed_update_([&](Value_ old_) { return operation_(old_, value_); });
}

template <class Group_, class Atomic_, class Value_, class Operation_>
void reduce_update_async(const Group_& group_, Atomic_&& total_, Value_ value_, Operation_ operation_, JITCU_HERE_) {
  value_ = reduce(group_, value_, operation_, site_);
  if (!group_.thread_rank()) fetch_combine_(total_, value_, operation_);
}

template <class Group_, class Atomic_, class Value_, class Operation_>
auto reduce_store_async(const Group_& group_, Atomic_&& total_, Value_ value_, Operation_ operation_, JITCU_HERE_)
    -> decltype(total_.notify_one()) {
  value_ = reduce(group_, value_, operation_, site_);
  if (!group_.thread_rank()) total_.relaxed_update_([&](Value_) { return value_; });
}
template <class Group_, class Value_, class Operation_>
void reduce_store_async(const Group_& group_, Value_* total_, Value_ value_, Operation_ operation_, JITCU_HERE_) {
  value_ = reduce(group_, value_, operation_, site_);
  if (!group_.thread_rank()) *total_ = value_;
}

// These two start the scan from an atomic's value, and leave the total in it.
template <class Group_, class Atomic_, class Value_, class Operation_ = plus<Value_>>
Value_ inclusive_scan_update(const Group_& group_, Atomic_&& total_, Value_ value_, Operation_ operation_ = {},
                             JITCU_HERE_) {
  const unsigned last_ = group_.size() - 1;
  value_ = inclusive_scan(group_, value_, operation_, site_);
  const Value_ old_ = group_.thread_rank() == last_ ? fetch_combine_(total_, value_, operation_) : value_;
  return operation_(group_.shfl(old_, last_, site_), value_);
}
template <class Group_, class Atomic_, class Value_, class Operation_ = plus<Value_>>
Value_ exclusive_scan_update(const Group_& group_, Atomic_&& total_, Value_ value_, Operation_ operation_ = {},
                             JITCU_HERE_) {
  const unsigned last_ = group_.size() - 1;
  const Value_ before_ = exclusive_scan(group_, value_, operation_, site_);
  value_ = inclusive_scan(group_, value_, operation_, site_);
  const Value_ old_ = group_.thread_rank() == last_ ? fetch_combine_(total_, value_, operation_) : value_;
  return operation_(group_.shfl(old_, last_, site_), before_);
}

template <class Group_, class Function_, class... Args_>
void invoke_one(const Group_& group_, Function_&& function_, Args_&&... args_) {
  if (!group_.thread_rank()) function_((Args_&&)args_...);
}
template <class Group_, class Function_, class... Args_>
auto invoke_one_broadcast(const Group_& group_, Function_&& function_, Args_&&... args_) {
  const auto call_ = [&] { return function_((Args_&&)args_...); };
  return group_.shfl(group_.thread_rank() ? decltype(call_()){} : call_(), 0);
}

}  // namespace cooperative_groups
