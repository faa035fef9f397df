// Sharing with graphics and with other processes, and the rarer queries, all of which are only declared.
#pragma once

#include <driver_types.h>
#include <emulator/api/not_emulated.h>

typedef struct cudaGraphicsResource* cudaGraphicsResource_t;
typedef struct CUexternalMemory_st* cudaExternalMemory_t;
typedef struct CUexternalSemaphore_st* cudaExternalSemaphore_t;
typedef struct CUfunc_st* cudaFunction_t;
typedef struct CUkern_st* cudaKernel_t;
typedef struct CUlib_st* cudaLibrary_t;

#define CUDA_IPC_HANDLE_SIZE 64
#define cudaIpcMemLazyEnablePeerAccess 1
struct cudaIpcMemHandle_t {
  char reserved[CUDA_IPC_HANDLE_SIZE];
};
struct cudaIpcEventHandle_t {
  char reserved[CUDA_IPC_HANDLE_SIZE];
};
struct cudaMemPoolPtrExportData {
  unsigned char reserved[64];
};

// clang-format off
enum cudaGraphicsRegisterFlags { cudaGraphicsRegisterFlagsNone, cudaGraphicsRegisterFlagsReadOnly,
    cudaGraphicsRegisterFlagsWriteDiscard, cudaGraphicsRegisterFlagsSurfaceLoadStore = 4,
    cudaGraphicsRegisterFlagsTextureGather = 8 };
enum cudaGraphicsMapFlags { cudaGraphicsMapFlagsNone, cudaGraphicsMapFlagsReadOnly, cudaGraphicsMapFlagsWriteDiscard };
enum cudaGetDriverEntryPointFlags { cudaEnableDefault, cudaEnableLegacyStream, cudaEnablePerThreadDefaultStream };
enum cudaDriverEntryPointQueryResult { cudaDriverEntryPointSuccess, cudaDriverEntryPointSymbolNotFound,
    cudaDriverEntryPointVersionNotSufficent };

JITCU_NOT_EMULATED_(cudaError_t, cudaGraphicsUnregisterResource, cudaGraphicsResourceSetMapFlags,
    cudaGraphicsMapResources, cudaGraphicsUnmapResources, cudaGraphicsResourceGetMappedPointer,
    cudaGraphicsSubResourceGetMappedArray, cudaGraphicsResourceGetMappedMipmappedArray)
JITCU_NOT_EMULATED_(cudaError_t, cudaIpcGetEventHandle, cudaIpcOpenEventHandle, cudaIpcGetMemHandle,
    cudaIpcOpenMemHandle, cudaIpcCloseMemHandle, cudaImportExternalMemory, cudaExternalMemoryGetMappedBuffer,
    cudaDestroyExternalMemory, cudaImportExternalSemaphore, cudaSignalExternalSemaphoresAsync,
    cudaWaitExternalSemaphoresAsync, cudaDestroyExternalSemaphore, cudaMemPoolGetAccess,
    cudaMemPoolExportToShareableHandle, cudaMemPoolImportFromShareableHandle, cudaMemPoolExportPointer,
    cudaMemPoolImportPointer)
JITCU_NOT_EMULATED_(cudaError_t, cudaDeviceGetByPCIBusId, cudaSetValidDevices, cudaStreamCopyAttributes,
    cudaFuncGetName, cudaOccupancyMaxPotentialClusterSize, cudaOccupancyMaxActiveClusters, cudaHostGetFlags,
    cudaMemcpyBatchAsync, cudaMemRangeGetAttribute, cudaGetDriverEntryPoint, cudaGetDriverEntryPointByVersion,
    cudaLibraryLoadData, cudaLibraryLoadFromFile, cudaLibraryUnload, cudaLibraryGetKernel, cudaGetFuncBySymbol,
    cudaGetKernel)
// clang-format on
