// torch's global and per-thread state: grad mode, the current device, flags and threads.
#pragma once
#include <jitcu/lean/parts/tensor.h>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace jitcu_lean {

// Makes a CUDA device current until it is destroyed. torch does the switching, since it defers some.
class DeviceSwitch {
 public:
  DeviceSwitch() = default;
  DeviceSwitch(const DeviceSwitch&) = delete;
  ~DeviceSwitch() { restore(); }

  void set(int index) {
    if constexpr (is_emulated) TORCH_CHECK(index <= 0, "The emulator has only device 0, and not ", index, ".");
    if (index < 0 || is_emulated) return;
    const int before = call<int>("torch._C._cuda_exchangeDevice", {index});
    if (original_ < 0) original_ = before;
  }
  void restore() noexcept {
    if (original_ >= 0) undo("~torch._C._cuda_maybeExchangeDevice", {std::exchange(original_, -1)});
  }

 private:
  int original_ = -1;
};

}  // namespace jitcu_lean

namespace c10 {

struct GradMode {
  static bool is_enabled() { return jitcu_lean::call<bool>("torch.is_grad_enabled", {}); }
  static void set_enabled(bool enabled) { jitcu_lean::call<void>("torch._C._set_grad_enabled", {enabled}); }
};

struct AutoGradMode {
  AutoGradMode(bool enabled) { GradMode::set_enabled(enabled); }
  AutoGradMode(const AutoGradMode&) = delete;
  ~AutoGradMode() { jitcu_lean::undo("~torch._C._set_grad_enabled", {previous}); }
  const bool previous = GradMode::is_enabled();
};

struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};

class DeviceGuard {
 public:
  explicit DeviceGuard(Device device) { reset_device(device); }
  void reset_device(Device device) {
    TORCH_CHECK(device.is_cuda() || device.is_cpu() || device.is_meta(), "The lean headers cannot switch to ", device,
                ". Load with headers=\"torch\".");
    if (device.is_cuda()) switch_.set(device.index());
  }

 private:
  jitcu_lean::DeviceSwitch switch_;
};

template <class Guard> class OptionalGuard {
 public:
  OptionalGuard() = default;
  explicit OptionalGuard(std::optional<Device> device) {
    if (device) reset_device(*device);
  }
  void reset_device(Device device) { guard_ ? guard_->reset_device(device) : void(guard_.emplace(device)); }

 protected:
  std::optional<Guard> guard_;
};

using OptionalDeviceGuard = OptionalGuard<DeviceGuard>;

}  // namespace c10

namespace at {

template <class Result = std::optional<Device>> Result device_of(const Tensor& tensor) {
  return tensor.defined() ? Result(tensor.device()) : Result();
}

struct Context {
  bool allowTF32CuBLAS() const { return jitcu_lean::call<bool>("torch._C._get_cublas_allow_tf32", {}); }
  bool allowTF32CuDNN() const { return jitcu_lean::call<bool>("torch._C._get_cudnn_allow_tf32", {}); }
  bool benchmarkCuDNN() const { return jitcu_lean::call<bool>("torch._C._get_cudnn_benchmark", {}); }
  bool deterministicCuDNN() const { return jitcu_lean::call<bool>("torch._C._get_cudnn_deterministic", {}); }
  bool deterministicAlgorithms() const { return jitcu_lean::call<bool>("torch._C._get_deterministic_algorithms", {}); }
  static bool hasCUDA() { return jitcu_lean::is_emulated || jitcu_lean::call<bool>("torch.cuda.is_available", {}); }
};

inline Context& globalContext() {
  static Context context;
  return context;
}

inline int get_num_threads() { return jitcu_lean::call<int>("torch.get_num_threads", {}); }

// As torch's, this runs in one thread unless the build has -fopenmp.
#ifdef _OPENMP
inline int get_thread_num() { return omp_get_thread_num(); }
inline bool in_parallel_region() { return omp_in_parallel(); }
#else
inline int get_thread_num() { return 0; }
inline bool in_parallel_region() { return false; }
#endif

template <class Body> void parallel_for(int64_t begin, int64_t end, int64_t grain_size, const Body& body) {
  if (begin >= end) return;
#ifdef _OPENMP
  const int64_t count = end - begin;
  const int threads = count > grain_size && count > 1 && !in_parallel_region() ? get_num_threads() : 1;
  if (threads > 1) {
    std::exception_ptr error;
#pragma omp parallel num_threads(threads)
    {
      const int64_t most = grain_size > 0 ? (count + grain_size - 1) / grain_size : count;
      const int64_t parts = omp_get_num_threads() < most ? omp_get_num_threads() : most;
      const int64_t share = (count + parts - 1) / parts, first = begin + get_thread_num() * share;
      try {
        if (first < end) body(first, first + share < end ? first + share : end);
      } catch (...) {
#pragma omp critical
        if (!error) error = std::current_exception();
      }
    }
    if (error) std::rethrow_exception(error);
    return;
  }
#endif
  body(begin, end);
}

namespace internal {
constexpr int64_t GRAIN_SIZE = 32768;
}

}  // namespace at

namespace torch::cuda {
inline bool is_available() { return Context::hasCUDA(); }
inline DeviceIndex device_count() {
  return jitcu_lean::is_emulated ? 1 : jitcu_lean::call<DeviceIndex>("torch.cuda.device_count", {});
}
inline void synchronize(int64_t device_index = -1) {
  if (!jitcu_lean::is_emulated) jitcu_lean::call<void>("torch.cuda.synchronize", {device_index});
}
}  // namespace torch::cuda
