// Conversions between address spaces. Part of prelude.h.
// A shared address is an offset into the arena that holds all shared variables. Other spaces need no conversion.
#pragma once

namespace jitcu_detail {
constexpr Size_ arena_bytes_ = 64 << 20;
}

inline size_t __cvta_generic_to_shared(const void* at_) {
  return uintptr_t(at_) - uintptr_t(jitcu_detail::runtime_->dynamic_shared_());
}
inline void* __cvta_shared_to_generic(size_t address_) {
  return (void*)(uintptr_t(jitcu_detail::runtime_->dynamic_shared_()) + address_);
}
inline unsigned __nvvm_get_smem_pointer(void* at_) { return __cvta_generic_to_shared(at_); }
inline size_t __cvta_generic_to_global(const void* at_) { return size_t(at_); }
inline size_t __cvta_generic_to_constant(const void* at_) { return size_t(at_); }
inline void* __cvta_global_to_generic(size_t address_) { return (void*)address_; }
inline void* __cvta_constant_to_generic(size_t address_) { return (void*)address_; }

inline unsigned __isShared(const void* at_) { return __cvta_generic_to_shared(at_) < jitcu_detail::arena_bytes_; }
// The stack is the last thing below the arena.
__attribute__((noinline)) inline unsigned __isLocal(const void* at_) {
  return at_ >= __builtin_frame_address(0) && at_ < jitcu_detail::runtime_->dynamic_shared_();
}
inline unsigned __isGlobal(const void* at_) { return !__isShared(at_) && !__isLocal(at_); }
