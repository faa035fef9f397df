// Graphs and stream capture, which are only declared.
#pragma once

#include <driver_types.h>
#include <emulator/api/not_emulated.h>

typedef struct CUgraph_st* cudaGraph_t;
typedef struct CUgraphNode_st* cudaGraphNode_t;
typedef struct CUgraphExec_st* cudaGraphExec_t;
typedef struct CUuserObject_st* cudaUserObject_t;
typedef unsigned long long cudaGraphConditionalHandle;
#define cudaKernelNodeAttrID cudaLaunchAttributeID
#define cudaKernelNodeAttrValue cudaLaunchAttributeValue

// clang-format off
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
    cudaStreamCaptureModeRelaxed };
enum cudaStreamUpdateCaptureDependenciesFlags { cudaStreamAddCaptureDependencies, cudaStreamSetCaptureDependencies };
enum cudaGraphNodeType { cudaGraphNodeTypeKernel, cudaGraphNodeTypeMemcpy, cudaGraphNodeTypeMemset,
    cudaGraphNodeTypeHost, cudaGraphNodeTypeGraph, cudaGraphNodeTypeEmpty, cudaGraphNodeTypeWaitEvent,
    cudaGraphNodeTypeEventRecord, cudaGraphNodeTypeExtSemaphoreSignal, cudaGraphNodeTypeExtSemaphoreWait,
    cudaGraphNodeTypeMemAlloc, cudaGraphNodeTypeMemFree, cudaGraphNodeTypeConditional = 13, cudaGraphNodeTypeCount };
enum cudaGraphInstantiateFlags { cudaGraphInstantiateFlagAutoFreeOnLaunch = 1, cudaGraphInstantiateFlagUpload,
    cudaGraphInstantiateFlagDeviceLaunch = 4, cudaGraphInstantiateFlagUseNodePriority = 8 };
enum cudaGraphExecUpdateResult { cudaGraphExecUpdateSuccess, cudaGraphExecUpdateError,
    cudaGraphExecUpdateErrorTopologyChanged, cudaGraphExecUpdateErrorNodeTypeChanged,
    cudaGraphExecUpdateErrorFunctionChanged, cudaGraphExecUpdateErrorParametersChanged,
    cudaGraphExecUpdateErrorNotSupported, cudaGraphExecUpdateErrorUnsupportedFunctionChange,
    cudaGraphExecUpdateErrorAttributesChanged };
enum cudaGraphMemAttributeType { cudaGraphMemAttrUsedMemCurrent, cudaGraphMemAttrUsedMemHigh,
    cudaGraphMemAttrReservedMemCurrent, cudaGraphMemAttrReservedMemHigh };
enum cudaGraphConditionalHandleFlags { cudaGraphCondAssignDefault = 1 };
enum cudaGraphConditionalNodeType { cudaGraphCondTypeIf, cudaGraphCondTypeWhile, cudaGraphCondTypeSwitch };
enum cudaGraphDebugDotFlags { cudaGraphDebugDotFlagsVerbose = 1 };

JITCU_NOT_EMULATED_(cudaError_t, cudaStreamBeginCapture, cudaStreamBeginCaptureToGraph,
    cudaThreadExchangeStreamCaptureMode, cudaStreamEndCapture, cudaStreamGetCaptureInfo,
    cudaStreamUpdateCaptureDependencies, cudaGraphCreate, cudaGraphAddKernelNode, cudaGraphKernelNodeGetParams,
    cudaGraphKernelNodeSetParams, cudaGraphKernelNodeGetAttribute, cudaGraphKernelNodeSetAttribute,
    cudaGraphAddMemcpyNode, cudaGraphAddMemcpyNodeToSymbol, cudaGraphAddMemcpyNodeFromSymbol, cudaGraphAddMemcpyNode1D,
    cudaGraphMemcpyNodeGetParams, cudaGraphMemcpyNodeSetParams, cudaGraphAddMemsetNode, cudaGraphMemsetNodeGetParams,
    cudaGraphMemsetNodeSetParams, cudaGraphAddHostNode, cudaGraphHostNodeGetParams, cudaGraphHostNodeSetParams,
    cudaGraphAddChildGraphNode, cudaGraphAddEmptyNode, cudaGraphAddEventRecordNode, cudaGraphAddEventWaitNode,
    cudaGraphAddMemAllocNode, cudaGraphAddMemFreeNode, cudaDeviceGraphMemTrim, cudaDeviceGetGraphMemAttribute,
    cudaDeviceSetGraphMemAttribute, cudaGraphClone, cudaGraphNodeGetType, cudaGraphGetNodes, cudaGraphGetRootNodes,
    cudaGraphGetEdges, cudaGraphNodeGetDependencies, cudaGraphAddDependencies, cudaGraphRemoveDependencies,
    cudaGraphDestroyNode, cudaGraphInstantiate, cudaGraphInstantiateWithFlags, cudaGraphInstantiateWithParams,
    cudaGraphExecKernelNodeSetParams, cudaGraphExecMemcpyNodeSetParams, cudaGraphExecMemsetNodeSetParams,
    cudaGraphExecHostNodeSetParams, cudaGraphNodeSetEnabled, cudaGraphExecUpdate, cudaGraphUpload, cudaGraphLaunch,
    cudaGraphExecDestroy, cudaGraphDestroy, cudaGraphDebugDotPrint, cudaGraphAddNode, cudaGraphNodeSetParams,
    cudaGraphExecNodeSetParams, cudaGraphConditionalHandleCreate)
JITCU_NOT_EMULATED_(void, cudaGraphSetConditional)
// clang-format on

struct cudaKernelNodeParams {
  void* func;
  dim3 gridDim, blockDim;
  unsigned sharedMemBytes;
  void **kernelParams, **extra;
};
struct cudaMemsetParams {
  void* dst;
  size_t pitch;
  unsigned value, elementSize;
  size_t width, height;
};
struct cudaHostNodeParams {
  cudaHostFn_t fn;
  void* userData;
};
struct cudaMemAllocNodeParams {
  cudaMemPoolProps poolProps;
  const cudaMemAccessDesc* accessDescs;
  size_t accessDescCount, bytesize;
  void* dptr;
};
struct cudaConditionalNodeParams {
  cudaGraphConditionalHandle handle;
  cudaGraphConditionalNodeType type;
  unsigned size;
  cudaGraph_t* phGraph_out;
};
struct cudaGraphNodeParams {
  cudaGraphNodeType type;
  cudaKernelNodeParams kernel;
  cudaMemsetParams memset;
  cudaHostNodeParams host;
  cudaMemAllocNodeParams alloc;
  cudaConditionalNodeParams conditional;
};
struct cudaGraphExecUpdateResultInfo {
  cudaGraphExecUpdateResult result;
  cudaGraphNode_t errorNode, errorFromNode;
};
struct cudaGraphEdgeData {
  unsigned char from_port, to_port, type;
};
