// DataType and Tensor, shared by ops.h and tensor.h.
// Users of tensor.h write `using namespace jc`, so add no other name to jc here.
#ifndef JITCU_DETAIL_TYPES_H
#define JITCU_DETAIL_TYPES_H

#ifndef __CUDACC_RTC__
#pragma GCC system_header  // the user's warning flags are not meant for this code
#endif

#include <jitcu/detail/describe.h>
#include <jitcu/detail/error.h>
#include <stdint.h>

#ifdef __CUDACC__
#define JITCU_HOST_DEVICE __host__ __device__
#else
#define JITCU_HOST_DEVICE
#endif

#include <jitcu/detail/hide_macros.h>

namespace jc {
struct Tensor;
}
namespace jitcu_detail {
template <class Type_> void check_data_(const jc::Tensor&);
}

namespace jc {

// The dispatcher writes these types. Their sizes, padding and alignment are spelled out, so that no
// #pragma pack, -fpack-struct or -fshort-enums can change them.
enum DataType : int {
  kUint64,
  kInt64,
  kFloat64,
  kUint32,
  kInt32,
  kFloat32,
  kUint16,
  kInt16,
  kFloat16,
  kBfloat16,
  kUint8,
  kInt8,
  kFloat8_e4m3fn,
  kFloat8_e4m3fnuz,
  kFloat8_e5m2,
  kFloat8_e5m2fnuz,
  kBool,
  kComplex32,
  kComplex64,
  kComplex128,
  kFloat8_e8m0fnu,
  kFloat4_e2m1fn_x2,
};

// Lives in jc so that argument-dependent lookup finds it.
constexpr const char* jitcu_name_(DataType type_) {
  constexpr const char* names_[] = {"u64",       "i64",         "f64",        "u32",         "i32",  "f32",
                                    "u16",       "i16",         "f16",        "bf16",        "u8",   "i8",
                                    "f8_e4m3fn", "f8_e4m3fnuz", "f8_e5m2",    "f8_e5m2fnuz", "bool", "c32",
                                    "c64",       "c128",        "f8_e8m0fnu", "f4_e2m1fn_x2"};
  return unsigned(type_) < sizeof names_ / sizeof *names_ ? names_[type_] : "Unknown";
}

// An array of any dtype and rank. shape and strides are host memory and last for the call.
struct alignas(8) Tensor {
  void* data;
  int32_t ndim;
  int32_t : 32;
  int64_t* shape;
  int64_t* strides;  // in elements
  DataType dtype;
  int32_t : 32;

  // Only a debug build checks the dtype. Take a View or a typed pointer to have it always checked.
  template <class Element_ = void> JITCU_HOST_DEVICE Element_* data_ptr() const {
#if defined(JITCU_DEBUG_) && defined(JITCU_DETAIL_ENTRY_H) && !defined(__CUDA_ARCH__)
    jitcu_detail::check_data_<Element_>(*this);
#endif
    return static_cast<Element_*>(data);
  }

  // A negative dimension counts from the end.
  int64_t size(int64_t dim_) const { return shape[wrap_(dim_)]; }
  int64_t stride(int64_t dim_) const { return strides[wrap_(dim_)]; }

  int64_t numel() const {
    int64_t count_ = 1;
    for (int dim_ = 0; dim_ < ndim; ++dim_) count_ *= shape[dim_];
    return count_;
  }

  bool is_contiguous() const {
    int64_t step_ = 1;
    bool dense_ = true;
    for (int dim_ = ndim; dim_-- > 0; step_ *= shape[dim_])
      dense_ = dense_ && (shape[dim_] == 1 || strides[dim_] == step_);
    return dense_ || step_ == 0;
  }

 private:
  int64_t wrap_(int64_t dim_) const {
    if (dim_ < -ndim || dim_ >= ndim)
      jitcu_detail::throw_("dimension ", dim_, " is out of range for a tensor of rank ", ndim);
    return dim_ < 0 ? dim_ + ndim : dim_;
  }
};

}  // namespace jc

namespace jitcu_detail {
template <> struct Kind_<jc::Tensor> : Facts_<JITCU_TENSOR> {};
}  // namespace jitcu_detail

#include <jitcu/detail/restore_macros.h>

#if defined(JITCU_DEBUG_) && defined(JITCU_DETAIL_ENTRY_H)
#include <jitcu/detail/checked_data.h>
#endif

#endif
