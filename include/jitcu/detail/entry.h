// The entry stub: describes a function's types to the dispatcher, unpacks its arguments and
// catches its exceptions. Compiled after the user's source, whose macros must not reach it.
#ifndef JITCU_DETAIL_ENTRY_H
#define JITCU_DETAIL_ENTRY_H

#include <jitcu/detail/describe.h>
#include <jitcu/detail/error.h>

using jitcu_stream_ = JITCU_STREAM_TYPE;

namespace jitcu_detail {

// A function that Python cannot call is still described, so that the error can say why.
constexpr bool passable_(jitcu_type type_) {
  return type_.form_ != JITCU_BY_VALUE || (type_.category_ != JITCU_OBJECT && type_.category_ != JITCU_OPAQUE);
}

// To a host function a pointer to a View is an optional array. To a kernel it is a table of them.
template <class Type_> struct Host_param_ : Param_<Type_> {};
template <class Type_, int Rank_>
struct Host_param_<jc::View<Type_, Rank_>*> : Passed_<Type_, void*, JITCU_BY_VIEW_POINTER, Rank_> {};
template <class Type_, int Rank_>
struct Host_param_<const jc::View<Type_, Rank_>*> : Passed_<Type_, void*, JITCU_BY_CONST_VIEW_POINTER, Rank_> {};

template <int... Index_> struct Indices_ {};
template <int Count_, int... Index_> struct Count_up_ : Count_up_<Count_ - 1, Count_ - 1, Index_...> {};
template <int... Index_> struct Count_up_<0, Index_...> {
  using indices_ = Indices_<Index_...>;
};

template <class, class Result_, class Stream_, class... Args_> struct Entry_;
template <int... Index_, class Result_, class Stream_, class... Args_>
struct Entry_<Indices_<Index_...>, Result_, Stream_, Args_...> {
  static constexpr jitcu_type types_[] = {Param_<Result_>::type_(), Host_param_<Args_>::type_()...};

  static void thunk_([[maybe_unused]] jitcu_address address_, [[maybe_unused]] jitcu_call* call_) {
    constexpr jitcu_type returned_ = Param_<Result_>::type_();
    if constexpr (returned_.form_ == JITCU_BY_VALUE && passable_(returned_) &&
                  returned_.size_ <= sizeof call_->result_ && (passable_(Param_<Args_>::type_()) && ...)) {
#define JITCU_INVOKE_                                         \
  reinterpret_cast<Result_ (*)(Stream_, Args_...)>(address_)( \
      static_cast<Stream_>(call_->stream_),                   \
      static_cast<Args_>(*static_cast<typename Param_<Args_>::stored_*>(call_->args_[Index_]))...)
      if constexpr (returned_.size_ == 0) {
        JITCU_INVOKE_;
      } else {
        const Result_ result_ = JITCU_INVOKE_;
        __builtin_memcpy(&call_->result_, &result_, sizeof result_);
      }
    }
  }
};

template <class Result_, class Stream_, class... Args_>
inline jitcu_function describe_(Result_ (*address_)(Stream_, Args_...)) {
  using Chosen_ = Entry_<typename Count_up_<sizeof...(Args_)>::indices_, Result_, Stream_, Args_...>;
  return {JITCU_FOUND, sizeof...(Args_), Chosen_::types_, Chosen_::thunk_, reinterpret_cast<jitcu_address>(address_)};
}

struct Other_ {};
template <class Stream_> struct Untyped_ {
  using stream_ = void*;
};
template <> struct Untyped_<void*> {
  using stream_ = Other_;
};

// Deduction picks the one overload whose first parameter is the stream.
struct Picker_ {
  template <class Result_, class... Args_> static auto with_stream_(Result_ (*address_)(jitcu_stream_, Args_...)) {
    return address_;
  }
  template <class Result_, class... Args_>
  static auto with_stream_(Result_ (*address_)(Untyped_<jitcu_stream_>::stream_, Args_...)) {
    return address_;
  }
  template <class Result_, class... Args_> static constexpr int state_(Result_ (*)(Args_...)) {
    return JITCU_NO_STREAM;
  }
  static constexpr int state_(void (*)(Absent_)) { return JITCU_UNRESOLVED; }
};

template <class Type_> Type_ some_();

// The backend supplies Guard_. Its enter_ runs before the function, and leave_ after it even if it threw.
struct NoGuard_ {
  bool enter_(jitcu_call*) { return true; }
  void leave_(jitcu_call*) {}
};

template <class Guard_> void run_(jitcu_thunk thunk_, jitcu_address address_, jitcu_call* call_) {
  Guard_ guard_;
  if (!guard_.enter_(call_)) return;
  try {
    thunk_(address_, call_);
  } catch (const std::exception& error_) {
    call_->fail_(call_, "%s", error_.what());
  } catch (const char* text_) {
    call_->fail_(call_, "%s", text_);
  } catch (...) {
    call_->fail_(call_, "threw a C++ exception that does not derive from std::exception");
  }
  guard_.leave_(call_);
}

}  // namespace jitcu_detail

// Defines jitcu_probe_(Picker_, 0) in the current namespace, for a name that may be overloaded.
#define JITCU_PROBE_(name_)                                                                                           \
  template <class Pick_>                                                                                              \
  inline auto jitcu_probe_(Pick_, int) -> decltype(Pick_::with_stream_(&name_), jitcu_function{}) {                   \
    return ::jitcu_detail::describe_(Pick_::with_stream_(&name_));                                                    \
  }                                                                                                                   \
  template <class Pick_> inline auto jitcu_probe_(Pick_, long) -> decltype(Pick_::state_(&name_), jitcu_function{}) { \
    return {Pick_::state_(&name_), 0, nullptr, nullptr, nullptr};                                                     \
  }                                                                                                                   \
  JITCU_NO_PROBE_

#define JITCU_NO_PROBE_                                                   \
  template <class Pick_> inline jitcu_function jitcu_probe_(Pick_, ...) { \
    return {JITCU_UNRESOLVED, 0, nullptr, nullptr, nullptr};              \
  }

// The same for the overload of name_ that has the parameters of the function like_.
#define JITCU_PROBE_LIKE_(name_, like_)                                                                      \
  template <class Pick_, class... Args_, class Result_ = decltype(name_(::jitcu_detail::some_<Args_>()...))> \
  inline auto jitcu_pick_(Pick_, void (*)(Args_...))                                                         \
      -> decltype(Pick_::with_stream_(static_cast<Result_ (*)(Args_...)>(&name_))) {                         \
    return static_cast<Result_ (*)(Args_...)>(&name_);                                                       \
  }                                                                                                          \
  template <class Pick_, class = decltype(jitcu_pick_(Pick_{}, static_cast<decltype(like_)*>(nullptr)))>     \
  inline jitcu_function jitcu_probe_(Pick_, int) {                                                           \
    return ::jitcu_detail::describe_(jitcu_pick_(Pick_{}, static_cast<decltype(like_)*>(nullptr)));          \
  }

#endif
