// CUDA's complex numbers, on the CPU.
#pragma once

#include <math.h>
#include <vector_types.h>

#define JITCU_COMPLEX_(type_, real_, f_)                                                                         \
  using type_ = real_##2;                                                                                        \
  inline type_ make_##type_(real_ re_, real_ im_) { return {re_, im_}; }                                         \
  inline real_ cuCreal##f_(type_ a_) { return a_.x; }                                                            \
  inline real_ cuCimag##f_(type_ a_) { return a_.y; }                                                            \
  inline real_ cuCabs##f_(type_ a_) { return hypot(a_.x, a_.y); }                                                \
  inline type_ cuConj##f_(type_ a_) { return {a_.x, -a_.y}; }                                                    \
  inline type_ cuCadd##f_(type_ a_, type_ b_) { return {a_.x + b_.x, a_.y + b_.y}; }                             \
  inline type_ cuCsub##f_(type_ a_, type_ b_) { return {a_.x - b_.x, a_.y - b_.y}; }                             \
  inline type_ cuCmul##f_(type_ a_, type_ b_) { return {a_.x * b_.x - a_.y * b_.y, a_.x * b_.y + a_.y * b_.x}; } \
  inline type_ cuCfma##f_(type_ a_, type_ b_, type_ c_) { return cuCadd##f_(cuCmul##f_(a_, b_), c_); }           \
  inline type_ cuCdiv##f_(type_ a_, type_ b_) {                                                                  \
    const real_ size_ = cuCabs##f_(b_);                                                                          \
    return cuCmul##f_({a_.x / size_, a_.y / size_}, {b_.x / size_, -b_.y / size_});                              \
  }
JITCU_COMPLEX_(cuFloatComplex, float, f)
JITCU_COMPLEX_(cuDoubleComplex, double, )

using cuComplex = cuFloatComplex;
inline cuComplex make_cuComplex(float re_, float im_) { return {re_, im_}; }
