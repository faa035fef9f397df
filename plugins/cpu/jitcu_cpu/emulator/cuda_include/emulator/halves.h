// A 16-bit float, its pair, and their conversions. cuda_fp16.h and cuda_bf16.h each include it with:
//   JITCU_ONE_, JITCU_TWO_   the two types
//   JITCU_PLAIN_             the type of jitcu/half.h that converts
//   JITCU_TO_(a, b)          a name that has the type's word between a and b
// and, unless the source has switched them off, JITCU_CONVERTS_, JITCU_ONE_OPERATORS_ and JITCU_TWO_OPERATORS_.
#include <emulator/narrow.h>

#define JITCU_ONE_RAW_ JITCU_PASTE_(JITCU_ONE_, _raw)
#define JITCU_TWO_RAW_ JITCU_PASTE_(JITCU_TWO_, _raw)

struct alignas(2) JITCU_ONE_RAW_ {
  unsigned short x;
};
struct alignas(4) JITCU_TWO_RAW_ {
  unsigned short x, y;
};

struct alignas(2) JITCU_ONE_ {
  using Raw_ = JITCU_ONE_RAW_;
  unsigned short bits_;

  JITCU_ONE_() = default;
  constexpr JITCU_ONE_(JITCU_ONE_RAW_ raw_) : bits_(raw_.x) {}
  operator JITCU_ONE_RAW_() const { return {bits_}; }
  // These two are templates, so that the type stays trivially copyable.
  template <class = void> JITCU_ONE_(const volatile JITCU_ONE_& other_) : bits_(other_.bits_) {}
  template <class = void> void operator=(const JITCU_ONE_& other_) volatile { bits_ = other_.bits_; }

  // The emulator's own headers convert with these two, which no macro removes.
  static JITCU_ONE_ of_(float value_) {
    return JITCU_ONE_RAW_{value_ == value_ ? JITCU_PLAIN_(value_).bits_ : (unsigned short)0x7fff};
  }
  float float_() const {
    JITCU_PLAIN_ plain_;
    plain_.bits_ = bits_;
    return plain_;
  }

#ifdef JITCU_CONVERTS_
  JITCU_ONE_(float value_) : bits_(of_(value_).bits_) {}
  JITCU_ONE_(double value_) : JITCU_ONE_(jitcu_detail::to_odd_(value_)) {}
  template <class Integer_, JITCU_IF_INTEGER_(Integer_)>
  JITCU_ONE_(Integer_ value_) : JITCU_ONE_(jitcu_detail::integer_to_odd_(value_)) {}
  // Converts from the other 16-bit float.
  template <class Other_, class = decltype(&Other_::float_), char (*)[!__is_same(Other_, JITCU_ONE_)] = nullptr,
            class = void>
  explicit JITCU_ONE_(Other_ value_) : JITCU_ONE_(value_.float_()) {}

  operator float() const { return float_(); }
  // Like CUDA's, these conversions saturate.
  template <class Integer_, JITCU_IF_INTEGER_(Integer_), char (*)[!__is_same(Integer_, bool)] = nullptr>
  explicit operator Integer_() const {
    return jitcu_detail::saturate_<Integer_>(__builtin_truncf(float_()));
  }
#endif
};

struct alignas(4) JITCU_TWO_ {
  JITCU_ONE_ x, y;

  JITCU_TWO_() = default;
  constexpr JITCU_TWO_(JITCU_ONE_ x_, JITCU_ONE_ y_) : x(x_), y(y_) {}
  constexpr JITCU_TWO_(JITCU_TWO_RAW_ raw_) : x(JITCU_ONE_RAW_{raw_.x}), y(JITCU_ONE_RAW_{raw_.y}) {}
  operator JITCU_TWO_RAW_() const { return {x.bits_, y.bits_}; }

  static JITCU_TWO_ of_(float x_, float y_) { return {JITCU_ONE_::of_(x_), JITCU_ONE_::of_(y_)}; }
};

inline float JITCU_TO_(__, 2float)(JITCU_ONE_ a_) { return a_.float_(); }
inline JITCU_ONE_ JITCU_TO_(__float2, )(float a_) { return JITCU_ONE_::of_(a_); }
inline JITCU_ONE_ JITCU_TO_(__double2, )(double a_) { return JITCU_ONE_::of_(jitcu_detail::to_odd_(a_)); }
inline JITCU_TWO_ JITCU_TO_(__float2, 2_rn)(float a_) { return JITCU_TWO_::of_(a_, a_); }
inline JITCU_TWO_ JITCU_TO_(__floats2, 2_rn)(float a_, float b_) { return JITCU_TWO_::of_(a_, b_); }
inline JITCU_TWO_ JITCU_TO_(__float22, 2_rn)(float2 a_) { return JITCU_TWO_::of_(a_.x, a_.y); }
inline float2 JITCU_TO_(__, 22float2)(JITCU_TWO_ a_) { return {a_.x.float_(), a_.y.float_()}; }
inline JITCU_TWO_ JITCU_TO_(make_, 2)(JITCU_ONE_ a_, JITCU_ONE_ b_) { return {a_, b_}; }
inline JITCU_TWO_ JITCU_TO_(__halves2, 2)(JITCU_ONE_ a_, JITCU_ONE_ b_) { return {a_, b_}; }
inline JITCU_ONE_ JITCU_TO_(__low2, )(JITCU_TWO_ a_) { return a_.x; }
inline JITCU_ONE_ JITCU_TO_(__high2, )(JITCU_TWO_ a_) { return a_.y; }
inline JITCU_TWO_ JITCU_TO_(__low2, 2)(JITCU_TWO_ a_) { return {a_.x, a_.x}; }
inline JITCU_TWO_ JITCU_TO_(__high2, 2)(JITCU_TWO_ a_) { return {a_.y, a_.y}; }
inline JITCU_TWO_ JITCU_TO_(__lows2, 2)(JITCU_TWO_ a_, JITCU_TWO_ b_) { return {a_.x, b_.x}; }
inline JITCU_TWO_ JITCU_TO_(__highs2, 2)(JITCU_TWO_ a_, JITCU_TWO_ b_) { return {a_.y, b_.y}; }
inline JITCU_TWO_ __lowhigh2highlow(JITCU_TWO_ a_) { return {a_.y, a_.x}; }
inline float __low2float(JITCU_TWO_ a_) { return a_.x.float_(); }
inline float __high2float(JITCU_TWO_ a_) { return a_.y.float_(); }
inline short JITCU_TO_(__, _as_short)(JITCU_ONE_ a_) { return a_.bits_; }
inline unsigned short JITCU_TO_(__, _as_ushort)(JITCU_ONE_ a_) { return a_.bits_; }
inline JITCU_ONE_ JITCU_TO_(__short_as_, )(short a_) { return JITCU_ONE_RAW_{(unsigned short)a_}; }
inline JITCU_ONE_ JITCU_TO_(__ushort_as_, )(unsigned short a_) { return JITCU_ONE_RAW_{a_}; }

// Defines a function that is seldom used. Its body depends on Lazy_, so a build that does not call it only skims it.
#define JITCU_RARE_(result_, name_, type_) template <class Lazy_ = type_> inline result_ name_
#define JITCU_FROM_(name_, type_, value_, direction_) \
  JITCU_RARE_(JITCU_ONE_, name_, JITCU_ONE_)(type_ a_) { return jitcu_detail::directed_<Lazy_>(value_, direction_); }
#define JITCU_ROUNDED_(from_, type_, value_)                                                          \
  JITCU_RARE_(JITCU_ONE_, JITCU_TO_(from_, _rn), JITCU_ONE_)(type_ a_) { return Lazy_::of_(value_); } \
  JITCU_FROM_(JITCU_TO_(from_, _rz), type_, value_, 0)                                                \
  JITCU_FROM_(JITCU_TO_(from_, _ru), type_, value_, 1)                                                \
  JITCU_FROM_(JITCU_TO_(from_, _rd), type_, value_, -1)
#define JITCU_WHOLE_(name_, type_, round_)                                  \
  JITCU_RARE_(type_, JITCU_TO_(__, name_), type_)(JITCU_ONE_ a_) {          \
    return jitcu_detail::saturate_<Lazy_>(__builtin_##round_(a_.float_())); \
  }
#define JITCU_WITH_INTEGER_(word_, type_)                                \
  JITCU_ROUNDED_(__##word_##2, type_, jitcu_detail::integer_to_odd_(a_)) \
  JITCU_WHOLE_(2##word_##_rn, type_, rintf)                              \
  JITCU_WHOLE_(2##word_##_rz, type_, truncf)                             \
  JITCU_WHOLE_(2##word_##_ru, type_, ceilf)                              \
  JITCU_WHOLE_(2##word_##_rd, type_, floorf)
JITCU_ROUNDED_(__float2, float, a_)
JITCU_WITH_INTEGER_(short, short)
JITCU_WITH_INTEGER_(ushort, unsigned short)
JITCU_WITH_INTEGER_(int, int)
JITCU_WITH_INTEGER_(uint, unsigned)
JITCU_WITH_INTEGER_(ll, long long)
JITCU_WITH_INTEGER_(ull, unsigned long long)
JITCU_WHOLE_(2char_rz, signed char, truncf)
JITCU_WHOLE_(2uchar_rz, unsigned char, truncf)

#include <emulator/half_functions.h>

#undef JITCU_ONE_
#undef JITCU_TWO_
#undef JITCU_PLAIN_
#undef JITCU_TO_
#undef JITCU_CONVERTS_
#undef JITCU_ONE_OPERATORS_
#undef JITCU_TWO_OPERATORS_
