// What the tracers need from a GPU or a CPU: clocks, atomics, and the caller's place.
// All else in them is the same code on both.
#ifndef JITCU_DETAIL_TRACE_PLATFORM_H
#define JITCU_DETAIL_TRACE_PLATFORM_H

#include <stdint.h>

// Tracing is on if JC_ENABLE_PROFILER is defined as nothing, or as any number but 0.
#if defined(JC_ENABLE_PROFILER) && (0 - JC_ENABLE_PROFILER - 1) != -1
#define JITCU_TRACING_ 1
#else
#define JITCU_TRACING_ 0
#endif

#if defined(__CUDACC__) && !defined(JITCU_EMULATED)
#define JITCU_TRACE_ON_GPU_ 1
#define JITCU_TRACE_INLINE_ __device__ __forceinline__
#define JITCU_TRACE_ROLLED_ _Pragma("unroll 1")  // else the flush sets a small kernel's register count
#else
#define JITCU_TRACE_ON_GPU_ 0
#define JITCU_TRACE_INLINE_ inline
#define JITCU_TRACE_ROLLED_
#endif

#if JITCU_TRACING_
namespace jitcu_detail::trace_ {

#if JITCU_TRACE_ON_GPU_ || defined(JITCU_EMULATED)
#define JITCU_TRACE_IN_GRID_ 1
struct Grid_ {
  static JITCU_TRACE_INLINE_ uint32_t thread_() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  static JITCU_TRACE_INLINE_ uint32_t threads_() { return blockDim.x * blockDim.y * blockDim.z; }
  static JITCU_TRACE_INLINE_ uint64_t block_() {
    return blockIdx.x + uint64_t(gridDim.x) * (blockIdx.y + gridDim.y * blockIdx.z);
  }
  static JITCU_TRACE_INLINE_ uint32_t blocks_() { return gridDim.x * gridDim.y * gridDim.z; }

  static JITCU_TRACE_INLINE_ unsigned active_() {
    // The emulator knows the active lanes only where it runs a warp in step, which is slow.
#if defined(JITCU_EMULATED) && !defined(JITCU_TRACE_IN_STEP_)
    return 1u << thread_() % 32;
#else
    return __activemask();
#endif
  }

  // Stores the value if the word is 0, and returns the old word. It changes only once, so a plain read is safe.
  static JITCU_TRACE_INLINE_ uint64_t settle_(uint64_t* at_, uint64_t value_) {
    unsigned long long seen_ = *at_;
    if (seen_) return seen_;
    // All warps meet the same few names at once, so one lane asks for those that share an entry.
    const unsigned peers_ = __match_any_sync(active_(), (unsigned long long)at_);
    const int asker_ = __ffs(peers_) - 1;
    const bool asks_ = int(thread_() % 32) == asker_;
    if (asks_) seen_ = atomicCAS(reinterpret_cast<unsigned long long*>(at_), 0, value_);
    const uint64_t now_ = __shfl_sync(peers_, seen_ ? seen_ : (unsigned long long)value_, asker_);
    return asks_ ? seen_ : now_;
  }

  // The lanes that arrive together. It waits for no other, since they may have left the kernel.
  struct Team_ {
    const unsigned lanes_ = active_();

    JITCU_TRACE_INLINE_ bool has_first_() const { return lanes_ & 1; }
    JITCU_TRACE_INLINE_ uint32_t size_() const { return __popc(lanes_); }
    JITCU_TRACE_INLINE_ uint32_t rank_() const { return __popc(lanes_ & ((1u << thread_() % 32) - 1)); }
    JITCU_TRACE_INLINE_ uint64_t from_first_(unsigned long long value_) const { return __shfl_sync(lanes_, value_, 0); }
    JITCU_TRACE_INLINE_ void sync_() const { __syncwarp(lanes_); }
  };
};
#else
#define JITCU_TRACE_IN_GRID_ 0
struct Grid_ {  // host code is one block of one thread
  static uint32_t thread_() { return 0; }
  static uint32_t threads_() { return 1; }
  static uint64_t block_() { return 0; }
  static uint32_t blocks_() { return 1; }

  static uint64_t settle_(uint64_t* at_, uint64_t value_) {
    uint64_t seen_ = __atomic_load_n(at_, __ATOMIC_RELAXED);
    if (!seen_) __atomic_compare_exchange_n(at_, &seen_, value_, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return seen_;
  }

  struct Team_ {
    bool has_first_() const { return true; }
    uint32_t size_() const { return 1; }
    uint32_t rank_() const { return 0; }
    uint64_t from_first_(uint64_t value_) const { return value_; }
    void sync_() const {}
  };
};
#endif

#if JITCU_TRACE_ON_GPU_

struct Platform_ : Grid_ {
  using Count_ = uint32_t;  // 64 bits would add a register and an instruction to each record

  // The SM's cycle counter: exact and quick to read, but each SM has its own.
  static JITCU_TRACE_INLINE_ uint64_t clock_() {
    uint64_t value_;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(value_)::"memory");
    return value_;
  }
  // Shared by all SMs, but slow to read, and it advances in steps of tick_().
  static JITCU_TRACE_INLINE_ uint64_t nanoseconds_() {
    uint64_t value_;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value_)::"memory");
    return value_;
  }
  static JITCU_TRACE_INLINE_ uint32_t tick_() {
#if __CUDA_ARCH__ >= 900
    return 32;
#else
    return 1024;
#endif
  }
  static JITCU_TRACE_INLINE_ bool can_hold_ring_(const void* at_) { return __isShared(at_); }
  // One predicated store, whatever the compiler would make of an `if`.
  static JITCU_TRACE_INLINE_ void stamp_(bool writes_, void* ring_, uint32_t index_, uint64_t what_) {
    const auto at_ = uint32_t(__cvta_generic_to_shared(ring_)) + 16 * index_;
    asm volatile(
        "{ .reg .pred p; .reg .u64 t; setp.ne.u32 p, %0, 0; mov.u64 t, %%clock64;"
        "  @p st.shared.v2.u64 [%1], {%2, t}; }" ::"r"(uint32_t(writes_)),
        "r"(at_), "l"(what_)
        : "memory");
  }
  static JITCU_TRACE_INLINE_ int32_t sm_() {
    int32_t value_;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(value_));
    return value_;
  }
  static JITCU_TRACE_INLINE_ uint64_t owner_() { return block_(); }
  // A module stays loaded, so an address stands for its text, which then need not be read.
  static JITCU_TRACE_INLINE_ uint64_t key_(const char* text_) { return uint64_t(text_); }

  static JITCU_TRACE_INLINE_ uint64_t add_(uint64_t* at_, uint64_t value_) {
    uint64_t was_;
    asm volatile("atom.global.add.u64 %0, [%1], %2;"
                 : "=l"(was_)
                 : "l"(__cvta_generic_to_global(at_)), "l"(value_)
                 : "memory");
    return was_;
  }
  static JITCU_TRACE_INLINE_ bool take_(uint32_t* free_) {
    uint32_t was_;
    asm volatile("atom.acquire.gpu.exch.b32 %0, [%1], 0;" : "=r"(was_) : "l"(free_) : "memory");
    return was_;
  }
  // __threadfence would also empty the SM's L1 cache under the other blocks.
  static JITCU_TRACE_INLINE_ void give_(uint32_t* free_) {
    asm volatile("st.release.gpu.u32 [%0], 1;" ::"l"(free_) : "memory");
  }
  static JITCU_TRACE_INLINE_ void fence_block_() { __threadfence_block(); }
};

#else

// Declared under other names: libc's headers would take words such as clock and time from the user.
namespace libc_ {
int gettime_(int, long*) __asm__("clock_gettime");
long syscall_(long, ...) __asm__("syscall");
#ifdef __x86_64__  // glibc has no gettid before 2.30
constexpr long gettid_ = 186;
#else
constexpr long gettid_ = 178;  // Arm and RISC-V
#endif
}  // namespace libc_

struct Platform_ : Grid_ {
  using Count_ = uint64_t;

  static uint64_t clock_() { return nanoseconds_(); }
  static uint64_t nanoseconds_() {
    long now_[2];
    libc_::gettime_(1, now_);  // CLOCK_MONOTONIC
    return uint64_t(now_[0]) * 1000000000 + uint64_t(now_[1]);
  }
  static uint32_t tick_() { return 0; }  // the clock is in nanoseconds already
  static bool can_hold_ring_(const void*) { return true; }
  static void stamp_(bool writes_, void* ring_, uint32_t index_, uint64_t what_) {
    if (!writes_) return;
    uint64_t* const at_ = static_cast<uint64_t*>(ring_) + 2 * uint64_t(index_);
    at_[0] = what_, at_[1] = clock_();
  }
  // A hash, since an address here may hold other text at the next call.
  static uint64_t key_(const char* text_) {
    uint64_t hash_ = 0xcbf29ce484222325;
    for (; *text_; ++text_) hash_ = (hash_ ^ uint8_t(*text_)) * 0x100000001b3;
    return hash_ ? hash_ : 1;
  }

  static void fence_block_() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

#if JITCU_TRACE_IN_GRID_  // a kernel that is emulated on the CPU
  static int32_t sm_() { return -2; }
  static uint64_t owner_() { return block_(); }
  static uint64_t add_(uint64_t* at_, uint64_t value_) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(at_), value_);
  }
  static bool take_(uint32_t* free_) { return atomicExch(free_, 0u); }
  static void give_(uint32_t* free_) { atomicExch(free_, 1u); }
#else
  static int32_t sm_() { return -1; }
  static uint64_t owner_() { return uint64_t(libc_::syscall_(libc_::gettid_)); }
  static uint64_t add_(uint64_t* at_, uint64_t value_) { return __atomic_fetch_add(at_, value_, __ATOMIC_RELAXED); }
  static bool take_(uint32_t* free_) { return __atomic_exchange_n(free_, 0, __ATOMIC_ACQUIRE); }
  static void give_(uint32_t* free_) { __atomic_store_n(free_, 1, __ATOMIC_RELEASE); }
#endif
};

#endif

}  // namespace jitcu_detail::trace_
#endif
#endif
