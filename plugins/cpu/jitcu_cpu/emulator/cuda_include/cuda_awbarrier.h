// The forerunner of cuda::barrier, on the CPU.
#pragma once

#include <cuda_awbarrier_primitives.h>

namespace nvcuda::experimental {

struct awbarrier {
  struct arrival_token {
    __mbarrier_token_t bits_;
    uint32_t pending_count() const { return __mbarrier_token_pending_count(bits_); }
  };

  arrival_token arrive(JITCU_HERE_) { return {__mbarrier_arrive(&word_, site_)}; }
  arrival_token arrive_and_drop(JITCU_HERE_) { return {__mbarrier_arrive_and_drop(&word_, site_)}; }
  void wait(arrival_token token_, JITCU_HERE_) { jitcu_ptx::mbarrier_(&word_, site_).wait_(token_.bits_); }
  void arrive_and_wait(JITCU_HERE_) { wait(arrive(site_), site_); }
  bool try_wait(arrival_token token_, uint32_t, JITCU_HERE_) {
    return __mbarrier_test_wait(&word_, token_.bits_, site_);
  }
  bool try_wait_parity(bool parity_, uint32_t, JITCU_HERE_) {
    return __mbarrier_test_wait_parity(&word_, parity_, site_);
  }
  bool timed_wait(arrival_token token_, uint32_t, JITCU_HERE_) { return try_wait(token_, 0, site_); }
  bool timed_wait_parity(bool parity_, uint32_t, JITCU_HERE_) { return try_wait_parity(parity_, 0, site_); }
  static constexpr uint32_t max() { return jitcu_ptx::Mbarrier_<>::most_; }

  __mbarrier_t word_;
};

inline void init(awbarrier* barrier_, uint32_t count_, JITCU_HERE_) {
  __mbarrier_init(&barrier_->word_, count_, site_);
}
inline void inval(awbarrier* barrier_, JITCU_HERE_) { __mbarrier_inval(&barrier_->word_, site_); }

}  // namespace nvcuda::experimental
