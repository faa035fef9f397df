// What emulated host code and the runtime agree on. As in contract.h, members are only added at the end.
#pragma once

#include <emulator/contract.h>
#include <jitcu/detail/launch.h>

// The runtime's DT_SONAME, by which a library finds it in the process.
#define JITCU_EMULATOR_SONAME "libjitcu_emulator.so"

namespace jitcu_detail {

enum class Memory_ : int { device_, managed_, pinned_, registered_ };

struct Allocation_ {
  char* start_;  // null for none
  Size_ size_;
  Memory_ kind_;
  int : 32;
};

// A kernel with its arguments, which are the members of one closure.
struct HostLaunch_ {
  const Module_* module_;
  const Kernel_* code_;
  const char* name_;
  const void* closure_;
  Size_ closure_size_;
  jitcu_launch shape_;
  bool is_program_;  // a failure is printed at once, since no call from Python will raise it
  bool is_tail_;  // from a kernel: it runs after the others that the kernel launched
  bool uses_host_memory_;  // as the kernels of the emulator's own Thrust do
  int : 8;
  int allowed_shared_bytes_;  // by cudaFuncSetAttribute
};

// Exported as jitcu_emulator_host. Error codes are those of cudaError_t.
struct Host_ {
  int version_;
  int : 32;
  const Runtime_* runtime_;

  bool (*on_device_)();  // whether the caller is a kernel's thread
  int (*launch_)(const HostLaunch_*);  // returns when the kernel has ended, and has noted any error

  int (*note_error_)(int code_);  // makes it the thread's last error, unless it is 0, and returns it
  int (*last_error_)(bool clear_);  // or else the fault
  int (*fault_)(bool clear_);  // of a kernel. As on a GPU, it lasts, and no kernel runs meanwhile.
  // These surround a call from Python. The second clears the last error and the fault, and returns
  // null or a message that lasts until the thread's next call.
  void (*begin_call_)();
  const char* (*end_call_)();

  // Aligned to 256 bytes, and null if there is no memory. Memory_::registered_ only notes `given_`.
  void* (*allocate_)(Size_, Memory_, void* given_);
  void (*release_)(void* start_);  // of an allocation that find_ gave
  Allocation_ (*find_)(const void* inside_);

  // For a debug build: kernels of this call from Python may use the array.
  void (*note_array_)(const void* start_, Size_ size_);
};

extern const Host_* host_;

}  // namespace jitcu_detail
