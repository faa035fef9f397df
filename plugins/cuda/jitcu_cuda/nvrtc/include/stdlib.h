// <cuda.h> includes this for size_t, which NVRTC has built in.
