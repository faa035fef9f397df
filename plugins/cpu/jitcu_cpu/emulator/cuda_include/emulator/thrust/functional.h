// Thrust's tuples and function objects.
#pragma once

#include <functional>
#include <tuple>
#include <utility>

namespace thrust {

// clang-format off
using std::pair, std::make_pair, std::tuple, std::make_tuple, std::tie, std::get, std::tuple_element, std::tuple_size,
    std::swap, std::not_fn;
using std::plus, std::minus, std::multiplies, std::divides, std::modulus, std::negate, std::equal_to, std::not_equal_to,
    std::greater, std::less, std::greater_equal, std::less_equal, std::logical_and, std::logical_or, std::logical_not,
    std::bit_and, std::bit_or, std::bit_xor;
// clang-format on

template <class T_> constexpr T_ min(const T_& a_, const T_& b_) { return b_ < a_ ? b_ : a_; }
template <class T_> constexpr T_ max(const T_& a_, const T_& b_) { return a_ < b_ ? b_ : a_; }

// The specialisation for void takes any types.
#define JITCU_FUNCTION_(name_, parameters_, result_)                                                            \
  template <class T_ = void> struct name_ {                                                                     \
    constexpr T_ operator()(parameters_(T_, T_)) const { return result_; }                                      \
  };                                                                                                            \
  template <> struct name_<void> {                                                                              \
    template <class A_, class B_ = A_> constexpr auto operator()(parameters_(A_, B_)) const { return result_; } \
  };
#define JITCU_ONE_(A_, B_) const A_& a_
#define JITCU_TWO_(A_, B_) const A_ &a_, const B_ &b_
JITCU_FUNCTION_(minimum, JITCU_TWO_, b_ < a_ ? b_ : a_)
JITCU_FUNCTION_(maximum, JITCU_TWO_, a_ < b_ ? b_ : a_)
JITCU_FUNCTION_(identity, JITCU_ONE_, a_)
JITCU_FUNCTION_(square, JITCU_ONE_, (a_ * a_))
#undef JITCU_FUNCTION_
#undef JITCU_ONE_
#undef JITCU_TWO_

template <class Argument_, class Result_> struct unary_function {
  using argument_type = Argument_;
  using result_type = Result_;
};
template <class First_, class Second_, class Result_> struct binary_function {
  using first_argument_type = First_;
  using second_argument_type = Second_;
  using result_type = Result_;
};

template <class Function_> struct zip_function {
  mutable Function_ function_;
  zip_function(Function_ given_) : function_(given_) {}
  template <class Tuple_> decltype(auto) operator()(Tuple_&& arguments_) const {
    return std::apply(function_, static_cast<Tuple_&&>(arguments_));
  }
};
template <class Function_> zip_function<Function_> make_zip_function(Function_ function_) { return function_; }

}  // namespace thrust
