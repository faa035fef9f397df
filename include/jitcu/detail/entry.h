// The entry code of host functions: describes a function's types to the dispatcher, unpacks its
// arguments and catches its exceptions. It comes before the user's source, out of reach of that
// source's macros and pragmas. So it includes no library's header, and its global names start with
// jitcu. So do all names that the macros at its end use, since those expand after the source.
#ifndef JITCU_DETAIL_ENTRY_H
#define JITCU_DETAIL_ENTRY_H

#pragma GCC system_header  // the user's warning flags are not meant for this code

#include <jitcu/detail/holders.h>

#if !defined(__cpp_exceptions) && !defined(__EXCEPTIONS)
#error "jitcu needs C++ exceptions to report a failed call. Remove -fno-exceptions from the flags."
#endif

#ifndef JITCU_STREAM_TYPE  // the backend sets it
#define JITCU_STREAM_TYPE void*
#endif

using jitcu_stream_ = JITCU_STREAM_TYPE;

namespace jitcu_detail {

// A SIMD vector, or a struct around one, is passed in a register only if the function's target has one
// that wide. A pragma or an attribute can widen that target beyond the flags'.
#if defined(__AVX512F__) || !defined(__x86_64__)
enum : unsigned { widest_vector_ = ~0u };
#elif defined(__AVX__)
enum : unsigned { widest_vector_ = 32 };
#else
enum : unsigned { widest_vector_ = 16 };
#endif
constexpr bool may_be_wide_(jitcu_type type_) {
  return type_.form_ == JITCU_BY_VALUE && type_.size_ > widest_vector_ && (type_.size_ == 32 || type_.size_ == 64);
}

// g++ can give the caller the function's own target. Before release 23, clang goes by the flags alone.
// With any other compiler, what is aligned as such a vector is refused.
#if __GNUC__ >= 9 && !defined(__clang__)
#define JITCU_COPIES_TARGET_
#endif
template <class Type_> struct Unless_wide_ {
  static constexpr jitcu_type type_() {
    jitcu_type found_ = Given_<Type_>::type_();
#if !defined(JITCU_COPIES_TARGET_) && !(defined(__clang__) && __clang_major__ < 23)
    if (may_be_wide_(found_) && (found_.align_ == found_.size_ || !(__is_class(Type_) || __is_union(Type_))))
      found_.category_ = JITCU_OBJECT;
#endif
    return found_;
  }
};

template <class, class Result_, class Stream_, class... Args_> struct Entry_;
template <int... Index_, class Result_, class Stream_, class... Args_>
struct Entry_<Indices_<Index_...>, Result_, Stream_, Args_...> {
  static constexpr int state_ = JITCU_FOUND, arity_ = sizeof...(Args_);
  static constexpr jitcu_type types_[] = {Returned_<Result_>::type_(), Unless_wide_<Args_>::type_()...};
  static constexpr bool has_holders_ = ((Given_<Args_>::type_().form_ >= JITCU_IN_OPTIONAL) || ...);

  static constexpr jitcu_type returned_ = Returned_<Result_>::type_();
  static constexpr bool is_callable_ = returned_.form_ == JITCU_BY_VALUE && passable_(returned_) &&
                                       returned_.size_ <= sizeof(jitcu_call::result_) &&
                                       (passable_(Unless_wide_<Args_>::type_()) && ...);

#define JITCU_INVOKE_                                         \
  reinterpret_cast<Result_ (*)(Stream_, Args_...)>(address_)( \
      static_cast<Stream_>(call_->stream_),                   \
      static_cast<Args_>(*static_cast<typename Given_<Args_>::stored_*>(call_->args_[Index_]))...)
#define JITCU_KEEP_RESULT_(...)                                                      \
  if constexpr (!is_callable_) {                                                     \
  } else if constexpr (Returned_<Result_>::is_arrays_) {                             \
    Returned_<Result_>::give_(__VA_ARGS__);                                          \
  } else if constexpr (returned_.size_ == 0) {                                       \
    __VA_ARGS__;                                                                     \
  } else {                                                                           \
    const Result_ result_ = __VA_ARGS__;                                             \
    __builtin_memcpy(&call_->result_, __builtin_addressof(result_), sizeof result_); \
  }

  static void thunk_([[maybe_unused]] jitcu_address address_, [[maybe_unused]] jitcu_call* call_) {
    JITCU_KEEP_RESULT_(JITCU_INVOKE_)
  }

#ifdef JITCU_COPIES_TARGET_
  // invoke_ returns what the function does, since it also gets attributes such as `pure`.
  template <auto Function_> struct Retargeted_ {
    __attribute__((__copy__(Function_), __noipa__)) static Result_ invoke_(jitcu_address address_, jitcu_call* call_) {
      return JITCU_INVOKE_;
    }
    static void thunk_([[maybe_unused]] jitcu_address address_, [[maybe_unused]] jitcu_call* call_) {
      JITCU_KEEP_RESULT_(invoke_(address_, call_))
    }
  };
#endif

  template <auto Function_> static constexpr jitcu_thunk thunk_for_() {
#ifdef JITCU_COPIES_TARGET_
    if constexpr (is_callable_ && (may_be_wide_(Given_<Args_>::type_()) || ...)) return &Retargeted_<Function_>::thunk_;
    else
#endif
      return &thunk_;
  }
};

template <class Result_, class Stream_, class... Args_>
Entry_<typename Count_up_<sizeof...(Args_)>::indices_, Result_, Stream_, Args_...> entry_of_(Result_ (*)(Stream_,
                                                                                                         Args_...));

// What a probe finds is a type, whose members make one jitcu_function.
template <auto Address_> struct jitcu_found : decltype(jitcu_detail::entry_of_(Address_)) {
  static constexpr auto address_ = Address_;
  static constexpr jitcu_thunk thunk_ = decltype(jitcu_detail::entry_of_(Address_))::template thunk_for_<Address_>();
};
template <int State_> struct Missing_ {
  static constexpr int state_ = State_, arity_ = 0;
  static constexpr bool has_holders_ = false;
  static constexpr const jitcu_type* types_ = nullptr;
  static constexpr jitcu_thunk thunk_ = nullptr;
  static constexpr jitcu_address address_ = nullptr;
};
using jitcu_unresolved = Missing_<JITCU_UNRESOLVED>;

// A function that is called by its spec alone. Each code of a spec has its type below.
template <class... Args_> using jitcu_by_spec = jitcu_found<static_cast<void (*)(void*, Args_...)>(nullptr)>;
struct AnyTensor_;
template <> struct Kind_<AnyTensor_> : Facts_<JITCU_TENSOR> {};
using jitcu_t = AnyTensor_*;
using jitcu_i8 = __INT8_TYPE__;
using jitcu_i16 = __INT16_TYPE__;
using jitcu_i32 = __INT32_TYPE__;
using jitcu_i64 = __INT64_TYPE__;
using jitcu_u8 = __UINT8_TYPE__;
using jitcu_u16 = __UINT16_TYPE__;
using jitcu_u32 = __UINT32_TYPE__;
using jitcu_u64 = __UINT64_TYPE__;
using jitcu_f32 = float;
using jitcu_f64 = double;
using jitcu_b = bool;
using jitcu_s = const char*;

struct Other_ {};
template <class Stream_> struct Untyped_ {
  using stream_ = void*;
};
template <> struct Untyped_<void*> {
  using stream_ = Other_;
};

struct jitcu_picker {
  // Deduction picks the one overload whose first parameter is the stream.
  template <class Result_, class... Args_>
  static constexpr auto jitcu_with_stream(Result_ (*address_)(jitcu_stream_, Args_...)) {
    return address_;
  }
  template <class Result_, class... Args_>
  static constexpr auto jitcu_with_stream(Result_ (*address_)(Untyped_<jitcu_stream_>::stream_, Args_...)) {
    return address_;
  }
  template <class Result_, class... Args_> static Missing_<JITCU_NO_STREAM> jitcu_why_not(Result_ (*)(Args_...));
  static jitcu_unresolved jitcu_why_not(Absent_ (*)(Absent_));
};

// Given a jitcu_first, overload resolution prefers the probe that takes one.
struct jitcu_second {};
struct jitcu_first : jitcu_second {};

using jitcu_void = void;
template <class Result_, class... Args_> using jitcu_pointer = Result_ (*)(Args_...);

// The backend supplies Guard_. Its enter_ runs before the function, and leave_ after it even if it threw.
struct jitcu_no_guard {
  bool enter_(jitcu_call*) { return true; }
  void leave_(jitcu_call*) {}
};

// Fails a call with an exception's message. blame.h replaces this by one that can name an argument.
template <class Table_, class = void> struct Reporter_ {
  static void fail_(jitcu_thunk, jitcu_call* call_, const char* text_) { call_->fail_(call_, "%s", text_); }
};

template <jitcu_thunk> struct Constant_ {};

// Exception_ is std::exception, whose header must not come before the source.
template <class Guard_, class Exception_, class... Probed_> struct Table_ {
#ifdef JITCU_COPIES_TARGET_
  // Declares each invoke_ now, while the unit has set the source's target pragmas aside.
  static_assert(((void(Constant_<Probed_::thunk_>()), true) && ...));
#endif
  static inline const jitcu_function functions_[sizeof...(Probed_)] = {
      {Probed_::state_, Probed_::arity_, Probed_::types_, Probed_::thunk_,
       reinterpret_cast<jitcu_address>(Probed_::address_)}...};

  static void run_(jitcu_thunk thunk_, jitcu_address address_, jitcu_call* call_) {
    Guard_ guard_;
    if (!guard_.enter_(call_)) return;
    try {
      thunk_(address_, call_);
    } catch (const Exception_& error_) {
      Reporter_<Table_>::fail_(thunk_, call_, error_.what());
    } catch (const char* text_) {
      call_->fail_(call_, "%s", text_);
    } catch (...) {
      call_->fail_(call_, "threw a C++ exception that does not derive from std::exception");
    }
    guard_.leave_(call_);
  }

  // A dispatcher that knows only version 1 can still use a table that needs no more.
  static constexpr int version_ = (Probed_::has_holders_ || ...) ? JITCU_ARGUMENTS_VERSION : JITCU_ABI_VERSION;
  static constexpr jitcu_table value_() { return {version_, sizeof...(Probed_), functions_, run_}; }
};

template <class... Parts_> constexpr jitcu_table jitcu_make_table() { return Table_<Parts_...>::value_(); }

}  // namespace jitcu_detail

// These only declare functions, so a pragma that the source left on has no code to change.
// JITCU_PROBED_ is the type that the best of a probe's overloads returns.
#define JITCU_PROBED_(index_) \
  decltype(::jitcu_detail::jitcu_probe_##index_(::jitcu_detail::jitcu_picker{}, ::jitcu_detail::jitcu_first{}))

#define JITCU_NO_PROBE_(index_)                                                       \
  namespace jitcu_detail {                                                            \
  template <class jitcu_pick> jitcu_unresolved jitcu_probe_##index_(jitcu_pick, ...); \
  }

// Probes a name, which may be overloaded.
#define JITCU_PROBE_(index_, name_)                                                                 \
  JITCU_NO_PROBE_(index_)                                                                           \
  namespace jitcu_detail {                                                                          \
  template <class jitcu_pick>                                                                       \
  jitcu_found<jitcu_pick::jitcu_with_stream(&name_)> jitcu_probe_##index_(jitcu_pick, jitcu_first); \
  template <class jitcu_pick>                                                                       \
  decltype(jitcu_pick::jitcu_why_not(&name_)) jitcu_probe_##index_(jitcu_pick, jitcu_second);       \
  }

// Probes the overload of name_ that has the parameters of the function like_.
#define JITCU_PROBE_LIKE_(index_, name_, like_)                                                               \
  namespace jitcu_detail {                                                                                    \
  template <class jitcu_pick, class... jitcu_args,                                                            \
            class jitcu_result = decltype((name_)(jitcu_some<jitcu_args>()...))>                              \
  jitcu_found<jitcu_pick::jitcu_with_stream(static_cast<jitcu_pointer<jitcu_result, jitcu_args...>>(&name_))> \
      jitcu_overload_##index_(jitcu_pick, jitcu_void (*)(jitcu_args...));                                     \
  template <class jitcu_pick>                                                                                 \
  decltype(jitcu_overload_##index_(jitcu_pick{}, &like_)) jitcu_probe_##index_(jitcu_pick, jitcu_first);      \
  }

#define JITCU_TABLE_(unit_, ...)                                                                \
  extern "C" __attribute__((__visibility__("default"))) const jitcu_table jitcu_table_##unit_ = \
      ::jitcu_detail::jitcu_make_table<__VA_ARGS__>();

#endif
