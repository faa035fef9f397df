// Streams and events. All work ends before its call returns, so there is never anything to wait for.
#pragma once

#include <emulator/api/handles.h>
#include <emulator/api/launch_types.h>
#include <time.h>

struct CUstream_st {
  unsigned long long tag_ = 0x6a635f7374726561, id_ = 0;
  unsigned flags_ = 0;
  cudaLaunchAttributeValue attributes_[cudaLaunchAttributeMemSyncDomain + 1] = {};
};

struct CUevent_st {
  unsigned long long tag_ = 0x6a635f6576656e74;
  unsigned flags_ = 0;
  long long recorded_ns_ = -1;
};

namespace jitcu_detail {

inline CUstream_st default_stream_;
inline unsigned long long last_stream_id_;
constexpr int greatest_priority_ = -5;

inline bool is_default_(cudaStream_t stream_) { return Size_(stream_) <= Size_(cudaStreamPerThread); }
inline CUstream_st& state_of_(cudaStream_t stream_) { return is_default_(stream_) ? default_stream_ : *stream_; }

// Comes before any work on a stream.
inline cudaError_t check_stream_(cudaStream_t stream_) {
  return is_default_(stream_) ? check_device_() : check_handle_(stream_);
}

inline bool is_stream_attribute_(cudaLaunchAttributeID id_) {
  return id_ == cudaStreamAttributeAccessPolicyWindow || id_ == cudaStreamAttributeSynchronizationPolicy ||
         (id_ >= cudaStreamAttributePriority && id_ <= cudaStreamAttributeMemSyncDomain);
}

}  // namespace jitcu_detail

inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least_, int* greatest_) {
  if (least_) *least_ = 0;
  if (greatest_) *greatest_ = jitcu_detail::greatest_priority_;
  return jitcu_detail::check_device_();
}

inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream_, unsigned flags_, int priority_) {
  using namespace jitcu_detail;
  JITCU_REQUIRE_(flags_ <= cudaStreamNonBlocking, InvalidValue);
  if (priority_ > 0) priority_ = 0;
  if (priority_ < greatest_priority_) priority_ = greatest_priority_;
  CUstream_st made_;
  made_.id_ = __atomic_add_fetch(&last_stream_id_, 1, __ATOMIC_RELAXED);
  made_.flags_ = flags_;
  made_.attributes_[cudaStreamAttributePriority].priority = priority_;
  return create_(stream_, made_);
}
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream_, unsigned flags_) {
  return cudaStreamCreateWithPriority(stream_, flags_, 0);
}
inline cudaError_t cudaStreamCreate(cudaStream_t* stream_) { return cudaStreamCreateWithPriority(stream_, 0, 0); }
inline cudaError_t cudaStreamDestroy(cudaStream_t stream_) { return jitcu_detail::destroy_(stream_); }

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream_) { return jitcu_detail::check_stream_(stream_); }
inline cudaError_t cudaStreamQuery(cudaStream_t stream_) { return jitcu_detail::check_stream_(stream_); }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream_, cudaEvent_t event_, unsigned flags_ = 0) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  JITCU_REQUIRE_(flags_ <= cudaEventWaitExternal, InvalidValue);
  return jitcu_detail::check_handle_(event_);
}

inline cudaError_t cudaStreamGetFlags(cudaStream_t stream_, unsigned* flags_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  return jitcu_detail::answer_(flags_, jitcu_detail::state_of_(stream_).flags_);
}
inline cudaError_t cudaStreamGetId(cudaStream_t stream_, unsigned long long* id_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  return jitcu_detail::answer_(id_, jitcu_detail::state_of_(stream_).id_);
}
inline cudaError_t cudaStreamGetPriority(cudaStream_t stream_, int* priority_) {
  using namespace jitcu_detail;
  JITCU_TRY_(check_stream_(stream_));
  return answer_(priority_, state_of_(stream_).attributes_[cudaStreamAttributePriority].priority);
}
inline cudaError_t cudaStreamGetDevice(cudaStream_t stream_, int* device_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  return jitcu_detail::answer_(device_, 0);
}
// Nothing can begin a capture.
inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream_, cudaStreamCaptureStatus* status_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  return jitcu_detail::answer_(status_, cudaStreamCaptureStatusNone);
}

inline cudaError_t cudaStreamSetAttribute(cudaStream_t stream_, cudaStreamAttrID id_,
                                          const cudaStreamAttrValue* value_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  JITCU_REQUIRE_(value_ && jitcu_detail::is_stream_attribute_(id_), InvalidValue);
  jitcu_detail::state_of_(stream_).attributes_[id_] = *value_;
  return cudaSuccess;
}
inline cudaError_t cudaStreamGetAttribute(cudaStream_t stream_, cudaStreamAttrID id_, cudaStreamAttrValue* value_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  JITCU_REQUIRE_(jitcu_detail::is_stream_attribute_(id_), InvalidValue);
  return jitcu_detail::answer_(value_, jitcu_detail::state_of_(stream_).attributes_[id_]);
}

inline cudaError_t cudaLaunchHostFunc(cudaStream_t stream_, cudaHostFn_t function_, void* data_) {
  JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  JITCU_REQUIRE_(function_, InvalidValue);
  function_(data_);
  return cudaSuccess;
}
inline cudaError_t cudaStreamAddCallback(cudaStream_t stream_, cudaStreamCallback_t callback_, void* data_,
                                         unsigned flags_) {
  JITCU_REQUIRE_(callback_ && !flags_, InvalidValue);
  // On a GPU, a callback that was added before its stream's kernel failed is told of the fault.
  const cudaError_t fault_ = cudaError_t(jitcu_detail::host_->fault_(false));
  if (!fault_) {
    JITCU_TRY_(jitcu_detail::check_stream_(stream_));
  }
  callback_(stream_, fault_, data_);
  return cudaSuccess;
}

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event_, unsigned flags_) {
  JITCU_REQUIRE_(flags_ < 8 && (flags_ & cudaEventDisableTiming || !(flags_ & cudaEventInterprocess)), InvalidValue);
  CUevent_st made_;
  made_.flags_ = flags_;
  return jitcu_detail::create_(event_, made_);
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event_) { return cudaEventCreateWithFlags(event_, 0); }
inline cudaError_t cudaEventDestroy(cudaEvent_t event_) { return jitcu_detail::destroy_(event_); }
inline cudaError_t cudaEventQuery(cudaEvent_t event_) { return jitcu_detail::check_handle_(event_); }
inline cudaError_t cudaEventSynchronize(cudaEvent_t event_) { return jitcu_detail::check_handle_(event_); }

inline cudaError_t cudaEventRecordWithFlags(cudaEvent_t event_, cudaStream_t stream_ = 0, unsigned flags_ = 0) {
  JITCU_TRY_(cudaStreamWaitEvent(stream_, event_, flags_));
  timespec now_;
  clock_gettime(CLOCK_MONOTONIC, &now_);
  event_->recorded_ns_ = now_.tv_sec * 1000000000LL + now_.tv_nsec;
  return cudaSuccess;
}
inline cudaError_t cudaEventRecord(cudaEvent_t event_, cudaStream_t stream_ = 0) {
  return cudaEventRecordWithFlags(event_, stream_);
}

inline cudaError_t cudaEventElapsedTime(float* milliseconds_, cudaEvent_t start_, cudaEvent_t end_) {
  JITCU_REQUIRE_(milliseconds_, InvalidValue);
  JITCU_TRY_(jitcu_detail::check_handle_(start_));
  JITCU_TRY_(jitcu_detail::check_handle_(end_));
  JITCU_REQUIRE_(start_->recorded_ns_ >= 0 && end_->recorded_ns_ >= 0, InvalidResourceHandle);
  JITCU_REQUIRE_(!((start_->flags_ | end_->flags_) & cudaEventDisableTiming), InvalidResourceHandle);
  *milliseconds_ = float(1e-6 * double(end_->recorded_ns_ - start_->recorded_ns_));
  return cudaSuccess;
}
