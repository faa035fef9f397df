// The part of host_prelude.h that kernels use too, and that takes no usual name from a source.
#pragma once

#include <emulator/rare.h>
#include <limits.h>
#include <stddef.h>

#include <limits>
#include <new>
#include <type_traits>
#include <utility>
