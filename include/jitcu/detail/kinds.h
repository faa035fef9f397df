// Type traits that go by a type's members, so that no library's header is needed.
#ifndef JITCU_DETAIL_KINDS_H
#define JITCU_DETAIL_KINDS_H

#include <jitcu/detail/types.h>

#include <jitcu/detail/hide_macros.h>

namespace jitcu_detail::helpers_ {

template <class First_, class Second_> constexpr bool is_same_ = false;
template <class Type_> constexpr bool is_same_<Type_, Type_> = true;

template <class Type_> constexpr const Type_* some_ = nullptr;

// name_<T> says whether the expression compiles with T as Type_.
#define JITCU_DETECT_(name_, ...)                                    \
  template <class Type_, class = void> constexpr bool name_ = false; \
  template <class Type_> constexpr bool name_<Type_, decltype(void((__VA_ARGS__)))> = true;

JITCU_DETECT_(has_y_, void(some_<Type_>->x), some_<Type_>->y)  // float2, __half2 and so on
JITCU_DETECT_(has_z_, some_<Type_>->z)
JITCU_DETECT_(has_w_, some_<Type_>->w)
JITCU_DETECT_(has_items_, void(some_<Type_>->size()), void(some_<typename Type_::value_type>), (*some_<Type_>)[0])
JITCU_DETECT_(has_float_, static_cast<float>(*some_<Type_>))

}  // namespace jitcu_detail::helpers_

#include <jitcu/detail/restore_macros.h>

#endif
