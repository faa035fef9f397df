#pragma once
#include <ATen/ATen.h>

namespace at {
template <class T> C10_HOST_DEVICE T ceil_div(T a, T b) { return (a + b - 1) / b; }
template <class T> C10_HOST_DEVICE T round_up(T a, T b) { return ceil_div(a, b) * b; }
}  // namespace at
