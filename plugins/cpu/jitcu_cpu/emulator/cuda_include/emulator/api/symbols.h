// Access to __device__ and __constant__ variables, which are plain variables here.
#pragma once

#include <emulator/api/copies.h>

// The linker's names for the two ends of this library.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace jitcu_detail {

// The first parameter of each call: a variable, or its address as a `const void*`.
struct Symbol_ {
  static constexpr size_t unknown_ = ~size_t(0);
  char* start_;
  size_t size_;

  Symbol_(const void* address_) : start_((char*)address_), size_(unknown_) {}
  // What is not an array may be the first element of one, so only the compiler can know how much follows.
  template <class Variable_>
  __attribute__((always_inline)) Symbol_(Variable_&& variable_)
      : start_((char*)__builtin_addressof(variable_)), size_(__builtin_object_size(start_, 0)) {}
  template <class Element_, size_t count_>
  Symbol_(Element_ (&array_)[count_]) : start_((char*)array_), size_(sizeof array_) {}
  // CUDA 5 stopped taking a variable's name.
  template <size_t count_> Symbol_(const char (&)[count_]) : start_(nullptr), size_(0) {}

  // This refuses the usual mistakes, which are a local variable and a temporary such as `&variable`.
  cudaError_t check_(size_t offset_, size_t bytes_) const {
    JITCU_USE_DEVICE_();
    JITCU_REQUIRE_(size_t(start_) >= size_t(__ehdr_start) && size_t(start_) < size_t(_end), InvalidSymbol);
    JITCU_REQUIRE_(offset_ <= size_ && bytes_ <= size_ - offset_, InvalidValue);
    return cudaSuccess;
  }
};

}  // namespace jitcu_detail

inline cudaError_t cudaMemcpyToSymbolAsync(const jitcu_detail::Symbol_& to_, const void* from_, size_t size_,
                                           size_t offset_ = 0, cudaMemcpyKind kind_ = cudaMemcpyHostToDevice,
                                           cudaStream_t stream_ = 0) {
  JITCU_TRY_(to_.check_(offset_, size_));
  JITCU_REQUIRE_(kind_ == cudaMemcpyHostToDevice || kind_ == cudaMemcpyDeviceToDevice || kind_ == cudaMemcpyDefault,
                 InvalidMemcpyDirection);
  return cudaMemcpyAsync(to_.start_ + offset_, from_, size_, cudaMemcpyDefault, stream_);
}
inline cudaError_t cudaMemcpyToSymbol(const jitcu_detail::Symbol_& to_, const void* from_, size_t size_,
                                      size_t offset_ = 0, cudaMemcpyKind kind_ = cudaMemcpyHostToDevice) {
  return cudaMemcpyToSymbolAsync(to_, from_, size_, offset_, kind_);
}

inline cudaError_t cudaMemcpyFromSymbolAsync(void* to_, const jitcu_detail::Symbol_& from_, size_t size_,
                                             size_t offset_ = 0, cudaMemcpyKind kind_ = cudaMemcpyDeviceToHost,
                                             cudaStream_t stream_ = 0) {
  JITCU_TRY_(from_.check_(offset_, size_));
  JITCU_REQUIRE_(kind_ == cudaMemcpyDeviceToHost || kind_ == cudaMemcpyDeviceToDevice || kind_ == cudaMemcpyDefault,
                 InvalidMemcpyDirection);
  return cudaMemcpyAsync(to_, from_.start_ + offset_, size_, cudaMemcpyDefault, stream_);
}
inline cudaError_t cudaMemcpyFromSymbol(void* to_, const jitcu_detail::Symbol_& from_, size_t size_, size_t offset_ = 0,
                                        cudaMemcpyKind kind_ = cudaMemcpyDeviceToHost) {
  return cudaMemcpyFromSymbolAsync(to_, from_, size_, offset_, kind_);
}

inline cudaError_t cudaGetSymbolAddress(void** address_, const jitcu_detail::Symbol_& symbol_) {
  JITCU_TRY_(symbol_.check_(0, 0));
  return jitcu_detail::answer_(address_, symbol_.start_);
}

template <class Variable_> inline cudaError_t cudaGetSymbolSize(size_t* size_, const Variable_& variable_) {
  JITCU_TRY_(jitcu_detail::Symbol_((const void*)__builtin_addressof(variable_)).check_(0, 0));
  return jitcu_detail::answer_(size_, sizeof variable_);
}
