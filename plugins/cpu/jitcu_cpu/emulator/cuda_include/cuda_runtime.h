// CUDA's runtime API with its C++ overloads. What kernels use of this header is built in, and a source
// with host code gets the launch calls from emulator/host_prelude.h.
#pragma once
#define __CUDA_RUNTIME_H__

#include <cuda_runtime_api.h>
#include <string.h>

extern "C++" {
#include <emulator/api/typed.h>
}
