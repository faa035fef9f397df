// Thrust's algorithms that visit, copy, search and compact. Those that match the standard library's call it.
#pragma once

#include <emulator/thrust/iterators.h>

#include <algorithm>

// Not a using-declaration, which would also bring the overloads that take the standard's policies.
#define JITCU_AS_STANDARD_(name_)                                                          \
  template <class It_, class... Args_> auto name_(It_ first_, It_ last_, Args_... args_) { \
    return std::name_(first_, last_, args_...);                                            \
  }

namespace thrust::serial_ {

// clang-format off
JITCU_AS_STANDARD_(copy) JITCU_AS_STANDARD_(fill) JITCU_AS_STANDARD_(generate) JITCU_AS_STANDARD_(transform)
JITCU_AS_STANDARD_(replace) JITCU_AS_STANDARD_(replace_copy) JITCU_AS_STANDARD_(reverse_copy)
JITCU_AS_STANDARD_(remove) JITCU_AS_STANDARD_(remove_copy)
JITCU_AS_STANDARD_(find) JITCU_AS_STANDARD_(find_if) JITCU_AS_STANDARD_(find_if_not) JITCU_AS_STANDARD_(mismatch)
JITCU_AS_STANDARD_(count) JITCU_AS_STANDARD_(count_if) JITCU_AS_STANDARD_(equal)
JITCU_AS_STANDARD_(all_of) JITCU_AS_STANDARD_(any_of) JITCU_AS_STANDARD_(none_of)
JITCU_AS_STANDARD_(min_element) JITCU_AS_STANDARD_(max_element) JITCU_AS_STANDARD_(is_sorted)
JITCU_AS_STANDARD_(merge) JITCU_AS_STANDARD_(set_union) JITCU_AS_STANDARD_(set_intersection)
JITCU_AS_STANDARD_(set_difference) JITCU_AS_STANDARD_(set_symmetric_difference)
    // clang-format on

    template <class It_, class Function_>
    It_ for_each(It_ first_, It_ last_, Function_ function_) {
  for (; first_ != last_; ++first_) function_(*first_);
  return last_;
}
template <class It_, class Count_, class Function_> It_ for_each_n(It_ first_, Count_ count_, Function_ function_) {
  return serial_::for_each(first_, first_ + count_, function_);
}
template <class It_, class Count_, class Out_> Out_ copy_n(It_ first_, Count_ count_, Out_ out_) {
  return std::copy_n(first_, count_, out_);
}
template <class It_, class Count_, class T_> It_ fill_n(It_ first_, Count_ count_, const T_& value_) {
  return std::fill_n(first_, count_, value_);
}
template <class It_, class Count_, class Function_> It_ generate_n(It_ first_, Count_ count_, Function_ function_) {
  return std::generate_n(first_, count_, function_);
}

template <class It_, class Function_> void tabulate(It_ first_, It_ last_, Function_ function_) {
  for (std::ptrdiff_t i_ = 0; i_ < last_ - first_; ++i_) first_[i_] = function_(i_);
}
template <class It_, class T_ = Value_<It_>> void sequence(It_ first_, It_ last_, T_ start_ = 0, T_ step_ = 1) {
  serial_::tabulate(first_, last_, [&](std::ptrdiff_t i_) { return start_ + step_ * T_(i_); });
}

template <class Map_, class It_, class Out_> Out_ gather(Map_ first_, Map_ last_, It_ from_, Out_ out_) {
  for (; first_ != last_; ++first_, ++out_) *out_ = from_[*first_];
  return out_;
}
template <class It_, class Map_, class Out_> void scatter(It_ first_, It_ last_, Map_ map_, Out_ out_) {
  for (; first_ != last_; ++first_, ++map_) out_[*map_] = *first_;
}

// Through a value, since std::swap cannot take the references of a zip_iterator.
template <class It_, class Other_> Other_ swap_ranges(It_ first_, It_ last_, Other_ other_) {
  for (; first_ != last_; ++first_, ++other_) {
    const Value_<It_> kept_ = *first_;
    *first_ = *other_;
    *other_ = kept_;
  }
  return other_;
}
template <class It_> void reverse(It_ first_, It_ last_) {
  serial_::swap_ranges(first_, first_ + (last_ - first_) / 2, std::make_reverse_iterator(last_));
}

// Each of these tests a stencil if it is given one, and otherwise the elements.
template <class It_, class Stencil_, class Out_, class Test_>
Out_ copy_if(It_ first_, It_ last_, Stencil_ stencil_, Out_ out_, Test_ test_) {
  for (; first_ != last_; ++first_, ++stencil_)
    if (test_(*stencil_)) *out_ = *first_, ++out_;
  return out_;
}
template <class It_, class Out_, class Test_> Out_ copy_if(It_ first_, It_ last_, Out_ out_, Test_ test_) {
  return serial_::copy_if(first_, last_, first_, out_, test_);
}
template <class It_, class Stencil_, class Out_, class Test_>
Out_ remove_copy_if(It_ first_, It_ last_, Stencil_ stencil_, Out_ out_, Test_ test_) {
  return serial_::copy_if(first_, last_, stencil_, out_, std::not_fn(test_));
}
template <class It_, class Out_, class Test_> Out_ remove_copy_if(It_ first_, It_ last_, Out_ out_, Test_ test_) {
  return serial_::remove_copy_if(first_, last_, first_, out_, test_);
}
template <class It_, class Stencil_, class Test_> It_ remove_if(It_ first_, It_ last_, Stencil_ stencil_, Test_ test_) {
  return serial_::remove_copy_if(first_, last_, stencil_, first_, test_);
}
template <class It_, class Test_> It_ remove_if(It_ first_, It_ last_, Test_ test_) {
  return serial_::remove_if(first_, last_, first_, test_);
}
template <class It_, class Stencil_, class Out_, class Function_, class Test_>
Out_ transform_if(It_ first_, It_ last_, Stencil_ stencil_, Out_ out_, Function_ function_, Test_ test_) {
  for (; first_ != last_; ++first_, ++stencil_, ++out_)
    if (test_(*stencil_)) *out_ = function_(*first_);
  return out_;
}
template <class It_, class Out_, class Function_, class Test_>
Out_ transform_if(It_ first_, It_ last_, Out_ out_, Function_ function_, Test_ test_) {
  return serial_::transform_if(first_, last_, first_, out_, function_, test_);
}
template <class It_, class Stencil_, class Test_, class T_>
void replace_if(It_ first_, It_ last_, Stencil_ stencil_, Test_ test_, const T_& value_) {
  serial_::transform_if(first_, last_, stencil_, first_, [&](const auto&) { return value_; }, test_);
}
template <class It_, class Test_, class T_> void replace_if(It_ first_, It_ last_, Test_ test_, const T_& value_) {
  serial_::replace_if(first_, last_, first_, test_, value_);
}

template <class It_, class Out_, class Subtract_ = minus<Value_<It_>>>
Out_ adjacent_difference(It_ first_, It_ last_, Out_ out_, Subtract_ subtract_ = {}) {
  const std::ptrdiff_t count_ = last_ - first_;
  for (std::ptrdiff_t i_ = count_ - 1; i_ > 0; --i_)
    out_[i_] = subtract_(first_[i_], first_[i_ - 1]);  // may be in place
  if (count_) *out_ = *first_;
  return out_ + count_;
}

// Unlike the standard's, this gives the first of several largest elements.
template <class It_, class Less_ = less<>> pair<It_, It_> minmax_element(It_ first_, It_ last_, Less_ less_ = {}) {
  return {std::min_element(first_, last_, less_), std::max_element(first_, last_, less_)};
}

}  // namespace thrust::serial_

#undef JITCU_AS_STANDARD_
