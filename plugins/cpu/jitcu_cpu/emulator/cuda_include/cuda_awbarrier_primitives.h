// The C interface of mbarrier, on the CPU.
#pragma once

typedef uint64_t __mbarrier_t;
typedef uint64_t __mbarrier_token_t;

inline uint32_t __mbarrier_maximum_count() { return jitcu_ptx::Mbarrier_<>::most_; }
inline uint32_t __mbarrier_token_pending_count(__mbarrier_token_t token_) {
  return jitcu_ptx::Mbarrier_<>::pending_in_(token_);
}
inline void __mbarrier_init(__mbarrier_t* barrier_, uint32_t count_, JITCU_HERE_) {
  jitcu_ptx::mbarrier_(barrier_, site_).init_(count_);
}
inline void __mbarrier_inval(__mbarrier_t* barrier_, JITCU_HERE_) {
  jitcu_ptx::mbarrier_(barrier_, site_).invalidate_();
}
inline __mbarrier_token_t __mbarrier_arrive(__mbarrier_t* barrier_, JITCU_HERE_) {
  return jitcu_ptx::mbarrier_(barrier_, site_).arrive_();
}
inline __mbarrier_token_t __mbarrier_arrive_and_drop(__mbarrier_t* barrier_, JITCU_HERE_) {
  return jitcu_ptx::mbarrier_(barrier_, site_).arrive_and_drop_();
}
inline bool __mbarrier_test_wait(__mbarrier_t* barrier_, __mbarrier_token_t token_, JITCU_HERE_) {
  return jitcu_ptx::mbarrier_(barrier_, site_).test_(token_);
}
inline bool __mbarrier_test_wait_parity(__mbarrier_t* barrier_, bool parity_, JITCU_HERE_) {
  return jitcu_ptx::mbarrier_(barrier_, site_).test_parity_(parity_);
}
inline bool __mbarrier_try_wait(__mbarrier_t* barrier_, __mbarrier_token_t token_, uint32_t, JITCU_HERE_) {
  return __mbarrier_test_wait(barrier_, token_, site_);
}
inline bool __mbarrier_try_wait_parity(__mbarrier_t* barrier_, bool parity_, uint32_t, JITCU_HERE_) {
  return __mbarrier_test_wait_parity(barrier_, parity_, site_);
}
