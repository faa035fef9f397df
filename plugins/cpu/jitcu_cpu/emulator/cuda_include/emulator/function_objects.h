// std::plus and its kin, without the rest of <functional>, which is slow to parse.
#pragma once
#include <emulator/cuda_std.h>
#include <type_traits>
#include <utility>
#ifdef __GLIBCXX__
#include <bits/stl_function.h>
#else
#include <functional>
#endif

namespace cuda {

#if __cplusplus < 202002L  // CUDA has it in C++17 too
namespace std {
struct identity {
  template <class Value_> constexpr Value_&& operator()(Value_&& value_) const noexcept { return (Value_&&)value_; }
  using is_transparent = void;
};
}  // namespace std
#endif

#define JITCU_CHOICE_(name_, result_)                                                         \
  template <class Value_ = void> struct name_ {                                               \
    constexpr Value_ operator()(const Value_& a_, const Value_& b_) const { return result_; } \
  };                                                                                          \
  template <> struct name_<void> {                                                            \
    template <class A_, class B_>                                                             \
    constexpr ::std::common_type_t<A_, B_> operator()(const A_& a_, const B_& b_) const {     \
      return result_;                                                                         \
    }                                                                                         \
  };
JITCU_CHOICE_(minimum, a_ < b_ ? a_ : b_)
JITCU_CHOICE_(maximum, a_ < b_ ? b_ : a_)

}  // namespace cuda
