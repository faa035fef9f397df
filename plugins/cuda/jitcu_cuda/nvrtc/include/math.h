// The constants of the math library, whose functions NVRTC has built in.
#pragma once
#define INFINITY (+::jitcu_detail::infinity_)
#define NAN (+::jitcu_detail::nan_)
#define HUGE_VALF (+::jitcu_detail::infinity_)
#define HUGE_VAL double(::jitcu_detail::infinity_)
#define MAXFLOAT 0x1.fffffep127f
#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.434294481903251827651
#define M_LN2 0.693147180559945309417
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.785398163397448309616
#define M_1_PI 0.318309886183790671538
#define M_2_PI 0.636619772367581343076
#define M_2_SQRTPI 1.12837916709551257389
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.707106781186547524402
typedef float float_t;
typedef double double_t;
