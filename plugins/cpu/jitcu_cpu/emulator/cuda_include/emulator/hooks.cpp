// What an instrumented build calls. The compilers' sanitizers only place the calls: none of their
// runtimes is linked. A unit of its own, since it must not be instrumented itself.
#include <emulator/contract.h>

namespace jitcu_detail {
extern const Runtime_* runtime_;  // null while the library's constructors run
}
using namespace jitcu_detail;

static inline void check(const void* at, Size_ size, bool is_write) {
#ifdef JITCU_EMULATED_DEBUG_
  if (runtime_) runtime_->check_(at, size, is_write);
#endif
}

#ifdef JITCU_LOCKSTEP_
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
ACCESSES(, 4) ACCESSES(, 8) ACCESSES(, 16) ACCESSES(unaligned_, 2) ACCESSES(unaligned_, 4) ACCESSES(unaligned_, 8)
    ACCESSES(unaligned_, 16) void __tsan_read_range(void* at, Size_ size) {
  check(at, size, false);
}
void __tsan_write_range(void* at, Size_ size) { check(at, size, true); }
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_init() {}
void __tsan_atomic_signal_fence(int) {}
char __tsan_atomic8_load(const char* guard, int) { return __atomic_load_n(guard, __ATOMIC_ACQUIRE); }

// Sources reach these through the linker's --wrap, and newer compilers by the second name.
void* __real_memmove(void*, const void*, Size_);
void* __real_memset(void*, int, Size_);
#define MEMORY(prefix)                                                                                     \
  void* prefix##memmove(void* to, const void* from, Size_ size) {                                          \
    return check(from, size, false), check(to, size, true), __real_memmove(to, from, size);                \
  }                                                                                                        \
  void* prefix##memcpy(void* to, const void* from, Size_ size) { return prefix##memmove(to, from, size); } \
  void* prefix##memset(void* to, int byte, Size_ size) { return check(to, size, true), __real_memset(to, byte, size); }

#ifdef JITCU_EMULATED_DEBUG_
MEMORY(__wrap_)
MEMORY(__tsan_)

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

// What C++ leaves undefined, and where a GPU and a CPU really differ. Each record opens with its place.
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
#else
void* __tsan_memcpy(void* to, const void* from, Size_ size) { return __builtin_memcpy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, Size_ size) { return __builtin_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, Size_ size) { return __builtin_memset(to, byte, size); }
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
