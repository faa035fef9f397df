// Prefix scans of an array. The output may be the input.
#pragma once
#include <emulator/device_wide.h>

namespace cub {

struct DeviceScan {
  template <class In_, class Out_, class Op_, class = jitcu_detail::ItemOf_<Out_>>
  static cudaError_t InclusiveScan(JITCU_TEMP_, In_ in_, Out_ out_, Op_ op_, long count_, JITCU_STREAM_) {
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] {
      if (count_ <= 0) return;
      const jitcu_detail::ItemOf_<In_> first_ = in_[0];
      out_[0] = first_;
      scan_<true>(in_, out_, op_, first_, 1, count_);
    });
  }
  template <class In_, class Out_, class Op_, class First_>
  static cudaError_t InclusiveScanInit(JITCU_TEMP_, In_ in_, Out_ out_, Op_ op_, First_ first_, long count_,
                                       JITCU_STREAM_) {
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] { scan_<true>(in_, out_, op_, first_, 0, count_); });
  }
  template <class In_, class Out_, class Op_, class First_, class = jitcu_detail::ItemOf_<Out_>>
  static cudaError_t ExclusiveScan(JITCU_TEMP_, In_ in_, Out_ out_, Op_ op_, First_ first_, long count_,
                                   JITCU_STREAM_) {
    return jitcu_detail::with_storage_(temp_, temp_bytes_, [&] { scan_<false>(in_, out_, op_, first_, 0, count_); });
  }
  template <class In_, class Out_, class = jitcu_detail::ItemOf_<Out_>>
  static cudaError_t InclusiveSum(JITCU_TEMP_, In_ in_, Out_ out_, long count_, JITCU_STREAM_) {
    return InclusiveScan(temp_, temp_bytes_, in_, out_, Sum(), count_);
  }
  template <class In_, class Out_, class = jitcu_detail::ItemOf_<Out_>>
  static cudaError_t ExclusiveSum(JITCU_TEMP_, In_ in_, Out_ out_, long count_, JITCU_STREAM_) {
    return ExclusiveScan(temp_, temp_bytes_, in_, out_, Sum(), jitcu_detail::ItemOf_<In_>{}, count_);
  }

  template <class Data_, class Op_>
  static cudaError_t InclusiveScan(JITCU_TEMP_, Data_ data_, Op_ op_, long count_, JITCU_STREAM_) {
    return InclusiveScan(temp_, temp_bytes_, data_, data_, op_, count_);
  }
  template <class Data_, class Op_, class First_>
  static cudaError_t ExclusiveScan(JITCU_TEMP_, Data_ data_, Op_ op_, First_ first_, long count_, JITCU_STREAM_) {
    return ExclusiveScan(temp_, temp_bytes_, data_, data_, op_, first_, count_);
  }
  template <class Data_> static cudaError_t InclusiveSum(JITCU_TEMP_, Data_ data_, long count_, JITCU_STREAM_) {
    return InclusiveSum(temp_, temp_bytes_, data_, data_, count_);
  }
  template <class Data_> static cudaError_t ExclusiveSum(JITCU_TEMP_, Data_ data_, long count_, JITCU_STREAM_) {
    return ExclusiveSum(temp_, temp_bytes_, data_, data_, count_);
  }

 private:
  // Works in tiles, as a GPU does, so that small floats are not lost against a large total.
  template <bool Inclusive_, class In_, class Out_, class Op_, class First_>
  static void scan_(In_ in_, Out_ out_, Op_& op_, First_ first_, long i_, long count_) {
    using Total_ = jitcu_detail::Total_<Op_, First_, jitcu_detail::ItemOf_<In_>>;
    for (Total_ total_ = first_; i_ < count_;) {
      Total_ before_tile_ = total_, in_tile_ = in_[i_];
      for (const long begin_ = i_; i_ < count_ && i_ < begin_ + 1024; ++i_) {
        if (i_ > begin_) in_tile_ = op_(in_tile_, in_[i_]);
        if (!Inclusive_) out_[i_] = total_;
        total_ = op_(before_tile_, in_tile_);
        if (Inclusive_) out_[i_] = total_;
      }
    }
  }
};

}  // namespace cub
