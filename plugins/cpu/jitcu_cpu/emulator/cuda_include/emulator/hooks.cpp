// The functions that an instrumented build calls. The compilers' sanitizers only place the calls: none
// of their runtimes is linked. This is a unit of its own, since it must not be instrumented itself.
#include <emulator/library.cpp>

using namespace jitcu_detail;

// A thread's local variables are its own. The runtime keeps more than this unmapped above its stack.
constexpr Size_ kNearFrameBytes = 256 << 10;

__attribute__((always_inline)) static inline void check(const void* at, Size_ size, Access_ kind) {
#ifdef JITCU_EMULATED_RACES_
  if (Size_(at) - Size_(__builtin_frame_address(0)) < kNearFrameBytes && size <= 16) return;
  if (!runtime_) return;
#ifdef JITCU_EMULATED_DEBUG_
  runtime_->check_(at, size, kind == Access_::write_ || kind == Access_::volatile_write_);
#endif
  runtime_->watch_(at, size, kind, __builtin_return_address(0), __builtin_frame_address(1));
#endif
}

#if JITCU_LOCKSTEP_
#define STEP(is_access, read) \
  if (runtime_) runtime_->step_(__builtin_frame_address(1), __builtin_return_address(0), is_access, read)
#else
#define STEP(is_access, read)
#endif

// A plain build calls none of them, and would only take longer to compile.
#if JITCU_LOCKSTEP_ || defined(JITCU_EMULATED_RACES_)
extern "C" {

void __sanitizer_cov_trace_pc() { STEP(false, nullptr); }

#define ACCESSES(kind, size)                                                      \
  void __tsan_##kind##read##size(void* at) { check(at, size, Access_::read_); }   \
  void __tsan_##kind##write##size(void* at) { check(at, size, Access_::write_); } \
  void __tsan_##kind##volatile_read##size(void* at) {                             \
    STEP(true, at);                                                               \
    check(at, size, Access_::volatile_read_);                                     \
  }                                                                               \
  void __tsan_##kind##volatile_write##size(void* at) {                            \
    STEP(true, nullptr);                                                          \
    check(at, size, Access_::volatile_write_);                                    \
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
void __tsan_read_range(void* at, Size_ size) { check(at, size, Access_::read_); }
void __tsan_write_range(void* at, Size_ size) { check(at, size, Access_::write_); }
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_init() {}
void __tsan_atomic_signal_fence(int) {}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// g++ calls these for the built-ins behind std::atomic, shared_ptr and the guards of static variables.
#define UPDATE(bits, type, name, builtin) \
  type __tsan_atomic##bits##_##name(type* at, type value, int) { return builtin(at, value, __ATOMIC_SEQ_CST); }
#define COMPARE(bits, type, strength)                                                                      \
  bool __tsan_atomic##bits##_compare_exchange_##strength(type* at, type* expected, type value, int, int) { \
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);    \
  }
#define ATOMICS(bits, type)                                                                                      \
  type __tsan_atomic##bits##_load(const type* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }         \
  void __tsan_atomic##bits##_store(type* at, type value, int) { __atomic_store_n(at, value, __ATOMIC_SEQ_CST); } \
  UPDATE(bits, type, exchange, __atomic_exchange_n)                                                              \
  UPDATE(bits, type, fetch_add, __atomic_fetch_add)                                                              \
  UPDATE(bits, type, fetch_sub, __atomic_fetch_sub)                                                              \
  UPDATE(bits, type, fetch_and, __atomic_fetch_and)                                                              \
  UPDATE(bits, type, fetch_or, __atomic_fetch_or)                                                                \
  UPDATE(bits, type, fetch_xor, __atomic_fetch_xor)                                                              \
  UPDATE(bits, type, fetch_nand, __atomic_fetch_nand)                                                            \
  COMPARE(bits, type, strong)                                                                                    \
  COMPARE(bits, type, weak)
ATOMICS(8, unsigned char)
ATOMICS(16, unsigned short)
ATOMICS(32, unsigned)
ATOMICS(64, Word_)

#ifndef JITCU_EMULATED_RACES_
// Newer compilers call these in place of libc's.
void* __tsan_memcpy(void* to, const void* from, Size_ size) { return __builtin_memcpy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, Size_ size) { return __builtin_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, Size_ size) { return __builtin_memset(to, byte, size); }
#else
// The linker's --wrap sends a source's calls here. Newer compilers use the other names.
void* __real_memmove(void*, const void*, Size_);
void* __real_memset(void*, int, Size_);
void* __wrap_memmove(void* to, const void* from, Size_ size) {
  check(from, size, Access_::read_);
  check(to, size, Access_::write_);
  return __real_memmove(to, from, size);
}
void* __wrap_memset(void* to, int byte, Size_ size) {
  check(to, size, Access_::write_);
  return __real_memset(to, byte, size);
}
void* __wrap_memcpy(void*, const void*, Size_) __attribute__((alias("__wrap_memmove")));
void* __tsan_memcpy(void*, const void*, Size_) __attribute__((alias("__wrap_memmove")));
void* __tsan_memmove(void*, const void*, Size_) __attribute__((alias("__wrap_memmove")));
void* __tsan_memset(void*, int, Size_) __attribute__((alias("__wrap_memset")));

static void note_heap(void* start, Size_ size) {
  if (!runtime_ || !start) return;
#ifdef JITCU_EMULATED_DEBUG_
  runtime_->note_heap_(start, size);
#endif
  runtime_->watch_(start, size, size ? Access_::allocate_ : Access_::free_, nullptr, nullptr);
}

void* __real_malloc(Size_);
void __real_free(void*);
void* __wrap_malloc(Size_ size) {
  void* start = __real_malloc(size);
  note_heap(start, size);
  return start;
}
void __wrap_free(void* start) {
  note_heap(start, 0);
  __real_free(start);
}
#endif

#ifdef JITCU_EMULATED_DEBUG_
// Undefined behaviour on which a GPU and a CPU really differ. UBSan's data starts with a file and line.
#define UNDEFINED(name, text)                        \
  void __ubsan_handle_##name(const Site_* site) {    \
    if (!is_on_host()) runtime_->fail_(*site, text); \
  }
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
#endif

#ifdef JITCU_EMULATED_RACES_
void* operator new(Size_ size) { return __wrap_malloc(size); }
void* operator new[](Size_ size) { return __wrap_malloc(size); }
void operator delete(void* start) noexcept { __wrap_free(start); }
void operator delete[](void* start) noexcept { __wrap_free(start); }
void operator delete(void* start, Size_) noexcept { __wrap_free(start); }
void operator delete[](void* start, Size_) noexcept { __wrap_free(start); }
#endif
