// torch's macros for portability.
#pragma once
#include <jitcu/lean/parts/standard.h>

#ifdef __CUDACC__
#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_HOST __host__
#else
#define C10_HOST_DEVICE
#define C10_DEVICE
#define C10_HOST
#endif

#define C10_WARP_SIZE 32
#define C10_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1))
#define C10_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0))
#define C10_ALWAYS_INLINE __attribute__((__always_inline__)) inline
#define C10_NOINLINE __attribute__((noinline))
#define C10_RESTRICT __restrict
#define C10_UNUSED __attribute__((__unused__))
#define C10_EXPORT __attribute__((__visibility__("default")))
#define TORCH_API C10_EXPORT
#define C10_CONCATENATE_IMPL(first, second) first##second
#define C10_CONCATENATE(first, second) C10_CONCATENATE_IMPL(first, second)
#define C10_STRINGIZE_IMPL(text) #text
#define C10_STRINGIZE(text) C10_STRINGIZE_IMPL(text)

namespace c10 {
namespace cuda {}
using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
}  // namespace c10

namespace at {
using namespace c10;
namespace cuda {
using namespace c10::cuda;
}
}  // namespace at

namespace torch {
using namespace at;
}
