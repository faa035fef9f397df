// CUDA's OpenGL calls, which are only declared. Unlike CUDA's header, this does not need <GL/gl.h>.
#pragma once

#include <cuda_runtime_api.h>

// clang-format off
JITCU_NOT_EMULATED_(cudaError_t, cudaGraphicsGLRegisterBuffer, cudaGraphicsGLRegisterImage, cudaGLGetDevices,
    cudaGLSetGLDevice, cudaGLRegisterBufferObject, cudaGLUnregisterBufferObject, cudaGLMapBufferObject,
    cudaGLUnmapBufferObject)
// clang-format on
