// Thrust's iterators, all of which have random access.
#pragma once

#include <emulator/thrust/functional.h>

#include <iterator>
#include <type_traits>

namespace thrust {

using std::advance, std::distance, std::iterator_traits, std::next, std::prev;
using std::make_reverse_iterator, std::reverse_iterator;

template <class It_> using Value_ = typename std::iterator_traits<It_>::value_type;
template <class It_> using Reference_ = typename std::iterator_traits<It_>::reference;
template <class It_> struct iterator_value {
  using type = Value_<It_>;
};

// Whether this is an iterator over the host's memory, as any is that Thrust did not make.
template <class T_, class = void> struct OnHost_ : std::false_type {};
template <class T_> struct OnHost_<T_*> : std::is_object<T_> {};
template <class It_> struct OnHost_<It_, std::void_t<typename It_::iterator_category>> {
  template <class Own_> static constexpr auto test_(Own_*) -> decltype(bool(Own_::on_host_)) { return Own_::on_host_; }
  template <class Inner_> static constexpr bool test_(reverse_iterator<Inner_>*) { return OnHost_<Inner_>::value; }
  static constexpr bool test_(...) { return true; }
  static constexpr bool value = test_((It_*)nullptr);
};

// Gives `Self_` the operators of an iterator. It has operator*, move_(steps), and position_() to subtract.
template <class Self_, class Element_, class Result_> struct Iterator_ {
  using value_type = std::remove_cv_t<Element_>;
  using reference = Result_;
  using pointer = void;
  using difference_type = std::ptrdiff_t;
  using iterator_category = std::random_access_iterator_tag;
  static constexpr bool on_host_ = false;

  reference operator[](difference_type steps_) const { return *(static_cast<const Self_&>(*this) + steps_); }
  Self_& operator+=(difference_type steps_) {
    static_cast<Self_&>(*this).move_(steps_);
    return static_cast<Self_&>(*this);
  }
  Self_& operator-=(difference_type steps_) { return *this += -steps_; }
  Self_& operator++() { return *this += 1; }
  Self_& operator--() { return *this += -1; }
  Self_ operator++(int) { return ++*this - 1; }
  Self_ operator--(int) { return --*this + 1; }
  Self_ operator+(difference_type steps_) const { return Self_(static_cast<const Self_&>(*this)) += steps_; }
  friend Self_ operator+(difference_type steps_, const Self_& it_) { return it_ + steps_; }
  // A template, so that a literal 0 is a number of steps and not a null pointer.
  template <class Steps_, class = std::enable_if_t<std::is_integral_v<Steps_> || std::is_enum_v<Steps_>>>
  Self_ operator-(Steps_ steps_) const {
    return *this + -difference_type(steps_);
  }
  friend difference_type operator-(const Self_& a_, const Self_& b_) { return a_.position_() - b_.position_(); }
  friend bool operator==(const Self_& a_, const Self_& b_) { return a_.position_() == b_.position_(); }
  friend bool operator!=(const Self_& a_, const Self_& b_) { return a_.position_() != b_.position_(); }
  friend bool operator<(const Self_& a_, const Self_& b_) { return a_.position_() < b_.position_(); }
  friend bool operator>(const Self_& a_, const Self_& b_) { return b_ < a_; }
  friend bool operator<=(const Self_& a_, const Self_& b_) { return !(b_ < a_); }
  friend bool operator>=(const Self_& a_, const Self_& b_) { return !(a_ < b_); }
};

template <class T_> struct counting_iterator : Iterator_<counting_iterator<T_>, T_, T_> {
  T_ count_;
  explicit counting_iterator(T_ first_ = T_()) : count_(first_) {}
  T_ operator*() const { return count_; }
  T_ base() const { return count_; }
  void move_(std::ptrdiff_t steps_) { count_ += steps_; }
  std::ptrdiff_t position_() const { return count_; }
};
template <class T_> auto make_counting_iterator(T_ first_) { return counting_iterator<T_>(first_); }

template <class T_> struct constant_iterator : Iterator_<constant_iterator<T_>, T_, T_> {
  T_ value_;
  std::ptrdiff_t index_;
  explicit constant_iterator(T_ given_ = T_(), std::ptrdiff_t first_ = 0) : value_(given_), index_(first_) {}
  T_ operator*() const { return value_; }
  void move_(std::ptrdiff_t steps_) { index_ += steps_; }
  std::ptrdiff_t position_() const { return index_; }
};
template <class T_> auto make_constant_iterator(T_ value_, std::ptrdiff_t first_ = 0) {
  return constant_iterator<T_>(value_, first_);
}

struct Discarded_ {
  template <class T_> void operator=(const T_&) const {}
};
template <class = void> using discard_iterator = constant_iterator<Discarded_>;
inline discard_iterator<> make_discard_iterator(std::ptrdiff_t first_ = 0) { return discard_iterator<>({}, first_); }

// Holds a function, and can be assigned even if that is a lambda.
template <class Function_> struct Assignable_ {
  mutable Function_ function_;
  Assignable_(const Function_& given_) : function_(given_) {}
  Assignable_(const Assignable_&) = default;
  Assignable_& operator=(const Assignable_& other_) {
    if (this == &other_) return *this;
    function_.~Function_();
    ::new ((void*)&function_) Function_(other_.function_);
    return *this;
  }
};

template <class Function_, class It_, class Result_ = std::invoke_result_t<Function_&, Reference_<It_>>,
          class Element_ = std::decay_t<Result_>>
struct transform_iterator : Iterator_<transform_iterator<Function_, It_, Result_, Element_>, Element_, Result_> {
  static constexpr bool on_host_ = OnHost_<It_>::value;
  It_ base_;
  Assignable_<Function_> held_;
  transform_iterator(It_ first_, Function_ function_) : base_(first_), held_(function_) {}
  Result_ operator*() const { return held_.function_(*base_); }
  It_ base() const { return base_; }
  void move_(std::ptrdiff_t steps_) { base_ += steps_; }
  It_ position_() const { return base_; }
};
template <class It_, class Function_> auto make_transform_iterator(It_ first_, Function_ function_) {
  return transform_iterator<Function_, It_>(first_, function_);
}

template <class It_, class Indices_>
struct permutation_iterator : Iterator_<permutation_iterator<It_, Indices_>, Value_<It_>, Reference_<It_>> {
  static constexpr bool on_host_ = OnHost_<It_>::value || OnHost_<Indices_>::value;
  It_ elements_;
  Indices_ index_;
  permutation_iterator(It_ first_, Indices_ indices_) : elements_(first_), index_(indices_) {}
  Reference_<It_> operator*() const { return elements_[*index_]; }
  void move_(std::ptrdiff_t steps_) { index_ += steps_; }
  Indices_ position_() const { return index_; }
};
template <class It_, class Indices_> auto make_permutation_iterator(It_ elements_, Indices_ indices_) {
  return permutation_iterator<It_, Indices_>(elements_, indices_);
}

template <class Tuple_> struct zip_iterator;
template <class... Its_>
struct zip_iterator<tuple<Its_...>>
    : Iterator_<zip_iterator<tuple<Its_...>>, tuple<Value_<Its_>...>, tuple<Reference_<Its_>...>> {
  static constexpr bool on_host_ = (OnHost_<Its_>::value || ...);
  tuple<Its_...> its_;
  zip_iterator(tuple<Its_...> firsts_ = {}) : its_(firsts_) {}
  tuple<Reference_<Its_>...> operator*() const {
    return std::apply([](const Its_&... each_) { return tuple<Reference_<Its_>...>(*each_...); }, its_);
  }
  const tuple<Its_...>& get_iterator_tuple() const { return its_; }
  void move_(std::ptrdiff_t steps_) {
    std::apply([=](Its_&... each_) { ((each_ += steps_), ...); }, its_);
  }
  auto position_() const { return std::get<0>(its_); }
};
template <class... Its_> auto make_zip_iterator(tuple<Its_...> firsts_) {
  return zip_iterator<tuple<Its_...>>(firsts_);
}
template <class... Its_> auto make_zip_iterator(Its_... firsts_) { return zip_iterator<tuple<Its_...>>({firsts_...}); }

}  // namespace thrust
