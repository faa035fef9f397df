// A group's asynchronous copies, on the CPU.
#pragma once

#include <cooperative_groups.h>
#include <cuda_pipeline.h>

namespace cooperative_groups {

template <class Group_, class Element_, class Size_>
inline void memcpy_async(const Group_& group_, Element_* to_, const Element_* from_, const Size_& bytes_, JITCU_HERE_) {
  jitcu_ptx::copy_as_group_(group_, to_, from_, bytes_, jitcu_ptx::promised_alignment_<Size_>, site_);
  __pipeline_commit();
}

// Copies the smaller of two counts of elements.
template <class Group_, class Element_>
inline void memcpy_async(const Group_& group_, Element_* to_, size_t room_, const Element_* from_, size_t count_,
                         JITCU_HERE_) {
  cooperative_groups::memcpy_async(group_, to_, from_, (room_ < count_ ? room_ : count_) * sizeof *to_, site_);
}

template <unsigned newest_, class Group_> inline void wait_prior(const Group_& group_, JITCU_HERE_) {
  __pipeline_wait_prior(newest_);
  group_.sync(site_);
}
template <class Group_> inline void wait(const Group_& group_, JITCU_HERE_) { wait_prior<0>(group_, site_); }

}  // namespace cooperative_groups
