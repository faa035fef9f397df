// The arithmetic of a 16-bit float and its pair. Part of halves.h.
// An operation in float, rounded once more, is exact: float has over twice their precision.

// Each defines a function of single values, which sees them as the floats a_ and b_, and one of pairs.
#define JITCU_UNARY_(one_, two_, result_) \
  inline JITCU_ONE_ one_(JITCU_ONE_ x_) { \
    const float a_ = x_.float_();         \
    return JITCU_ONE_::of_(result_);      \
  }                                       \
  inline JITCU_TWO_ two_(JITCU_TWO_ x_) { return {one_(x_.x), one_(x_.y)}; }
#define JITCU_BINARY_(one_, two_, result_)               \
  inline JITCU_ONE_ one_(JITCU_ONE_ x_, JITCU_ONE_ y_) { \
    const float a_ = x_.float_(), b_ = y_.float_();      \
    return JITCU_ONE_::of_(result_);                     \
  }                                                      \
  inline JITCU_TWO_ two_(JITCU_TWO_ x_, JITCU_TWO_ y_) { return {one_(x_.x, y_.x), one_(x_.y, y_.y)}; }
#define JITCU_FUSED_(one_, two_, result_)                                         \
  inline JITCU_ONE_ one_(JITCU_ONE_ x_, JITCU_ONE_ y_, JITCU_ONE_ z_) {           \
    const float a_ = jitcu_detail::fused_(x_.float_(), y_.float_(), z_.float_()); \
    return JITCU_ONE_::of_(result_);                                              \
  }                                                                               \
  inline JITCU_TWO_ two_(JITCU_TWO_ x_, JITCU_TWO_ y_, JITCU_TWO_ z_) {           \
    return {one_(x_.x, y_.x, z_.x), one_(x_.y, y_.y, z_.y)};                      \
  }

#define JITCU_HALF_ARITHMETIC_(name_, sign_)                    \
  JITCU_BINARY_(__h##name_, __h##name_##2, a_ sign_ b_)         \
  JITCU_BINARY_(__h##name_##_rn, __h##name_##2_rn, a_ sign_ b_) \
  JITCU_BINARY_(__h##name_##_sat, __h##name_##2_sat, jitcu_detail::within_unit_(a_ sign_ b_))
JITCU_HALF_ARITHMETIC_(add, +)
JITCU_HALF_ARITHMETIC_(sub, -)
JITCU_HALF_ARITHMETIC_(mul, *)
JITCU_BINARY_(__hdiv, __h2div, a_ / b_)

JITCU_FUSED_(__hfma, __hfma2, a_)
JITCU_FUSED_(__hfma_sat, __hfma2_sat, jitcu_detail::within_unit_(a_))
JITCU_FUSED_(__hfma_relu, __hfma2_relu, a_ <= 0 ? 0.f : a_)
JITCU_BINARY_(__hmin, __hmin2, jitcu_detail::least_(a_, b_))
JITCU_BINARY_(__hmax, __hmax2, jitcu_detail::most_(a_, b_))
JITCU_BINARY_(__hmin_nan, __hmin2_nan, a_ != a_ ? a_ : b_ != b_ ? b_ : jitcu_detail::least_(a_, b_))
JITCU_BINARY_(__hmax_nan, __hmax2_nan, a_ != a_ ? a_ : b_ != b_ ? b_ : jitcu_detail::most_(a_, b_))
JITCU_UNARY_(__hneg, __hneg2, -a_)
JITCU_UNARY_(__habs, __habs2, __builtin_fabsf(a_))
JITCU_UNARY_(hrcp, h2rcp, 1 / a_)
JITCU_UNARY_(hrsqrt, h2rsqrt, 1 / __builtin_sqrt(a_))
JITCU_UNARY_(hexp10, h2exp10, __builtin_pow(10, a_))
JITCU_UNARY_(htanh_approx, h2tanh_approx, __builtin_tanhf(a_))
#define JITCU_LIKE_FLOAT_(name_) JITCU_UNARY_(h##name_, h2##name_, __builtin_##name_##f(a_))
JITCU_LIKE_FLOAT_(sqrt)
JITCU_LIKE_FLOAT_(sin)
JITCU_LIKE_FLOAT_(cos)
JITCU_LIKE_FLOAT_(exp)
JITCU_LIKE_FLOAT_(exp2)
JITCU_LIKE_FLOAT_(tanh)
JITCU_LIKE_FLOAT_(log)
JITCU_LIKE_FLOAT_(log2)
JITCU_LIKE_FLOAT_(log10)
JITCU_LIKE_FLOAT_(ceil)
JITCU_LIKE_FLOAT_(floor)
JITCU_LIKE_FLOAT_(trunc)
JITCU_LIKE_FLOAT_(rint)

// a * b + c of complex numbers.
inline JITCU_TWO_ __hcmadd(JITCU_TWO_ a_, JITCU_TWO_ b_, JITCU_TWO_ c_) {
  return __hfma2({__hneg(a_.y), a_.y}, {b_.y, b_.x}, __hfma2({a_.x, a_.x}, b_, c_));
}

inline bool __hisnan(JITCU_ONE_ x_) { return __builtin_isnan(x_.float_()); }
inline JITCU_TWO_ __hisnan2(JITCU_TWO_ x_) { return JITCU_TWO_::of_(__hisnan(x_.x), __hisnan(x_.y)); }
inline int __hisinf(JITCU_ONE_ x_) { return __builtin_isinf_sign(x_.float_()); }

// With NaN, the ordered comparisons are false and those that end in u true.
#define JITCU_TEST_(name_, result_)                                                 \
  inline bool __h##name_(JITCU_ONE_ x_, JITCU_ONE_ y_) {                            \
    const float a_ = x_.float_(), b_ = y_.float_();                                 \
    return result_;                                                                 \
  }                                                                                 \
  inline bool __hb##name_##2(JITCU_TWO_ x_, JITCU_TWO_ y_) {                        \
    return __h##name_(x_.x, y_.x) && __h##name_(x_.y, y_.y);                        \
  }                                                                                 \
  inline JITCU_TWO_ __h##name_##2(JITCU_TWO_ x_, JITCU_TWO_ y_) {                   \
    return JITCU_TWO_::of_(__h##name_(x_.x, y_.x), __h##name_(x_.y, y_.y));         \
  }                                                                                 \
  inline unsigned __h##name_##2_mask(JITCU_TWO_ x_, JITCU_TWO_ y_) {                \
    return 0xffffu * __h##name_(x_.x, y_.x) | 0xffff0000u * __h##name_(x_.y, y_.y); \
  }
#define JITCU_COMPARISON_(name_, sign_)                             \
  JITCU_TEST_(name_, !__builtin_isunordered(a_, b_) && a_ sign_ b_) \
  JITCU_TEST_(name_##u, __builtin_isunordered(a_, b_) || a_ sign_ b_)
JITCU_COMPARISON_(eq, ==)
JITCU_COMPARISON_(ne, !=)
JITCU_COMPARISON_(lt, <)
JITCU_COMPARISON_(le, <=)
JITCU_COMPARISON_(gt, >)
JITCU_COMPARISON_(ge, >=)

#define JITCU_OPERATOR_(type_, sign_, assigning_, function_)                    \
  inline type_ operator sign_(type_ x_, type_ y_) { return function_(x_, y_); } \
  inline type_& operator assigning_(type_& x_, type_ y_) { return x_ = function_(x_, y_); }
#define JITCU_STEP_(type_, sign_, assigning_, one_)                      \
  inline type_& operator sign_(type_& x_) { return x_ assigning_ one_; } \
  inline type_ operator sign_(type_& x_, int) {                          \
    const type_ old_ = x_;                                               \
    sign_ x_;                                                            \
    return old_;                                                         \
  }
// The names of a type's functions end in `two_`, and those of its comparisons start with `test_`.
#define JITCU_OPERATORS_(type_, two_, test_, divide_, one_)                       \
  JITCU_OPERATOR_(type_, +, +=, __hadd##two_)                                     \
  JITCU_OPERATOR_(type_, -, -=, __hsub##two_)                                     \
  JITCU_OPERATOR_(type_, *, *=, __hmul##two_)                                     \
  JITCU_OPERATOR_(type_, /, /=, divide_)                                          \
  JITCU_STEP_(type_, ++, +=, one_)                                                \
  JITCU_STEP_(type_, --, -=, one_)                                                \
  inline type_ operator+(type_ x_) { return x_; }                                 \
  inline type_ operator-(type_ x_) { return __hneg##two_(x_); }                   \
  inline bool operator==(type_ x_, type_ y_) { return test_##eq##two_(x_, y_); }  \
  inline bool operator!=(type_ x_, type_ y_) { return test_##neu##two_(x_, y_); } \
  inline bool operator<(type_ x_, type_ y_) { return test_##lt##two_(x_, y_); }   \
  inline bool operator<=(type_ x_, type_ y_) { return test_##le##two_(x_, y_); }  \
  inline bool operator>(type_ x_, type_ y_) { return test_##gt##two_(x_, y_); }   \
  inline bool operator>=(type_ x_, type_ y_) { return test_##ge##two_(x_, y_); }
#ifdef JITCU_ONE_OPERATORS_
JITCU_OPERATORS_(JITCU_ONE_, , __h, __hdiv, JITCU_ONE_::of_(1))
#endif
#ifdef JITCU_TWO_OPERATORS_
JITCU_OPERATORS_(JITCU_TWO_, 2, __hb, __h2div, JITCU_TWO_::of_(1, 1))
#endif

#ifdef JITCU_ATOMIC_  // a plain C++ unit has none
JITCU_ATOMIC_(atomicAdd, JITCU_ONE_, __hadd(old_, value_))
JITCU_ATOMIC_(atomicAdd, JITCU_TWO_, __hadd2(old_, value_))
#endif
