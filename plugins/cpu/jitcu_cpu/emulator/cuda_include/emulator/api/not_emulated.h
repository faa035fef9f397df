// Declares functions that nothing defines. Code that mentions one compiles, and the link fails if it is reached.
#pragma once

namespace jitcu_detail {
template <class Result_> using AnyCall_ = Result_(...);
}

// The namespace shows in the linker's error, and keeps a real CUDA library from supplying the function.
#define JITCU_NOT_EMULATED_(result_, ...)        \
  extern "C++" {                                 \
  inline namespace jitcu_not_emulated {          \
  ::jitcu_detail::AnyCall_<result_> __VA_ARGS__; \
  }                                              \
  }
