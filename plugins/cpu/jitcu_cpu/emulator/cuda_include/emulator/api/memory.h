// Allocation of device, managed and pinned memory, all of which is the host's.
#pragma once

#include <emulator/api/device.h>
#include <emulator/api/memory_types.h>
#include <emulator/api/streams.h>

namespace jitcu_detail {

inline long long used_device_bytes_;  // by this library

inline cudaError_t allocate_(void** start_, size_t size_, Memory_ kind_) {
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(start_, InvalidValue);
  *start_ = nullptr;
  if (!size_) return cudaSuccess;
  *start_ = host_->allocate_(size_, kind_, nullptr);
  JITCU_REQUIRE_(*start_, MemoryAllocation);
  if (kind_ != Memory_::pinned_) __atomic_add_fetch(&used_device_bytes_, size_, __ATOMIC_RELAXED);
  return cudaSuccess;
}

// Frees the memory even after a fault, which a call from Python outlives.
inline cudaError_t release_(void* start_, Memory_ kind_, Memory_ other_kind_) {
  if (!start_) return check_device_();
  const Allocation_ found_ = host_->find_(start_);
  const bool is_valid_ = found_.start_ == start_ && (found_.kind_ == kind_ || found_.kind_ == other_kind_);
  if (is_valid_) {
    host_->release_(start_);
    if (kind_ != Memory_::pinned_) __atomic_sub_fetch(&used_device_bytes_, found_.size_, __ATOMIC_RELAXED);
  }
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(is_valid_, InvalidValue);
  return cudaSuccess;
}

// False if the bytes begin in an allocation and end beyond it. Memory that the table does not know may be
// a tensor's or a variable's, so it passes.
inline bool is_in_bounds_(const void* start_, size_t size_) {
  const Allocation_ found_ = host_->find_(start_);
  if (!found_.start_) return start_ && size_ <= ~size_t(start_) && size_ >> 48 == 0;
  return size_ <= found_.size_ - size_t((const char*)start_ - found_.start_);
}

inline bool is_in_(Memory_ kind_, const void* address_) {
  const Allocation_ found_ = host_->find_(address_);
  return found_.start_ && found_.kind_ == kind_;
}

// Advice and prefetches move nothing, so only their arguments are checked.
inline cudaError_t check_hint_(const void* start_, size_t size_, int device_, cudaStream_t stream_) {
  JITCU_TRY_(check_stream_(stream_));
  JITCU_REQUIRE_(device_ == 0 || device_ == cudaCpuDeviceId, InvalidDevice);
  JITCU_REQUIRE_(is_in_bounds_(start_, size_) && !is_in_(Memory_::device_, start_), InvalidValue);
  return cudaSuccess;
}

inline int device_of_(cudaMemLocation place_) {
  if (place_.type == cudaMemLocationTypeInvalid) return cudaInvalidDeviceId;
  return place_.type == cudaMemLocationTypeDevice ? place_.id : cudaCpuDeviceId;
}

}  // namespace jitcu_detail

inline cudaError_t cudaMalloc(void** start_, size_t size_) {
  return jitcu_detail::allocate_(start_, size_, jitcu_detail::Memory_::device_);
}
inline cudaError_t cudaMallocManaged(void** start_, size_t size_, unsigned flags_ = cudaMemAttachGlobal) {
  JITCU_REQUIRE_(flags_ == cudaMemAttachGlobal || flags_ == cudaMemAttachHost, InvalidValue);
  return jitcu_detail::allocate_(start_, size_, jitcu_detail::Memory_::managed_);
}
inline cudaError_t cudaFree(void* start_) {
  return jitcu_detail::release_(start_, jitcu_detail::Memory_::device_, jitcu_detail::Memory_::managed_);
}

inline cudaError_t cudaMallocPitch(void** start_, size_t* pitch_, size_t width_, size_t height_) {
  JITCU_REQUIRE_(pitch_, InvalidValue);
  const size_t padded_ = (width_ + 511) / 512 * 512;
  size_t size_;
  JITCU_REQUIRE_(padded_ >= width_ && !__builtin_mul_overflow(padded_, height_, &size_), MemoryAllocation);
  *pitch_ = padded_;
  return cudaMalloc(start_, size_);
}
inline cudaError_t cudaMalloc3D(cudaPitchedPtr* made_, cudaExtent extent_) {
  JITCU_REQUIRE_(made_, InvalidValue);
  size_t rows_;
  JITCU_REQUIRE_(!__builtin_mul_overflow(extent_.height, extent_.depth, &rows_), MemoryAllocation);
  *made_ = {nullptr, 0, extent_.width, extent_.height};
  return cudaMallocPitch(&made_->ptr, &made_->pitch, extent_.width, rows_);
}

inline cudaError_t cudaHostAlloc(void** start_, size_t size_, unsigned flags_) {
  JITCU_REQUIRE_(flags_ < 8, InvalidValue);
  return jitcu_detail::allocate_(start_, size_, jitcu_detail::Memory_::pinned_);
}
inline cudaError_t cudaMallocHost(void** start_, size_t size_) { return cudaHostAlloc(start_, size_, 0); }
inline cudaError_t cudaFreeHost(void* start_) {
  return jitcu_detail::release_(start_, jitcu_detail::Memory_::pinned_, jitcu_detail::Memory_::pinned_);
}

inline cudaError_t cudaHostRegister(void* start_, size_t size_, unsigned flags_) {
  using namespace jitcu_detail;
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(start_ && size_ && flags_ < 16, InvalidValue);
  const bool overlaps_ =
      is_in_(Memory_::registered_, start_) || is_in_(Memory_::registered_, (char*)start_ + size_ - 1);
  JITCU_REQUIRE_(!overlaps_, HostMemoryAlreadyRegistered);
  JITCU_REQUIRE_(!host_->find_(start_).start_, InvalidValue);
  JITCU_REQUIRE_(host_->allocate_(size_, Memory_::registered_, start_), MemoryAllocation);
  return cudaSuccess;
}
inline cudaError_t cudaHostUnregister(void* start_) {
  using namespace jitcu_detail;
  JITCU_REQUIRE_(start_, InvalidValue);
  JITCU_REQUIRE_(is_in_(Memory_::registered_, start_), HostMemoryNotRegistered);
  JITCU_REQUIRE_(host_->find_(start_).start_ == start_, InvalidValue);
  host_->release_(start_);
  return check_device_();
}
inline cudaError_t cudaHostGetDevicePointer(void** on_device_, void* on_host_, unsigned flags_) {
  using namespace jitcu_detail;
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(!flags_ && host_->find_(on_host_).start_ && !is_in_(Memory_::device_, on_host_), InvalidValue);
  return answer_(on_device_, on_host_);
}

inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes_, const void* pointer_) {
  using namespace jitcu_detail;
  void* const address_ = const_cast<void*>(pointer_);
  const Allocation_ found_ = host_->find_(address_);
  cudaPointerAttributes result_ = {cudaMemoryTypeHost, 0, address_, address_};
  if (!found_.start_) result_ = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, address_};
  else if (found_.kind_ == Memory_::device_) result_ = {cudaMemoryTypeDevice, 0, address_, nullptr};
  else if (found_.kind_ == Memory_::managed_) result_.type = cudaMemoryTypeManaged;
  return answer_(attributes_, result_);
}

inline cudaError_t cudaMemGetInfo(size_t* free_, size_t* total_) {
  JITCU_USE_DEVICE_();
  const long long all_ = jitcu_detail::properties_().totalGlobalMem;
  const long long used_ = __atomic_load_n(&jitcu_detail::used_device_bytes_, __ATOMIC_RELAXED);
  if (free_) *free_ = used_ < 0 ? all_ : used_ < all_ ? all_ - used_ : 0;
  if (total_) *total_ = all_;
  return cudaSuccess;
}

// CUDA 13 takes a location where earlier versions took a device. Both forms are here.
inline cudaError_t cudaMemPrefetchAsync(const void* start_, size_t size_, int device_, cudaStream_t stream_ = 0) {
  return jitcu_detail::check_hint_(start_, size_, device_, stream_);
}
inline cudaError_t cudaMemPrefetchAsync(const void* start_, size_t size_, cudaMemLocation place_, unsigned,
                                        cudaStream_t stream_ = 0) {
  return jitcu_detail::check_hint_(start_, size_, jitcu_detail::device_of_(place_), stream_);
}
inline cudaError_t cudaMemAdvise(const void* start_, size_t size_, cudaMemoryAdvise advice_, int device_) {
  const bool needs_device_ = advice_ == cudaMemAdviseSetPreferredLocation || advice_ >= cudaMemAdviseSetAccessedBy;
  return jitcu_detail::check_hint_(start_, size_, needs_device_ ? device_ : 0, nullptr);
}
inline cudaError_t cudaMemAdvise(const void* start_, size_t size_, cudaMemoryAdvise advice_, cudaMemLocation place_) {
  return cudaMemAdvise(start_, size_, advice_, jitcu_detail::device_of_(place_));
}
inline cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream_, const void* start_, size_t size_ = 0,
                                            unsigned = cudaMemAttachSingle) {
  return jitcu_detail::check_hint_(start_, size_, 0, stream_);
}
