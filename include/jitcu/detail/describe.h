// Describes a C++ type as a jitcu_type. It comes before the user's source, so it includes no
// library's header and declares only names that start with jitcu. ops.h adds the types of jc.
#ifndef JITCU_DETAIL_DESCRIBE_H
#define JITCU_DETAIL_DESCRIBE_H

#ifndef __CUDACC_RTC__
#pragma GCC system_header  // the user's warning flags are not meant for this code
#endif

#include <jitcu/detail/abi.h>

namespace jitcu_detail {

template <class Type_> constexpr const char* spell_() { return __PRETTY_FUNCTION__; }

template <int... Index_> struct Indices_ {};
template <int Count_, int... Index_> struct Count_up_ : Count_up_<Count_ - 1, Count_ - 1, Index_...> {};
template <int... Index_> struct Count_up_<0, Index_...> {
  using indices_ = Indices_<Index_...>;
};

// Type_at_<I, List>: one of the types in a Types_list_.
template <int Index_, class Type_> struct Numbered_ {
  using same_ = Type_;
};
template <int Index_, class Type_> Numbered_<Index_, Type_> numbered_(const Numbered_<Index_, Type_>*);
template <class, class...> struct Types_list_;
template <int... Index_, class... Args_>
struct Types_list_<Indices_<Index_...>, Args_...> : Numbered_<Index_, Args_>... {};
template <int Index_, class List_>
using Type_at_ = typename decltype(jitcu_detail::numbered_<Index_>(static_cast<List_*>(nullptr)))::same_;

// Kind_<T>: the category, size and alignment of an unqualified type.
template <int Category_, unsigned Size_ = 0, unsigned Align_ = 1> struct Facts_ {
  // Enumerators, since NVRTC would give static members a place in device memory.
  enum : int { category_ = Category_ };
  enum : unsigned { size_ = Size_, align_ = Align_ };
};
template <class Type_, class = void> struct Kind_ : Facts_<JITCU_OPAQUE> {};
template <class Type_, bool = __is_enum(Type_)>
struct Complete_ : Facts_<__is_trivially_copyable(Type_) ? JITCU_PLAIN : JITCU_OBJECT, sizeof(Type_), alignof(Type_)> {
};
template <class Type_> struct Complete_<Type_, true> : Kind_<__underlying_type(Type_)> {};
template <class Type_> struct Kind_<Type_, decltype(void(sizeof(Type_[1])))> : Complete_<Type_> {};

#define JITCU_KIND_(type_, category_) \
  template <> struct Kind_<type_> : Facts_<category_, sizeof(type_), alignof(type_)> {};
#define JITCU_INTEGER_(type_) JITCU_KIND_(signed type_, JITCU_SIGNED) JITCU_KIND_(unsigned type_, JITCU_UNSIGNED)
JITCU_INTEGER_(char)
JITCU_INTEGER_(short)
JITCU_INTEGER_(int)
JITCU_INTEGER_(long)
JITCU_INTEGER_(long long)
JITCU_KIND_(char, JITCU_CHAR)
JITCU_KIND_(bool, JITCU_BOOL)
JITCU_KIND_(float, JITCU_FLOAT)
JITCU_KIND_(double, JITCU_FLOAT)
template <> struct Kind_<void> : Facts_<JITCU_VOID> {};

// Element_<T>: strips the qualifiers of what a parameter refers to.
template <class Type_, class Known_ = Kind_<Type_>> struct Described_ {
  static constexpr jitcu_type as_(int form_, int rank_, int const_) {
    return {spell_<Type_>(), Known_::size_, Known_::align_, Known_::category_, const_, form_, rank_};
  }
};
template <class Type_> struct Element_ : Described_<Type_> {
  enum : int { const_ = 0 };
};
template <class Type_>
struct Element_<Type_*> : Described_<Type_*, Facts_<JITCU_POINTER, sizeof(void*), alignof(void*)>> {
  enum : int { const_ = 0 };
};
template <class Type_> struct Element_<const Type_> : Element_<Type_> {
  enum : int { const_ = 1 };
};
template <class Type_> struct Element_<volatile Type_> : Element_<Type_> {};
template <class Type_> struct Element_<const volatile Type_> : Element_<const Type_> {};

// As a number, a char has the range that the platform or -funsigned-char gives it.
template <bool Signed_> struct PlainChar_ {
  using same_ = char;
};
template <> struct PlainChar_<false> {
  using same_ = unsigned char;
};

// Converts to numbers of one category and size, and to nothing else.
template <bool> struct Only_if_ {};
template <> struct Only_if_<true> {
  using same_ = void;
};
template <int Category_, unsigned Size_> struct Number_ {
  template <class Type_, class = typename Only_if_<int(Kind_<Type_>::category_) ==
                                                   Category_&& unsigned(Kind_<Type_>::size_) == Size_>::same_>
  operator Type_() const;
};
// These are no variadic templates, since nvcc fails to expand a pack between such braces.
template <class Type_, class First_, class = decltype(Type_{First_()})> constexpr bool starts_with_(int) {
  return true;
}
template <class, class> constexpr bool starts_with_(long) { return false; }
template <class Type_, class Each_, class = decltype(Type_{Each_(), Each_()})> constexpr bool starts_with_two_(int) {
  return true;
}
template <class, class> constexpr bool starts_with_two_(long) { return false; }

// 256 * count + category, for a struct that is just one number or two floats. 0 if that is not certain.
template <class Type_> constexpr int numbers_in_() {
  constexpr unsigned size_ = Kind_<Type_>::size_;
  if constexpr (int(Kind_<Type_>::category_) == JITCU_PLAIN && size_ <= 16) {
    // A constructor could store anything, and so could a member that is made from any type.
    if constexpr (__is_aggregate(Type_)) {
      if constexpr (starts_with_<Type_, Number_<JITCU_VOID, 1>>(0)) return 0;
      else if constexpr (starts_with_<Type_, Number_<JITCU_FLOAT, size_>>(0)) return 256 + JITCU_FLOAT;
      else if constexpr (starts_with_<Type_, Number_<JITCU_SIGNED, size_>>(0)) return 256 + JITCU_SIGNED;
      else if constexpr (starts_with_<Type_, Number_<JITCU_UNSIGNED, size_>>(0)) return 256 + JITCU_UNSIGNED;
      else if constexpr (starts_with_<Type_, Number_<JITCU_BOOL, size_>>(0)) return 256 + JITCU_BOOL;
      else if constexpr (starts_with_two_<Type_, Number_<JITCU_FLOAT, size_ / 2>>(0)) return 512 + JITCU_FLOAT;
    }
  }
  return 0;
}
template <class Type_> struct Numbers_in_ {
  enum : int { value_ = numbers_in_<Type_>() };
};
template <class Type_> struct Numbers_in_<const Type_> : Numbers_in_<Type_> {};

template <class Type_, class Stored_, int Form_, int Rank_ = 0> struct Passed_ {
  using stored_ = Stored_;  // what args_[i] points at
  static constexpr jitcu_type type_() { return Element_<Type_>::as_(Form_, Rank_, Element_<Type_>::const_); }
};
template <class Type_> struct Param_ : Passed_<Type_, Type_, JITCU_BY_VALUE, Numbers_in_<Type_>::value_> {};
template <class Type_> struct Param_<Type_*> : Passed_<Type_, Type_*, JITCU_BY_POINTER> {};
template <class Type_> struct Param_<Type_&> : Passed_<Type_, Type_, JITCU_BY_REFERENCE, Numbers_in_<Type_>::value_> {};
template <class Type_> struct Param_<Type_&&> : Param_<Type_&> {};
template <> struct Param_<char> : Passed_<PlainChar_<(char(-1) < 0)>::same_, char, JITCU_BY_VALUE> {};
template <> struct Param_<const char&> : Passed_<const PlainChar_<(char(-1) < 0)>::same_, char, JITCU_BY_REFERENCE> {};

// What a parameter means to a host function, where that is not what it means to a kernel.
template <class Type_> struct Host_param_ : Param_<Type_> {};

// What a host function returns. alloc.h adds the arrays, which have a give_ that hands them over.
template <class Type_, class = void> struct Returned_ : Param_<Type_> {
  enum : bool { is_arrays_ = false };
};

// The parameter of the stand-in function to which a name resolves if the source does not declare it.
struct Absent_ {};
using jitcu_absent = Absent_;

}  // namespace jitcu_detail

// Declares that stand-in. Lookup prefers the source's own function, since this one is only made
// visible. It returns a value, which sets it apart from a kernel in an unnamed namespace.
#define JITCU_STAND_IN_(index_, name_)                             \
  namespace jitcu_absent_##index_ {                                \
    jitcu_detail::jitcu_absent(name_)(jitcu_detail::jitcu_absent); \
  }                                                                \
  using namespace jitcu_absent_##index_;

#endif
