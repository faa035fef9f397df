// What cuBLAS's headers share. The routines are only declared.
#pragma once
#define CUBLAS_API_H_

#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <stdint.h>

#define CUBLAS_VER_MAJOR 13
#define CUBLAS_VER_MINOR 0
#define CUBLAS_VERSION 130000

typedef cudaDataType cublasDataType_t;

// clang-format off
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_INVALID_VALUE = 7, CUBLAS_STATUS_ARCH_MISMATCH, CUBLAS_STATUS_MAPPING_ERROR = 11,
    CUBLAS_STATUS_EXECUTION_FAILED = 13, CUBLAS_STATUS_INTERNAL_ERROR, CUBLAS_STATUS_NOT_SUPPORTED,
    CUBLAS_STATUS_LICENSE_ERROR };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C, CUBLAS_OP_HERMITAN = 2, CUBLAS_OP_CONJG };
enum cublasFillMode_t { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER, CUBLAS_FILL_MODE_FULL };
enum cublasDiagType_t { CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT };
enum cublasSideMode_t { CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT };
enum cublasPointerMode_t { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
enum cublasAtomicsMode_t { CUBLAS_ATOMICS_NOT_ALLOWED, CUBLAS_ATOMICS_ALLOWED };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };
enum cublasComputeType_t { CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_16F_PEDANTIC, CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_PEDANTIC, CUBLAS_COMPUTE_32F_FAST_16F = 74, CUBLAS_COMPUTE_32F_FAST_16BF,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77, CUBLAS_COMPUTE_64F = 70, CUBLAS_COMPUTE_64F_PEDANTIC, CUBLAS_COMPUTE_32I,
    CUBLAS_COMPUTE_32I_PEDANTIC };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DFALT = -1, CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_ALGO0, CUBLAS_GEMM_ALGO1,
    CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99, CUBLAS_GEMM_DFALT_TENSOR_OP = 99, CUBLAS_GEMM_ALGO0_TENSOR_OP,
    CUBLAS_GEMM_ALGO1_TENSOR_OP };

JITCU_NOT_EMULATED_(cublasStatus_t, cublasGetVersion, cublasSetVector, cublasGetVector, cublasSetMatrix,
    cublasGetMatrix, cublasSetVectorAsync, cublasGetVectorAsync, cublasSetMatrixAsync, cublasGetMatrixAsync,
    cublasNrm2Ex, cublasSnrm2, cublasDnrm2, cublasDotEx, cublasSdot, cublasDdot, cublasScalEx, cublasSscal, cublasDscal,
    cublasAxpyEx, cublasSaxpy, cublasDaxpy, cublasScopy, cublasDcopy, cublasSswap, cublasDswap, cublasIsamax,
    cublasIdamax, cublasIsamin, cublasIdamin, cublasSasum, cublasDasum, cublasSrot, cublasDrot, cublasSgemv,
    cublasDgemv, cublasStrsv, cublasDtrsv, cublasSsymv, cublasDsymv, cublasSger, cublasDger, cublasSgemm, cublasDgemm,
    cublasCgemm, cublasZgemm, cublasHgemm, cublasSgemmEx, cublasGemmEx, cublasSsyrk, cublasDsyrk, cublasSsymm,
    cublasDsymm, cublasStrsm, cublasDtrsm, cublasStrmm, cublasDtrmm, cublasHgemmBatched, cublasSgemmBatched,
    cublasDgemmBatched, cublasCgemmBatched, cublasZgemmBatched, cublasHgemmStridedBatched, cublasSgemmStridedBatched,
    cublasDgemmStridedBatched, cublasCgemmStridedBatched, cublasZgemmStridedBatched, cublasGemmBatchedEx,
    cublasGemmStridedBatchedEx, cublasSgeam, cublasDgeam, cublasSdgmm, cublasDdgmm, cublasSgetrfBatched,
    cublasDgetrfBatched, cublasSgetriBatched, cublasDgetriBatched, cublasSgetrsBatched, cublasDgetrsBatched)
JITCU_NOT_EMULATED_(const char*, cublasGetStatusName, cublasGetStatusString)
// clang-format on
