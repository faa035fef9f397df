// Reductions of an array, or of each of its segments.
#pragma once
#include <emulator/device_wide.h>

namespace cub {

#define JITCU_LIMIT_(name_) ::cuda::std::numeric_limits<jitcu_detail::ItemOf_<In_>>::name_()

struct DeviceSegmentedReduce {
#define JITCU_SEGMENTS_ JITCU_TEMP_, In_ in_, Out_ out_, long segments_, Begins_ begins_, Ends_ ends_
  template <class In_, class Out_, class Begins_, class Ends_, class Op_, class First_>
  static cudaError_t Reduce(JITCU_SEGMENTS_, Op_ op_, First_ first_, JITCU_STREAM_) {
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] {
      for (long i_ = 0; i_ < segments_; ++i_)
        out_[i_] = jitcu_detail::reduce_items_(in_, begins_[i_], ends_[i_], op_, first_);
    });
  }

#define JITCU_SEGMENTED_(name_, first_)                                                            \
  template <class In_, class Out_, class Begins_, class Ends_>                                     \
  static cudaError_t name_(JITCU_SEGMENTS_, JITCU_STREAM_) {                                       \
    return Reduce(temp_, temp_bytes_, in_, out_, segments_, begins_, ends_, cub::name_(), first_); \
  }
  JITCU_SEGMENTED_(Sum, jitcu_detail::ItemOf_<Out_>{})
  JITCU_SEGMENTED_(Min, JITCU_LIMIT_(max))
  JITCU_SEGMENTED_(Max, JITCU_LIMIT_(lowest))

#define JITCU_SEGMENTED_BEST_(name_, none_)                                                            \
  template <class In_, class Out_, class Begins_, class Ends_>                                         \
  static cudaError_t name_(JITCU_SEGMENTS_, JITCU_STREAM_) {                                           \
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] {                                       \
      for (long i_ = 0; i_ < segments_; ++i_) {                                                        \
        const auto best_ = jitcu_detail::best_item_(in_, begins_[i_], ends_[i_], cub::name_(), none_); \
        out_[i_] = jitcu_detail::ItemOf_<Out_>(best_.key, best_.value);                                \
      }                                                                                                \
    });                                                                                                \
  }
  JITCU_SEGMENTED_BEST_(ArgMin, JITCU_LIMIT_(max))
  JITCU_SEGMENTED_BEST_(ArgMax, JITCU_LIMIT_(lowest))
};

struct DeviceReduce {
  template <class In_, class Out_, class Op_, class First_>
  static cudaError_t Reduce(JITCU_TEMP_, In_ in_, Out_ out_, long count_, Op_ op_, First_ first_, JITCU_STREAM_) {
    const long begin_ = 0;
    return DeviceSegmentedReduce::Reduce(temp_, temp_bytes_, in_, out_, 1, &begin_, &count_, op_, first_);
  }

#define JITCU_ONE_SEGMENT_(name_)                                                            \
  template <class In_, class Out_>                                                           \
  static cudaError_t name_(JITCU_TEMP_, In_ in_, Out_ out_, long count_, JITCU_STREAM_) {    \
    const long begin_ = 0;                                                                   \
    return DeviceSegmentedReduce::name_(temp_, temp_bytes_, in_, out_, 1, &begin_, &count_); \
  }
  JITCU_ONE_SEGMENT_(Sum)
  JITCU_ONE_SEGMENT_(Min)
  JITCU_ONE_SEGMENT_(Max)
  JITCU_ONE_SEGMENT_(ArgMin)
  JITCU_ONE_SEGMENT_(ArgMax)

#define JITCU_BEST_(name_, none_)                                                                        \
  template <class In_, class Out_, class Index_, class = jitcu_detail::ItemOf_<Index_>>                  \
  static cudaError_t name_(JITCU_TEMP_, In_ in_, Out_ out_, Index_ index_, long count_, JITCU_STREAM_) { \
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] {                                         \
      const auto best_ = jitcu_detail::best_item_(in_, 0, count_, cub::name_(), none_);                  \
      out_[0] = best_.value, index_[0] = best_.key;                                                      \
    });                                                                                                  \
  }
  JITCU_BEST_(ArgMin, JITCU_LIMIT_(max))
  JITCU_BEST_(ArgMax, JITCU_LIMIT_(lowest))

  template <class Keys_, class Unique_, class In_, class Out_, class Runs_, class Op_>
  static cudaError_t ReduceByKey(JITCU_TEMP_, Keys_ keys_, Unique_ unique_, In_ in_, Out_ out_, Runs_ runs_, Op_ op_,
                                 long count_, JITCU_STREAM_) {
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] {
      long run_ = 0;
      for (long begin_ = 0, end_ = 0; begin_ < count_; begin_ = end_, ++run_) {
        while (++end_ < count_ && keys_[end_] == keys_[end_ - 1]) continue;
        out_[run_] = jitcu_detail::reduce_items_(in_, begin_ + 1, end_, op_, jitcu_detail::ItemOf_<In_>(in_[begin_]));
        unique_[run_] = keys_[end_ - 1];
      }
      runs_[0] = run_;
    });
  }
};

}  // namespace cub
