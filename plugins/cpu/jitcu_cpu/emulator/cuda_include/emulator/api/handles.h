// The objects behind streams, events and pools. They are kept in the runtime's table of allocations, so
// that any library of the process can tell a live handle from a wild or destroyed one.
#pragma once

#include <emulator/api/errors.h>

namespace jitcu_detail {

// An object's first member is its `tag_`, which tells the types apart.
template <class Object_> inline bool is_live_(const Object_* handle_) {
  if (!handle_) return false;
  const Allocation_ found_ = host_->find_(handle_);
  return found_.start_ == (const char*)handle_ && found_.kind_ == Memory_::pinned_ && found_.size_ == sizeof(Object_) &&
         handle_->tag_ == Object_().tag_;
}

template <class Object_> inline cudaError_t check_handle_(const Object_* handle_) {
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(is_live_(handle_), InvalidResourceHandle);
  return cudaSuccess;
}

template <class Object_> inline cudaError_t create_(Object_** handle_, const Object_& object_) {
  JITCU_USE_DEVICE_();
  JITCU_REQUIRE_(handle_, InvalidValue);
  void* const place_ = host_->allocate_(sizeof object_, Memory_::pinned_, nullptr);
  JITCU_REQUIRE_(place_, MemoryAllocation);
  *handle_ = (Object_*)__builtin_memcpy(place_, &object_, sizeof object_);
  return cudaSuccess;
}

// Frees the object even after a fault, which a call from Python outlives.
template <class Object_> inline cudaError_t destroy_(Object_* handle_) {
  const cudaError_t result_ = check_handle_(handle_);
  if (is_live_(handle_)) host_->release_(handle_);
  return result_;
}

}  // namespace jitcu_detail
