// The runtime's side of emulated host code, and of Ctrl-C.
#pragma once
#include <emulator/host_contract.h>

#include "runtime.h"

namespace emulator {

// What only Python knows. module.cpp sets these; they stay null in a program without it.
struct PythonHooks {
  // The message for this thread's last launch, or "" if it has none.
  std::string (*explain_launch)(const char* library);
  std::string (*warn)(const char* library);  // of take_warnings(); returns the message of one that raised, or ""
  bool (*is_python_thread)();
  bool (*does_ctrl_c_raise)();
};
extern PythonHooks python;

// allocations.cpp
void* allocate(size_t size, Memory_ kind, void* given);
void release(void* start);
Allocation_ find_allocation(const void* inside);
void note_array(const void* start, size_t size);
void forget_arrays();

// interrupts.cpp
void catch_ctrl_c();
unsigned count_ctrl_c();

// While one of these lives, Ctrl-C makes the thread's worker escape from its kernel.
class Interruptible {
 public:
  Interruptible();
  ~Interruptible();

 private:
  std::atomic<int>* slot_ = nullptr;
};

}  // namespace emulator
