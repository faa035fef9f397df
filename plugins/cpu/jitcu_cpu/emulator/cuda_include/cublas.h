// cuBLAS's first API, which has no handles. It is only declared.
#pragma once

extern "C++" {
#include <cuda_runtime.h>
#include <emulator/api/cublas.h>
}

typedef cublasStatus_t cublasStatus;
JITCU_NOT_EMULATED_(cublasStatus_t, cublasInit, cublasShutdown, cublasGetError, cublasAlloc, cublasFree)
