// The forerunner of cuda::pipeline, on the CPU.
#pragma once

#include <cuda_awbarrier.h>
#include <cuda_pipeline_primitives.h>
#include <emulator/group_copies.h>

namespace nvcuda::experimental {

class pipeline {
 public:
  pipeline() = default;
  pipeline(const pipeline&) = delete;

  size_t commit() { return __pipeline_commit(), batches_++; }
  void commit_and_wait() { wait(commit()); }
  void wait(size_t batch_) { __pipeline_wait_prior(batches_ > batch_ ? batches_ - batch_ - 1 : 0); }
  template <unsigned newest_> void wait_prior() { __pipeline_wait_prior(newest_); }
  void arrive_on(awbarrier& barrier_, JITCU_HERE_) { __pipeline_arrive_on(&barrier_.word_, site_); }

 private:
  size_t batches_ = 0;
};

template <size_t count_, class Type_> inline auto segment(Type_* first_) { return (Type_(*)[count_])first_; }

template <class Type_> inline void memcpy_async(Type_& to_, const Type_& from_, pipeline&, JITCU_HERE_) {
  jitcu_ptx::copy_as_group_(jitcu_ptx::OneThread_(), &to_, &from_, sizeof to_, 1, site_);
}
template <class Type_, size_t room_, size_t count_>
inline void memcpy_async(Type_ (*to_)[room_], const Type_ (*from_)[count_], pipeline&, JITCU_HERE_) {
  __pipeline_memcpy_async(to_, from_, sizeof *to_, sizeof *to_ - sizeof *from_, site_);
}

}  // namespace nvcuda::experimental
