// Switches between the scheduler and a kernel's thread.
//
// All of a worker's fibers run on one stack, and one that waits has its frames copied aside. That is
// sound because a GPU thread's local memory is private. A thousand stacks of their own would each
// have to be small, or would use up the process's memory mappings for their guard pages.
#pragma once
#include <cstddef>
#include <cstdint>

#if !defined(JITCU_PORTABLE_FIBERS) && (defined(__x86_64__) || defined(__aarch64__))

namespace emulator {

// How far below its handle a waiting fiber's live bytes reach.
constexpr size_t kBelowHandle = 0;

// Inline, and without a call or a return, so that the processor's return predictions stay right.
// The compiler saves what is live. On x86-64 that needs -mno-red-zone.
__attribute__((always_inline)) inline void switch_fiber(void** save, void* load) {
#ifdef __x86_64__
  asm volatile(
      "lea 1f(%%rip), %%rax; push %%rbp; push %%rax; mov %%rsp, (%0);"
      "mov %1, %%rsp; pop %%rax; pop %%rbp; jmp *%%rax; 1:"
      : "+D"(save), "+S"(load)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2",
        "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
#ifdef __AVX512F__
        "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25", "xmm26", "xmm27",
        "xmm28", "xmm29", "xmm30", "xmm31", "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#endif
#ifdef __APX_F__
        "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29", "r30", "r31",
#endif
        "memory", "cc");
#else
  register void** from asm("x0") = save;
  register void* to asm("x1") = load;
  // The hint is a landing pad for branch protection. A null x30 ends a new fiber's backtrace.
  asm volatile(
      "adr x16, 1f\n stp x16, x29, [sp, #-16]!\n mov x17, sp\n str x17, [%0]\n"
      "mov sp, %1\n ldp x16, x29, [sp], #16\n mov x30, xzr\n br x16\n 1: hint #36"
      : "+r"(from), "+r"(to)
      :
      : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18",
        "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30", "v0", "v1", "v2", "v3", "v4", "v5",
        "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21",
        "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "memory", "cc");
#endif
}

// The handle of a fiber that will run `entry`, which must not return.
inline void* new_fiber(char*, char* top, void (*entry)()) {
#ifdef __x86_64__
  void** handle = reinterpret_cast<void**>(top) - 3;
  handle[2] = nullptr;  // the return address
#else
  void** handle = reinterpret_cast<void**>(top) - 2;
#endif
  handle[0] = reinterpret_cast<void*>(entry);
  handle[1] = nullptr;
  return handle;
}

}  // namespace emulator

#else  // any other processor, at the price of a system call for each switch

#include <ucontext.h>

namespace emulator {

constexpr size_t kBelowHandle = 1024;

__attribute__((noinline)) inline void switch_fiber(void** save, void* load) {
  ucontext_t here;
  *save = &here;
  swapcontext(&here, static_cast<ucontext_t*>(load));
}

inline void* new_fiber(char* bottom, char* top, void (*entry)()) {
  static thread_local ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = bottom;
  start.uc_stack.ss_size = top - bottom;
  start.uc_link = nullptr;
  makecontext(&start, entry, 0);
  return &start;
}

}  // namespace emulator

#endif
