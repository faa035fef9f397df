// Thrust's reductions and scans, and its algorithms on runs of equal keys. Terms are combined in groups, as
// on a GPU, because a long running sum of floats would lose far more precision.
#pragma once

#include <emulator/thrust/iterators.h>

namespace thrust::serial_ {

// Of one element or more.
template <class T_, class It_, class Add_> T_ sum_of_(It_ first_, std::ptrdiff_t count_, Add_& add_) {
  if (count_ > 16) {
    const T_ left_ = serial_::sum_of_<T_>(first_, count_ / 2, add_);
    return add_(left_, serial_::sum_of_<T_>(first_ + count_ / 2, count_ - count_ / 2, add_));
  }
  T_ sum_ = *first_;
  while (--count_) sum_ = add_(sum_, *++first_);
  return sum_;
}

// The running total of a scan.
template <class T_> struct Total_ {
  T_ total_, before_group_ = total_, in_group_ = total_;
  size_t terms_ = 0;

  template <class Add_> void add_term_(const T_& term_, Add_& add_) {
    if (terms_++ % 1024) in_group_ = add_(in_group_, term_);
    else before_group_ = total_, in_group_ = term_;
    total_ = add_(before_group_, in_group_);
  }
};

template <class It_, class T_ = Value_<It_>, class Add_ = plus<T_>>
T_ reduce(It_ first_, It_ last_, T_ start_ = T_(), Add_ add_ = {}) {
  if (first_ == last_) return start_;
  return add_(start_, serial_::sum_of_<T_>(first_, last_ - first_, add_));
}
template <class It_, class Function_, class T_, class Add_>
T_ transform_reduce(It_ first_, It_ last_, Function_ function_, T_ start_, Add_ add_) {
  const auto terms_ = thrust::make_transform_iterator(first_, function_);
  return serial_::reduce(terms_, terms_ + (last_ - first_), start_, add_);
}
template <class It_, class Other_, class T_, class Add_ = plus<T_>, class Multiply_ = multiplies<T_>>
T_ inner_product(It_ first_, It_ last_, Other_ other_, T_ start_, Add_ add_ = {}, Multiply_ multiply_ = {}) {
  const auto pairs_ = thrust::make_zip_iterator(first_, other_);
  return serial_::transform_reduce(pairs_, pairs_ + (last_ - first_), thrust::make_zip_function(multiply_), start_,
                                   add_);
}

template <class It_, class Out_, class Add_ = plus<>>
Out_ inclusive_scan(It_ first_, It_ last_, Out_ out_, Add_ add_ = {}) {
  if (first_ == last_) return out_;
  Total_<Value_<It_>> sum_{*first_};
  for (*out_ = sum_.total_, ++out_; ++first_ != last_; ++out_) sum_.add_term_(*first_, add_), *out_ = sum_.total_;
  return out_;
}
template <class It_, class Out_, class T_ = Value_<It_>, class Add_ = plus<>>
Out_ exclusive_scan(It_ first_, It_ last_, Out_ out_, T_ start_ = T_(), Add_ add_ = {}) {
  for (Total_<T_> sum_{start_}; first_ != last_; ++first_, ++out_) {
    const T_ term_ = *first_;  // the scan may be in place
    *out_ = sum_.total_;
    sum_.add_term_(term_, add_);
  }
  return out_;
}
template <class It_, class Out_, class Function_, class Add_>
Out_ transform_inclusive_scan(It_ first_, It_ last_, Out_ out_, Function_ function_, Add_ add_) {
  const auto terms_ = thrust::make_transform_iterator(first_, function_);
  return serial_::inclusive_scan(terms_, terms_ + (last_ - first_), out_, add_);
}
template <class It_, class Out_, class Function_, class T_, class Add_>
Out_ transform_exclusive_scan(It_ first_, It_ last_, Out_ out_, Function_ function_, T_ start_, Add_ add_) {
  const auto terms_ = thrust::make_transform_iterator(first_, function_);
  return serial_::exclusive_scan(terms_, terms_ + (last_ - first_), out_, start_, add_);
}

// Calls `visit_` with the two ends of each run, as indices. A run goes on while neighbours are the same.
template <class Keys_, class Same_, class Visit_>
void for_each_run_(Keys_ first_, Keys_ last_, Same_& same_, Visit_ visit_) {
  const std::ptrdiff_t count_ = last_ - first_;
  for (std::ptrdiff_t start_ = 0, end_ = 1; start_ < count_; start_ = end_++) {
    while (end_ < count_ && same_(first_[end_ - 1], first_[end_])) ++end_;
    visit_(start_, end_);
  }
}

template <class Keys_, class It_, class KeysOut_, class Out_, class Same_ = equal_to<>, class Add_ = plus<>>
pair<KeysOut_, Out_> reduce_by_key(Keys_ first_, Keys_ last_, It_ values_, KeysOut_ keys_out_, Out_ out_,
                                   Same_ same_ = {}, Add_ add_ = {}) {
  serial_::for_each_run_(first_, last_, same_, [&](std::ptrdiff_t start_, std::ptrdiff_t end_) {
    *out_++ = serial_::sum_of_<Value_<It_>>(values_ + start_, end_ - start_, add_);
    *keys_out_++ = first_[start_];
  });
  return {keys_out_, out_};
}
template <class Keys_, class It_, class Out_, class Same_ = equal_to<>, class Add_ = plus<>>
Out_ inclusive_scan_by_key(Keys_ first_, Keys_ last_, It_ values_, Out_ out_, Same_ same_ = {}, Add_ add_ = {}) {
  serial_::for_each_run_(first_, last_, same_, [&](std::ptrdiff_t start_, std::ptrdiff_t end_) {
    out_ = serial_::inclusive_scan(values_ + start_, values_ + end_, out_, add_);
  });
  return out_;
}
template <class Keys_, class It_, class Out_, class T_ = Value_<It_>, class Same_ = equal_to<>, class Add_ = plus<>>
Out_ exclusive_scan_by_key(Keys_ first_, Keys_ last_, It_ values_, Out_ out_, T_ initial_ = T_(), Same_ same_ = {},
                           Add_ add_ = {}) {
  serial_::for_each_run_(first_, last_, same_, [&](std::ptrdiff_t start_, std::ptrdiff_t end_) {
    out_ = serial_::exclusive_scan(values_ + start_, values_ + end_, out_, initial_, add_);
  });
  return out_;
}

template <class Keys_, class It_, class KeysOut_, class Out_, class Same_ = equal_to<>>
pair<KeysOut_, Out_> unique_by_key_copy(Keys_ first_, Keys_ last_, It_ values_, KeysOut_ keys_out_, Out_ out_,
                                        Same_ same_ = {}) {
  serial_::for_each_run_(first_, last_, same_, [&](std::ptrdiff_t start_, std::ptrdiff_t) {
    *keys_out_++ = first_[start_];
    *out_++ = values_[start_];
  });
  return {keys_out_, out_};
}
template <class Keys_, class It_, class Same_ = equal_to<>>
pair<Keys_, It_> unique_by_key(Keys_ first_, Keys_ last_, It_ values_, Same_ same_ = {}) {
  return serial_::unique_by_key_copy(first_, last_, values_, first_, values_, same_);
}
template <class It_, class Out_, class Same_ = equal_to<>>
Out_ unique_copy(It_ first_, It_ last_, Out_ out_, Same_ same_ = {}) {
  return serial_::unique_by_key_copy(first_, last_, first_, out_, make_discard_iterator(), same_).first;
}
template <class It_, class Same_ = equal_to<>> It_ unique(It_ first_, It_ last_, Same_ same_ = {}) {
  return serial_::unique_copy(first_, last_, first_, same_);
}

}  // namespace thrust::serial_
