// Launches from host code. rewrite/launches.py turns <<<...>>> and each kernel into uses of this.
#pragma once

#include <cuda_runtime_api.h>
#include <emulator/host_contract.h>
#include <emulator/module.h>
#include <emulator/std_prelude.h>

namespace jitcu_detail {

// Functions that test __CUDA_ARCH__ choose their body by this.
constexpr bool on_device_() { return __builtin_is_constant_evaluated() || host_->on_device_(); }

// The configuration of the next kernel that is called. Its arguments may launch others first.
struct Configuration_ {
  static inline thread_local Configuration_* current_;

  Configuration_(dim3 grid_, dim3 block_, size_t shared_bytes_ = 0, cudaStream_t stream_ = nullptr)
      : shape_{
            {grid_.x, grid_.y, grid_.z}, {block_.x, block_.y, block_.z}, {}, (long long)shared_bytes_, 0, 0, nullptr},
        queue_(stream_) {
    current_ = this;
  }
  Configuration_(const Configuration_&) = delete;
  ~Configuration_() { current_ = outer_; }

  jitcu_launch shape_;
  cudaStream_t queue_;
  bool uses_host_memory_ = false;
  Configuration_* const outer_ = current_;
  cudaError_t status_ = cudaSuccess;
};

// A kernel does not know its own address, so it may use what any kernel has been allowed.
inline int most_shared_bytes_() {
  int most_ = 48 << 10;
  for (auto each_ = __atomic_load_n(&kernel_settings_, __ATOMIC_ACQUIRE); each_; each_ = each_->next_)
    most_ = each_->dynamic_shared_bytes_ > most_ ? each_->dynamic_shared_bytes_ : most_;
  return most_;
}

inline void launch_closure_(const Kernel_* code_, const char* name_, const void* closure_, Size_ size_) {
  Configuration_* const wanted_ = Configuration_::current_;
  if (!wanted_) {
    if (host_->on_device_()) fail_({}, "it called a kernel without <<<...>>>.");
    return void(host_->note_error_(52));  // cudaErrorMissingConfiguration
  }
#ifdef JITCU_PROGRAM
  constexpr bool is_program_ = true;
#else
  constexpr bool is_program_ = false;
#endif
  const bool is_tail_ = wanted_->queue_ == (cudaStream_t)3;  // cudaStreamTailLaunch
  const HostLaunch_ launch_ = {&module_,
                               code_,
                               name_,
                               closure_,
                               size_,
                               wanted_->shape_,
                               is_program_,
                               is_tail_,
                               wanted_->uses_host_memory_,
                               most_shared_bytes_()};
  if (!host_->on_device_()) {
    Configuration_::current_ = nullptr;  // it is not for the kernel's own calls
    if (!is_default_(wanted_->queue_) && (wanted_->status_ = check_stream_(wanted_->queue_))) return;
  }
  wanted_->status_ = cudaError_t(host_->launch_(&launch_));
}

// As on a GPU, each thread gets a copy of the arguments' bytes, and no constructor runs.
template <class Body_> struct alignas(Body_) Bytes_ {
  unsigned char bytes_[sizeof(Body_)];
  void operator()() { (*reinterpret_cast<Body_*>(this))(); }
};

template <class Body_> struct Launched_ {
  static void run_(Body_ body_) { body_(); }
  static void thread_(void** args_) { in_loop_ = false, run_(*static_cast<Body_*>(*args_)); }
#ifdef __x86_64__
  __attribute__((target("avx2,fma")))
#endif
  __attribute__((flatten)) static void loop_(void** args_, const Place_* first_, unsigned blocks_) {
    run_blocks_<run_, Body_>(first_, blocks_, *static_cast<Body_*>(*args_));
  }

  template <bool IsPlain_> static constexpr Kernel_ kernel_() {
    Kernel_ described_ = {0, nullptr, thread_, nullptr, nullptr};
    if constexpr (IsPlain_ && JITCU_HAS_LOOPS_ && !::jitcu_lockstep_) {
#ifdef __x86_64__
      described_.wide_loop_ = loop_;
#else
      described_.loop_ = loop_;
#endif
    }
    return described_;
  }
};

template <bool IsPlain_, class Body_> void launch_(const char* name_, const Body_& body_) {
  using Copied_ = std::conditional_t<std::is_trivially_copy_constructible_v<Body_>, Body_, Bytes_<Body_>>;
  static constexpr Kernel_ code_ = Launched_<Copied_>::template kernel_<IsPlain_>();
  launch_closure_(&code_, name_, __builtin_addressof(body_), sizeof body_);
}

template <int Count_, class... Args_> constexpr void expect_references_(void (*)(Args_...)) {
  static_assert((0 + ... + std::is_reference_v<Args_>) <= Count_,
                "on the CPU, a kernel's reference parameter must have a name, and an & before it");
}

// A kernel whose address has lost its type, with the means to call it on an array of arguments.
struct KernelAddress_ {
  struct Known_ {
    const void* address_;
    void (*call_)(const void* address_, void** args_);
    const Known_* before_;
  };
  static inline const Known_* last_;

  template <class... Args_> KernelAddress_(void (*kernel_)(Args_...)) : address_((const void*)kernel_) {
    if (find_(address_)) return;
    const auto call_ = [](const void* address_, void** args_) {
      call_with_((void (*)(Args_...))address_, args_, std::index_sequence_for<Args_...>());
    };
    Known_* known_ = new Known_{address_, call_, nullptr};
    while (!__atomic_compare_exchange_n(&last_, &known_->before_, known_, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
  }
  KernelAddress_(const void* given_) : address_(given_) {}
  operator void*() const { return const_cast<void*>(address_); }

  static const Known_* find_(const void* address_) {
    const Known_* known_ = __atomic_load_n(&last_, __ATOMIC_ACQUIRE);
    while (known_ && known_->address_ != address_) known_ = known_->before_;
    return known_;
  }

  template <class... Args_, size_t... Index_>
  static void call_with_(void (*kernel_)(Args_...), void** args_, std::index_sequence<Index_...>) {
    kernel_(*static_cast<std::remove_reference_t<Args_>*>(args_[Index_])...);
  }

  const void* address_;
};

inline cudaError_t launch_address_(KernelAddress_ kernel_, Configuration_&& wanted_, void** args_, bool cooperative_) {
  const auto* known_ = KernelAddress_::find_(kernel_.address_);
  if (!known_) return cudaError_t(host_->note_error_(98));  // cudaErrorInvalidDeviceFunction
  wanted_.shape_.cooperative_ = cooperative_;
  known_->call_(kernel_.address_, args_);
  return wanted_.status_;
}

}  // namespace jitcu_detail

#ifdef JITCU_HOST_CODE_
#define JITCU_LAUNCH_(...) __VA_ARGS__
#else  // under load_kernels a kernel is a plain function, which must not be called
extern "C" cudaError_t jitcu_launch_calls_need_load_ops();
#define JITCU_LAUNCH_(...) jitcu_launch_calls_need_load_ops()
#endif

inline cudaError_t cudaLaunchKernel(jitcu_detail::KernelAddress_ kernel_, dim3 grid_, dim3 block_, void** args_,
                                    size_t shared_bytes_ = 0, cudaStream_t stream_ = nullptr) {
  return JITCU_LAUNCH_(jitcu_detail::launch_address_(kernel_, {grid_, block_, shared_bytes_, stream_}, args_, false));
}

inline cudaError_t cudaLaunchCooperativeKernel(jitcu_detail::KernelAddress_ kernel_, dim3 grid_, dim3 block_,
                                               void** args_, size_t shared_bytes_ = 0, cudaStream_t stream_ = nullptr) {
  return JITCU_LAUNCH_(jitcu_detail::launch_address_(kernel_, {grid_, block_, shared_bytes_, stream_}, args_, true));
}

template <class... Parameters_, class... Args_>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* given_, void (*kernel_)(Parameters_...), Args_&&... args_) {
  jitcu_detail::Configuration_ wanted_(given_->gridDim, given_->blockDim, given_->dynamicSmemBytes, given_->stream);
  for (const cudaLaunchAttribute* each_ = given_->attrs; each_ != given_->attrs + given_->numAttrs; ++each_) {
    if (each_->id == cudaLaunchAttributeCooperative) wanted_.shape_.cooperative_ = each_->val.cooperative;
    if (each_->id != cudaLaunchAttributeClusterDimension) continue;
    long long* cluster_ = wanted_.shape_.cluster_;
    cluster_[0] = each_->val.clusterDim.x, cluster_[1] = each_->val.clusterDim.y, cluster_[2] = each_->val.clusterDim.z;
  }
  return JITCU_LAUNCH_((kernel_(static_cast<Args_&&>(args_)...), wanted_.status_));
}
