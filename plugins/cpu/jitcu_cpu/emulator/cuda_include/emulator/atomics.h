// Atomics, fences, cache hints and clocks. Part of prelude.h.
// A thread may repeat any of them while it waits for another, so each counts as a poll.
#pragma once

// The instrumentation behind hooks.cpp would turn these built-ins into calls of its own runtime.
#define JITCU_UNWATCHED_ __attribute__((no_sanitize("thread")))

namespace jitcu_detail {

template <int> struct Unsigned_;
template <> struct Unsigned_<1> {
  using type_ = uint8_t;
};
template <> struct Unsigned_<2> {
  using type_ = uint16_t;
};
template <> struct Unsigned_<4> {
  using type_ = uint32_t;
};
template <> struct Unsigned_<8> {
  using type_ = uint64_t;
};

#ifdef JITCU_EMULATED_RACES_
constexpr RaceCheck_ race_check_ = RaceCheck_(JITCU_EMULATED_RACES_);
JITCU_UNWATCHED_ inline void watch_(Access_ kind_, const void* at_ = nullptr, Size_ size_ = 0) {
  runtime_->watch_(at_, size_, kind_, nullptr, __builtin_frame_address(0));
}
#else
constexpr RaceCheck_ race_check_ = RaceCheck_::off_;
__attribute__((always_inline)) inline void watch_(Access_, const void* = nullptr, Size_ = 0) {}
#endif

// While one lives, the race check takes the thread's atomics for those of its block alone.
struct BlockScope_ {
  BlockScope_() { watch_(Access_::enter_block_scope_); }
  ~BlockScope_() { watch_(Access_::leave_block_scope_); }
};

template <class Type_> struct Undeduced_ {
  using type_ = Type_;
};

inline void check_atomic_([[maybe_unused]] const void* at_, [[maybe_unused]] Size_ size_) {
#ifdef JITCU_EMULATED_DEBUG_
  runtime_->check_(at_, size_, true);
  if (uintptr_t(at_) % size_) fail_({}, "an atomic operation on a misaligned address.");
#endif
}

// What the race check is told of an atomic. A store is a write even if it repeats the value.
constexpr Access_ seen_as_(Access_ kind_, bool changes_) {
  if (kind_ == Access_::atomic_read_) return changes_ ? Access_::atomic_write_ : kind_;
  if (changes_ || kind_ == Access_::atomic_write_) return kind_;
  return kind_ == Access_::compare_and_write_ ? Access_::compare_ : Access_::atomic_read_;
}

template <class Value_, class Change_>
JITCU_UNWATCHED_ inline Value_ update_(Value_* at_, Change_ change_, Access_ kind_ = Access_::atomic_read_) {
  using Bits_ = typename Unsigned_<sizeof(Value_)>::type_;
  check_atomic_(at_, sizeof *at_);
  Bits_ old_ = __atomic_load_n((Bits_*)at_, __ATOMIC_ACQUIRE), new_;
  do {
    new_ = bit_cast_<Bits_>(Value_(change_(bit_cast_<Value_>(old_))));
    watch_(seen_as_(kind_, new_ != old_), (const void*)at_, sizeof *at_);
  } while (new_ != old_ &&
           !__atomic_compare_exchange_n((Bits_*)at_, &old_, new_, true, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE));
  poll_(new_ == old_ ? idle_ : busy_);
  return bit_cast_<Value_>(old_);
}

template <class Value_> JITCU_UNWATCHED_ inline Value_ add_(Value_* at_, Value_ value_) {
  check_atomic_(at_, sizeof *at_);
  watch_(value_ ? Access_::atomic_update_ : Access_::atomic_read_, at_, sizeof *at_);
  const Value_ old_ = __atomic_fetch_add(at_, value_, __ATOMIC_SEQ_CST);
  poll_(value_ ? busy_ : idle_);
  return old_;
}

// It copies by the byte, since a copy constructor and memcpy would each report a plain read as well.
template <class Value_> JITCU_UNWATCHED_ inline Value_ load_as_volatile_(const Value_* at_) {
#ifdef JITCU_EMULATED_DEBUG_
  runtime_->check_(at_, sizeof *at_, false);
  if (uintptr_t(at_) % alignof(Value_)) fail_({}, "a misaligned access, which a GPU refuses.");
#endif
  watch_(Access_::volatile_read_, at_, sizeof *at_);
  alignas(Value_) char bytes_[sizeof *at_];
  for (Size_ i_ = 0; i_ < sizeof *at_; ++i_) bytes_[i_] = ((const char*)at_)[i_];
  return *(Value_*)bytes_;
}

JITCU_UNWATCHED_ inline void fence_(Access_ kind_) {
  watch_(kind_);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  poll_(idle_);
}

struct Timespec_ {
  long seconds_, nanoseconds_;
};
int clock_gettime_(int, Timespec_*) __asm__("clock_gettime");

}  // namespace jitcu_detail

// Defines an atomic function that stores `new_`, an expression of old_ and value_.
#define JITCU_ATOMIC_AS_(kind_, name_, type_, new_)                                            \
  JITCU_LAZY_ type_ name_(type_* at_, type_ value_) {                                          \
    return jitcu_detail::update_(                                                              \
        at_, [=]([[maybe_unused]] type_ old_) { return new_; }, jitcu_detail::Access_::kind_); \
  }
#define JITCU_ATOMIC_(name_, type_, new_) JITCU_ATOMIC_AS_(atomic_update_, name_, type_, new_)
#define JITCU_ATOMIC_CAS_(type_)                                            \
  JITCU_LAZY_ type_ atomicCAS(type_* at_, type_ expected_, type_ value_) {  \
    return jitcu_detail::update_(                                           \
        at_, [=](type_ old_) { return old_ == expected_ ? value_ : old_; }, \
        jitcu_detail::Access_::compare_and_write_);                         \
  }
#define JITCU_INTEGER_ATOMICS_(type_)                                                                               \
  JITCU_LAZY_ type_ atomicAdd(type_* at_, type_ value_) { return jitcu_detail::add_(at_, value_); }                 \
  JITCU_LAZY_ type_ atomicSub(type_* at_, type_ value_) { return jitcu_detail::add_(at_, (type_)(0ull - value_)); } \
  JITCU_ATOMIC_AS_(atomic_write_, atomicExch, type_, value_)                                                        \
  JITCU_ATOMIC_AS_(compare_and_write_, atomicMin, type_, value_ < old_ ? value_ : old_)                             \
  JITCU_ATOMIC_AS_(compare_and_write_, atomicMax, type_, value_ > old_ ? value_ : old_)                             \
  JITCU_ATOMIC_(atomicAnd, type_, (old_ & value_))                                                                  \
  JITCU_ATOMIC_(atomicOr, type_, old_ | value_)                                                                     \
  JITCU_ATOMIC_(atomicXor, type_, old_ ^ value_)                                                                    \
  JITCU_ATOMIC_CAS_(type_)
JITCU_INTEGER_ATOMICS_(int)
JITCU_INTEGER_ATOMICS_(unsigned)
JITCU_INTEGER_ATOMICS_(long long)
JITCU_INTEGER_ATOMICS_(unsigned long long)
// int64_t and uint64_t, which under NVRTC are the two above.
JITCU_INTEGER_ATOMICS_(long)
JITCU_INTEGER_ATOMICS_(unsigned long)
JITCU_ATOMIC_CAS_(unsigned short)
JITCU_ATOMIC_(atomicInc, unsigned, old_ >= value_ ? 0 : old_ + 1)
JITCU_ATOMIC_(atomicDec, unsigned, old_ == 0 || old_ > value_ ? value_ : old_ - 1)
JITCU_ATOMIC_AS_(atomic_write_, atomicExch, float, value_)
JITCU_ATOMIC_(atomicAdd, float, old_ + value_)
JITCU_ATOMIC_(atomicAdd, double, old_ + value_)

JITCU_LAZY_ float2 atomicAdd(float2* at_, float2 by_) { return {atomicAdd(&at_->x, by_.x), atomicAdd(&at_->y, by_.y)}; }
JITCU_LAZY_ float4 atomicAdd(float4* at_, float4 by_) {
  return {atomicAdd(&at_->x, by_.x), atomicAdd(&at_->y, by_.y), atomicAdd(&at_->z, by_.z), atomicAdd(&at_->w, by_.w)};
}

#define JITCU_BLOCK_ATOMIC_(name_)                                                                    \
  template <class Value_>                                                                             \
  inline Value_ name_##_block(Value_* at_, typename jitcu_detail::Undeduced_<Value_>::type_ value_) { \
    const jitcu_detail::BlockScope_ scope_;                                                           \
    return name_(at_, value_);                                                                        \
  }
JITCU_BLOCK_ATOMIC_(atomicAdd)
JITCU_BLOCK_ATOMIC_(atomicSub)
JITCU_BLOCK_ATOMIC_(atomicExch)
JITCU_BLOCK_ATOMIC_(atomicMin)
JITCU_BLOCK_ATOMIC_(atomicMax)
JITCU_BLOCK_ATOMIC_(atomicAnd)
JITCU_BLOCK_ATOMIC_(atomicOr)
JITCU_BLOCK_ATOMIC_(atomicXor)
JITCU_BLOCK_ATOMIC_(atomicInc)
JITCU_BLOCK_ATOMIC_(atomicDec)
template <class Value_, class Expected_, class New_>
inline Value_ atomicCAS_block(Value_* at_, Expected_ expected_, New_ value_) {
  const jitcu_detail::BlockScope_ scope_;
  return atomicCAS(at_, expected_, value_);
}

#define atomicAdd_system atomicAdd
#define atomicSub_system atomicSub
#define atomicExch_system atomicExch
#define atomicMin_system atomicMin
#define atomicMax_system atomicMax
#define atomicAnd_system atomicAnd
#define atomicOr_system atomicOr
#define atomicXor_system atomicXor
#define atomicInc_system atomicInc
#define atomicDec_system atomicDec
#define atomicCAS_system atomicCAS

inline void __threadfence() { jitcu_detail::fence_(jitcu_detail::Access_::fence_); }
inline void __threadfence_block() { jitcu_detail::fence_(jitcu_detail::Access_::block_fence_); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) {
  __asm__ __volatile__("" ::: "memory");
  jitcu_detail::poll_(jitcu_detail::patience_);
}

#define JITCU_LOAD_(name_) \
  template <class Value_> inline Value_ name_(const Value_* at_) { return *at_; }
JITCU_LOAD_(__ldg)
JITCU_LOAD_(__ldca)
JITCU_LOAD_(__ldcs)
JITCU_LOAD_(__ldlu)
// These two bypass a GPU's first cache, so they see other blocks' writes.
template <class Value_> inline Value_ __ldcg(const Value_* at_) {
  __asm__ __volatile__("" ::: "memory");
  jitcu_detail::poll_(jitcu_detail::busy_);
  if constexpr (jitcu_detail::race_check_ == jitcu_detail::RaceCheck_::off_) return *at_;
  else return jitcu_detail::load_as_volatile_(at_);
}
template <class Value_> inline Value_ __ldcv(const Value_* at_) { return __ldcg(at_); }

#define JITCU_STORE_(name_) \
  template <class Value_, class From_> inline void name_(Value_* at_, From_ value_) { *at_ = value_; }
JITCU_STORE_(__stwb)
JITCU_STORE_(__stcg)
JITCU_STORE_(__stcs)
JITCU_STORE_(__stwt)

// Counts nanoseconds, as a 1 GHz clock would.
inline long long clock64() {
  jitcu_detail::Timespec_ now_;
  jitcu_detail::clock_gettime_(1, &now_);  // CLOCK_MONOTONIC
  return now_.seconds_ * 1000000000ll + now_.nanoseconds_;
}
extern "C" long clock() noexcept __asm__("jitcu_clock_");
