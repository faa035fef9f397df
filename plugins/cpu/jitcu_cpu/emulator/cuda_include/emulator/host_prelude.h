// What nvcc includes unasked. It follows prelude.h in a source that has host code.
#pragma once

#include <ctype.h>
#include <cuda_runtime.h>
#include <emulator/launch.h>
#include <string.h>
#include <time.h>

// libstdc++'s <cmath> brings std::min and std::max with its special functions, which prelude.h leaves out.
#ifdef __GLIBCXX__
#include <bits/stl_algobase.h>
#endif
