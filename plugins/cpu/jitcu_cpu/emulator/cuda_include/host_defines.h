// CUDA's qualifiers in a plain C++ unit, where they mean nothing. A CUDA unit has them from prelude.h.
#pragma once
#define __HOST_DEFINES_H__

#define CUDARTAPI
#define CUDART_CB

#ifndef __CUDACC__
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __align__(bytes_) __attribute__((aligned(bytes_)))
#endif
