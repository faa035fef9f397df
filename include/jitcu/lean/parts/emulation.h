// What differs when CUDA sources run on the CPU: to them, the CPU's tensors are on cuda:0.
#pragma once
#include <jitcu/detail/host.h>

#ifdef JITCU_EMULATED
#include <emulator/host_contract.h>
#endif

namespace jitcu_lean {

#ifdef JITCU_EMULATED
constexpr bool is_emulated = true;

// The host memory that from_blob has most recently wrapped in this call. Its owner may not outlive a transfer.
inline thread_local const void* host_blobs[64];
inline thread_local unsigned host_blob_count;
inline void note_host_blob(const void* data) { host_blobs[host_blob_count++ % 64] = data; }
inline bool is_host_blob(const void* data) {
  for (unsigned i = 0; i < host_blob_count && i < 64; ++i)
    if (host_blobs[i] == data) return true;
  return false;
}

inline void begin_launches() { host_blob_count = 0, jitcu_detail::host_->begin_call_(); }
// Returns the message of a kernel that failed, or null.
inline const char* end_launches() { return jitcu_detail::host_->end_call_(); }
inline bool has_kernel_failed() { return jitcu_detail::host_->fault_(false); }
#else
constexpr bool is_emulated = false;
inline void note_host_blob(const void*) {}
inline bool is_host_blob(const void*) { return false; }
inline void begin_launches() {}
inline const char* end_launches() { return nullptr; }
inline bool has_kernel_failed() { return false; }
#endif

// Tells the emulator's checks where a tensor lies.
inline void note_data([[maybe_unused]] const void* data, [[maybe_unused]] const jitcu_object& tensor,
                      [[maybe_unused]] size_t item_bytes) {
#if defined(JITCU_EMULATED_DEBUG_) || defined(JITCU_EMULATED_RACES_)
  int64_t count = tensor.numel_ ? 1 : 0;
  for (int dim = 0; count && dim < tensor.ndim_; ++dim) count += (tensor.shape_[dim] - 1) * tensor.strides_[dim];
  jitcu_detail::host_->note_array_(data, count * item_bytes);
#endif
}

}  // namespace jitcu_lean
