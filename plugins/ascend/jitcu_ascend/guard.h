// Runs around each call, inside the built library, and reports a launch that the runtime refused.
// The device is switched in Python, because torch_npu has to know of it.
// It comes before the user's source, so it includes no header and gives libc's functions names of its own.
#pragma GCC system_header

extern "C" void* jitcu_dlopen_(const char*, int) __asm__("dlopen");
extern "C" void* jitcu_dlsym_(void*, const char*) __asm__("dlsym");

struct jitcu_guard {
  using Last_error_ = int (*)(int);
  using Message_ = const char* (*)();
  static constexpr int this_thread_ = 0;  // ACL_RT_THREAD_LEVEL
  static constexpr int if_loaded_ = 1 | 4;  // RTLD_LAZY | RTLD_NOLOAD

  int sticky_error_ = 0;  // an error code that reading does not clear, such as that of having no device

  // Looked up at run time, since older releases of CANN lack these functions.
  static void* find_(const char* name_) {
    void* const library_ = jitcu_dlopen_("libascendcl.so", if_loaded_);
    return library_ ? jitcu_dlsym_(library_, name_) : nullptr;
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
