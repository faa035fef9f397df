// cudaError_t. The names, numbers and messages are CUDA's, since programs print and compare them.
#pragma once

// clang-format off
#define JITCU_COMMON_ERRORS_(X) \
  X(Success, 0, "no error") \
  X(ErrorInvalidValue, 1, "invalid argument") \
  X(ErrorMemoryAllocation, 2, "out of memory") \
  X(ErrorInitializationError, 3, "initialization error") \
  X(ErrorCudartUnloading, 4, "driver shutting down") \
  X(ErrorInvalidConfiguration, 9, "invalid configuration argument") \
  X(ErrorInvalidPitchValue, 12, "invalid pitch argument") \
  X(ErrorInvalidSymbol, 13, "invalid device symbol") \
  X(ErrorInvalidHostPointer, 16, "invalid host pointer") \
  X(ErrorInvalidDevicePointer, 17, "invalid device pointer") \
  X(ErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy") \
  X(ErrorInsufficientDriver, 35, "CUDA driver version is insufficient for CUDA runtime version") \
  X(ErrorDevicesUnavailable, 46, "CUDA-capable device(s) is/are busy or unavailable") \
  X(ErrorMissingConfiguration, 52, "__global__ function call is not configured") \
  X(ErrorInvalidDeviceFunction, 98, "invalid device function") \
  X(ErrorNoDevice, 100, "no CUDA-capable device is detected") \
  X(ErrorInvalidDevice, 101, "invalid device ordinal") \
  X(ErrorNoKernelImageForDevice, 209, "no kernel image is available for execution on the device") \
  X(ErrorUnsupportedLimit, 215, "limit is not supported on this architecture") \
  X(ErrorPeerAccessUnsupported, 217, "peer access is not supported between these two devices") \
  X(ErrorInvalidResourceHandle, 400, "invalid resource handle") \
  X(ErrorSymbolNotFound, 500, "named symbol not found") \
  X(ErrorNotReady, 600, "device not ready") \
  X(ErrorIllegalAddress, 700, "an illegal memory access was encountered") \
  X(ErrorLaunchOutOfResources, 701, "too many resources requested for launch") \
  X(ErrorLaunchTimeout, 702, "the launch timed out and was terminated") \
  X(ErrorPeerAccessAlreadyEnabled, 704, "peer access is already enabled") \
  X(ErrorPeerAccessNotEnabled, 705, "peer access has not been enabled") \
  X(ErrorSetOnActiveProcess, 708, "cannot set while device is active in this process") \
  X(ErrorContextIsDestroyed, 709, "context is destroyed") \
  X(ErrorAssert, 710, "device-side assert triggered") \
  X(ErrorHostMemoryAlreadyRegistered, 712, "part or all of the requested memory range is already mapped") \
  X(ErrorHostMemoryNotRegistered, 713, "pointer does not correspond to a registered memory region") \
  X(ErrorHardwareStackError, 714, "hardware stack error") \
  X(ErrorIllegalInstruction, 715, "an illegal instruction was encountered") \
  X(ErrorMisalignedAddress, 716, "misaligned address") \
  X(ErrorInvalidAddressSpace, 717, "operation not supported on global/shared address space") \
  X(ErrorLaunchFailure, 719, "unspecified launch failure") \
  X(ErrorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch") \
  X(ErrorNotPermitted, 800, "operation not permitted") \
  X(ErrorNotSupported, 801, "operation not supported") \
  X(ErrorInvalidClusterSize, 912, "a kernel launch error has occurred due to cluster misconfiguration") \
  X(ErrorUnknown, 999, "unknown error")

// No emulated call returns one of these, so their names serve as their messages.
#define JITCU_OTHER_ERRORS_(X) \
  X(ProfilerDisabled, 5) X(ProfilerNotInitialized, 6) X(ProfilerAlreadyStarted, 7) X(ProfilerAlreadyStopped, 8) \
  X(InvalidTexture, 18) X(InvalidTextureBinding, 19) X(InvalidChannelDescriptor, 20) X(AddressOfConstant, 22) \
  X(TextureFetchFailed, 23) X(TextureNotBound, 24) X(SynchronizationError, 25) X(InvalidFilterSetting, 26) \
  X(InvalidNormSetting, 27) X(MixedDeviceExecution, 28) X(NotYetImplemented, 31) X(MemoryValueTooLarge, 32) \
  X(StubLibrary, 34) X(CallRequiresNewerDriver, 36) X(InvalidSurface, 37) X(DuplicateVariableName, 43) \
  X(DuplicateTextureName, 44) X(DuplicateSurfaceName, 45) X(IncompatibleDriverContext, 49) \
  X(PriorLaunchFailure, 53) X(LaunchMaxDepthExceeded, 65) X(LaunchFileScopedTex, 66) X(LaunchFileScopedSurf, 67) \
  X(SyncDepthExceeded, 68) X(LaunchPendingCountExceeded, 69) X(DeviceNotLicensed, 102) \
  X(SoftwareValidityNotEstablished, 103) X(StartupFailure, 127) X(InvalidKernelImage, 200) \
  X(DeviceUninitialized, 201) X(MapBufferObjectFailed, 205) X(UnmapBufferObjectFailed, 206) X(ArrayIsMapped, 207) \
  X(AlreadyMapped, 208) X(AlreadyAcquired, 210) X(NotMapped, 211) X(NotMappedAsArray, 212) \
  X(NotMappedAsPointer, 213) X(ECCUncorrectable, 214) X(DeviceAlreadyInUse, 216) X(InvalidPtx, 218) \
  X(InvalidGraphicsContext, 219) X(NvlinkUncorrectable, 220) X(JitCompilerNotFound, 221) \
  X(UnsupportedPtxVersion, 222) X(JitCompilationDisabled, 223) X(UnsupportedExecAffinity, 224) \
  X(UnsupportedDevSideSync, 225) X(Contained, 226) X(InvalidSource, 300) X(FileNotFound, 301) \
  X(SharedObjectSymbolNotFound, 302) X(SharedObjectInitFailed, 303) X(OperatingSystem, 304) X(IllegalState, 401) \
  X(LossyQuery, 402) X(LaunchIncompatibleTexturing, 703) X(TooManyPeers, 711) X(InvalidPc, 718) \
  X(TensorMemoryLeak, 721) X(SystemNotReady, 802) X(SystemDriverMismatch, 803) X(CompatNotSupportedOnDevice, 804) \
  X(MpsConnectionFailed, 805) X(MpsRpcFailure, 806) X(MpsServerNotReady, 807) X(MpsMaxClientsReached, 808) \
  X(MpsMaxConnectionsReached, 809) X(MpsClientTerminated, 810) X(CdpNotSupported, 811) X(CdpVersionMismatch, 812) \
  X(StreamCaptureUnsupported, 900) X(StreamCaptureInvalidated, 901) X(StreamCaptureMerge, 902) \
  X(StreamCaptureUnmatched, 903) X(StreamCaptureUnjoined, 904) X(StreamCaptureIsolation, 905) \
  X(StreamCaptureImplicit, 906) X(CapturedEvent, 907) X(StreamCaptureWrongThread, 908) X(Timeout, 909) \
  X(GraphExecUpdateFailure, 910) X(ExternalDevice, 911) X(FunctionNotLoaded, 913) X(InvalidResourceType, 914) \
  X(InvalidResourceConfiguration, 915) X(ApiFailureBase, 10000)
// clang-format on

#define JITCU_COMMON_(name_, code_, message_) cuda##name_ = code_,
#define JITCU_OTHER_(name_, code_) cudaError##name_ = code_,
enum cudaError { JITCU_COMMON_ERRORS_(JITCU_COMMON_) JITCU_OTHER_ERRORS_(JITCU_OTHER_) };
typedef cudaError cudaError_t;
#undef JITCU_COMMON_
#undef JITCU_OTHER_
