// What the torch shim offers the dispatcher.
#pragma once
#include <stdint.h>

typedef struct {
  void* data;
  const int64_t *shape, *strides;
  int32_t ndim, device_id;
  uint8_t scalar_type, device_type;  // torch's own numbering
  uint8_t needs_grad;  // requires grad, in grad mode; set only for a written tensor
} TorchTensor;

typedef struct {
  // Returns 0 for any tensor that is not plain and dense; the general route then judges it.
  int (*read)(void* impl, int written, TorchTensor* out);
  void (*bump_version)(void* impl);
} TorchShim;
