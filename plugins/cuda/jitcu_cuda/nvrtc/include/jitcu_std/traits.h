// The type traits that kernels use.
#pragma once

namespace std {

template <class T, T Value> struct integral_constant {
  using type = integral_constant;
  using value_type = T;
  static constexpr T value = Value;
  constexpr operator T() const noexcept { return Value; }
  constexpr T operator()() const noexcept { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> {
  using type = T;
};
template <bool If, class T = void> using enable_if_t = typename enable_if<If, T>::type;
template <bool, class Then, class> struct conditional {
  using type = Then;
};
template <class Then, class Else> struct conditional<false, Then, Else> {
  using type = Else;
};
template <bool If, class Then, class Else> using conditional_t = typename conditional<If, Then, Else>::type;

// clang-format off
#define JITCU_TRANSFORM_(name, ...)                             \
  template <class T> struct name { using type = __VA_ARGS__; }; \
  template <class T> using name##_t = typename name<T>::type;
#define JITCU_PREDICATE_(name, ...)                                \
  template <class T> struct name : bool_constant<__VA_ARGS__> {}; \
  template <class T> inline constexpr bool name##_v = name<T>::value;

JITCU_TRANSFORM_(remove_const, T)
template <class T> struct remove_const<const T> { using type = T; };
JITCU_TRANSFORM_(remove_volatile, T)
template <class T> struct remove_volatile<volatile T> { using type = T; };
JITCU_TRANSFORM_(remove_cv, remove_const_t<remove_volatile_t<T>>)
JITCU_TRANSFORM_(remove_reference, T)
template <class T> struct remove_reference<T&> { using type = T; };
template <class T> struct remove_reference<T&&> { using type = T; };
JITCU_TRANSFORM_(remove_cvref, remove_cv_t<remove_reference_t<T>>)
JITCU_TRANSFORM_(remove_pointer, T)
template <class T> struct remove_pointer<T*> { using type = T; };
template <class T> struct remove_pointer<T* const> { using type = T; };
template <class T> struct remove_pointer<T* volatile> { using type = T; };
template <class T> struct remove_pointer<T* __restrict__> { using type = T; };
JITCU_TRANSFORM_(add_const, const T)
JITCU_TRANSFORM_(add_pointer, remove_reference_t<T>*)
JITCU_TRANSFORM_(underlying_type, __underlying_type(T))
JITCU_TRANSFORM_(decay, remove_cv_t<T>)
template <class T> struct decay<T&> : decay<T> {};
template <class T> struct decay<T&&> : decay<T> {};
template <class T, size_t N> struct decay<T[N]> { using type = T*; };
template <class T> struct decay<T[]> { using type = T*; };
template <class Result, class... Args> struct decay<Result(Args...)> { using type = Result (*)(Args...); };

template <class, class> struct is_same : false_type {};
template <class T> struct is_same<T, T> : true_type {};
template <class A, class B> inline constexpr bool is_same_v = is_same<A, B>::value;
template <class T, class... Any> inline constexpr bool jitcu_is_any_ = (is_same_v<remove_cv_t<T>, Any> || ...);
template <class Base, class T> struct is_base_of : bool_constant<__is_base_of(Base, T)> {};
template <class Base, class T> inline constexpr bool is_base_of_v = is_base_of<Base, T>::value;
template <class From, class To> struct is_convertible : bool_constant<__is_convertible_to(From, To)> {};
template <class From, class To> inline constexpr bool is_convertible_v = is_convertible<From, To>::value;

JITCU_PREDICATE_(is_void, jitcu_is_any_<T, void>)
JITCU_PREDICATE_(is_floating_point, jitcu_is_any_<T, float, double, long double>)
JITCU_PREDICATE_(is_integral, jitcu_is_any_<T, bool, char, signed char, unsigned char, wchar_t, char16_t, char32_t, short,
                                            unsigned short, int, unsigned, long, unsigned long, long long, unsigned long long>)
JITCU_PREDICATE_(is_arithmetic, is_integral_v<T> || is_floating_point_v<T>)
JITCU_PREDICATE_(is_signed, (conditional_t<is_arithmetic_v<T>, T, unsigned>(-1) < conditional_t<is_arithmetic_v<T>, T, unsigned>(1)))
JITCU_PREDICATE_(is_unsigned, is_integral_v<T> && !is_signed_v<T>)
JITCU_PREDICATE_(is_const, !is_same_v<T, remove_const_t<T>>)
JITCU_PREDICATE_(is_reference, !is_same_v<T, remove_reference_t<T>>)
JITCU_PREDICATE_(is_pointer, !is_same_v<remove_cv_t<T>, remove_cv_t<remove_pointer_t<remove_cv_t<T>>>>)
JITCU_PREDICATE_(is_class, __is_class(T))
JITCU_PREDICATE_(is_empty, __is_empty(T))
JITCU_PREDICATE_(is_enum, __is_enum(T))
JITCU_PREDICATE_(is_standard_layout, __is_standard_layout(T))
JITCU_PREDICATE_(is_trivial, __is_trivial(T))
JITCU_PREDICATE_(is_trivially_copyable, __is_trivially_copyable(T))
#undef JITCU_TRANSFORM_
#undef JITCU_PREDICATE_

template <class T> struct make_signed;
template <class T> struct make_unsigned;
template <class T> using make_signed_t = typename make_signed<T>::type;
template <class T> using make_unsigned_t = typename make_unsigned<T>::type;
#define JITCU_SIGNS_(T)                                                \
  template <> struct make_signed<signed T> { using type = signed T; };       \
  template <> struct make_signed<unsigned T> { using type = signed T; };     \
  template <> struct make_unsigned<signed T> { using type = unsigned T; };   \
  template <> struct make_unsigned<unsigned T> { using type = unsigned T; };
JITCU_SIGNS_(char) JITCU_SIGNS_(short) JITCU_SIGNS_(int) JITCU_SIGNS_(long) JITCU_SIGNS_(long long)
#undef JITCU_SIGNS_
// clang-format on

}  // namespace std
