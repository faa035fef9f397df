// torch's current CUDA device and stream, the guards that change them, and the checks of CUDA's errors.
#pragma once
#include <cuda_runtime_api.h>
#include <jitcu/lean/parts/context.h>

namespace jitcu_lean {
inline void check_cuda(int status) {
  if (status == cudaSuccess) return;
  (void)cudaGetLastError();
  throw c10::Error("AcceleratorError", text_of("CUDA error: ", cudaGetErrorString(static_cast<cudaError_t>(status))));
}
}  // namespace jitcu_lean

#define C10_CUDA_CHECK(status)        \
  do {                                \
    ::jitcu_lean::check_cuda(status); \
  } while (false)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace c10::cuda {

inline DeviceIndex current_device() {
  return jitcu_lean::is_emulated ? 0 : jitcu_lean::call<DeviceIndex>("torch._C._cuda_getDevice", {});
}
inline DeviceIndex device_count() noexcept { return torch::cuda::device_count(); }
inline void device_synchronize() { C10_CUDA_CHECK(cudaDeviceSynchronize()); }

class CUDAGuard {
 public:
  explicit CUDAGuard(DeviceIndex index) { set_index(index); }
  explicit CUDAGuard(Device device) { set_device(device); }
  void set_index(DeviceIndex index) { switch_.set(index); }
  void set_device(Device device) {
    TORCH_CHECK(device.is_cuda(), "CUDAGuardImpl initialized with non-CUDA DeviceType: ", device.type());
    set_index(device.index());
  }
  void reset_device(Device device) { set_device(device); }

 private:
  jitcu_lean::DeviceSwitch switch_;
};

struct OptionalCUDAGuard : OptionalGuard<CUDAGuard> {
  OptionalCUDAGuard() = default;
  explicit OptionalCUDAGuard(std::optional<Device> device) : OptionalGuard(device) {}
  explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) {
    if (index) set_index(*index);
  }
  void set_device(Device device) { reset_device(device); }
  void set_index(DeviceIndex index) { reset_device({kCUDA, index}); }
  void reset() { guard_.reset(); }
};

class CUDAStream {
 public:
  CUDAStream(cudaStream_t stream, DeviceIndex index) : stream_(stream), index_(index) {}
  cudaStream_t stream() const { return stream_; }
  operator cudaStream_t() const { return stream_; }
  DeviceIndex device_index() const { return index_; }
  Device device() const { return {kCUDA, index_}; }
  bool operator==(const CUDAStream& other) const { return stream_ == other.stream_ && index_ == other.index_; }
  bool operator!=(const CUDAStream& other) const { return !(*this == other); }
  void synchronize() const {
    const CUDAGuard guard(index_);
    C10_CUDA_CHECK(cudaStreamSynchronize(stream_));
  }

 private:
  cudaStream_t stream_;
  DeviceIndex index_;
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex index = -1) {
  if (jitcu_lean::is_emulated) return {nullptr, 0};
  // A part of torch's stable C interface, which needs no GIL.
  static const auto get = reinterpret_cast<int (*)(int32_t, cudaStream_t*)>(
      jitcu_lean::call<uint64_t>("find_function", {"libtorch_cuda.so", "aoti_torch_get_current_cuda_stream"}));
  static const bool has_one_device = device_count() == 1;
  if (index == -1) index = has_one_device ? 0 : current_device();
  cudaStream_t stream;
  if (!get || get(index, &stream))
    stream =
        reinterpret_cast<cudaStream_t>(jitcu_lean::call<uint64_t>("torch._C._cuda_getCurrentRawStream", {int(index)}));
  return {stream, index};
}

inline CUDAStream getDefaultCUDAStream(DeviceIndex index = -1) {
  return {nullptr, index == -1 ? current_device() : index};
}

inline CUDAStream getStreamFromPool(bool isHighPriority = false, DeviceIndex index = -1) {
  if (jitcu_lean::is_emulated) return {nullptr, 0};
  if (index == -1) index = current_device();
  const uint64_t handle = jitcu_lean::call<uint64_t>("stream_from_pool", {"cuda", int(index), isHighPriority ? -1 : 0});
  return {reinterpret_cast<cudaStream_t>(handle), index};
}

inline CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex index) { return {stream, index}; }

inline void setCurrentCUDAStream(CUDAStream stream) {
  if (jitcu_lean::is_emulated) return;  // all work has ended by the time its call returns
  const CUDAGuard guard(stream.device_index());
  jitcu_lean::call<void>("set_stream",
                         {"cuda", int(stream.device_index()), reinterpret_cast<uint64_t>(stream.stream())});
}

class CUDAStreamGuard {
 public:
  explicit CUDAStreamGuard(CUDAStream stream)
      : device_(stream.device_index()), previous_(getCurrentCUDAStream(stream.device_index())) {
    setCurrentCUDAStream(stream);
  }
  ~CUDAStreamGuard() {  // device_ still holds the stream's device
    if (jitcu_lean::is_emulated) return;
    jitcu_lean::undo("~set_stream",
                     {"cuda", int(previous_.device_index()), reinterpret_cast<uint64_t>(previous_.stream())});
  }

 private:
  CUDAGuard device_;
  CUDAStream previous_;
};

}  // namespace c10::cuda

// Under torch, torch::cuda means at::cuda in a source that includes no header of torch's frontend.
namespace torch::cuda {
using c10::cuda::getCurrentCUDAStream;
}
