// The types of CUDA's runtime API.
#pragma once
#define __DRIVER_TYPES_H__  // helper headers test for CUDA's include guards

#include <device_types.h>
#include <emulator/api/device_types.h>
#include <emulator/api/error_codes.h>
#include <emulator/api/launch_types.h>
#include <emulator/api/memory_types.h>
#include <host_defines.h>
#include <library_types.h>
#include <limits.h>
