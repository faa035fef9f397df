// What a program can ask about a device. Members and attributes that CUDA 13 removed are still here.
#pragma once

#include <stddef.h>

// clang-format off
// Each with the member of cudaDeviceProp that holds it.
#define JITCU_DEVICE_ATTRIBUTES_(X) \
  X(MaxThreadsPerBlock, 1, maxThreadsPerBlock) \
  X(MaxBlockDimX, 2, maxThreadsDim[0]) \
  X(MaxBlockDimY, 3, maxThreadsDim[1]) \
  X(MaxBlockDimZ, 4, maxThreadsDim[2]) \
  X(MaxGridDimX, 5, maxGridSize[0]) \
  X(MaxGridDimY, 6, maxGridSize[1]) \
  X(MaxGridDimZ, 7, maxGridSize[2]) \
  X(MaxSharedMemoryPerBlock, 8, sharedMemPerBlock) \
  X(TotalConstantMemory, 9, totalConstMem) \
  X(WarpSize, 10, warpSize) \
  X(MaxPitch, 11, memPitch) \
  X(MaxRegistersPerBlock, 12, regsPerBlock) \
  X(ClockRate, 13, clockRate) \
  X(TextureAlignment, 14, textureAlignment) \
  X(GpuOverlap, 15, deviceOverlap) \
  X(MultiProcessorCount, 16, multiProcessorCount) \
  X(CanMapHostMemory, 19, canMapHostMemory) \
  X(SurfaceAlignment, 30, surfaceAlignment) \
  X(ConcurrentKernels, 31, concurrentKernels) \
  X(MemoryClockRate, 36, memoryClockRate) \
  X(GlobalMemoryBusWidth, 37, memoryBusWidth) \
  X(L2CacheSize, 38, l2CacheSize) \
  X(MaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor) \
  X(AsyncEngineCount, 40, asyncEngineCount) \
  X(UnifiedAddressing, 41, unifiedAddressing) \
  X(TexturePitchAlignment, 51, texturePitchAlignment) \
  X(ComputeCapabilityMajor, 75, major) \
  X(ComputeCapabilityMinor, 76, minor) \
  X(StreamPrioritiesSupported, 78, streamPrioritiesSupported) \
  X(GlobalL1CacheSupported, 79, globalL1CacheSupported) \
  X(LocalL1CacheSupported, 80, localL1CacheSupported) \
  X(MaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor) \
  X(MaxRegistersPerMultiprocessor, 82, regsPerMultiprocessor) \
  X(ManagedMemory, 83, managedMemory) \
  X(SingleToDoublePrecisionPerfRatio, 87, singleToDoublePrecisionPerfRatio) \
  X(ConcurrentManagedAccess, 89, concurrentManagedAccess) \
  X(ComputePreemptionSupported, 90, computePreemptionSupported) \
  X(CanUseHostPointerForRegisteredMem, 91, canUseHostPointerForRegisteredMem) \
  X(CooperativeLaunch, 95, cooperativeLaunch) \
  X(MaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin) \
  X(HostRegisterSupported, 99, hostRegisterSupported) \
  X(MaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor) \
  X(MaxPersistingL2CacheSize, 108, persistingL2CacheMaxSize) \
  X(MaxAccessPolicyWindowSize, 109, accessPolicyMaxWindowSize) \
  X(ReservedSharedMemoryPerBlock, 111, reservedSharedMemPerBlock) \
  X(MemoryPoolsSupported, 115, memoryPoolsSupported)

// These read as 0, mostly because the emulator lacks the feature.
#define JITCU_ZERO_ATTRIBUTES_(X) \
  X(KernelExecTimeout, 17) X(Integrated, 18) X(ComputeMode, 20) X(MaxTexture1DWidth, 21) X(MaxTexture2DWidth, 22) \
  X(MaxTexture2DHeight, 23) X(MaxTexture3DWidth, 24) X(MaxTexture3DHeight, 25) X(MaxTexture3DDepth, 26) \
  X(MaxTexture2DLayeredWidth, 27) X(MaxTexture2DLayeredHeight, 28) X(MaxTexture2DLayeredLayers, 29) \
  X(EccEnabled, 32) X(PciBusId, 33) X(PciDeviceId, 34) X(TccDriver, 35) X(MaxTexture1DLayeredWidth, 42) \
  X(MaxTexture1DLayeredLayers, 43) X(MaxTexture2DGatherWidth, 45) X(MaxTexture2DGatherHeight, 46) \
  X(MaxTexture3DWidthAlt, 47) X(MaxTexture3DHeightAlt, 48) X(MaxTexture3DDepthAlt, 49) X(PciDomainId, 50) \
  X(MaxTextureCubemapWidth, 52) X(MaxTextureCubemapLayeredWidth, 53) X(MaxTextureCubemapLayeredLayers, 54) \
  X(MaxSurface1DWidth, 55) X(MaxSurface2DWidth, 56) X(MaxSurface2DHeight, 57) X(MaxSurface3DWidth, 58) \
  X(MaxSurface3DHeight, 59) X(MaxSurface3DDepth, 60) X(MaxSurface1DLayeredWidth, 61) \
  X(MaxSurface1DLayeredLayers, 62) X(MaxSurface2DLayeredWidth, 63) X(MaxSurface2DLayeredHeight, 64) \
  X(MaxSurface2DLayeredLayers, 65) X(MaxSurfaceCubemapWidth, 66) X(MaxSurfaceCubemapLayeredWidth, 67) \
  X(MaxSurfaceCubemapLayeredLayers, 68) X(MaxTexture1DLinearWidth, 69) X(MaxTexture2DLinearWidth, 70) \
  X(MaxTexture2DLinearHeight, 71) X(MaxTexture2DLinearPitch, 72) X(MaxTexture2DMipmappedWidth, 73) \
  X(MaxTexture2DMipmappedHeight, 74) X(MaxTexture1DMipmappedWidth, 77) X(IsMultiGpuBoard, 84) \
  X(MultiGpuBoardGroupID, 85) X(HostNativeAtomicSupported, 86) X(PageableMemoryAccess, 88) \
  X(CanFlushRemoteWrites, 98) X(PageableMemoryAccessUsesHostPageTables, 100) X(DirectManagedMemAccessFromHost, 101) \
  X(SparseCudaArraySupported, 112) X(HostRegisterReadOnlySupported, 113) X(TimelineSemaphoreInteropSupported, 114) \
  X(GPUDirectRDMASupported, 116) X(GPUDirectRDMAFlushWritesOptions, 117) X(GPUDirectRDMAWritesOrdering, 118) \
  X(MemoryPoolSupportedHandleTypes, 119) X(ClusterLaunch, 120) X(DeferredMappingCudaArraySupported, 121) \
  X(IpcEventSupport, 125) X(MemSyncDomainCount, 126) X(NumaConfig, 130) X(NumaId, 131) X(MpsEnabled, 133) \
  X(HostNumaId, 134) X(D3D12CigSupported, 135) X(VulkanCigSupported, 138) X(GpuPciDeviceId, 139) \
  X(GpuPciSubsystemId, 140) X(HostNumaMemoryPoolsSupported, 142) X(HostNumaMultinodeIpcSupported, 143) \
  X(HostMemoryPoolsSupported, 144) X(OnlyPartialHostNativeAtomicSupported, 147) X(CooperativeMultiDeviceLaunch, 96)
// clang-format on

#define JITCU_ATTRIBUTE_(name_, number_, ...) cudaDevAttr##name_ = number_,
#define JITCU_ZERO_(name_, number_) cudaDevAttr##name_ = number_,
enum cudaDeviceAttr { JITCU_DEVICE_ATTRIBUTES_(JITCU_ATTRIBUTE_) JITCU_ZERO_ATTRIBUTES_(JITCU_ZERO_) };
#undef JITCU_ATTRIBUTE_
#undef JITCU_ZERO_

typedef struct CUuuid_st {
  char bytes[16];
} CUuuid, cudaUUID_t;

struct cudaDeviceProp {
  char name[256];
  cudaUUID_t uuid;
  char luid[8];
  unsigned luidDeviceNodeMask;
  int major, minor;

  int multiProcessorCount, warpSize, maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3];
  int maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor, regsPerBlock, regsPerMultiprocessor;
  size_t sharedMemPerBlock, sharedMemPerBlockOptin, sharedMemPerMultiprocessor, reservedSharedMemPerBlock;

  size_t totalGlobalMem, totalConstMem, memPitch;
  int clockRate, memoryClockRate, memoryBusWidth, singleToDoublePrecisionPerfRatio;
  int l2CacheSize, persistingL2CacheMaxSize, accessPolicyMaxWindowSize, globalL1CacheSupported, localL1CacheSupported;

  int concurrentKernels, deviceOverlap, asyncEngineCount, streamPrioritiesSupported, computePreemptionSupported;
  int cooperativeLaunch, cooperativeMultiDeviceLaunch, clusterLaunch, unifiedFunctionPointers;
  int computeMode, kernelExecTimeoutEnabled, mpsEnabled, tccDriver, ECCEnabled;

  int unifiedAddressing, canMapHostMemory, canUseHostPointerForRegisteredMem, hostNativeAtomicSupported;
  int hostRegisterSupported, hostRegisterReadOnlySupported, memoryPoolsSupported;
  int managedMemory, concurrentManagedAccess, directManagedMemAccessFromHost;
  int pageableMemoryAccess, pageableMemoryAccessUsesHostPageTables;

  int integrated, isMultiGpuBoard, multiGpuBoardGroupID, pciBusID, pciDeviceID, pciDomainID;
  int deviceNumaConfig, deviceNumaId, hostNumaId, hostNumaMultinodeIpcSupported;
  int ipcEventSupported, timelineSemaphoreInteropSupported, gpuDirectRDMASupported, gpuDirectRDMAWritesOrdering;
  unsigned gpuDirectRDMAFlushWritesOptions, memoryPoolSupportedHandleTypes, gpuPciDeviceID, gpuPciSubsystemID;

  size_t textureAlignment, texturePitchAlignment, surfaceAlignment;
  int sparseCudaArraySupported, deferredMappingCudaArraySupported;
  int maxTexture1D, maxTexture1DMipmap, maxTexture1DLinear, maxTexture1DLayered[2];
  int maxTexture2D[2], maxTexture2DMipmap[2], maxTexture2DLinear[3], maxTexture2DGather[2], maxTexture2DLayered[3];
  int maxTexture3D[3], maxTexture3DAlt[3], maxTextureCubemap, maxTextureCubemapLayered[2];
  int maxSurface1D, maxSurface1DLayered[2], maxSurface2D[2], maxSurface2DLayered[3], maxSurface3D[3];
  int maxSurfaceCubemap, maxSurfaceCubemapLayered[2];
};

enum cudaComputeMode {
  cudaComputeModeDefault,
  cudaComputeModeExclusive,
  cudaComputeModeProhibited,
  cudaComputeModeExclusiveProcess
};
enum cudaLimit {
  cudaLimitStackSize,
  cudaLimitPrintfFifoSize,
  cudaLimitMallocHeapSize,
  cudaLimitDevRuntimeSyncDepth,
  cudaLimitDevRuntimePendingLaunchCount,
  cudaLimitMaxL2FetchGranularity,
  cudaLimitPersistingL2CacheSize
};
enum cudaDeviceP2PAttr {
  cudaDevP2PAttrPerformanceRank = 1,
  cudaDevP2PAttrAccessSupported,
  cudaDevP2PAttrNativeAtomicSupported,
  cudaDevP2PAttrCudaArrayAccessSupported
};

#define cudaDeviceScheduleAuto 0
#define cudaDeviceScheduleSpin 1
#define cudaDeviceScheduleYield 2
#define cudaDeviceScheduleBlockingSync 4
#define cudaDeviceBlockingSync 4
#define cudaDeviceScheduleMask 7
#define cudaDeviceMapHost 8
#define cudaDeviceLmemResizeToMax 16
#define cudaDeviceSyncMemops 128
#define cudaDeviceMask 255
#define cudaInitDeviceFlagsAreValid 1
#define cudaPeerAccessDefault 0
#define cudaCpuDeviceId (-1)
#define cudaInvalidDeviceId (-2)
