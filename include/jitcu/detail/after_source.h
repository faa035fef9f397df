// Follows the user's sources. The few lines after it, which name the functions or kernels, use only
// these keywords and names that start with jitcu.
#ifndef __CUDACC_RTC__
#pragma GCC system_header  // the user's warning flags are not meant for this code
#endif

#undef __attribute__
#undef auto
#undef class
#undef const
#undef constexpr
#undef decltype
#undef extern
#undef namespace
#undef return
#undef static
#undef static_cast
#undef struct
#undef template
#undef using
#undef void

// Binding a function is no use of it that the user should hear about.
#if defined(__NVCC__) || defined(__CUDACC_RTC__)
#pragma nv_diag_suppress 1215, 1444
#endif
#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#elif !defined(__CUDACC_RTC__)
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#pragma GCC diagnostic ignored "-Wredundant-decls"
#endif
