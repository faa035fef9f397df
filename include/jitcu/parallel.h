// One source for the CPU and CUDA: parallel_for, JITCU_LAMBDA, JITCU_DISPATCH, Half and BFloat16.
// Includes ops.h. See docs/parallel.md.
#ifndef JITCU_PARALLEL_H
#define JITCU_PARALLEL_H

#if defined(__NPU_ARCH__) || defined(__NPU_HOST__) || defined(__CCE__)
#error "jitcu/parallel.h serves the cpu and cuda backends. On Ascend, include jitcu/ops.h and launch a kernel."
#endif

#include <jitcu/detail/dispatch.h>

// jc::parallel_for(stream, count, body, grain = 0) calls body(i) for each i from 0 to count - 1, in
// no set order. On the CPU each thread gets at least `grain` indices; 0 suits a cheap body.

#ifdef __CUDACC__

// The toolchain adds the flag to a source that names this header or JITCU_LAMBDA.
#ifndef __CUDACC_EXTENDED_LAMBDA__
#error \
    "When only a header includes jitcu/parallel.h, include it in the source too, or pass extra_cuda_cflags=['--extended-lambda']."
#endif

#define JITCU_LAMBDA [=] __device__

namespace jitcu_detail {

constexpr int block_ = 256;

template <class Body_> __global__ void __launch_bounds__(block_) each_(Body_ body_, int64_t first_, int64_t end_) {
  const int64_t index_ = first_ + int64_t(blockIdx.x) * block_ + threadIdx.x;
  if (index_ < end_) body_(index_);
}

}  // namespace jitcu_detail

namespace jc {

template <class Body_> void parallel_for(void* stream_, int64_t count_, Body_ body_, int64_t /* grain */ = 0) {
  using ::jitcu_detail::block_;
  constexpr int64_t most_ = int64_t(0x7fffffff) * block_;  // in one grid
  for (int64_t first_ = 0; first_ < count_; first_ += most_) {
    const int64_t now_ = count_ - first_ < most_ ? count_ - first_ : most_;
    const unsigned grid_ = unsigned((now_ + block_ - 1) / block_);
    ::jitcu_detail::each_<<<grid_, block_, 0, cudaStream_t(stream_)>>>(body_, first_, count_);
  }
}

}  // namespace jc

#else

#include <jitcu/detail/threads.h>

// nvcc hands a .cpp file to the host compiler, whose loop would then read GPU memory.
static_assert(__is_same_as(jc::Stream, void*), "for cuda, a file that includes jitcu/parallel.h must end in .cu");

#define JITCU_LAMBDA [=]

namespace jitcu_detail {

// The loop is built once for each instruction set and chosen when it runs, so a library is as fast
// as with -march=native and still works on any machine. No store can alias a local copy's captures.
#define JITCU_RANGE_(name_, ...)                                                                                      \
  template <class Body_> __attribute__((__VA_ARGS__)) void name_(const void* shared_, int64_t begin_, int64_t end_) { \
    const Body_ body_ = *static_cast<const Body_*>(shared_);                                                          \
    for (int64_t index_ = begin_; index_ < end_; ++index_) body_(index_);                                             \
  }
JITCU_RANGE_(baseline_, __flatten__)
#ifdef __x86_64__
JITCU_RANGE_(avx2_, __flatten__, __target__("avx2,fma"))
JITCU_RANGE_(avx512_, __flatten__, __target__("avx512f,avx512vl,avx512bw,avx512dq,fma"))
#endif

template <class Body_> Range_ widest_() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
    return avx512_<Body_>;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return avx2_<Body_>;
#endif
  return baseline_<Body_>;
}

}  // namespace jitcu_detail

namespace jc {

template <class Body_> void parallel_for(void* /* stream */, int64_t count_, Body_ body_, int64_t grain_ = 0) {
  using ::jitcu_detail::Loop_;
  const auto range_ = ::jitcu_detail::widest_<Body_>();
  if (count_ / 2 < (grain_ > 0 ? grain_ : Loop_::waking_grain_)) range_(&body_, 0, count_);
  else Loop_(range_, &body_, count_).share_(grain_);
}

}  // namespace jc

#endif
#endif
