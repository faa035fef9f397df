// CUDA's vector types. Kernels have them built in; this is for a plain C++ unit.
#pragma once
#include <emulator/vectors.h>
#include <host_defines.h>
#include <stddef.h>
