// Undoes hide_target.h.
#pragma GCC system_header
#if defined(JITCU_COPIES_TARGET_) && !defined(__CUDACC__)
#pragma GCC pop_options
#endif
