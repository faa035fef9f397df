// CUDA's vector types. Kernels have them built in; this is for a plain C++ unit.
#pragma once
#include <emulator/vectors.h>
#include <stddef.h>

// Headers that are shared with kernels use these.
#ifndef __host__
#define __host__
#endif
#ifndef __device__
#define __device__
#endif
#ifndef __forceinline__
#define __forceinline__ inline
#endif
#ifndef __align__
#define __align__(bytes_) __attribute__((aligned(bytes_)))
#endif
