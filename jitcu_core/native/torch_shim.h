// What the torch shim offers the dispatcher.
#pragma once
#include <stdint.h>

enum { SHIM_WRITTEN = 1, SHIM_CHECK_MODES = 2, SHIM_ASK_AUTOGRAD = 4 };

typedef struct {
  void* data;
  const int64_t *shape, *strides;
  int32_t ndim, device_id;
  uint8_t scalar_type, device_type;  // torch's own numbering
  // These two are set only for a written tensor, or with SHIM_ASK_AUTOGRAD.
  uint8_t needs_grad;  // it requires grad, in grad mode
  uint8_t in_autograd;  // autograd knows of it, so it may have a forward-mode tangent
} TorchTensor;

typedef struct {
  // Returns 0 for any tensor that is not plain and dense, and with SHIM_CHECK_MODES while a tracer
  // or another mode is active. The general route then judges the tensor.
  int (*read)(void* impl, int flags, TorchTensor* out);
  void (*bump_version)(void* impl);
} TorchShim;
