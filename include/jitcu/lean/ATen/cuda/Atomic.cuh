#pragma once
#include <ATen/ATen.h>
#include <cuda.h>

namespace jitcu_lean {

// For an integer of one or two bytes: swaps the word around it until no other thread has interfered.
template <class T> __device__ void add_within_word(T* address, T value) {
  const size_t offset = reinterpret_cast<size_t>(address) % 4;
  auto* word = reinterpret_cast<unsigned*>(reinterpret_cast<char*>(address) - offset);
  const unsigned shift = 8 * offset, mask = ((1u << 8 * sizeof(T)) - 1) << shift;
  for (unsigned seen = *word, expected = ~seen; seen != expected;) {
    expected = seen;
    const T sum = static_cast<T>((seen & mask) >> shift) + value;
    seen = atomicCAS(word, seen, (seen & ~mask) | (static_cast<unsigned>(sum) << shift & mask));
  }
}

}  // namespace jitcu_lean

inline __device__ void gpuAtomicAdd(uint8_t* address, uint8_t value) { jitcu_lean::add_within_word(address, value); }
inline __device__ void gpuAtomicAdd(int8_t* address, int8_t value) { jitcu_lean::add_within_word(address, value); }
inline __device__ void gpuAtomicAdd(int16_t* address, int16_t value) { jitcu_lean::add_within_word(address, value); }
inline __device__ int32_t gpuAtomicAdd(int32_t* address, int32_t value) { return atomicAdd(address, value); }
inline __device__ void gpuAtomicAdd(int64_t* address, int64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(address), static_cast<unsigned long long>(value));
}
inline __device__ float gpuAtomicAdd(float* address, float value) { return atomicAdd(address, value); }
inline __device__ double gpuAtomicAdd(double* address, double value) { return atomicAdd(address, value); }

inline __device__ void atomicAdd(uint8_t* address, uint8_t value) { gpuAtomicAdd(address, value); }
inline __device__ void atomicAdd(int8_t* address, int8_t value) { gpuAtomicAdd(address, value); }
inline __device__ void atomicAdd(int16_t* address, int16_t value) { gpuAtomicAdd(address, value); }
inline __device__ void atomicAdd(int64_t* address, int64_t value) { gpuAtomicAdd(address, value); }

#if defined(JITCU_MENTIONS_HALF) || defined(JITCU_MENTIONS_BFLOAT16)
inline __device__ at::Half gpuAtomicAdd(at::Half* address, at::Half value) {
  return atomicAdd(reinterpret_cast<__half*>(address), static_cast<__half>(value));
}
inline __device__ at::Half atomicAdd(at::Half* address, at::Half value) { return gpuAtomicAdd(address, value); }
#endif

#ifdef JITCU_MENTIONS_BFLOAT16
inline __device__ at::BFloat16 gpuAtomicAdd(at::BFloat16* address, at::BFloat16 value) {
  return atomicAdd(reinterpret_cast<__nv_bfloat16*>(address), __nv_bfloat16(__nv_bfloat16_raw{value.x}));
}
inline __device__ at::BFloat16 atomicAdd(at::BFloat16* address, at::BFloat16 value) {
  return gpuAtomicAdd(address, value);
}
#endif

#ifdef JITCU_MENTIONS_COMPLEX
template <class T> __device__ void gpuAtomicAdd(c10::complex<T>* address, c10::complex<T> value) {
  gpuAtomicAdd(&address->real_, value.real_);
  gpuAtomicAdd(&address->imag_, value.imag_);
}
#endif

template <class T>
__device__ void gpuAtomicAddNoReturn(T* address, typename jitcu_lean::Deferred<T, void>::type value) {
  gpuAtomicAdd(address, value);
}
