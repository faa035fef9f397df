// A value of each type that a message may hold. The lean headers print these in one way for a source
// that uses streams, and in another for one that does not.
#pragma once

#include <torch/extension.h>

enum Color { kRed, kGreen };

#define MESSAGE_PARTS                                                                                               \
  -1, " ", 2u, " ", INT64_MIN, " ", UINT64_MAX, " ", short{3}, " ", 4LL, " ", true, 'c', int8_t{65}, uint8_t{66},   \
      kGreen, " ", 1.0, " ", 0.1f, " ", 1e-7, " ", 123456789.0, " ", -0.0, " ", INFINITY, " ", NAN, " ", 2.5L, " ", \
      at::Half(0.1f), " ", at::BFloat16(0.1f), reinterpret_cast<void*>(0x10), " ", static_cast<void*>(nullptr),     \
      x.sizes(), x.strides(), torch::IntArrayRef(), x.sizes().vec(), x.dtype(), x.scalar_type(), x.device(),        \
      x.device().type(), x.layout(), x.options(), x.suggest_memory_format()
