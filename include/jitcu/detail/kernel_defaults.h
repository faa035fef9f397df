// Evaluates the default values of a kernel's parameters as constants, for the dispatcher to pass.
// It comes before the sources, and only if a kernel has a default. See docs/abi.md.
#ifndef JITCU_DETAIL_KERNEL_DEFAULTS_H
#define JITCU_DETAIL_KERNEL_DEFAULTS_H

#ifndef __CUDACC_RTC__
#pragma GCC system_header  // the user's warning flags are not meant for this code
#endif

#include <jitcu/detail/arguments.h>
#include <jitcu/detail/describe.h>

namespace jitcu_detail {

struct Kernel_default_ {
  long long index_, constant_, integer_;
  double real_;
};
template <int Count_> struct Kernel_defaults_ {
  long long version_, size_;
  Kernel_default_ each_[Count_];
};

template <class Type_> constexpr Kernel_default_ as_default_(int index_, Type_ value_) {
  constexpr jitcu_type type_ = Param_<Type_>::type_();
  constexpr bool is_number_ =
      type_.form_ == JITCU_BY_VALUE && type_.category_ >= JITCU_BOOL && type_.category_ <= JITCU_CHAR;
  if constexpr (type_.form_ == JITCU_BY_POINTER) return {index_, value_ ? JITCU_UNAVAILABLE : JITCU_NOTHING, 0, 0};
  else if constexpr (!is_number_) return {index_, JITCU_UNAVAILABLE, 0, 0};
  else if constexpr (type_.category_ == JITCU_FLOAT) return {index_, JITCU_NUMBER, 0, value_};
  else return {index_, JITCU_NUMBER, static_cast<long long>(value_), 0};
}

template <class Text_, class Type_> constexpr Kernel_default_ evaluated_(int index_, long) {
  return {index_, JITCU_UNAVAILABLE, 0, 0};
}
template <class Text_, class Type_,
          long long = jitcu_detail::as_default_<Type_>(0, Text_::template jitcu_value<Type_>()).constant_>
constexpr Kernel_default_ evaluated_(int index_, int) {
  return jitcu_detail::as_default_<Type_>(index_, Text_::template jitcu_value<Type_>());
}

// The text of a default in a declaration that is compiled.
template <int Index_, int Arity_, class Text_> struct jitcu_kernel_text {
  static_assert(sizeof Text_::jitcu_text != 0);  // in an unnamed namespace, an unused member gives a warning
  template <class... Args_> static constexpr Kernel_default_ of_(void (*)(Args_...)) {
    using List_ = Types_list_<typename Count_up_<sizeof...(Args_)>::indices_, Args_...>;
    if constexpr (sizeof...(Args_) != Arity_) return {Index_, JITCU_UNAVAILABLE, 0, 0};
    else return jitcu_detail::evaluated_<Text_, Type_at_<Index_, List_>>(Index_, 0);
  }
};

// Says only that some declaration has a default there, so that an error can explain why it does not apply.
template <int Index_> struct jitcu_kernel_mark {
  template <class Kernel_> static constexpr Kernel_default_ of_(Kernel_) { return {Index_, JITCU_VARIES, 0, 0}; }
};

struct jitcu_typer {
  template <class... Args_> static auto jitcu_same(void (*)(Args_...)) -> void (*)(Args_...);
};
template <class Named_> auto kernel_type_(long) -> void (*)();  // it is missing or overloaded
template <class Named_> decltype(Named_::jitcu_type_of(jitcu_typer())) kernel_type_(int);

template <class Named_, class... Texts_> struct jitcu_kernel_defaults {
  using Table_ = Kernel_defaults_<sizeof...(Texts_)>;
  static constexpr Table_ jitcu_values() {
    return {1, sizeof(Table_), {Texts_::of_(decltype(jitcu_detail::kernel_type_<Named_>(0))())...}};
  }
};

}  // namespace jitcu_detail

#endif
