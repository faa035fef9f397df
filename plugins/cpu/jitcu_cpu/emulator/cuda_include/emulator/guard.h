// Runs around each call of load_ops: a kernel that failed, or an error that nothing checked, fails it.
#pragma once
#include <emulator/host_contract.h>

struct jitcu_guard {
  static inline decltype(jitcu_call::fail_) dispatchers_fail_;

  bool enter_(jitcu_call* call_) {
    dispatchers_fail_ = call_->fail_;
    call_->fail_ = fail_unless_kernel_did_;
    jitcu_detail::host_->begin_call_();
    return true;
  }

  void leave_(jitcu_call* call_) {
    call_->fail_ = dispatchers_fail_;
    if (const char* message_ = jitcu_detail::host_->end_call_()) call_->fail_(call_, "%s", message_);
  }

  // After a kernel's fault, the source's own exception only repeats an error code.
  static void fail_unless_kernel_did_(jitcu_call* call_, const char* format_, ...) {
    if (jitcu_detail::host_->fault_(false)) return;
    __builtin_va_list values_;
    __builtin_va_start(values_, format_);
    char text_[4096];
    __builtin_vsnprintf(text_, sizeof text_, format_, values_);
    __builtin_va_end(values_);
    dispatchers_fail_(call_, "%s", text_);
  }
};
