#pragma once
#include <ATen/ATen.h>

namespace at {
template <class T> using opmath_type = std::conditional_t<jitcu_lean::is_short_float<T>, float, T>;
}
