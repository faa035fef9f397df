// What the runtime needs of a library, whether Python or its own host code launches the kernels.
#pragma once

// A build that must see each thread has no plain loop over them.
#if JITCU_EMULATED_SEED_ < 0 && !defined(JITCU_EMULATED_DEBUG_) && !defined(JITCU_EMULATED_RACES_)
#define JITCU_HAS_LOOPS_ 1
#else
#define JITCU_HAS_LOOPS_ 0
#endif

namespace jitcu_detail {

JITCU_UNWATCHED_ JITCU_LOCAL_ void enter_(const Place_* place_) {
  const Triple_ a_ = place_->thread_, b_ = place_->block_, c_ = place_->block_size_, d_ = place_->grid_size_;
  threadIdx = {a_.x_, a_.y_, a_.z_}, blockIdx = {b_.x_, b_.y_, b_.z_};
  blockDim = {c_.x_, c_.y_, c_.z_}, gridDim = {d_.x_, d_.y_, d_.z_};
  in_loop_ = false;
}

JITCU_UNWATCHED_ JITCU_LOCAL_ void switch_thread_(unsigned x_, unsigned y_, unsigned z_) { threadIdx = {x_, y_, z_}; }

JITCU_LOCAL_ void locate_(Place_* place_) {
  place_->thread_ = {threadIdx.x, threadIdx.y, threadIdx.z};
  place_->block_ = {blockIdx.x, blockIdx.y, blockIdx.z};
}

JITCU_LOCAL_ bool use_outer_shared_(bool touch_) {
  for (auto variable_ = OuterShared_::last_; touch_ && variable_; variable_ = variable_->before_) variable_->use_();
  return OuterShared_::last_;
}

// Runs the threads one after another, with the kernel inlined. If a thread turns out to wait, the
// runtime clears in_loop_ and makes fibers of that thread and the rest of its block.
//
// The compiler vectorises the innermost loop only if it can prove that the kernel's index never
// wraps. So the loop counts the global index, and states the limits that the runtime has checked.
template <auto Function_, class... Args_>
__attribute__((always_inline)) inline void run_blocks_(const Place_* first_, unsigned blocks_, Args_... args_) {
  enter_(first_);
  in_loop_ = true;
  const Triple_ size_ = first_->block_size_;
  if (size_.x_ < 1 || size_.x_ > 1024) __builtin_unreachable();
  for (unsigned block_ = first_->block_.x_; blocks_; --blocks_, ++block_) {
    blockIdx.x = block_;
    for (unsigned z_ = 0; z_ < size_.z_; ++z_)
      for (unsigned y_ = 0; y_ < size_.y_; ++y_) {
        const int base_ = block_ * size_.x_;
        if (base_ < 0) __builtin_unreachable();
        for (int index_ = base_, end_ = base_ + size_.x_; index_ < end_; ++index_) {
          threadIdx.x = index_ - base_, threadIdx.y = y_, threadIdx.z = z_;
          polls_ = 0;
          Function_(args_...);
          if (!in_loop_) return;
        }
      }
  }
}

JITCU_LOCAL_ constexpr Module_ module_ = {JITCU_EMULATOR_VERSION,
                                          ::jitcu_lockstep_,
#ifdef JITCU_EMULATED_DEBUG_
                                          true,
#else
                                          false,
#endif
                                          JITCU_EMULATED_STRICT_,
                                          JITCU_EMULATED_SEED_,
                                          &runtime_,
                                          enter_,
                                          switch_thread_,
                                          locate_,
                                          use_outer_shared_,
                                          []() -> const void* { return &shared_used_; },
                                          race_check_};

}  // namespace jitcu_detail
