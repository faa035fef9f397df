// NVRTC's math functions under their names in std.
#pragma once

namespace std {
using ::abs, ::acos, ::acosf, ::acosh, ::acoshf, ::asin, ::asinf, ::asinh, ::asinhf, ::atan, ::atan2, ::atan2f, ::atanf,
    ::atanh, ::atanhf, ::cbrt, ::cbrtf, ::ceil, ::ceilf, ::copysign, ::copysignf, ::cos, ::cosf, ::cosh, ::coshf, ::erf,
    ::erfc, ::erfcf, ::erff, ::exp, ::exp2, ::exp2f, ::expf, ::expm1, ::expm1f, ::fabs, ::fabsf, ::fdim, ::fdimf,
    ::floor, ::floorf, ::fma, ::fmaf, ::fmax, ::fmaxf, ::fmin, ::fminf, ::fmod, ::fmodf, ::frexp, ::frexpf, ::hypot,
    ::hypotf, ::ilogb, ::ilogbf, ::isfinite, ::isinf, ::isnan, ::labs, ::ldexp, ::ldexpf, ::lgamma, ::lgammaf, ::llabs,
    ::llrint, ::llrintf, ::llround, ::llroundf, ::log, ::log10, ::log10f, ::log1p, ::log1pf, ::log2, ::log2f, ::logb,
    ::logbf, ::logf, ::lrint, ::lrintf, ::lround, ::lroundf, ::modf, ::modff, ::nearbyint, ::nearbyintf, ::nextafter,
    ::nextafterf, ::powf, ::remainder, ::remainderf, ::remquo, ::remquof, ::rint, ::rintf, ::round, ::roundf, ::scalbn,
    ::scalbnf, ::signbit, ::sin, ::sinf, ::sinh, ::sinhf, ::sqrt, ::sqrtf, ::tan, ::tanf, ::tanh, ::tanhf, ::tgamma,
    ::tgammaf, ::trunc, ::truncf;

// Unlike CUDA's own, this is computed in double if either number is not a float.
inline float pow(float base, float exponent) { return ::powf(base, exponent); }
template <class Base, class Exponent> double pow(Base base, Exponent exponent) {
  return ::pow(double(base), double(exponent));
}
}  // namespace std
