// NCCL, which is only declared.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_UNIQUE_ID_BYTES 128

typedef struct ncclComm* ncclComm_t;
struct ncclUniqueId {
  char internal[NCCL_UNIQUE_ID_BYTES];
};

// clang-format off
enum ncclResult_t { ncclSuccess, ncclUnhandledCudaError, ncclSystemError, ncclInternalError, ncclInvalidArgument,
    ncclInvalidUsage, ncclRemoteError, ncclInProgress, ncclTimeout, ncclNumResults };
enum ncclRedOp_t { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg };
enum ncclDataType_t { ncclInt8, ncclChar = 0, ncclUint8, ncclInt32, ncclInt = 2, ncclUint32, ncclInt64, ncclUint64,
    ncclFloat16, ncclHalf = 6, ncclFloat32, ncclFloat = 7, ncclFloat64, ncclDouble = 8, ncclBfloat16, ncclFloat8e4m3,
    ncclFloat8e5m2 };

JITCU_NOT_EMULATED_(ncclResult_t, ncclMemAlloc, ncclMemFree, ncclGetVersion, ncclGetUniqueId, ncclCommInitRank,
    ncclCommInitAll, ncclCommFinalize, ncclCommDestroy, ncclCommAbort, ncclCommGetAsyncError, ncclCommCount,
    ncclCommUserRank, ncclReduce, ncclBcast, ncclBroadcast, ncclAllReduce, ncclReduceScatter, ncclAllGather, ncclSend,
    ncclRecv, ncclGroupStart, ncclGroupEnd)
JITCU_NOT_EMULATED_(const char*, ncclGetErrorString, ncclGetLastError)
// clang-format on
