// Supplies the default values of a host function's parameters, and describes them and the parameters'
// names to the dispatcher. It follows entry.h, and keeps the same rules.
#ifndef JITCU_DETAIL_DEFAULTS_H
#define JITCU_DETAIL_DEFAULTS_H

#pragma GCC system_header  // the user's warning flags are not meant for this code

#include <jitcu/detail/entry.h>

namespace jitcu_detail {

// The text of a default, as the stub repeats it. It may belong to another overload, unless IsSure_.
// With IsLiteral_, it has no name in it. With IsSuspect_, it may name an undefined symbol.
template <int Index_, int Arity_, int IsSure_, int IsLiteral_, int IsSuspect_, class Text_>
struct jitcu_repeated : Text_ {
  enum : int { index_ = Index_, arity_ = Arity_, is_sure_ = IsSure_, is_literal_ = IsLiteral_ };
  enum : bool { is_suspect_ = IsSuspect_ != 0 };
};

struct jitcu_sole {
  template <class Function_> static void jitcu_one(Function_*);  // this fails for an overloaded name
};
template <class Written_> constexpr bool is_single_(long) { return false; }
template <class Written_, class = decltype(Written_::jitcu_single(jitcu_sole()))> constexpr bool is_single_(int) {
  return true;
}

// A call by name with only the first arguments, in which the compiler fills in the others.
template <class Written_, class List_, class Result_, class Stream_, class Given_indices_> struct Shorter_;
template <class Written_, class List_, class Result_, class Stream_, int... Index_>
struct Shorter_<Written_, List_, Result_, Stream_, Indices_<Index_...>> {
  template <class> static constexpr bool compiles_(long) { return false; }
  template <class Named_,
            class = decltype(Named_::jitcu_invoke(jitcu_some<Stream_>(), jitcu_some<Type_at_<Index_, List_>&&>()...))>
  static constexpr bool compiles_(int) {
    return true;
  }

  // Cold, so that the function's body is not compiled once more for each default.
  __attribute__((__cold__)) static Result_ by_name_(Stream_ stream_, Type_at_<Index_, List_>... args_) {
    return Written_::jitcu_invoke(stream_, static_cast<Type_at_<Index_, List_>&&>(args_)...);
  }
};

// A default's value for Python to show, if it is a constant.
template <class Value_> struct Shown_ {
  int kind_;
  Value_ value_;
};
template <class Type_> constexpr auto show_(const Type_& value_) {
  constexpr jitcu_type type_ = Given_<Type_>::type_();
  if constexpr ((type_.form_ & JITCU_IN_OPTIONAL) != 0) {
    using Item_ = decltype(jitcu_detail::show_(*value_));
    return value_ ? jitcu_detail::show_(*value_) : Item_{JITCU_NOTHING, {}};
  } else if constexpr (type_.form_ == JITCU_BY_VALUE && type_.category_ >= JITCU_BOOL &&
                       type_.category_ <= JITCU_CHAR) {
    return Shown_<Type_>{JITCU_NUMBER, value_};
  } else if constexpr (type_.form_ == JITCU_BY_POINTER || type_.form_ == JITCU_BY_VIEW_POINTER ||
                       type_.form_ == JITCU_BY_CONST_VIEW_POINTER) {
    return Shown_<void*>{value_ ? JITCU_VARIES : JITCU_NOTHING, nullptr};
  } else {
    return Shown_<char>{JITCU_VARIES, 0};
  }
}

template <class Text_, class Type_> struct Kept_ {
  static constexpr auto shown_ = jitcu_detail::show_(Text_::template jitcu_value<Type_>());
};

template <class Type_> constexpr bool is_reference_ = false;
template <class Type_> constexpr bool is_reference_<Type_&> = true;

template <class Text_, class Type_> struct Default_ {
  template <class> static constexpr bool has_value_(long) { return false; }
  template <class Own_, class = decltype(Own_::template jitcu_value<Type_>(jitcu_some<Type_>()))>
  static constexpr bool has_value_(int) {
    return true;
  }

  template <class> static constexpr jitcu_default describe_(long) {
    return {sizeof(jitcu_default),
            Text_::index_,
            Text_::jitcu_text,
            has_value_<Text_>(0) ? JITCU_VARIES : JITCU_ONLY_LAST,
            0,
            nullptr};
  }
  template <class Own_, int Constant_ = jitcu_detail::show_(Own_::template jitcu_value<Type_>()).kind_>
  static constexpr jitcu_default describe_(int) {
    constexpr auto& value_ = Kept_<Own_, Type_>::shown_.value_;
    return {sizeof(jitcu_default), Text_::index_, Text_::jitcu_text, Constant_, sizeof value_, &value_};
  }
  // A constant needs no symbol, unless a reference is bound to it.
  static constexpr bool needs_no_symbol_ =
      describe_<Text_>(0).constant_ > JITCU_VARIES && (Text_::is_literal_ || !is_reference_<Type_>);
  static constexpr jitcu_default described_ =
      Text_::is_suspect_ && !needs_no_symbol_
          ? jitcu_default{sizeof(jitcu_default), Text_::index_, Text_::jitcu_text, JITCU_UNAVAILABLE, 0, nullptr}
          : describe_<Text_>(0);
};

// For a function whose defaults are all literals. That is the usual case, and this compiles fastest.
__attribute__((__cold__, __noinline__)) inline void fill_literals_(const jitcu_declared& declared_, jitcu_call* call_) {
  for (int at_ = 0; at_ < declared_.count_; ++at_)
    if (const jitcu_default* each_ = declared_.defaults_[at_]; each_ && !call_->args_[each_->index_])
      call_->args_[each_->index_] = const_cast<void*>(each_->value_);
}

// Puts a default in the place of a missing argument, until the call ends in any way.
struct Supplied_ {
  void*& place_;
  Room_ room_;
  ~Supplied_() { place_ = nullptr; }
};

template <class Probed_, class Written_, class Function_, class... Texts_> struct Declared_ {
  static constexpr jitcu_thunk thunk_ = Probed_::thunk_;
  static constexpr jitcu_declared declared_ = {
      sizeof(jitcu_declared), Probed_::arity_, Written_::jitcu_names, nullptr, 0, is_single_<Written_>(0)};
};

template <class Probed_, class Written_, class Result_, class Stream_, class... Args_, class... Texts_>
struct Declared_<Probed_, Written_, Result_ (*)(Stream_, Args_...), Texts_...> {
  static constexpr int arity_ = sizeof...(Args_);
  static constexpr bool is_alone_ = is_single_<Written_>(0);
  using List_ = Types_list_<typename Count_up_<arity_>::indices_, Args_...>;
  template <int Count_>
  using First_ = Shorter_<Written_, List_, Result_, Stream_, typename Count_up_<Count_>::indices_>;

  // With overloads, a call by name with fewer arguments might reach another function.
  template <int Count_> static constexpr int fewest_() {
    if constexpr (Count_ == 0 || !is_alone_ || !Probed_::is_callable_) return Count_;
    else if constexpr (First_<Count_ - 1>::template compiles_<Written_>(0)) return fewest_<Count_ - 1>();
    else return Count_;
  }
  static constexpr int without_default_ = fewest_<arity_>();

  template <class Text_> static constexpr bool belongs_() {
    return Probed_::is_callable_ && Text_::arity_ == arity_ &&
           (is_alone_ ? Text_::index_ >= without_default_ : Text_::is_sure_);
  }
  // The fewest arguments of a call by name. Only the function's own thunk can pass a wide vector.
  static constexpr int count_required_() {
    if (!Written_::jitcu_may_invoke || (may_be_wide_(Given_<Args_>::type_()) || ...)) return arity_;
    int count_ = without_default_;
    ((count_ = Texts_::is_suspect_ && belongs_<Texts_>() && Texts_::index_ >= count_ ? Texts_::index_ + 1 : count_),
     ...);
    return count_;
  }
  static constexpr int required_ = count_required_();

  template <class Text_> static constexpr const jitcu_default* describe_() {
    if constexpr (belongs_<Text_>()) return &Default_<Text_, Type_at_<Text_::index_, List_>>::described_;
    else return nullptr;
  }

  template <int Index_, class Value_>
  static void fill_with_(jitcu_address address_, jitcu_call* call_, const Value_& value_) {
    Supplied_ supplied_ = {call_->args_[Index_], {}};
    supplied_.place_ = Given_<Type_at_<Index_, List_>>::store_(value_, supplied_.room_);
    fill_<Index_ + 1>(address_, call_);
  }
  template <int Index_, class Text_> static bool fill_from_(jitcu_address address_, jitcu_call* call_) {
    using Type_ = Type_at_<Index_, List_>;
    if constexpr (Text_::index_ == Index_ && belongs_<Text_>()) {
      if constexpr (Default_<Text_, Type_>::described_.constant_ >= JITCU_VARIES) {
        fill_with_<Index_>(address_, call_, Text_::template jitcu_value<Type_>());
        return true;
      }
    }
    return false;
  }

  static bool lacks_all_from_(int index_, jitcu_call* call_) {
    while (index_ < arity_ && !call_->args_[index_]) ++index_;
    return index_ == arity_;
  }
  // Calls the function, having supplied the missing arguments from Index_ on.
  template <int Index_> __attribute__((__noinline__)) static void fill_(jitcu_address address_, jitcu_call* call_) {
    if constexpr (Index_ == arity_) {
      Probed_::thunk_(address_, call_);
    } else {
      if (call_->args_[Index_]) return fill_<Index_ + 1>(address_, call_);
      if constexpr (Index_ >= required_) {
        constexpr auto shorter_ = &First_<Index_>::by_name_;
        if (Index_ == arity_ - 1 || lacks_all_from_(Index_, call_))
          return decltype(jitcu_detail::entry_of_(shorter_))::thunk_(reinterpret_cast<jitcu_address>(shorter_), call_);
      }
      if constexpr (Index_ < required_ || Index_ < arity_ - 1)
        if (!(fill_from_<Index_, Texts_>(address_, call_) || ...))
          call_->fail_(call_, "argument %d is missing", Index_ + 1);
    }
  }

  static constexpr int first_default_() {
    int first_ = required_;
    ((first_ = belongs_<Texts_>() && Texts_::index_ < first_ ? Texts_::index_ : first_), ...);
    return first_;
  }
  template <class Text_> static constexpr bool is_constant_(bool plain_literal_) {
    if constexpr (belongs_<Text_>()) {
      using Type_ = Type_at_<Text_::index_, List_>;
      return Default_<Text_, Type_>::needs_no_symbol_ &&
             (!plain_literal_ || (Text_::is_literal_ && Given_<Type_>::type_().form_ < JITCU_IN_OPTIONAL));
    } else {
      return false;
    }
  }
  static constexpr bool has_only_constants_(bool plain_literals_) {
    for (int index_ = first_default_(); index_ < arity_; ++index_)
      if (!((Texts_::index_ == index_ && is_constant_<Texts_>(plain_literals_)) || ...)) return false;
    return true;
  }
  static void thunk_with_defaults_(jitcu_address address_, jitcu_call* call_) {
    constexpr int first_ = first_default_();
    for (int index_ = first_; index_ < arity_; ++index_) {
      if (__builtin_expect(call_->args_[index_] != nullptr, 1)) continue;
      // If the library lacks a symbol, the loader looks for this text, and then builds it without such defaults.
      if constexpr (!has_only_constants_(false)) __asm__("" : : "r"("jitcu computes a default"));
      if constexpr (has_only_constants_(true)) fill_literals_(declared_, call_);
      else return fill_<first_>(address_, call_);
    }
    Probed_::thunk_(address_, call_);
  }
  static constexpr jitcu_thunk choose_thunk_(jitcu_thunk plain_) {
    if constexpr (first_default_() < arity_) return &thunk_with_defaults_;
    else return plain_;
  }

  static constexpr jitcu_thunk thunk_ = choose_thunk_(Probed_::thunk_);
  static constexpr const jitcu_default* defaults_[] = {describe_<Texts_>()..., nullptr};
  static constexpr jitcu_declared declared_ = {sizeof(jitcu_declared), required_, Written_::jitcu_names, defaults_,
                                               sizeof...(Texts_),      is_alone_};
};

template <class Result_, class Stream_, class... Args_>
jitcu_pointer<Result_, Stream_, Args_...> without_noexcept_(Result_ (*)(Stream_, Args_...));
void without_noexcept_(jitcu_address);

// A row of a table: what a probe found, with a thunk that supplies the defaults.
template <class Probed_, class Written_, class... Texts_> struct jitcu_row : Probed_ {
  using Own_ = Declared_<Probed_, Written_, decltype(jitcu_detail::without_noexcept_(Probed_::address_)), Texts_...>;
  static constexpr jitcu_thunk thunk_ = Own_::thunk_;
};

template <class... Rows_> constexpr const jitcu_declared* declared_rows_[] = {&Rows_::Own_::declared_...};
template <class... Rows_> constexpr jitcu_arguments jitcu_make_arguments() {
  return {sizeof(jitcu_arguments), sizeof...(Rows_), declared_rows_<Rows_...>};
}

}  // namespace jitcu_detail

// The member through which is_single_ asks whether a name is overloaded.
#define JITCU_SINGLE_(name_) \
  template <class jitcu_pick> static decltype(jitcu_pick::jitcu_one(&name_)) jitcu_single(jitcu_pick);

// The member through which Shorter_ calls a function by its name.
#define JITCU_BY_NAME_(name_)                                           \
  template <class... jitcu_args>                                        \
  static auto jitcu_invoke(jitcu_args&&... jitcu_given)                 \
      -> decltype((name_)(static_cast<jitcu_args&&>(jitcu_given)...)) { \
    return (name_)(static_cast<jitcu_args&&>(jitcu_given)...);          \
  }

#define JITCU_ARGUMENTS_(unit_, ...)                                                                    \
  extern "C" __attribute__((__visibility__("default"))) const jitcu_arguments jitcu_arguments_##unit_ = \
      ::jitcu_detail::jitcu_make_arguments<__VA_ARGS__>();

#endif
