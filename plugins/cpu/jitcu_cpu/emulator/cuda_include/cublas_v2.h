// cuBLAS. Programs often make a handle at the start whether or not they use it, so handles work.
#pragma once
#define CUBLAS_V2_H_

extern "C++" {
#include <emulator/api/cublas.h>

typedef struct cublasContext {
  cudaStream_t stream_ = nullptr;
  cublasMath_t math_ = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointers_ = CUBLAS_POINTER_MODE_HOST;
}* cublasHandle_t;

inline cublasStatus_t cublasCreate(cublasHandle_t* handle_) {
  if (!handle_) return CUBLAS_STATUS_INVALID_VALUE;
  *handle_ = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}
inline cublasStatus_t cublasDestroy(cublasHandle_t handle_) {
  if (!handle_) return CUBLAS_STATUS_NOT_INITIALIZED;
  delete handle_;
  return CUBLAS_STATUS_SUCCESS;
}

#define JITCU_SETTING_(name_, member_)                                                                       \
  inline cublasStatus_t cublasSet##name_(cublasHandle_t handle_, decltype(cublasContext::member_) value_) {  \
    if (!handle_) return CUBLAS_STATUS_NOT_INITIALIZED;                                                      \
    handle_->member_ = value_;                                                                               \
    return CUBLAS_STATUS_SUCCESS;                                                                            \
  }                                                                                                          \
  inline cublasStatus_t cublasGet##name_(cublasHandle_t handle_, decltype(cublasContext::member_)* value_) { \
    if (!handle_) return CUBLAS_STATUS_NOT_INITIALIZED;                                                      \
    if (!value_) return CUBLAS_STATUS_INVALID_VALUE;                                                         \
    *value_ = handle_->member_;                                                                              \
    return CUBLAS_STATUS_SUCCESS;                                                                            \
  }
JITCU_SETTING_(Stream, stream_)
JITCU_SETTING_(MathMode, math_)
JITCU_SETTING_(PointerMode, pointers_)
#undef JITCU_SETTING_
}

JITCU_NOT_EMULATED_(cublasStatus_t, cublasSetWorkspace, cublasSetAtomicsMode)
