// CUDA's runtime API on the CPU. docs/cpu-runtime-api.md says how it differs from a GPU's.
#pragma once
#define __CUDA_RUNTIME_API_H__

#ifndef CUDART_VERSION
#define CUDART_VERSION 13000
#endif

// A source may include this header inside `extern "C"`.
extern "C++" {
#include <driver_types.h>
#include <emulator/api/copies.h>
#include <emulator/api/device.h>
#include <emulator/api/errors.h>
#include <emulator/api/graphs.h>
#include <emulator/api/interop.h>
#include <emulator/api/kernels.h>
#include <emulator/api/memory.h>
#include <emulator/api/pools.h>
#include <emulator/api/streams.h>
#include <emulator/api/symbols.h>
#include <emulator/api/textures.h>
}
