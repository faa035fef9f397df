// Sets aside a target pragma that the source left on, since it would be added to the target that
// the caller of a function copies (see entry.h). restore_target.h brings it back. nvcc crashes on these pragmas.
#pragma GCC system_header
#if defined(JITCU_COPIES_TARGET_) && !defined(__CUDACC__)
#pragma GCC push_options
#pragma GCC reset_options
#endif
