#include <cooperative_groups.h>
#include <cuda/atomic>  // as CUDA's does
