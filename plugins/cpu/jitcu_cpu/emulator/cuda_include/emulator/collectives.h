// What CUB's collectives and cooperative groups share.
#pragma once

// A kernel is compiled several times with all its calls inlined. For code that waits, that only slows the build.
#define JITCU_WAITS_ __attribute__((noinline))

namespace jitcu_detail {

// A shuffle of a value of any size.
template <class Value_>
JITCU_WAITS_ Value_ whole_from_lane_(Site_ site_, unsigned mask_, Value_ value_, unsigned lane_) {
  Word_ words_[(sizeof value_ + 7) / 8] = {};
  __builtin_memcpy(words_, (const void*)&value_, sizeof value_);
  for (auto& word_ : words_) word_ = from_lane_(site_, mask_, word_, lane_);
  __builtin_memcpy((void*)&value_, words_, sizeof value_);
  return value_;
}

// Stands for a result that CUDA leaves undefined. Like fresh shared memory, it has every bit set.
template <class Value_> inline Value_ poisoned_(Value_ value_) {
  if constexpr (__is_same(Value_, bool)) value_ = true;
  else if constexpr (__is_trivially_copyable(Value_)) __builtin_memset((void*)&value_, 0xff, sizeof value_);
  return value_;
}

// One __shared__ variable for each type. rewrite.py does not see these headers, so this does what it would write.
template <class Type_> JITCU_WAITS_ Type_& shared_variable_(const char* name_) {
  static thread_local void* slot_;
  static thread_local Type_& variable_ = *(Type_*)runtime_->place_shared_(&slot_, &shared_used_, sizeof(Type_));
  runtime_->use_named_shared_(&variable_, sizeof(Type_), name_);
  return variable_;
}

// Room for values that no constructor or destructor touches, as shared memory needs.
template <class Value_, int Count_> struct Slots_ {
  alignas(Value_) char bytes_[sizeof(Value_) * Count_];

  Value_& operator[](int index_) { return ((Value_*)bytes_)[index_]; }
};

}  // namespace jitcu_detail
