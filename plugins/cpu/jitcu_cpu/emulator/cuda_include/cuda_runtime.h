// CUDA's runtime API with its C++ overloads. What kernels use of this header is built in.
#pragma once
#define __CUDA_RUNTIME_H__

#include <cuda_runtime_api.h>
#include <string.h>

extern "C++" {
#include <emulator/api/typed.h>
#if defined(__CUDACC__) && __has_include(<emulator/launch.h>)
#include <emulator/launch.h>
#endif
}
