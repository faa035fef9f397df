// What translated PTX calls. Part of prelude.h, but cut from a build that never names jitcu_ptx.
#pragma once

#include <emulator/ptx/registers.h>
#include <emulator/ptx/integers.h>
#include <emulator/ptx/floats.h>
#include <emulator/ptx/memory.h>
#include <emulator/ptx/barriers.h>
#include <emulator/ptx/warps.h>
