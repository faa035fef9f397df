// The calls about errors, and how every other call reports one.
#pragma once

#include <emulator/api/error_codes.h>
#include <emulator/host_contract.h>

// Ends a call with an error, which also becomes the thread's last one.
#define JITCU_REQUIRE_(condition_, error_) \
  if (!(condition_)) return ::jitcu_detail::noted_(cudaError##error_)
// Passes on the error of a step, which has noted it.
#define JITCU_TRY_(step_) \
  if (const cudaError_t failure_ = step_) return failure_
// After a kernel's fault, every call that needs the device fails with it.
#define JITCU_USE_DEVICE_() JITCU_TRY_(::jitcu_detail::check_device_())

namespace jitcu_detail {
inline cudaError_t noted_(int code_) { return cudaError_t(host_->note_error_(code_)); }
inline cudaError_t check_device_() { return noted_(host_->fault_(false)); }

// Ends a call that returns one value through a pointer.
template <class To_, class From_> inline cudaError_t answer_(To_* to_, const From_& value_) {
  JITCU_REQUIRE_(to_, InvalidValue);
  *to_ = value_;
  return cudaSuccess;
}
}  // namespace jitcu_detail

inline cudaError_t cudaGetLastError() { return cudaError_t(jitcu_detail::host_->last_error_(true)); }
inline cudaError_t cudaPeekAtLastError() { return cudaError_t(jitcu_detail::host_->last_error_(false)); }

#define JITCU_NAME_(name_, code_, message_) \
  case code_: return "cuda" #name_;
#define JITCU_OTHER_NAME_(name_, code_) \
  case code_: return "cudaError" #name_;
#define JITCU_MESSAGE_(name_, code_, message_) \
  case code_: return message_;

inline const char* cudaGetErrorName(cudaError_t error_) {
  switch (int(error_)) {
    JITCU_COMMON_ERRORS_(JITCU_NAME_)
    JITCU_OTHER_ERRORS_(JITCU_OTHER_NAME_)
  }
  return "unrecognized error code";
}

inline const char* cudaGetErrorString(cudaError_t error_) {
  switch (int(error_)) { JITCU_COMMON_ERRORS_(JITCU_MESSAGE_) }
  return cudaGetErrorName(error_);
}

#undef JITCU_NAME_
#undef JITCU_OTHER_NAME_
#undef JITCU_MESSAGE_
