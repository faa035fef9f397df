// PTX's types, and how they pass between registers and C++ variables.
#pragma once

// Unoptimised builds would otherwise spend most of their time in calls of these.
#define JITCU_PTX_INLINE_ __attribute__((always_inline)) inline

namespace jitcu_ptx {

using jitcu_detail::fail_, jitcu_detail::lane_, jitcu_detail::rank_, jitcu_detail::runtime_, jitcu_detail::Site_;

// The modifiers that change what an instruction does. A template's `how_` is a set of them.
enum Modifier_ : unsigned {
  rz_ = 1 << 0,
  rm_ = 1 << 1,
  rp_ = 1 << 2,
  rna_ = 1 << 3,
  rni_ = 1 << 4,
  rzi_ = 1 << 5,
  rmi_ = 1 << 6,
  rpi_ = 1 << 7,
  ftz_ = 1 << 8,
  sat_ = 1 << 9,
  satfinite_ = 1 << 10,
  relu_ = 1 << 11,
  NaN_ = 1 << 12,
  xorsign_ = 1 << 13,
  hi_ = 1 << 14,
  cc_ = 1 << 15,
  shiftamt_ = 1 << 16,
  clamp_ = 1 << 17,
  acquire_ = 1 << 18,
  release_ = 1 << 19,
  acq_rel_ = acquire_ | release_,
  cta_ = 1 << 20,
  noinc_ = 1 << 21,
  trans_ = 1 << 22,
};
constexpr bool has_(unsigned how_, unsigned modifiers_) { return how_ & modifiers_; }

template <class Element_, int count_> struct Vector_ {
  Element_ at_[count_];
};
template <class First_> struct Both_ {
  First_ first_;
  bool second_;
};

using pred_ = bool;
using u8_ = unsigned char;
using u16_ = unsigned short;
using u32_ = unsigned;
using u64_ = unsigned long long;
using b8_ = u8_;
using b16_ = u16_;
using b32_ = u32_;
using b64_ = u64_;
using s8_ = signed char;
using s16_ = short;
using s32_ = int;
using s64_ = long long;
using f32_ = float;
using f64_ = double;

// A float with these numbers of bits, at the top of its storage.
template <class Storage_, int exponent_bits_, int fraction_bits_> struct Narrow_ {
  Storage_ bits_;
};
using f16_ = Narrow_<u16_, 5, 10>;
using bf16_ = Narrow_<u16_, 8, 7>;
using tf32_ = Narrow_<u32_, 8, 10>;
using f16x2_ = Vector_<f16_, 2>;
using bf16x2_ = Vector_<bf16_, 2>;
using e4m3x2_ = Vector_<Narrow_<u8_, 4, 3>, 2>;
using e5m2x2_ = Vector_<Narrow_<u8_, 5, 2>, 2>;

template <int bytes_> struct Sized_ {
  typedef u32_ type_ __attribute__((vector_size(bytes_)));
};
template <> struct Sized_<1> {
  using type_ = u8_;
};
template <> struct Sized_<2> {
  using type_ = u16_;
};
template <> struct Sized_<4> {
  using type_ = u32_;
};
template <> struct Sized_<8> {
  using type_ = u64_;
};
template <class Type_> using Bits_ = typename Sized_<sizeof(Type_)>::type_;

template <class Type_> constexpr int width_ = 8 * sizeof(Type_);
template <class Type_>
constexpr bool is_signed_ =
    __is_same(Type_, s8_) || __is_same(Type_, s16_) || __is_same(Type_, s32_) || __is_same(Type_, s64_);
template <class Type_> constexpr bool is_integer_ = is_signed_<Type_> || __is_same(Type_, Bits_<Type_>);

template <class To_, class From_> JITCU_PTX_INLINE_ To_ cast_(const From_& from_) {
  return __builtin_bit_cast(To_, from_);
}

// A register may be wider than the type. A signed value then fills it with its sign.
template <class Type_, class Register_> JITCU_PTX_INLINE_ Type_ get_(Register_ register_) {
  return __builtin_bit_cast(Type_, Bits_<Type_>(register_));
}
template <class Register_, class Type_> JITCU_PTX_INLINE_ void put_(Register_& register_, Type_ value_) {
  if constexpr (is_signed_<Type_>) register_ = value_;
  else register_ = __builtin_bit_cast(Bits_<Type_>, value_);
}

// The operands of an asm statement. Like nvcc, these convert nothing.
template <class Value_> constexpr bool is_float_ = __is_same(Value_, float) || __is_same(Value_, double);
template <class Value_> JITCU_PTX_INLINE_ s64_ constant_(Value_ value_) {
  static_assert(!is_float_<Value_>, "an \"n\" operand must be an integer");
  return s64_(value_);
}
template <bool wants_float_, class Register_, class Value_>
JITCU_PTX_INLINE_ void input_(Register_& register_, Value_ value_) {
  static_assert(sizeof value_ == sizeof register_ && is_float_<Value_> == wants_float_,
                "this asm operand's type does not match its constraint");
  register_ = __builtin_bit_cast(Register_, value_);
}
template <class Value_> Value_ unqualified_(volatile Value_&);
template <bool wants_float_, class Variable_, class Register_>
JITCU_PTX_INLINE_ void output_(Variable_& variable_, Register_ register_) {
  using Value_ = decltype(unqualified_(variable_));
  static_assert(sizeof variable_ == sizeof register_ && is_float_<Value_> == wants_float_,
                "this asm operand's type does not match its constraint");
  variable_ = __builtin_bit_cast(Value_, register_);
}

}  // namespace jitcu_ptx
