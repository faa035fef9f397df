// Thrust's complex numbers, which have the interface of the standard library's.
#pragma once

#include <complex>

namespace thrust {
// clang-format off
using std::complex, std::abs, std::arg, std::norm, std::conj, std::polar, std::proj, std::exp, std::log, std::log10,
    std::pow, std::sqrt, std::sin, std::cos, std::tan, std::sinh, std::cosh, std::tanh, std::asin, std::acos, std::atan,
    std::asinh, std::acosh, std::atanh;
// clang-format on
}  // namespace thrust
