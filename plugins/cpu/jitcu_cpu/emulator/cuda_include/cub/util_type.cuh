// CUB's small types and traits.
#pragma once
#include <cub/version.cuh>
#include <cuda/std/limits>
#include <cuda_bf16.h>  // as CUB's does
#include <emulator/collectives.h>
#include <emulator/function_objects.h>
#include <float.h>
#include <limits.h>

#define CUB_MAX(a_, b_) ((b_) > (a_) ? (b_) : (a_))
#define CUB_MIN(a_, b_) ((b_) < (a_) ? (b_) : (a_))
#define CUB_QUOTIENT_FLOOR(a_, b_) ((a_) / (b_))
#define CUB_QUOTIENT_CEILING(a_, b_) (((a_) + (b_) - 1) / (b_))
#define CUB_ROUND_UP_NEAREST(a_, b_) (CUB_QUOTIENT_CEILING(a_, b_) * (b_))
#define CUB_ROUND_DOWN_NEAREST(a_, b_) ((a_) / (b_) * (b_))
#define CUB_WARP_THREADS(...) 32
#define CUB_PTX_WARP_THREADS 32
#define CUB_PTX_LOG_WARP_THREADS 5

namespace cub {

struct NullType {
  using value_type = NullType;
  NullType() = default;
  template <class Value_> explicit NullType(const Value_&) {}
  template <class Value_> NullType& operator=(const Value_&) { return *this; }
  friend bool operator==(NullType, NullType) { return true; }
  friend bool operator!=(NullType, NullType) { return false; }
};

template <int Value_> struct Int2Type {
  enum { VALUE = Value_ };
};
template <int Value_> struct Log2 {
  enum { VALUE = Value_ > 1 ? 32 - __builtin_clz(Value_ - 1) : 0 };  // rounded up
};
template <int Value_> struct PowerOfTwo {
  enum { VALUE = !(Value_ & (Value_ - 1)) };
};

template <class Type_> struct Uninitialized {
  jitcu_detail::Slots_<Type_, 1> slot_;
  Type_& Alias() { return slot_[0]; }
};

template <class Key_, class Value_> struct KeyValuePair {
  using Key = Key_;
  using Value = Value_;
  Key key;
  Value value;

  KeyValuePair() = default;
  KeyValuePair(const Key& key_, const Value& value_) : key(key_), value(value_) {}
  bool operator!=(const KeyValuePair& other_) const { return value != other_.value || key != other_.key; }
};

template <class Value_> struct DoubleBuffer {
  Value_* d_buffers[2] = {};
  int selector = 0;

  DoubleBuffer() = default;
  DoubleBuffer(Value_* current_, Value_* alternate_) : d_buffers{current_, alternate_} {}
  Value_* Current() { return d_buffers[selector]; }
  Value_* Alternate() { return d_buffers[selector ^ 1]; }
};

template <class Value_> struct FpLimits {
  static Value_ Max() { return ::cuda::std::numeric_limits<Value_>::max(); }
  static Value_ Lowest() { return ::cuda::std::numeric_limits<Value_>::lowest(); }
};
template <class Value_> struct NumericTraits : FpLimits<Value_> {};
template <class Value_> struct Traits : NumericTraits<Value_> {};

template <class A_, class B_> constexpr A_ DivideAndRoundUp(A_ a_, B_ b_) { return a_ / b_ + (a_ % b_ != 0); }

}  // namespace cub

// The constructors of a block's collective, which has declared its TempStorage.
#define JITCU_BLOCK_COLLECTIVE_(name_)                                                                    \
  name_() : storage_(jitcu_detail::shared_variable_<TempStorage>("cub::" #name_ "'s private storage")) {} \
  name_(TempStorage& given_) : storage_(given_) {}
