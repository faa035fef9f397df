// The types of pointers to the driver's functions, which cudaGetDriverEntryPoint would give.
#pragma once

#include <cuda.h>

typedef CUresult (*PFN_cuTensorMapEncodeTiled)(...), (*PFN_cuTensorMapEncodeTiled_v12000)(...);
