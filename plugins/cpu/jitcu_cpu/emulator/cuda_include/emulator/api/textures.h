// Arrays, textures and surfaces, which are only declared.
#pragma once

#include <driver_types.h>
#include <emulator/api/not_emulated.h>

typedef struct cudaMipmappedArray* cudaMipmappedArray_t;
typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;
#define cudaArrayDefault 0
#define cudaArrayLayered 1
#define cudaArraySurfaceLoadStore 2
#define cudaArrayCubemap 4
#define cudaArrayTextureGather 8
#define cudaArrayColorAttachment 32

// clang-format off
enum cudaChannelFormatKind { cudaChannelFormatKindSigned, cudaChannelFormatKindUnsigned, cudaChannelFormatKindFloat,
    cudaChannelFormatKindNone };
enum cudaResourceType { cudaResourceTypeArray, cudaResourceTypeMipmappedArray, cudaResourceTypeLinear,
    cudaResourceTypePitch2D };
enum cudaTextureAddressMode { cudaAddressModeWrap, cudaAddressModeClamp, cudaAddressModeMirror, cudaAddressModeBorder };
enum cudaTextureFilterMode { cudaFilterModePoint, cudaFilterModeLinear };
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };

JITCU_NOT_EMULATED_(cudaError_t, cudaMallocArray, cudaFreeArray, cudaFreeMipmappedArray, cudaMalloc3DArray,
    cudaMallocMipmappedArray, cudaGetMipmappedArrayLevel, cudaArrayGetInfo, cudaMemcpy2DToArray, cudaMemcpy2DFromArray,
    cudaMemcpy2DArrayToArray, cudaMemcpy2DToArrayAsync, cudaMemcpy2DFromArrayAsync, cudaMemcpyToArray,
    cudaMemcpyFromArray, cudaMemcpyArrayToArray, cudaMemcpyToArrayAsync, cudaMemcpyFromArrayAsync, cudaGetChannelDesc,
    cudaCreateTextureObject, cudaDestroyTextureObject, cudaGetTextureObjectResourceDesc, cudaCreateSurfaceObject,
    cudaDestroySurfaceObject, cudaGetSurfaceObjectResourceDesc)
JITCU_NOT_EMULATED_(void, surf1Dwrite, surf2Dwrite, surf3Dwrite, surf1DLayeredwrite, surf2DLayeredwrite,
    surfCubemapwrite)
// clang-format on

struct cudaChannelFormatDesc {
  int x, y, z, w;
  cudaChannelFormatKind f;
};
struct cudaResourceDesc {
  cudaResourceType resType;
  union {
    struct {
      cudaArray_t array;
    } array;
    struct {
      cudaMipmappedArray_t mipmap;
    } mipmap;
    struct {
      void* devPtr;
      cudaChannelFormatDesc desc;
      size_t sizeInBytes;
    } linear;
    struct {
      void* devPtr;
      cudaChannelFormatDesc desc;
      size_t width, height, pitchInBytes;
    } pitch2D;
  } res;
  unsigned flags;
};
struct cudaTextureDesc {
  cudaTextureAddressMode addressMode[3];
  cudaTextureFilterMode filterMode;
  cudaTextureReadMode readMode;
  int sRGB;
  float borderColor[4];
  int normalizedCoords;
  unsigned maxAnisotropy;
  cudaTextureFilterMode mipmapFilterMode;
  float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp;
  int disableTrilinearOptimization, seamlessCubemap;
};

// Each has one form that returns the element, and one that stores it through a pointer.
#define JITCU_READ_(name_) template <class Element_ = void> Element_ name_(...);
// clang-format off
inline namespace jitcu_not_emulated {
JITCU_READ_(tex1Dfetch) JITCU_READ_(tex1D) JITCU_READ_(tex2D) JITCU_READ_(tex3D) JITCU_READ_(texCubemap)
JITCU_READ_(tex1DLayered) JITCU_READ_(tex2DLayered) JITCU_READ_(texCubemapLayered) JITCU_READ_(tex2Dgather)
JITCU_READ_(tex1DLod) JITCU_READ_(tex2DLod) JITCU_READ_(tex3DLod) JITCU_READ_(tex2DLayeredLod)
JITCU_READ_(tex1DGrad) JITCU_READ_(tex2DGrad) JITCU_READ_(tex3DGrad)
JITCU_READ_(surf1Dread) JITCU_READ_(surf2Dread) JITCU_READ_(surf3Dread) JITCU_READ_(surfCubemapread)
JITCU_READ_(surf1DLayeredread) JITCU_READ_(surf2DLayeredread)
template <class Element_ = void> cudaChannelFormatDesc cudaCreateChannelDesc(...);
cudaChannelFormatDesc cudaCreateChannelDescHalf(), cudaCreateChannelDescHalf2(), cudaCreateChannelDescHalf4();
}
// clang-format on
#undef JITCU_READ_
