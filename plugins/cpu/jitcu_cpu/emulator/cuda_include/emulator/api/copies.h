// Copies and fills, in one to three dimensions. Each is checked whole before a byte is written.
#pragma once

#include <emulator/api/memory.h>

namespace jitcu_detail {

// One side of a copy or a fill.
struct Rows_ {
  char* start_;
  size_t pitch_, rows_per_slice_;

  char* row_(size_t y_, size_t z_) const { return start_ + (z_ * rows_per_slice_ + y_) * pitch_; }
  bool holds_(cudaExtent extent_) const {
    size_t last_;
    return !__builtin_mul_overflow(extent_.depth - 1, rows_per_slice_, &last_) &&
           !__builtin_add_overflow(last_, extent_.height - 1, &last_) &&
           !__builtin_mul_overflow(last_, pitch_, &last_) && !__builtin_add_overflow(last_, extent_.width, &last_) &&
           is_in_bounds_(start_, last_);
  }
};

inline bool is_empty_(cudaExtent extent_) { return !extent_.width || !extent_.height || !extent_.depth; }

// Whether the side that should be the host's is on the device, and the other side is not known to be.
// With unified addresses, a GPU forgives the other wrong directions.
inline bool is_backwards_(const void* on_host_, const void* on_device_) {
  return is_in_(Memory_::device_, on_host_) && !host_->find_(on_device_).start_;
}

inline cudaError_t copy_rows_(Rows_ to_, Rows_ from_, cudaExtent extent_, cudaMemcpyKind kind_, cudaStream_t stream_) {
  JITCU_TRY_(check_stream_(stream_));
  JITCU_REQUIRE_(unsigned(kind_) <= cudaMemcpyDefault, InvalidMemcpyDirection);
  if (is_empty_(extent_)) return cudaSuccess;
  const bool is_one_row_ = extent_.height == 1 && extent_.depth == 1;
  JITCU_REQUIRE_(is_one_row_ || (extent_.width <= to_.pitch_ && extent_.width <= from_.pitch_), InvalidPitchValue);
  JITCU_REQUIRE_(to_.holds_(extent_) && from_.holds_(extent_), InvalidValue);
  JITCU_REQUIRE_(kind_ != cudaMemcpyHostToDevice || !is_backwards_(from_.start_, to_.start_), InvalidValue);
  JITCU_REQUIRE_(kind_ != cudaMemcpyDeviceToHost || !is_backwards_(to_.start_, from_.start_), InvalidValue);
  for (size_t z_ = 0; z_ < extent_.depth; ++z_)
    for (size_t y_ = 0; y_ < extent_.height; ++y_)
      __builtin_memmove(to_.row_(y_, z_), from_.row_(y_, z_), extent_.width);
  return cudaSuccess;
}

inline cudaError_t fill_rows_(Rows_ to_, int byte_, cudaExtent extent_, cudaStream_t stream_) {
  JITCU_TRY_(check_stream_(stream_));
  if (is_empty_(extent_)) return cudaSuccess;
  const bool is_one_row_ = extent_.height == 1 && extent_.depth == 1;
  JITCU_REQUIRE_((is_one_row_ || extent_.width <= to_.pitch_) && to_.holds_(extent_), InvalidValue);
  for (size_t z_ = 0; z_ < extent_.depth; ++z_)
    for (size_t y_ = 0; y_ < extent_.height; ++y_) __builtin_memset(to_.row_(y_, z_), byte_, extent_.width);
  return cudaSuccess;
}

inline Rows_ rows_at_(const cudaPitchedPtr& array_, cudaPos corner_) {
  const Rows_ whole_ = {(char*)array_.ptr, array_.pitch, array_.ysize};
  return {array_.ptr ? whole_.row_(corner_.y, corner_.z) + corner_.x : nullptr, array_.pitch, array_.ysize};
}

}  // namespace jitcu_detail

inline cudaError_t cudaMemcpy2DAsync(void* to_, size_t to_pitch_, const void* from_, size_t from_pitch_, size_t width_,
                                     size_t height_, cudaMemcpyKind kind_, cudaStream_t stream_ = 0) {
  return jitcu_detail::copy_rows_({(char*)to_, to_pitch_, 0}, {(char*)from_, from_pitch_, 0}, {width_, height_, 1},
                                  kind_, stream_);
}
inline cudaError_t cudaMemcpy2D(void* to_, size_t to_pitch_, const void* from_, size_t from_pitch_, size_t width_,
                                size_t height_, cudaMemcpyKind kind_) {
  return cudaMemcpy2DAsync(to_, to_pitch_, from_, from_pitch_, width_, height_, kind_);
}
inline cudaError_t cudaMemcpyAsync(void* to_, const void* from_, size_t size_, cudaMemcpyKind kind_,
                                   cudaStream_t stream_ = 0) {
  return cudaMemcpy2DAsync(to_, 0, from_, 0, size_, 1, kind_, stream_);
}
inline cudaError_t cudaMemcpy(void* to_, const void* from_, size_t size_, cudaMemcpyKind kind_) {
  return cudaMemcpyAsync(to_, from_, size_, kind_);
}

inline cudaError_t cudaMemcpyPeerAsync(void* to_, int to_device_, const void* from_, int from_device_, size_t size_,
                                       cudaStream_t stream_ = 0) {
  JITCU_REQUIRE_(to_device_ == 0 && from_device_ == 0, InvalidDevice);
  return cudaMemcpyAsync(to_, from_, size_, cudaMemcpyDeviceToDevice, stream_);
}
inline cudaError_t cudaMemcpyPeer(void* to_, int to_device_, const void* from_, int from_device_, size_t size_) {
  return cudaMemcpyPeerAsync(to_, to_device_, from_, from_device_, size_);
}

inline cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy_, cudaStream_t stream_ = 0) {
  using namespace jitcu_detail;
  JITCU_REQUIRE_(copy_ && !copy_->srcArray && !copy_->dstArray, InvalidValue);  // nothing can make an array
  const cudaExtent extent_ = copy_->extent;
  const bool fits_slices_ = copy_->srcPos.y + extent_.height <= copy_->srcPtr.ysize &&
                            copy_->dstPos.y + extent_.height <= copy_->dstPtr.ysize;
  JITCU_REQUIRE_(extent_.depth <= 1 || fits_slices_, InvalidValue);
  return copy_rows_(rows_at_(copy_->dstPtr, copy_->dstPos), rows_at_(copy_->srcPtr, copy_->srcPos), extent_,
                    copy_->kind, stream_);
}
inline cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy_) { return cudaMemcpy3DAsync(copy_); }

inline cudaError_t cudaMemset3DAsync(cudaPitchedPtr to_, int byte_, cudaExtent extent_, cudaStream_t stream_ = 0) {
  return jitcu_detail::fill_rows_({(char*)to_.ptr, to_.pitch, to_.ysize}, byte_, extent_, stream_);
}
inline cudaError_t cudaMemset3D(cudaPitchedPtr to_, int byte_, cudaExtent extent_) {
  return cudaMemset3DAsync(to_, byte_, extent_);
}
inline cudaError_t cudaMemset2DAsync(void* to_, size_t pitch_, int byte_, size_t width_, size_t height_,
                                     cudaStream_t stream_ = 0) {
  return jitcu_detail::fill_rows_({(char*)to_, pitch_, 0}, byte_, {width_, height_, 1}, stream_);
}
inline cudaError_t cudaMemset2D(void* to_, size_t pitch_, int byte_, size_t width_, size_t height_) {
  return cudaMemset2DAsync(to_, pitch_, byte_, width_, height_);
}
inline cudaError_t cudaMemsetAsync(void* to_, int byte_, size_t size_, cudaStream_t stream_ = 0) {
  return cudaMemset2DAsync(to_, 0, byte_, size_, 1, stream_);
}
inline cudaError_t cudaMemset(void* to_, int byte_, size_t size_) { return cudaMemsetAsync(to_, byte_, size_); }
