// Stable sorts of an array, or of each of its segments, by the keys' bits.
#pragma once
#include <emulator/device_wide.h>
#include <emulator/sorting.h>

namespace cub {

// Each sort takes its arrays apart or as DoubleBuffers, whose selectors it then flips. `parts_` are the parameters
// that follow the count, and `ranges_` the number of segments with their beginnings and ends.
#define JITCU_SORT_BITS_ int begin_ = 0, int end_ = 8 * sizeof(Key_), JITCU_STREAM_
#define JITCU_LIST_(...) __VA_ARGS__
#define JITCU_DEVICE_SORTS_(order_, descends_, types_, parts_, ranges_)                                                \
  template <class Key_ JITCU_LIST_ types_>                                                                             \
  static cudaError_t SortKeys##order_(JITCU_TEMP_, const Key_* keys_, Key_* new_keys_, long count_ JITCU_LIST_ parts_, \
                                      JITCU_SORT_BITS_) {                                                              \
    return sort_<Key_, Key_>(temp_, temp_bytes_, keys_, new_keys_, nullptr, nullptr, {begin_, end_, descends_},        \
                             JITCU_LIST_ ranges_);                                                                     \
  }                                                                                                                    \
  template <class Key_, class Value_ JITCU_LIST_ types_>                                                               \
  static cudaError_t SortPairs##order_(JITCU_TEMP_, const Key_* keys_, Key_* new_keys_, const Value_* values_,         \
                                       Value_* new_values_, long count_ JITCU_LIST_ parts_, JITCU_SORT_BITS_) {        \
    return sort_(temp_, temp_bytes_, keys_, new_keys_, values_, new_values_, {begin_, end_, descends_},                \
                 JITCU_LIST_ ranges_);                                                                                 \
  }                                                                                                                    \
  template <class Key_ JITCU_LIST_ types_>                                                                             \
  static cudaError_t SortKeys##order_(JITCU_TEMP_, DoubleBuffer<Key_>& keys_, long count_ JITCU_LIST_ parts_,          \
                                      JITCU_SORT_BITS_) {                                                              \
    return flip_(temp_,                                                                                                \
                 sort_<Key_, Key_>(temp_, temp_bytes_, keys_.Current(), keys_.Alternate(), nullptr, nullptr,           \
                                   {begin_, end_, descends_}, JITCU_LIST_ ranges_),                                    \
                 keys_);                                                                                               \
  }                                                                                                                    \
  template <class Key_, class Value_ JITCU_LIST_ types_>                                                               \
  static cudaError_t SortPairs##order_(JITCU_TEMP_, DoubleBuffer<Key_>& keys_, DoubleBuffer<Value_>& values_,          \
                                       long count_ JITCU_LIST_ parts_, JITCU_SORT_BITS_) {                             \
    return flip_(temp_,                                                                                                \
                 sort_(temp_, temp_bytes_, keys_.Current(), keys_.Alternate(), values_.Current(), values_.Alternate(), \
                       {begin_, end_, descends_}, JITCU_LIST_ ranges_),                                                \
                 keys_, values_);                                                                                      \
  }

class DeviceSort_ {
 protected:
  static constexpr long zero_ = 0;

  template <class Key_, class Value_, class Begins_, class Ends_>
  static cudaError_t sort_(JITCU_TEMP_, const Key_* keys_, Key_* new_keys_, const Value_* values_, Value_* new_values_,
                           jitcu_detail::RadixOrder_<Key_> less_, long segments_, Begins_ begins_, Ends_ ends_) {
    if (temp_ && keys_ && keys_ == new_keys_) return cudaErrorInvalidValue;  // CUB's result would be undefined
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] {
      for (long segment_ = 0; segment_ < segments_; ++segment_) {
        const long first_ = begins_[segment_], count_ = long(ends_[segment_]) - first_;
        if (count_ <= 0) continue;
        long* const room_ = new long[2 * count_];
        const auto by_key_ = [&](long a_, long b_) { return less_(keys_[first_ + a_], keys_[first_ + b_]); };
        const long* const order_ = jitcu_detail::sorted_indices_(count_, by_key_, room_, room_ + count_);
        for (long i_ = 0; i_ < count_; ++i_) {
          new_keys_[first_ + i_] = keys_[first_ + order_[i_]];
          if (values_) new_values_[first_ + i_] = values_[first_ + order_[i_]];
        }
        delete[] room_;
      }
    });
  }

  template <class... Buffers_> static cudaError_t flip_(void* temp_, cudaError_t error_, Buffers_&... buffers_) {
    if (temp_ && !error_) ((buffers_.selector ^= 1), ...);
    return error_;
  }
};

struct DeviceRadixSort : DeviceSort_ {
  JITCU_DEVICE_SORTS_(, false, (), (), (1, &zero_, &count_))
  JITCU_DEVICE_SORTS_(Descending, true, (), (), (1, &zero_, &count_))
};

struct DeviceSegmentedRadixSort : DeviceSort_ {
#define JITCU_SEGMENTED_SORTS_(order_, descends_)                        \
  JITCU_DEVICE_SORTS_(order_, descends_, (, class Begins_, class Ends_), \
                      (, long segments_, Begins_ begins_, Ends_ ends_), (segments_, begins_, ends_))
  JITCU_SEGMENTED_SORTS_(, false)
  JITCU_SEGMENTED_SORTS_(Descending, true)
};

}  // namespace cub
