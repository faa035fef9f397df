// A kernel's attributes and occupancy. Its registers, static shared memory and launch bounds are not known
// here, so every kernel is described as a small one.
#pragma once

#include <emulator/api/device.h>

namespace jitcu_detail {

struct KernelSettings_ {
  const void* kernel_;
  int dynamic_shared_bytes_, carveout_;
  KernelSettings_* next_;
};
inline KernelSettings_* kernel_settings_;

// The list only grows, at its head, so threads need no lock. Null if there is no memory.
inline KernelSettings_* settings_of_(const void* kernel_) {
  KernelSettings_* head_ = __atomic_load_n(&kernel_settings_, __ATOMIC_ACQUIRE);
  for (KernelSettings_* each_ = head_; each_; each_ = each_->next_)
    if (each_->kernel_ == kernel_) return each_;
  KernelSettings_* const made_ = (KernelSettings_*)__builtin_malloc(sizeof(KernelSettings_));
  if (!made_) return nullptr;
  *made_ = {kernel_, int(properties_().sharedMemPerBlock), cudaSharedmemCarveoutDefault, head_};
  if (__atomic_compare_exchange_n(&kernel_settings_, &head_, made_, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
    return made_;
  __builtin_free(made_);
  return settings_of_(kernel_);
}

inline cudaError_t check_kernel_(const void* kernel_) {
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(kernel_, InvalidDeviceFunction);
  return cudaSuccess;
}

inline int resident_blocks_(int threads_, size_t shared_bytes_) {
  const cudaDeviceProp& device_ = properties_();
  if (threads_ > device_.maxThreadsPerBlock || shared_bytes_ > device_.sharedMemPerBlockOptin) return 0;
  const int by_threads_ = device_.maxThreadsPerMultiProcessor / ((threads_ + 31) / 32 * 32);
  const int by_memory_ =
      int(device_.sharedMemPerMultiprocessor / ((shared_bytes_ + 127) / 128 * 128 + device_.reservedSharedMemPerBlock));
  const int blocks_ = by_threads_ < by_memory_ ? by_threads_ : by_memory_;
  return blocks_ < device_.maxBlocksPerMultiProcessor ? blocks_ : device_.maxBlocksPerMultiProcessor;
}

}  // namespace jitcu_detail

inline cudaError_t cudaFuncSetAttribute(const void* kernel_, cudaFuncAttribute attribute_, int value_) {
  using namespace jitcu_detail;
  JITCU_TRY_(check_kernel_(kernel_));
  KernelSettings_* const settings_ = settings_of_(kernel_);
  JITCU_REQUIRE_(settings_, MemoryAllocation);
  if (attribute_ == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    JITCU_REQUIRE_(size_t(value_) <= properties_().sharedMemPerBlockOptin, InvalidValue);
    settings_->dynamic_shared_bytes_ = value_;
  } else if (attribute_ == cudaFuncAttributePreferredSharedMemoryCarveout) {
    JITCU_REQUIRE_(value_ >= cudaSharedmemCarveoutDefault && value_ <= cudaSharedmemCarveoutMaxShared, InvalidValue);
    settings_->carveout_ = value_;
  } else {
    const bool is_about_clusters_ =
        attribute_ >= cudaFuncAttributeClusterDimMustBeSet && attribute_ < cudaFuncAttributeMax;
    return noted_(is_about_clusters_ ? cudaErrorNotSupported : cudaErrorInvalidValue);
  }
  return cudaSuccess;
}

inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes_, const void* kernel_) {
  using namespace jitcu_detail;
  JITCU_TRY_(check_kernel_(kernel_));
  const KernelSettings_* const settings_ = settings_of_(kernel_);
  JITCU_REQUIRE_(settings_, MemoryAllocation);
  cudaFuncAttributes result_ = {};
  result_.maxThreadsPerBlock = properties_().maxThreadsPerBlock;
  result_.numRegs = 32;  // the most that never limits occupancy
  result_.ptxVersion = result_.binaryVersion = JITCU_EMULATED_ARCH_ / 10;
  result_.maxDynamicSharedSizeBytes = settings_->dynamic_shared_bytes_;
  result_.preferredShmemCarveout = settings_->carveout_;
  return answer_(attributes_, result_);
}

inline cudaError_t cudaFuncSetCacheConfig(const void* kernel_, cudaFuncCache) {
  return jitcu_detail::check_kernel_(kernel_);
}
inline cudaError_t cudaFuncSetSharedMemConfig(const void* kernel_, cudaSharedMemConfig) {
  return jitcu_detail::check_kernel_(kernel_);
}

template <class Function_>
inline cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks_, Function_ kernel_, int threads_,
                                                                          size_t shared_bytes_, unsigned flags_) {
  JITCU_TRY_(jitcu_detail::check_kernel_((const void*)kernel_));
  JITCU_REQUIRE_(threads_ > 0 && flags_ <= cudaOccupancyDisableCachingOverride, InvalidValue);
  return jitcu_detail::answer_(blocks_, jitcu_detail::resident_blocks_(threads_, shared_bytes_));
}
template <class Function_>
inline cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks_, Function_ kernel_, int threads_,
                                                                 size_t shared_bytes_) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks_, kernel_, threads_, shared_bytes_, 0);
}

template <class Function_>
inline cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* shared_bytes_, Function_ kernel_, int blocks_,
                                                             int threads_) {
  using namespace jitcu_detail;
  cudaFuncAttributes attributes_;
  JITCU_TRY_(cudaFuncGetAttributes(&attributes_, (const void*)kernel_));
  JITCU_REQUIRE_(threads_ > 0 && blocks_ > 0 && blocks_ <= resident_blocks_(threads_, 0), InvalidValue);
  const size_t share_ =
      properties_().sharedMemPerMultiprocessor / blocks_ / 128 * 128 - properties_().reservedSharedMemPerBlock;
  const size_t allowed_ = attributes_.maxDynamicSharedSizeBytes;
  return answer_(shared_bytes_, share_ < allowed_ ? share_ : allowed_);
}

// Of the sizes that keep the most threads resident, this picks the largest.
template <class SharedBytes_, class Function_>
inline cudaError_t cudaOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(int* grid_, int* block_, Function_ kernel_,
                                                                           SharedBytes_ shared_bytes_for_,
                                                                           int limit_ = 0, unsigned flags_ = 0) {
  using namespace jitcu_detail;
  JITCU_TRY_(check_kernel_((const void*)kernel_));
  JITCU_REQUIRE_(grid_ && block_ && limit_ >= 0 && flags_ <= cudaOccupancyDisableCachingOverride, InvalidValue);
  if (!limit_ || limit_ > properties_().maxThreadsPerBlock) limit_ = properties_().maxThreadsPerBlock;
  int best_blocks_ = 0, best_threads_ = 0;
  for (int threads_ = limit_; threads_ > 0; threads_ = (threads_ - 1) / 32 * 32) {
    const int blocks_ = resident_blocks_(threads_, shared_bytes_for_(threads_));
    if (blocks_ * threads_ > best_blocks_ * best_threads_) best_blocks_ = blocks_, best_threads_ = threads_;
  }
  *grid_ = best_blocks_ * properties_().multiProcessorCount;
  *block_ = best_threads_;
  return cudaSuccess;
}
template <class SharedBytes_, class Function_>
inline cudaError_t cudaOccupancyMaxPotentialBlockSizeVariableSMem(int* grid_, int* block_, Function_ kernel_,
                                                                  SharedBytes_ shared_bytes_for_, int limit_ = 0) {
  return cudaOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(grid_, block_, kernel_, shared_bytes_for_, limit_);
}
template <class Function_>
inline cudaError_t cudaOccupancyMaxPotentialBlockSizeWithFlags(int* grid_, int* block_, Function_ kernel_,
                                                               size_t shared_bytes_ = 0, int limit_ = 0,
                                                               unsigned flags_ = 0) {
  const auto constant_ = [=](int) { return shared_bytes_; };
  return cudaOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(grid_, block_, kernel_, constant_, limit_, flags_);
}
template <class Function_>
inline cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid_, int* block_, Function_ kernel_,
                                                      size_t shared_bytes_ = 0, int limit_ = 0) {
  return cudaOccupancyMaxPotentialBlockSizeWithFlags(grid_, block_, kernel_, shared_bytes_, limit_);
}
