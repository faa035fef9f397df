// No profiler watches the CPU, so these do nothing, as on a GPU without one.
#pragma once

#include <driver_types.h>

inline cudaError_t cudaProfilerStart() { return cudaSuccess; }
inline cudaError_t cudaProfilerStop() { return cudaSuccess; }
