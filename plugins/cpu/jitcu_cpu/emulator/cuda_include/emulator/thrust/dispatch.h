// Thrust's execution policies, and the algorithms' public names. Work for the device runs as a kernel of one
// thread, so that functors take their device branches and their faults are reported.
#pragma once

#include <emulator/thrust/algorithms.h>
#include <emulator/thrust/memory.h>
#include <emulator/thrust/reductions.h>
#include <emulator/thrust/sorting.h>

#include <optional>

namespace thrust {

struct Policy_ {
  bool wants_device_;
  constexpr Policy_ on(cudaStream_t) const { return *this; }
  template <class Allocator_> constexpr Policy_ operator()(const Allocator_&) const { return *this; }
};
inline constexpr Policy_ host = {false}, seq = {false}, device = {true};
namespace cuda {
inline constexpr Policy_ par = device, par_nosync = device;
}
namespace system {
namespace cuda = thrust::cuda;
}

template <class Work_> void run_([[maybe_unused]] const char* name_, [[maybe_unused]] bool wants_device_, Work_ work_) {
#ifdef JITCU_HOST_CODE_
  if (wants_device_ && !jitcu_detail::host_->on_device_()) {
    jitcu_detail::Configuration_ one_thread_(1, 1);
    one_thread_.uses_host_memory_ = true;
    jitcu_detail::launch_<false>(name_, work_);
    if (const cudaError_t fault_ = cudaDeviceSynchronize()) throw system_error(cudaGetErrorString(fault_));
    return;
  }
#endif
  work_();
}

template <class Work_> auto result_of_(const char* name_, bool wants_device_, Work_ work_) {
  if constexpr (std::is_void_v<decltype(work_())>) {
    thrust::run_(name_, wants_device_, work_);
  } else {
    std::optional<decltype(work_())> result_;
    thrust::run_(name_, wants_device_, [&] { result_.emplace(work_()); });
    return *result_;
  }
}

// Without a policy, the work is the device's unless an iterator is the host's.
#define JITCU_ALGORITHM_(name_)                                                                                    \
  template <class... Args_> auto name_(Policy_ policy_, Args_... args_) {                                          \
    return thrust::result_of_("thrust::" #name_, policy_.wants_device_, [&] { return serial_::name_(args_...); }); \
  }                                                                                                                \
  template <class... Args_> auto name_(Args_... args_) {                                                           \
    return thrust::name_(Policy_{!(OnHost_<Args_>::value || ...)}, args_...);                                      \
  }
// clang-format off
JITCU_ALGORITHM_(copy) JITCU_ALGORITHM_(fill) JITCU_ALGORITHM_(generate) JITCU_ALGORITHM_(transform)
JITCU_ALGORITHM_(replace) JITCU_ALGORITHM_(replace_copy) JITCU_ALGORITHM_(reverse_copy) JITCU_ALGORITHM_(remove)
JITCU_ALGORITHM_(remove_copy) JITCU_ALGORITHM_(find) JITCU_ALGORITHM_(find_if) JITCU_ALGORITHM_(find_if_not)
JITCU_ALGORITHM_(mismatch) JITCU_ALGORITHM_(count) JITCU_ALGORITHM_(count_if) JITCU_ALGORITHM_(equal)
JITCU_ALGORITHM_(all_of) JITCU_ALGORITHM_(any_of) JITCU_ALGORITHM_(none_of) JITCU_ALGORITHM_(min_element)
JITCU_ALGORITHM_(max_element) JITCU_ALGORITHM_(is_sorted) JITCU_ALGORITHM_(merge) JITCU_ALGORITHM_(set_union)
JITCU_ALGORITHM_(set_intersection) JITCU_ALGORITHM_(set_difference) JITCU_ALGORITHM_(set_symmetric_difference)
JITCU_ALGORITHM_(for_each) JITCU_ALGORITHM_(for_each_n) JITCU_ALGORITHM_(copy_n) JITCU_ALGORITHM_(fill_n)
JITCU_ALGORITHM_(generate_n) JITCU_ALGORITHM_(tabulate) JITCU_ALGORITHM_(sequence) JITCU_ALGORITHM_(gather)
JITCU_ALGORITHM_(scatter) JITCU_ALGORITHM_(swap_ranges) JITCU_ALGORITHM_(reverse) JITCU_ALGORITHM_(copy_if)
JITCU_ALGORITHM_(remove_copy_if) JITCU_ALGORITHM_(remove_if) JITCU_ALGORITHM_(transform_if) JITCU_ALGORITHM_(replace_if)
JITCU_ALGORITHM_(adjacent_difference) JITCU_ALGORITHM_(minmax_element) JITCU_ALGORITHM_(reduce)
JITCU_ALGORITHM_(transform_reduce) JITCU_ALGORITHM_(inner_product) JITCU_ALGORITHM_(inclusive_scan)
JITCU_ALGORITHM_(exclusive_scan) JITCU_ALGORITHM_(transform_inclusive_scan) JITCU_ALGORITHM_(transform_exclusive_scan)
JITCU_ALGORITHM_(reduce_by_key) JITCU_ALGORITHM_(inclusive_scan_by_key) JITCU_ALGORITHM_(exclusive_scan_by_key)
JITCU_ALGORITHM_(unique_by_key_copy) JITCU_ALGORITHM_(unique_by_key) JITCU_ALGORITHM_(unique_copy)
JITCU_ALGORITHM_(unique) JITCU_ALGORITHM_(lower_bound) JITCU_ALGORITHM_(upper_bound) JITCU_ALGORITHM_(binary_search)
JITCU_ALGORITHM_(sort) JITCU_ALGORITHM_(sort_by_key) JITCU_ALGORITHM_(stable_sort) JITCU_ALGORITHM_(stable_sort_by_key)
JITCU_ALGORITHM_(stable_partition) JITCU_ALGORITHM_(partition)
// clang-format on
#undef JITCU_ALGORITHM_

}  // namespace thrust
