// The entry code of load_kernels on the CPU: describes each kernel, and runs its threads. It comes
// before the sources. Its macros expand after them, and so use only names that start with jitcu.
#pragma once

#include <jitcu/detail/describe.h>

#define JITCU_EXPORT_ extern "C" __attribute__((__visibility__("default")))

namespace jitcu_detail {

const Runtime_* runtime_;

JITCU_UNWATCHED_ static void enter_(const Place_* place_) {
  const Triple_ a_ = place_->thread_, b_ = place_->block_, c_ = place_->block_size_, d_ = place_->grid_size_;
  threadIdx = {a_.x_, a_.y_, a_.z_}, blockIdx = {b_.x_, b_.y_, b_.z_};
  blockDim = {c_.x_, c_.y_, c_.z_}, gridDim = {d_.x_, d_.y_, d_.z_};
  in_loop_ = false;
}

JITCU_UNWATCHED_ static void switch_thread_(unsigned x_, unsigned y_, unsigned z_) { threadIdx = {x_, y_, z_}; }

static void locate_(Place_* place_) {
  place_->thread_ = {threadIdx.x, threadIdx.y, threadIdx.z};
  place_->block_ = {blockIdx.x, blockIdx.y, blockIdx.z};
}

static bool use_outer_shared_(bool touch_) {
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

template <class Type_> struct Argument_ : Param_<Type_> {};
template <class Type_> struct Argument_<Type_&> : Passed_<Type_, Type_, JITCU_BY_REFERENCE> {};

template <int... Index_> struct Indices_ {};
template <int Count_, int... Index_> struct Count_up_ : Count_up_<Count_ - 1, Count_ - 1, Index_...> {};
template <int... Index_> struct Count_up_<0, Index_...> {
  using indices_ = Indices_<Index_...>;
};

template <auto Function_, class Indices_, class... Args_> struct Runner_;
template <auto Function_, int... Index_, class... Args_> struct Runner_<Function_, Indices_<Index_...>, Args_...> {
  static constexpr jitcu_type types_[] = {Argument_<Args_>::type_()..., {}};

#define JITCU_ARGUMENT_ *static_cast<Args_*>(args_[Index_])
  static void thread_(void** args_) { in_loop_ = false, Function_(JITCU_ARGUMENT_...); }
  __attribute__((flatten)) static void loop_(void** args_, const Place_* first_, unsigned blocks_) {
    run_blocks_<Function_, Args_...>(first_, blocks_, JITCU_ARGUMENT_...);
  }
#ifdef __x86_64__
  __attribute__((flatten, target("avx2,fma"))) static void wide_loop_(void** args_, const Place_* first_,
                                                                      unsigned blocks_) {
    run_blocks_<Function_, Args_...>(first_, blocks_, JITCU_ARGUMENT_...);
  }
#endif

  static constexpr Kernel_ kernel_() {
    Kernel_ described_ = {sizeof...(Args_), types_, [](void**) {}, nullptr, nullptr};
    // A kernel that Python cannot call is still described, so that the error can say why.
    if constexpr (((types_[Index_].form_ != JITCU_BY_REFERENCE &&
                    (types_[Index_].form_ != JITCU_BY_VALUE || types_[Index_].category_ != JITCU_OBJECT)) &&
                   ...)) {
      described_.thread_ = thread_;
#if JITCU_EMULATED_SEED_ < 0 && !defined(JITCU_EMULATED_DEBUG_)
      if constexpr (!::jitcu_lockstep_) described_.loop_ = loop_;
#ifdef __x86_64__
      if constexpr (!::jitcu_lockstep_ && ::jitcu_has_plain_kernel_) described_.wide_loop_ = wide_loop_;
#endif
#endif
    }
    return described_;
  }
};

template <auto Function_, class... Args_> constexpr Kernel_ jitcu_describe(void (*)(Args_...)) {
  return Runner_<Function_, typename Count_up_<sizeof...(Args_)>::indices_, Args_...>::kernel_();
}

using jitcu_kernel = Kernel_;

struct jitcu_finder {
  template <class... Args_> static constexpr auto jitcu_single(void (*address_)(Args_...)) { return address_; }
};

}  // namespace jitcu_detail

// The linker's --wrap sends a failed assert here.
extern "C" [[noreturn]] void __wrap___assert_fail(const char* condition_, const char* file_, unsigned line_,
                                                  const char*) {
  char text_[1024];
  __builtin_snprintf(text_, sizeof text_, "assertion `%s` failed.", condition_);
  ::jitcu_detail::fail_({file_, int(line_)}, text_);
}

extern "C" long jitcu_clock_() { return clock64(); }

JITCU_EXPORT_ const ::jitcu_detail::Module_ jitcu_emulated_module = {
    JITCU_EMULATOR_VERSION,
    ::jitcu_lockstep_,
#ifdef JITCU_EMULATED_DEBUG_
    true,
#else
    false,
#endif
    JITCU_EMULATED_STRICT_,
    JITCU_EMULATED_SEED_,
    &::jitcu_detail::runtime_,
    ::jitcu_detail::enter_,
    ::jitcu_detail::switch_thread_,
    ::jitcu_detail::locate_,
    ::jitcu_detail::use_outer_shared_,
    []() -> const void* { return &::jitcu_detail::shared_used_; }};

#define JITCU_KERNEL_(index_, ...)                                           \
  static constexpr auto jitcu_address_##index_ = __VA_ARGS__;                \
  JITCU_EXPORT_ const ::jitcu_detail::jitcu_kernel jitcu_emulated_##index_ = \
      ::jitcu_detail::jitcu_describe<jitcu_address_##index_>(jitcu_address_##index_);

// Like JITCU_KERNEL_, but exports an empty Kernel_ if the name is not that of exactly one function.
#define JITCU_KERNEL_IF_ANY_(index_, name_)                                                           \
  template <class jitcu_find, auto jitcu_one = jitcu_find::jitcu_single(&name_)>                      \
  constexpr auto jitcu_find_##index_(decltype(0)) {                                                   \
    return ::jitcu_detail::jitcu_describe<jitcu_one>(jitcu_one);                                      \
  }                                                                                                   \
  template <class> constexpr auto jitcu_find_##index_(...) { return ::jitcu_detail::jitcu_kernel{}; } \
  JITCU_EXPORT_ const ::jitcu_detail::jitcu_kernel jitcu_emulated_##index_ =                          \
      jitcu_find_##index_<::jitcu_detail::jitcu_finder>(0);
