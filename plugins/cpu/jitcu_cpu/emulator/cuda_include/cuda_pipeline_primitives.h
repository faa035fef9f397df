// The C interface of asynchronous copies, on the CPU.
#pragma once

#include <cuda_awbarrier_primitives.h>

inline void __pipeline_memcpy_async(void* to_, const void* from_, size_t size_, size_t zeros_ = 0, JITCU_HERE_) {
  jitcu_ptx::copy_(to_, from_, size_, size_ - zeros_, site_);
}
inline void __pipeline_commit() { jitcu_detail::runtime_->commit_copies_(); }
// CUDA never leaves more than eight groups pending here.
inline void __pipeline_wait_prior(size_t newest_) {
  jitcu_detail::runtime_->wait_for_copies_(newest_ < 8 ? newest_ : 8);
}
inline void __pipeline_arrive_on(__mbarrier_t* barrier_, JITCU_HERE_) {
  jitcu_ptx::mbarrier_(barrier_, site_).track_copies_(false);
}
