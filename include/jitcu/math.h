// jc::math::exp, exp2, log, log2, rsqrt and tanh, and their approximations in jc::math::fast, for
// host and device code. See docs/device-helpers.md.
#ifndef JITCU_MATH_H
#define JITCU_MATH_H

#include <jitcu/detail/fast_math.h>
#include <jitcu/detail/kinds.h>
#include <jitcu/half.h>

#ifdef __CUDACC__
#define JITCU_MATH_ __host__ __device__ __forceinline__
#else
#define JITCU_MATH_ __attribute__((__always_inline__)) inline
#endif

#if JITCU_PTX_ARCH_
#define JITCU_LIBM_(name_) ::name_
#define JITCU_MATH_UNROLL_ _Pragma("unroll")
#else
#define JITCU_LIBM_(name_) __builtin_##name_  // <math.h> would slow the build
#define JITCU_MATH_UNROLL_
#endif

#include <jitcu/detail/hide_macros.h>

namespace jitcu_detail::helpers_ {

// Each function is a struct with of_(double) and of_(float).
#define JITCU_EXACT_(struct_, name_)                                                     \
  struct struct_ {                                                                       \
    static JITCU_MATH_ double of_(double value_) { return JITCU_LIBM_(name_)(value_); }  \
    static JITCU_MATH_ float of_(float value_) { return JITCU_LIBM_(name_##f)(value_); } \
  };
JITCU_EXACT_(Exp_, exp)
JITCU_EXACT_(Exp2_, exp2)
JITCU_EXACT_(Log_, log)
JITCU_EXACT_(Log2_, log2)
JITCU_EXACT_(Tanh_, tanh)
#if JITCU_PTX_ARCH_
JITCU_EXACT_(Rsqrt_, rsqrt)
#else
struct Rsqrt_ {
  static JITCU_MATH_ double of_(double value_) { return 1 / __builtin_sqrt(value_); }
  static JITCU_MATH_ float of_(float value_) { return float(of_(double(value_))); }
};
#endif

#define JITCU_FAST_(exact_, ...)                                                 \
  struct Fast##exact_ {                                                          \
    static JITCU_MATH_ double of_(double value_) { return exact_::of_(value_); } \
    static JITCU_MATH_ float of_(float value_) { return __VA_ARGS__; }           \
  };
JITCU_FAST_(Exp_, fast_exp2_(value_ * 1.44269504f))
JITCU_FAST_(Exp2_, fast_exp2_(value_))
JITCU_FAST_(Log_, fast_log2_(value_) * 0.693147181f)
JITCU_FAST_(Log2_, fast_log2_(value_))
JITCU_FAST_(Rsqrt_, fast_rsqrt_(value_))
JITCU_FAST_(Tanh_, fast_tanh_(value_))

// A narrow type goes through float, unless the GPU has an instruction for it.
template <class Function_, class Narrow_> JITCU_MATH_ Narrow_ narrow_(Function_, Narrow_ value_) {
  return Narrow_(Function_::of_(static_cast<float>(value_)));
}

#define JITCU_NARROW_(function_, type_, text_)                        \
  __device__ __forceinline__ type_ narrow_(function_, type_ value_) { \
    type_##_raw raw_ = value_;                                        \
    asm(text_ " %0, %0;" : "+h"(raw_.x));                             \
    return raw_;                                                      \
  }
#if JITCU_PTX_ARCH_ >= 750
JITCU_NARROW_(FastExp2_, __half, "ex2.approx.f16")
JITCU_NARROW_(FastTanh_, __half, "tanh.approx.f16")
#endif
#if JITCU_PTX_ARCH_ >= 900
JITCU_NARROW_(FastExp2_, __nv_bfloat16, "ex2.approx.ftz.bf16")
JITCU_NARROW_(FastTanh_, __nv_bfloat16, "tanh.approx.bf16")
#endif

template <class Function_, class Value_> JITCU_MATH_ Value_ apply_(const Value_& value_) {
  if constexpr (is_same_<Value_, float> || is_same_<Value_, double>) {
    return Function_::of_(value_);
  } else if constexpr (has_y_<Value_>) {  // the GPU runs an f16x2 instruction as two anyway
    Value_ result_ = value_;
    result_.x = apply_<Function_>(value_.x);
    result_.y = apply_<Function_>(value_.y);
    if constexpr (has_z_<Value_>) result_.z = apply_<Function_>(value_.z);
    if constexpr (has_w_<Value_>) result_.w = apply_<Function_>(value_.w);
    return result_;
  } else if constexpr (has_items_<Value_>) {
    using Item_ = typename Value_::value_type;
    static_assert(!is_same_<decltype(value_[0]), Item_&>,
                  "jc::math returns a copy, so it takes an array that owns its items, not a view");
    Value_ result_ = value_;
    JITCU_MATH_UNROLL_
    for (int index_ = 0; index_ < int(value_.size()); ++index_)
      result_[index_] = apply_<Function_>(Item_(value_[index_]));
    return result_;
  } else if constexpr (__is_class(Value_) && has_float_<Value_> && sizeof(Value_) <= 4) {
    return narrow_(Function_{}, value_);
  } else {
    static_assert(sizeof(Value_) == 0,
                  "jc::math takes floating-point numbers and small arrays of "
                  "them. Convert an integer with float(x). For a built-in "
                  "array, call f(out, in).");
    return value_;
  }
}

template <class Function_, class Item_> JITCU_MATH_ void apply_(Item_& out_, const Item_& in_) {
  out_ = apply_<Function_>(in_);
}

template <class Function_, class Item_, int Count_>
JITCU_MATH_ void apply_(Item_ (&out_)[Count_], const Item_ (&in_)[Count_]) {
  JITCU_MATH_UNROLL_
  for (int index_ = 0; index_ < Count_; ++index_) apply_<Function_>(out_[index_], in_[index_]);
}

}  // namespace jitcu_detail::helpers_

#include <jitcu/detail/restore_macros.h>

// A built-in array cannot be returned, so its form takes the output first. That may be the input.
#define JITCU_OFFER_(name_, struct_)                                                                           \
  template <class Value_> JITCU_MATH_ Value_ name_(Value_ value_) {                                            \
    return ::jitcu_detail::helpers_::apply_<::jitcu_detail::helpers_::struct_>(value_);                        \
  }                                                                                                            \
  template <class Item_, int Count_> JITCU_MATH_ void name_(Item_(&out_)[Count_], const Item_(&in_)[Count_]) { \
    ::jitcu_detail::helpers_::apply_<::jitcu_detail::helpers_::struct_>(out_, in_);                            \
  }

namespace jc::math {

JITCU_OFFER_(exp, Exp_)
JITCU_OFFER_(exp2, Exp2_)
JITCU_OFFER_(log, Log_)
JITCU_OFFER_(log2, Log2_)
JITCU_OFFER_(rsqrt, Rsqrt_)
JITCU_OFFER_(tanh, Tanh_)

namespace fast {
JITCU_OFFER_(exp, FastExp_)
JITCU_OFFER_(exp2, FastExp2_)
JITCU_OFFER_(log, FastLog_)
JITCU_OFFER_(log2, FastLog2_)
JITCU_OFFER_(rsqrt, FastRsqrt_)
JITCU_OFFER_(tanh, FastTanh_)
}  // namespace fast

}  // namespace jc::math

#endif
