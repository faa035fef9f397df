// cuFFT's callbacks and its calls for several GPUs, which are only declared.
#pragma once

#include <cufft.h>

struct cudaXtDesc {
  int version, nGPUs, GPUs[64];
  void* data[64];
  size_t size[64];
};
struct cudaLibXtDesc {
  int version;
  cudaXtDesc* descriptor;
  int subFormat;
};
typedef cufftComplex (*cufftCallbackLoadC)(void*, size_t, void*, void*);
typedef cufftReal (*cufftCallbackLoadR)(void*, size_t, void*, void*);
typedef void (*cufftCallbackStoreC)(void*, size_t, cufftComplex, void*, void*);
typedef void (*cufftCallbackStoreR)(void*, size_t, cufftReal, void*, void*);

// clang-format off
enum cufftXtSubFormat { CUFFT_XT_FORMAT_INPUT, CUFFT_XT_FORMAT_OUTPUT, CUFFT_XT_FORMAT_INPLACE,
    CUFFT_XT_FORMAT_INPLACE_SHUFFLED, CUFFT_XT_FORMAT_1D_INPUT_SHUFFLED, CUFFT_XT_FORMAT_DISTRIBUTED_INPUT,
    CUFFT_XT_FORMAT_DISTRIBUTED_OUTPUT, CUFFT_FORMAT_UNDEFINED };
enum cufftXtCopyType { CUFFT_COPY_HOST_TO_DEVICE, CUFFT_COPY_DEVICE_TO_HOST, CUFFT_COPY_DEVICE_TO_DEVICE,
    CUFFT_COPY_UNDEFINED };
enum cufftXtCallbackType { CUFFT_CB_LD_COMPLEX, CUFFT_CB_LD_COMPLEX_DOUBLE, CUFFT_CB_LD_REAL, CUFFT_CB_LD_REAL_DOUBLE,
    CUFFT_CB_ST_COMPLEX, CUFFT_CB_ST_COMPLEX_DOUBLE, CUFFT_CB_ST_REAL, CUFFT_CB_ST_REAL_DOUBLE, CUFFT_CB_UNDEFINED };

JITCU_NOT_EMULATED_(cufftResult, cufftXtSetGPUs, cufftXtMalloc, cufftXtMemcpy, cufftXtFree, cufftXtExecDescriptorC2C,
    cufftXtExecDescriptorR2C, cufftXtExecDescriptorC2R, cufftXtExecDescriptorZ2Z, cufftXtExecDescriptorD2Z,
    cufftXtExecDescriptorZ2D, cufftXtSetCallback, cufftXtClearCallback, cufftXtMakePlanMany, cufftXtExec,
    cufftXtExecDescriptor)
// clang-format on
