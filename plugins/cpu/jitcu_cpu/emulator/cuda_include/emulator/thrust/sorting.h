// Thrust's sorts, partitions and binary searches. Elements are rearranged in a copy, which suits any iterator.
#pragma once

#include <emulator/thrust/iterators.h>

#include <algorithm>
#include <vector>

namespace thrust::serial_ {

// Sorts in a GPU's Thrust are stable too, though only the stable_ ones promise it.
template <class It_, class Less_ = less<Value_<It_>>> void sort(It_ first_, It_ last_, Less_ less_ = {}) {
  std::vector<Value_<It_>> copy_(first_, last_);
  std::stable_sort(copy_.begin(), copy_.end(), less_);
  std::copy(copy_.begin(), copy_.end(), first_);
}
template <class Keys_, class It_, class Less_ = less<Value_<Keys_>>>
void sort_by_key(Keys_ first_, Keys_ last_, It_ values_, Less_ less_ = {}) {
  const auto pairs_ = thrust::make_zip_iterator(first_, values_);
  const auto by_key_ = [&](const auto& a_, const auto& b_) { return less_(std::get<0>(a_), std::get<0>(b_)); };
  serial_::sort(pairs_, pairs_ + (last_ - first_), by_key_);
}
template <class It_, class... Args_> void stable_sort(It_ first_, It_ last_, Args_... args_) {
  serial_::sort(first_, last_, args_...);
}
template <class Keys_, class... Args_> void stable_sort_by_key(Keys_ first_, Keys_ last_, Args_... args_) {
  serial_::sort_by_key(first_, last_, args_...);
}

template <class It_, class Test_> It_ stable_partition(It_ first_, It_ last_, Test_ test_) {
  std::vector<Value_<It_>> copy_(first_, last_);
  const auto middle_ = std::stable_partition(copy_.begin(), copy_.end(), test_);
  std::copy(copy_.begin(), copy_.end(), first_);
  return first_ + (middle_ - copy_.begin());
}
template <class It_, class Test_> It_ partition(It_ first_, It_ last_, Test_ test_) {
  return serial_::stable_partition(first_, last_, test_);
}

// Each searches for one value, or for each of a range of values.
#define JITCU_SEARCH_(name_)                                                                     \
  template <class It_, class T_, class Less_ = less<>>                                           \
  auto name_(It_ first_, It_ last_, const T_& value_, Less_ less_ = {}) {                        \
    return std::name_(first_, last_, value_, less_);                                             \
  }                                                                                              \
  template <class It_, class Values_, class Out_, class Less_ = less<>>                          \
  Out_ name_(It_ first_, It_ last_, Values_ value_, Values_ end_, Out_ out_, Less_ less_ = {}) { \
    for (; value_ != end_; ++value_, ++out_) {                                                   \
      const auto found_ = std::name_(first_, last_, *value_, less_);                             \
      if constexpr (std::is_same_v<decltype(found_), const bool>) *out_ = found_;                \
      else *out_ = found_ - first_;                                                              \
    }                                                                                            \
    return out_;                                                                                 \
  }

// clang-format off
JITCU_SEARCH_(lower_bound) JITCU_SEARCH_(upper_bound) JITCU_SEARCH_(binary_search)
// clang-format on
#undef JITCU_SEARCH_

}  // namespace thrust::serial_
