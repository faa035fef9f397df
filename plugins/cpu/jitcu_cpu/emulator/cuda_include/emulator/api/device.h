// The one emulated device, which has the limits of an H100.
#pragma once

#include <emulator/api/device_types.h>
#include <emulator/api/errors.h>
#include <emulator/api/launch_types.h>
#include <stdio.h>

namespace jitcu_detail {

// Half of the host's memory, so that a program which fills the device leaves room for its host copies.
inline size_t total_memory_() {
  size_t kibibytes_ = 0;
  if (FILE* file_ = fopen("/proc/meminfo", "re")) {
    if (fscanf(file_, "MemTotal: %zu", &kibibytes_) != 1) kibibytes_ = 0;
    fclose(file_);
  }
  const size_t half_ = kibibytes_ ? kibibytes_ << 9 : size_t(4) << 30, most_ = size_t(80) << 30;
  return half_ < most_ ? half_ : most_;
}

// The limits of launches are those of native/runtime.h.
inline cudaDeviceProp make_properties_() {
  cudaDeviceProp p_ = {};
  snprintf(p_.name, sizeof p_.name, "H100 emulated by jitcu");
  p_.major = JITCU_EMULATED_ARCH_ / 100;
  p_.minor = JITCU_EMULATED_ARCH_ / 10 % 10;

  p_.multiProcessorCount = 132;
  p_.warpSize = 32;
  p_.maxThreadsPerBlock = p_.maxThreadsDim[0] = p_.maxThreadsDim[1] = 1024;
  p_.maxThreadsDim[2] = 64;
  p_.maxGridSize[0] = 0x7fffffff;
  p_.maxGridSize[1] = p_.maxGridSize[2] = 65535;
  p_.maxThreadsPerMultiProcessor = 2048;
  p_.maxBlocksPerMultiProcessor = 32;
  p_.regsPerBlock = p_.regsPerMultiprocessor = 65536;
  p_.sharedMemPerBlock = 48 << 10;
  p_.sharedMemPerBlockOptin = 227 << 10;
  p_.sharedMemPerMultiprocessor = 228 << 10;
  p_.reservedSharedMemPerBlock = 1 << 10;

  p_.totalGlobalMem = total_memory_();
  p_.totalConstMem = 64 << 10;
  p_.memPitch = 0x7fffffff;
  p_.clockRate = 1980000;
  p_.memoryClockRate = 2619000;
  p_.memoryBusWidth = 5120;
  p_.singleToDoublePrecisionPerfRatio = 2;
  p_.l2CacheSize = 50 << 20;
  p_.persistingL2CacheMaxSize = 30 << 20;
  p_.accessPolicyMaxWindowSize = 128 << 20;
  p_.textureAlignment = p_.surfaceAlignment = 512;
  p_.texturePitchAlignment = 32;

  p_.asyncEngineCount = 3;
  p_.concurrentKernels = p_.deviceOverlap = p_.streamPrioritiesSupported = p_.computePreemptionSupported = 1;
  p_.cooperativeLaunch = p_.globalL1CacheSupported = p_.localL1CacheSupported = 1;
  p_.unifiedAddressing = p_.canMapHostMemory = p_.canUseHostPointerForRegisteredMem = p_.hostRegisterSupported = 1;
  p_.managedMemory = p_.concurrentManagedAccess = p_.memoryPoolsSupported = 1;
  return p_;
}

inline const cudaDeviceProp& properties_() {
  static const cudaDeviceProp made_ = make_properties_();
  return made_;
}

// What a program can set and read back. None of it changes how kernels run.
struct DeviceSettings_ {
  unsigned flags_ = 0;
  cudaFuncCache cache_ = cudaFuncCachePreferNone;
  size_t limits_[7] = {1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0};  // by cudaLimit
};
inline DeviceSettings_ device_settings_;

}  // namespace jitcu_detail

inline cudaError_t cudaRuntimeGetVersion(int* version_) { return jitcu_detail::answer_(version_, CUDART_VERSION); }
inline cudaError_t cudaDriverGetVersion(int* version_) { return cudaRuntimeGetVersion(version_); }

inline cudaError_t cudaGetDeviceCount(int* count_) { return jitcu_detail::answer_(count_, 1); }
inline cudaError_t cudaGetDevice(int* device_) { return jitcu_detail::answer_(device_, 0); }
inline cudaError_t cudaChooseDevice(int* device_, const cudaDeviceProp*) { return cudaGetDevice(device_); }
inline cudaError_t cudaSetDevice(int device_) {
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  return cudaSuccess;
}

inline cudaError_t cudaDeviceSynchronize() { return jitcu_detail::check_device_(); }
inline cudaError_t cudaDeviceReset() {
  jitcu_detail::host_->fault_(true);
  jitcu_detail::host_->last_error_(true);
  jitcu_detail::device_settings_ = {};
  return cudaSuccess;
}
inline cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
inline cudaError_t cudaThreadExit() { return cudaDeviceReset(); }

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties_, int device_) {
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  return jitcu_detail::answer_(properties_, jitcu_detail::properties_());
}

#define JITCU_READ_(name_, number_, member_) \
  case number_: *value_ = int(all_.member_); return cudaSuccess;
#define JITCU_CASE_(name_, number_) case number_:
inline cudaError_t cudaDeviceGetAttribute(int* value_, cudaDeviceAttr attribute_, int device_) {
  JITCU_REQUIRE_(value_, InvalidValue);
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  const cudaDeviceProp& all_ = jitcu_detail::properties_();
  switch (int(attribute_)) {
    JITCU_DEVICE_ATTRIBUTES_(JITCU_READ_)
    JITCU_ZERO_ATTRIBUTES_(JITCU_CASE_) return jitcu_detail::answer_(value_, 0);
  }
  return jitcu_detail::noted_(cudaErrorInvalidValue);
}
#undef JITCU_READ_
#undef JITCU_CASE_

inline cudaError_t cudaDeviceGetPCIBusId(char* text_, int size_, int device_) {
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  JITCU_REQUIRE_(text_ && size_ > 0, InvalidValue);
  snprintf(text_, size_, "%s", "0000:00:00.0");
  return cudaSuccess;
}

inline cudaError_t cudaSetDeviceFlags(unsigned flags_) {
  const unsigned schedule_ = flags_ & cudaDeviceScheduleMask;
  JITCU_REQUIRE_(flags_ <= cudaDeviceMask && !(schedule_ & (schedule_ - 1)), InvalidValue);
  jitcu_detail::device_settings_.flags_ = flags_;
  return cudaSuccess;
}
inline cudaError_t cudaGetDeviceFlags(unsigned* flags_) {
  return jitcu_detail::answer_(flags_, jitcu_detail::device_settings_.flags_ | cudaDeviceMapHost);
}
inline cudaError_t cudaInitDevice(int device_, unsigned device_flags_, unsigned flags_) {
  JITCU_REQUIRE_(device_ == 0, InvalidDevice);
  return flags_ & cudaInitDeviceFlagsAreValid ? cudaSetDeviceFlags(device_flags_) : cudaSuccess;
}

inline cudaError_t cudaDeviceSetLimit(cudaLimit limit_, size_t value_) {
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(unsigned(limit_) <= cudaLimitPersistingL2CacheSize, InvalidValue);
  jitcu_detail::device_settings_.limits_[limit_] = value_;
  return cudaSuccess;
}
inline cudaError_t cudaDeviceGetLimit(size_t* value_, cudaLimit limit_) {
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(unsigned(limit_) <= cudaLimitPersistingL2CacheSize, InvalidValue);
  return jitcu_detail::answer_(value_, jitcu_detail::device_settings_.limits_[limit_]);
}

inline cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache cache_) {
  jitcu_detail::device_settings_.cache_ = cache_;
  return jitcu_detail::check_device_();
}
inline cudaError_t cudaThreadSetCacheConfig(cudaFuncCache cache_) { return cudaDeviceSetCacheConfig(cache_); }
inline cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* cache_) {
  return jitcu_detail::answer_(cache_, jitcu_detail::device_settings_.cache_);
}
// Banks have had a fixed width since Maxwell.
inline cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return jitcu_detail::check_device_(); }
inline cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks_) {
  return jitcu_detail::answer_(banks_, cudaSharedMemBankSizeFourByte);
}
inline cudaError_t cudaCtxResetPersistingL2Cache() { return jitcu_detail::check_device_(); }

// A device is not its own peer, and there is no other.
inline cudaError_t cudaDeviceCanAccessPeer(int* can_, int device_, int peer_) {
  JITCU_REQUIRE_(device_ == 0 && peer_ == 0, InvalidDevice);
  return jitcu_detail::answer_(can_, 0);
}
inline cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return jitcu_detail::noted_(cudaErrorInvalidDevice); }
inline cudaError_t cudaDeviceDisablePeerAccess(int peer_) {
  return jitcu_detail::noted_(peer_ == 0 ? cudaErrorPeerAccessNotEnabled : cudaErrorInvalidDevice);
}
inline cudaError_t cudaDeviceGetP2PAttribute(int*, cudaDeviceP2PAttr, int, int) {
  return jitcu_detail::noted_(cudaErrorInvalidDevice);
}
