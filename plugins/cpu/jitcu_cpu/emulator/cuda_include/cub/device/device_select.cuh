// Copies some of an array's items, in their order.
#pragma once
#include <emulator/device_wide.h>

namespace cub {

struct DeviceSelect {
  template <class In_, class Flags_, class Out_, class Count_, class = jitcu_detail::ItemOf_<Count_>>
  static cudaError_t Flagged(JITCU_TEMP_, In_ in_, Flags_ flags_, Out_ out_, Count_ chosen_, long count_,
                             JITCU_STREAM_) {
    return select_(temp_, temp_bytes_, in_, out_, chosen_, count_, [&](long i_) { return bool(flags_[i_]); });
  }
  template <class In_, class Out_, class Count_, class Test_, class = jitcu_detail::ItemOf_<Count_>>
  static cudaError_t If(JITCU_TEMP_, In_ in_, Out_ out_, Count_ chosen_, long count_, Test_ test_, JITCU_STREAM_) {
    return select_(temp_, temp_bytes_, in_, out_, chosen_, count_, [&](long i_) { return bool(test_(in_[i_])); });
  }
  template <class In_, class Out_, class Count_>
  static cudaError_t Unique(JITCU_TEMP_, In_ in_, Out_ out_, Count_ chosen_, long count_, JITCU_STREAM_) {
    return select_(temp_, temp_bytes_, in_, out_, chosen_, count_,
                   [&](long i_) { return !i_ || !(in_[i_] == in_[i_ - 1]); });
  }

  template <class Data_, class Flags_, class Count_>
  static cudaError_t Flagged(JITCU_TEMP_, Data_ data_, Flags_ flags_, Count_ chosen_, long count_, JITCU_STREAM_) {
    return Flagged(temp_, temp_bytes_, data_, flags_, data_, chosen_, count_);
  }
  template <class Data_, class Count_, class Test_>
  static cudaError_t If(JITCU_TEMP_, Data_ data_, Count_ chosen_, long count_, Test_ test_, JITCU_STREAM_) {
    return If(temp_, temp_bytes_, data_, data_, chosen_, count_, test_);
  }

 private:
  template <class In_, class Out_, class Count_, class Test_>
  static cudaError_t select_(JITCU_TEMP_, In_ in_, Out_ out_, Count_ chosen_, long count_, Test_ is_chosen_) {
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] {
      long next_ = 0;
      for (long i_ = 0; i_ < count_; ++i_)
        if (is_chosen_(i_)) out_[next_++] = in_[i_];
      chosen_[0] = next_;
    });
  }
};

}  // namespace cub
