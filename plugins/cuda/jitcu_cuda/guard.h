// Runs around each call, inside the built library: a static cudart keeps its last error there.
#include <cuda_runtime_api.h>

// Without a driver cudart reports an error whether or not anything was launched, and host-only
// functions must still work. So the link routes <<<...>>> through here, to tell the two apart.
inline thread_local bool jitcu_launched_;
extern "C" unsigned __real___cudaPushCallConfiguration(dim3, dim3, size_t, void*);
extern "C" __attribute__((weak, visibility("hidden"))) unsigned __wrap___cudaPushCallConfiguration(dim3 grid_,
                                                                                                   dim3 block_,
                                                                                                   size_t shared_,
                                                                                                   void* stream_) {
  jitcu_launched_ = true;
  return __real___cudaPushCallConfiguration(grid_, block_, shared_, stream_);
}

struct jitcu_guard {
  int previous_ = -1;

  bool enter_(jitcu_call* call_) {
    // With one GPU there is nothing to switch, and asking costs a sixth of an empty call.
    static const bool only_one_ = count_() == 1;
    if (call_->device_ < 0 || (only_one_ && call_->device_ == 0)) return true;
    int current_;
    cudaError_t status_ = cudaGetDevice(&current_);
    if (status_ == cudaSuccess && current_ != call_->device_) {
      status_ = cudaSetDevice(call_->device_);
      previous_ = current_;
    }
    if (status_ == cudaSuccess) return true;
    (void)cudaGetLastError();
    call_->fail_(call_, "cannot switch to CUDA device %d: %s", call_->device_, cudaGetErrorString(status_));
    return false;
  }

  static int count_() {
    int found_ = 0;
    return cudaGetDeviceCount(&found_) == cudaSuccess ? found_ : 0;
  }

  void leave_(jitcu_call* call_) {
    const cudaError_t status_ = cudaGetLastError();
    if (status_ != cudaSuccess) report_(call_, status_);
    if (previous_ >= 0) (void)cudaSetDevice(previous_);
  }

  __attribute__((cold, noinline)) static void report_(jitcu_call* call_, cudaError_t status_) {
    const bool launched_ = jitcu_launched_;
    jitcu_launched_ = false;
    const char* advice_ = "";
    switch (status_) {
      case cudaErrorInsufficientDriver:
      case cudaErrorNoDevice:
      case cudaErrorStubLibrary:
      case cudaErrorInitializationError:
        if (call_->device_ < 0 && !launched_) return;
        advice_ = " No GPU is usable in this process; `jitcu doctor` says why.";
        break;
      case cudaErrorInvalidConfiguration:
      case cudaErrorInvalidValue:
      case cudaErrorLaunchOutOfResources:
        advice_ = " Check the launch's grid (an empty one too), block and shared memory.";
        break;
      case cudaErrorNoKernelImageForDevice: advice_ = " Add this GPU to arches=."; break;
      case cudaErrorIllegalAddress:
      case cudaErrorMisalignedAddress:
      case cudaErrorLaunchFailure:
      case cudaErrorAssert: advice_ = " An earlier kernel may be at fault; CUDA_LAUNCH_BLOCKING=1 finds it."; break;
      default: break;
    }
    call_->fail_(call_, "%s: %s.%s", cudaGetErrorName(status_), cudaGetErrorString(status_), advice_);
  }
};
