// The entry code of load_kernels on the CPU: describes each kernel, and runs its threads. It comes
// before the sources. Its macros expand after them, and so use only names that start with jitcu.
#pragma once

#include <emulator/module.h>
#include <jitcu/detail/describe.h>

#define JITCU_EXPORT_ extern "C" __attribute__((__visibility__("default"), JITCU_KEPT_))

namespace jitcu_detail {

template <class Type_> struct Argument_ : Param_<Type_> {};
template <class Type_> struct Argument_<Type_&> : Passed_<Type_, Type_, JITCU_BY_REFERENCE> {};

template <auto Function_, class Indices_, class... Args_> struct Runner_;
template <auto Function_, int... Index_, class... Args_> struct Runner_<Function_, Indices_<Index_...>, Args_...> {
  static constexpr jitcu_type types_[] = {Argument_<Args_>::type_()..., {}};

#define JITCU_ARGUMENT_ *static_cast<Args_*>(args_[Index_])
  static void thread_(void** args_) { in_loop_ = false, Function_(JITCU_ARGUMENT_...); }
  __attribute__((flatten)) static void loop_(void** args_, const Place_* first_, unsigned blocks_) {
    run_blocks_<Function_, Args_...>(first_, blocks_, JITCU_ARGUMENT_...);
  }
#ifdef __x86_64__
  __attribute__((flatten, target("avx2,fma"))) static void wide_loop_(void** args_, const Place_* first_,
                                                                      unsigned blocks_) {
    run_blocks_<Function_, Args_...>(first_, blocks_, JITCU_ARGUMENT_...);
  }
#endif

  static constexpr Kernel_ kernel_() {
    Kernel_ described_ = {sizeof...(Args_), types_, [](void**) {}, nullptr, nullptr};
    // A kernel that Python cannot call is still described, so that the error can say why.
    if constexpr (((types_[Index_].form_ != JITCU_BY_REFERENCE &&
                    (types_[Index_].form_ != JITCU_BY_VALUE || types_[Index_].category_ != JITCU_OBJECT)) &&
                   ...)) {
      described_.thread_ = thread_;
#if JITCU_HAS_LOOPS_
      if constexpr (!::jitcu_lockstep_) described_.loop_ = loop_;
#ifdef __x86_64__
      if constexpr (!::jitcu_lockstep_ && ::jitcu_has_plain_kernel_) described_.wide_loop_ = wide_loop_;
#endif
#endif
    }
    return described_;
  }
};

template <auto Function_, class... Args_> constexpr Kernel_ jitcu_describe(void (*)(Args_...)) {
  return Runner_<Function_, typename Count_up_<sizeof...(Args_)>::indices_, Args_...>::kernel_();
}

using jitcu_kernel = Kernel_;

struct jitcu_finder {
  template <class... Args_> static constexpr auto jitcu_single(void (*address_)(Args_...)) { return address_; }
};

}  // namespace jitcu_detail

JITCU_EXPORT_ const ::jitcu_detail::Module_ jitcu_emulated_module = ::jitcu_detail::module_;
JITCU_EXPORT_ const char* const jitcu_emulated_variables = jitcu_variables_;

#define JITCU_KERNEL_(index_, ...)                                           \
  static constexpr auto jitcu_address_##index_ = __VA_ARGS__;                \
  JITCU_EXPORT_ const ::jitcu_detail::jitcu_kernel jitcu_emulated_##index_ = \
      ::jitcu_detail::jitcu_describe<jitcu_address_##index_>(jitcu_address_##index_);

#define JITCU_DEFAULTS_(index_, ...) JITCU_EXPORT_ constexpr auto jitcu_defaults_##index_ = __VA_ARGS__;

// Like JITCU_KERNEL_, but exports an empty Kernel_ if the name is not that of exactly one function.
#define JITCU_KERNEL_IF_ANY_(index_, name_)                                                           \
  template <class jitcu_find, auto jitcu_one = jitcu_find::jitcu_single(&name_)>                      \
  constexpr auto jitcu_find_##index_(decltype(0)) {                                                   \
    return ::jitcu_detail::jitcu_describe<jitcu_one>(jitcu_one);                                      \
  }                                                                                                   \
  template <class> constexpr auto jitcu_find_##index_(...) { return ::jitcu_detail::jitcu_kernel{}; } \
  JITCU_EXPORT_ const ::jitcu_detail::jitcu_kernel jitcu_emulated_##index_ =                          \
      jitcu_find_##index_<::jitcu_detail::jitcu_finder>(0);
