// Runs around each call, inside the built library, and reports a launch that the runtime refused.
// The device is switched in Python, because torch_npu has to know of it.
#include <dlfcn.h>

struct jitcu_guard {
  using Last_error_ = int (*)(int);
  using Message_ = const char* (*)();
  static constexpr int this_thread_ = 0;  // ACL_RT_THREAD_LEVEL

  int sticky_error_ = 0;  // an error code that reading does not clear, such as that of having no device

  // Looked up at run time, since older releases of CANN lack these functions.
  static void* find_(const char* name_) {
    void* const library_ = dlopen("libascendcl.so", RTLD_LAZY | RTLD_NOLOAD);
    return library_ ? dlsym(library_, name_) : nullptr;
  }

  static int take_error_() {
    static const auto get_ = reinterpret_cast<Last_error_>(find_("aclrtGetLastError"));
    return get_ ? get_(this_thread_) : 0;
  }

  bool enter_(jitcu_call*) {
    // What earlier work left behind is not this call's fault.
    if (take_error_()) sticky_error_ = take_error_();
    return true;
  }

  void leave_(jitcu_call* call_) {
    const int status_ = take_error_();
    if (status_ && status_ != sticky_error_) report_(call_, status_);
  }

  __attribute__((cold, noinline)) static void report_(jitcu_call* call_, int status_) {
    const auto get_ = reinterpret_cast<Message_>(find_("aclGetRecentErrMsg"));
    const char* const text_ = get_ ? get_() : nullptr;
    const char* const advice_ = call_->stream_
                                    ? "Check the launch's block count and stream, and soc_version."
                                    : "There was no NPU stream: import torch_npu first, and see `jitcu doctor`.";
    call_->fail_(call_, "ACL error %d. %s%s%s", status_, advice_, text_ ? "\n" : "", text_ ? text_ : "");
  }
};
