// CUB's function objects, with those that CUDA 13 dropped.
#pragma once
#include <cub/util_type.cuh>

namespace cub {

using Sum = ::std::plus<>;
using Difference = ::std::minus<>;
using Division = ::std::divides<>;
using Equality = ::std::equal_to<>;
using Inequality = ::std::not_equal_to<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;

// Of two equal values, the one with the lower key wins.
#define JITCU_ARG_CHOICE_(name_, sign_)                                                      \
  struct name_ {                                                                             \
    template <class Key_, class Value_>                                                      \
    KeyValuePair<Key_, Value_> operator()(const KeyValuePair<Key_, Value_>& a_,              \
                                          const KeyValuePair<Key_, Value_>& b_) const {      \
      return b_.value sign_ a_.value || (b_.value == a_.value && b_.key < a_.key) ? b_ : a_; \
    }                                                                                        \
  };
JITCU_ARG_CHOICE_(ArgMax, >)
JITCU_ARG_CHOICE_(ArgMin, <)

template <class To_> struct CastOp {
  template <class From_> To_ operator()(From_&& value_) const { return (To_)value_; }
};

#define JITCU_WRAPPER_(name_, result_)                                                            \
  template <class Op_> struct name_ {                                                             \
    Op_ op;                                                                                       \
    name_() = default;                                                                            \
    name_(Op_ op_) : op(op_) {}                                                                   \
    template <class A_, class B_> auto operator()(const A_& a_, const B_& b_) { return result_; } \
  };
JITCU_WRAPPER_(InequalityWrapper, !op(a_, b_))
JITCU_WRAPPER_(SwizzleScanOp, op(b_, a_))
JITCU_WRAPPER_(ReduceByKeyOp, a_.key == b_.key ? A_(b_.key, op(a_.value, b_.value)) : b_)
JITCU_WRAPPER_(ReduceBySegmentOp, A_(a_.key + b_.key, b_.key ? b_.value : op(a_.value, b_.value)))

}  // namespace cub
