#include <cuda.h>
#include <driver_types.h>
#include <nvtx3/nvToolsExt.h>
