// Runs around each call, inside the built library: a static cudart keeps its last error there.
// It comes before the user's source, so it includes no header and gives cudart's functions names
// of its own.
#pragma GCC system_header

extern "C" {
int jitcu_get_device_(int*) __asm__("cudaGetDevice");
int jitcu_set_device_(int) __asm__("cudaSetDevice");
int jitcu_count_devices_(int*) __asm__("cudaGetDeviceCount");
int jitcu_take_error_() __asm__("cudaGetLastError");
const char* jitcu_error_name_(int) __asm__("cudaGetErrorName");
const char* jitcu_error_text_(int) __asm__("cudaGetErrorString");
}

// Without a driver cudart reports an error whether or not anything was launched, and host-only
// functions must still work. So the link routes <<<...>>> through here, to tell the two apart.
struct jitcu_dim3_ {
  unsigned x_, y_, z_;
};
inline thread_local bool jitcu_launched_;
extern "C" unsigned __real___cudaPushCallConfiguration(jitcu_dim3_, jitcu_dim3_, __SIZE_TYPE__, void*);
extern "C" __attribute__((weak, visibility("hidden"))) unsigned __wrap___cudaPushCallConfiguration(
    jitcu_dim3_ grid_, jitcu_dim3_ block_, __SIZE_TYPE__ shared_, void* stream_) {
  jitcu_launched_ = true;
  return __real___cudaPushCallConfiguration(grid_, block_, shared_, stream_);
}

struct jitcu_guard {
  enum : int {  // values of cudaError_t
    success_ = 0,
    invalid_value_ = 1,
    initialization_error_ = 3,
    invalid_configuration_ = 9,
    stub_library_ = 34,
    insufficient_driver_ = 35,
    no_device_ = 100,
    no_kernel_image_for_device_ = 209,
    illegal_address_ = 700,
    launch_out_of_resources_ = 701,
    assert_ = 710,
    misaligned_address_ = 716,
    launch_failure_ = 719,
  };

  int previous_ = -1;

  bool enter_(jitcu_call* call_) {
    // With one GPU there is nothing to switch, and asking costs a sixth of an empty call.
    static const bool only_one_ = count_() == 1;
    if (call_->device_ < 0 || (only_one_ && call_->device_ == 0)) return true;
    int current_;
    int status_ = jitcu_get_device_(&current_);
    if (status_ == success_ && current_ != call_->device_) {
      status_ = jitcu_set_device_(call_->device_);
      previous_ = current_;
    }
    if (status_ == success_) return true;
    (void)jitcu_take_error_();
    call_->fail_(call_, "cannot switch to CUDA device %d: %s", call_->device_, jitcu_error_text_(status_));
    return false;
  }

  static int count_() {
    int found_ = 0;
    return jitcu_count_devices_(&found_) == success_ ? found_ : 0;
  }

  void leave_(jitcu_call* call_) {
    const int status_ = jitcu_take_error_();
    if (status_ != success_) report_(call_, status_);
    if (previous_ >= 0) (void)jitcu_set_device_(previous_);
  }

  __attribute__((cold, noinline)) static void report_(jitcu_call* call_, int status_) {
    const bool launched_ = jitcu_launched_;
    jitcu_launched_ = false;
    const char* advice_ = "";
    switch (status_) {
      case insufficient_driver_:
      case no_device_:
      case stub_library_:
      case initialization_error_:
        if (call_->device_ < 0 && !launched_) return;
        advice_ = " No GPU is usable in this process; `jitcu doctor` says why.";
        break;
      case invalid_configuration_:
      case invalid_value_:
      case launch_out_of_resources_:
        advice_ = " Check the launch's grid (an empty one too), block and shared memory.";
        break;
      case no_kernel_image_for_device_: advice_ = " Add this GPU to arches=."; break;
      case illegal_address_:
      case misaligned_address_:
      case launch_failure_:
      case assert_: advice_ = " An earlier kernel may be at fault; CUDA_LAUNCH_BLOCKING=1 finds it."; break;
      default: break;
    }
    call_->fail_(call_, "%s: %s.%s", jitcu_error_name_(status_), jitcu_error_text_(status_), advice_);
  }
};
