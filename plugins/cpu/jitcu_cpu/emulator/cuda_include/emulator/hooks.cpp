// The functions that an instrumented build calls. The compilers' sanitizers only place the calls: none
// of their runtimes is linked. This is a unit of its own, since it must not be instrumented itself.
#include <emulator/contract.h>

namespace jitcu_detail {
extern const Runtime_* runtime_;
}
using namespace jitcu_detail;

static inline void check(const void* at, Size_ size, bool is_write) {
#ifdef JITCU_EMULATED_DEBUG_
  if (runtime_) runtime_->check_(at, size, is_write);
#endif
}

#if JITCU_LOCKSTEP_
#define STEP(is_access, read) \
  if (runtime_) runtime_->step_(__builtin_frame_address(1), __builtin_return_address(0), is_access, read)
#else
#define STEP(is_access, read)
#endif

extern "C" {

void __sanitizer_cov_trace_pc() { STEP(false, nullptr); }

#define ACCESSES(kind, size)                                           \
  void __tsan_##kind##read##size(void* at) { check(at, size, false); } \
  void __tsan_##kind##write##size(void* at) { check(at, size, true); } \
  void __tsan_##kind##volatile_read##size(void* at) {                  \
    STEP(true, at);                                                    \
    check(at, size, false);                                            \
  }                                                                    \
  void __tsan_##kind##volatile_write##size(void* at) {                 \
    STEP(true, nullptr);                                               \
    check(at, size, true);                                             \
  }
ACCESSES(, 1)
ACCESSES(, 2)
ACCESSES(, 4)
ACCESSES(, 8)
ACCESSES(, 16)
ACCESSES(unaligned_, 2)
ACCESSES(unaligned_, 4)
ACCESSES(unaligned_, 8)
ACCESSES(unaligned_, 16)
void __tsan_read_range(void* at, Size_ size) { check(at, size, false); }
void __tsan_write_range(void* at, Size_ size) { check(at, size, true); }
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_init() {}
void __tsan_atomic_signal_fence(int) {}
char __tsan_atomic8_load(const char* guard, int) { return __atomic_load_n(guard, __ATOMIC_ACQUIRE); }

// Newer compilers call these in place of libc's. In a debug build they lead to the checked ones below.
void* __tsan_memcpy(void* to, const void* from, Size_ size) { return __builtin_memcpy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, Size_ size) { return __builtin_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, Size_ size) { return __builtin_memset(to, byte, size); }

#ifdef JITCU_EMULATED_DEBUG_
// The linker's --wrap sends a source's calls here.
void* __real_memmove(void*, const void*, Size_);
void* __real_memset(void*, int, Size_);
void* __wrap_memmove(void* to, const void* from, Size_ size) {
  check(from, size, false);
  check(to, size, true);
  return __real_memmove(to, from, size);
}
void* __wrap_memcpy(void* to, const void* from, Size_ size) { return __wrap_memmove(to, from, size); }
void* __wrap_memset(void* to, int byte, Size_ size) {
  check(to, size, true);
  return __real_memset(to, byte, size);
}

void* __real_malloc(Size_);
void __real_free(void*);
void* __wrap_malloc(Size_ size) {
  void* start = __real_malloc(size);
  if (runtime_ && start) runtime_->note_heap_(start, size);
  return start;
}
void __wrap_free(void* start) {
  if (runtime_) runtime_->note_heap_(start, 0);
  __real_free(start);
}

// Undefined behaviour on which a GPU and a CPU really differ. UBSan's data starts with a file and line.
#define UNDEFINED(name, text) \
  void __ubsan_handle_##name(const Site_* site) { runtime_->fail_(*site, text); }
UNDEFINED(type_mismatch_v1, "a misaligned access, which a GPU refuses.")
UNDEFINED(divrem_overflow, "an integer was divided by zero.")
UNDEFINED(shift_out_of_bounds,
          "a shift by a negative count, or by the type's width or more. A GPU "
          "shifts all bits out, and a CPU wraps the count.")
UNDEFINED(float_cast_overflow,
          "a float that is NaN or out of range is cast to an integer. A GPU saturates, "
          "and a CPU may not: use __float2int_rz or its kin.")
#endif
}

#ifdef JITCU_EMULATED_DEBUG_
void* operator new(Size_ size) { return __wrap_malloc(size); }
void* operator new[](Size_ size) { return __wrap_malloc(size); }
void operator delete(void* start) noexcept { __wrap_free(start); }
void operator delete[](void* start) noexcept { __wrap_free(start); }
void operator delete(void* start, Size_) noexcept { __wrap_free(start); }
void operator delete[](void* start, Size_) noexcept { __wrap_free(start); }
#endif

#include <emulator/library.cpp>
