// Stream-ordered allocation. A pool keeps its settings, but no memory: each allocation is a cudaMalloc.
#pragma once

#include <emulator/api/memory.h>

struct CUmemPoolHandle_st {
  unsigned long long tag_ = 0x6a635f706f6f6c73, release_threshold_ = 0;
  int reuse_[3] = {1, 1, 1};  // the first three cudaMemPoolAttr
};

namespace jitcu_detail {

inline CUmemPoolHandle_st default_pool_;
inline cudaMemPool_t current_pool_ = &default_pool_;

inline cudaError_t check_pool_(cudaMemPool_t pool_) {
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(pool_ == &default_pool_ || is_live_(pool_), InvalidValue);
  return cudaSuccess;
}

inline cudaError_t copy_pool_attribute_(cudaMemPool_t pool_, cudaMemPoolAttr attribute_, void* value_, bool sets_) {
  JITCU_TRY_(check_pool_(pool_));
  JITCU_REQUIRE_(value_ && attribute_ >= cudaMemPoolReuseFollowEventDependencies, InvalidValue);
  JITCU_REQUIRE_(attribute_ <= cudaMemPoolAttrReleaseThreshold, NotSupported);  // the rest count bytes
  const bool is_threshold_ = attribute_ == cudaMemPoolAttrReleaseThreshold;
  void* const kept_ = is_threshold_ ? (void*)&pool_->release_threshold_ : &pool_->reuse_[attribute_ - 1];
  __builtin_memcpy(sets_ ? kept_ : value_, sets_ ? value_ : kept_, is_threshold_ ? 8 : 4);
  return cudaSuccess;
}

}  // namespace jitcu_detail

inline cudaError_t cudaMallocAsync(void** start_, size_t size_, cudaStream_t stream_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  return cudaMalloc(start_, size_);
}
inline cudaError_t cudaMallocFromPoolAsync(void** start_, size_t size_, cudaMemPool_t pool_, cudaStream_t stream_) {
  JITCU_TRY_(jitcu_detail::check_pool_(pool_));
  return cudaMallocAsync(start_, size_, stream_);
}
inline cudaError_t cudaFreeAsync(void* start_, cudaStream_t stream_) {
  JITCU_REQUIRE_(jitcu_detail::is_default_(stream_) || jitcu_detail::is_live_(stream_), InvalidResourceHandle);
  return cudaFree(start_);
}

inline cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool_, int device_) {
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  return jitcu_detail::answer_(pool_, &jitcu_detail::default_pool_);
}
inline cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool_, int device_) {
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  return jitcu_detail::answer_(pool_, jitcu_detail::current_pool_);
}
inline cudaError_t cudaDeviceSetMemPool(int device_, cudaMemPool_t pool_) {
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  JITCU_TRY_(jitcu_detail::check_pool_(pool_));
  jitcu_detail::current_pool_ = pool_;
  return cudaSuccess;
}

inline cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool_, const cudaMemPoolProps* wanted_) {
  JITCU_REQUIRE_(wanted_ && wanted_->allocType != cudaMemAllocationTypeInvalid, InvalidValue);
  JITCU_REQUIRE_(wanted_->handleTypes == cudaMemHandleTypeNone && wanted_->location.type == cudaMemLocationTypeDevice,
                 NotSupported);
  JITCU_REQUIRE_(wanted_->location.id == 0, InvalidValue);
  return jitcu_detail::create_(pool_, CUmemPoolHandle_st());
}
inline cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool_) {
  using namespace jitcu_detail;
  JITCU_REQUIRE_(is_live_(pool_), InvalidValue);
  if (pool_ == current_pool_) current_pool_ = &default_pool_;
  return destroy_(pool_);
}

inline cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool_, size_t) { return jitcu_detail::check_pool_(pool_); }
// The one device has access already, and cannot lose it.
inline cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool_, const cudaMemAccessDesc* wanted_, size_t count_) {
  JITCU_TRY_(jitcu_detail::check_pool_(pool_));
  for (size_t i_ = 0; i_ < count_; ++i_) {
    JITCU_REQUIRE_(jitcu_detail::device_of_(wanted_[i_].location) == 0, InvalidDevice);
    JITCU_REQUIRE_(wanted_[i_].flags == cudaMemAccessFlagsProtReadWrite, InvalidDevice);
  }
  return cudaSuccess;
}
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool_, cudaMemPoolAttr attribute_, void* value_) {
  return jitcu_detail::copy_pool_attribute_(pool_, attribute_, value_, true);
}
inline cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool_, cudaMemPoolAttr attribute_, void* value_) {
  return jitcu_detail::copy_pool_attribute_(pool_, attribute_, value_, false);
}
