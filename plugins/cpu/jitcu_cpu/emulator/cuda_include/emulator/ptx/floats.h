// PTX's instructions on floats, its comparisons and its conversions.
// Narrow floats are computed as doubles, and rounded once.
#pragma once

namespace jitcu_ptx {

template <class Type_> struct Format_;
template <class Storage_, int exponent_bits_, int fraction_bits_>
struct Format_<Narrow_<Storage_, exponent_bits_, fraction_bits_>> {
  static constexpr int fraction_ = fraction_bits_, least_exponent_ = 2 - (1 << (exponent_bits_ - 1));
  static constexpr int unused_ = width_<Storage_> - 1 - exponent_bits_ - fraction_;
  static constexpr u64_ sign_ = 1ull << (exponent_bits_ + fraction_), nan_ = sign_ - 1;
  // e4m3 has no infinity, and uses its largest exponent for numbers too.
  static constexpr u64_ beyond_ = exponent_bits_ == 4 ? nan_ : sign_ - (1ull << fraction_);
};
template <> struct Format_<f32_> : Format_<Narrow_<u32_, 8, 23>> {};

template <class Type_> inline double widen_(Type_ value_) {
  if constexpr (__is_class(Type_)) {
    using Of_ = Format_<Type_>;
    const u64_ bits_ = value_.bits_ >> Of_::unused_, size_ = bits_ & Of_::nan_;
    if (size_ > Of_::beyond_ || size_ == Of_::nan_) return __builtin_nan("");
    const u64_ field_ = size_ >> Of_::fraction_, above_least_ = field_ ? field_ - 1 : 0;
    const double unit_ = cast_<double>((above_least_ + Of_::least_exponent_ - Of_::fraction_ + 1023) << 52);
    const double result_ =
        size_ == Of_::beyond_ ? __builtin_inf() : s64_(size_ - (above_least_ << Of_::fraction_)) * unit_;
    return bits_ & Of_::sign_ ? -result_ : result_;
  } else {
    return value_;
  }
}

template <unsigned how_> inline bool rounds_outwards_(bool is_negative_) { return how_ & (is_negative_ ? rm_ : rp_); }

// Any NaN becomes the one that a GPU makes, which has every bit but the sign set.
template <class To_, unsigned how_> inline To_ round_(double value_) {
  if constexpr (__is_same(To_, f64_)) {
    return value_;
  } else {
    using Of_ = Format_<To_>;
    if (value_ != value_) return get_<To_>(Of_::nan_ << Of_::unused_);
    if constexpr (__is_same(To_, f32_) && !has_(how_, rz_ | rm_ | rp_)) return value_;
    const u64_ bits_ = cast_<u64_>(value_), field_ = bits_ >> 52 & 0x7ff;
    const u64_ significand_ = (bits_ & ~0ull >> 12) | u64_(field_ != 0) << 52;
    const int above_least_ = int(field_) - 1023 - Of_::least_exponent_;
    const int wanted_ = 52 - Of_::fraction_ - (above_least_ < 0 ? above_least_ : 0),
              shift_ = wanted_ < 63 ? wanted_ : 63;
    const u64_ half_ = 1ull << (shift_ - 1), lost_ = significand_ & (2 * half_ - 1);
    u64_ size_ = (u64_(above_least_ < 0 ? 0 : above_least_) << Of_::fraction_) + (significand_ >> shift_);
    const bool is_directed_ = has_(how_, rz_ | rm_ | rp_), outwards_ = rounds_outwards_<how_>(bits_ >> 63);
    if (is_directed_) size_ += outwards_ && lost_;
    else size_ += lost_ > half_ || (lost_ == half_ && (how_ & rna_ || size_ & 1));
    if (size_ >= Of_::beyond_)
      size_ = Of_::beyond_ - (how_ & satfinite_ || (is_directed_ && !outwards_ && field_ != 0x7ff));
    return get_<To_>((size_ | (bits_ >> 63 ? Of_::sign_ : 0)) << Of_::unused_);
  }
}

template <unsigned how_, class Type_> inline Type_ flush_(Type_ value_) {
  if constexpr (!has_(how_, ftz_)) {
    return value_;
  } else if constexpr (__is_same(Type_, f64_)) {
    return __builtin_fabs(value_) < 0x1p-1022 ? __builtin_copysign(0, value_) : value_;
  } else {
    using Of_ = Format_<Type_>;
    const u64_ bits_ = cast_<Bits_<Type_>>(value_);
    return (bits_ & Of_::nan_) >> Of_::fraction_ ? value_ : get_<Type_>(bits_ & Of_::sign_);
  }
}

template <class To_, unsigned how_> inline To_ result_(double value_) {
  if constexpr (has_(how_, sat_)) value_ = value_ > 0 ? (value_ < 1 ? value_ : 1) : 0;
  if constexpr (has_(how_, relu_)) value_ = value_ <= 0 ? 0 : value_;
  return flush_<how_>(round_<To_, how_>(value_));
}
template <unsigned how_> inline float finish_(float rounded_) { return result_<f32_, how_&(ftz_ | sat_)>(rounded_); }

template <class Type_> constexpr bool is_pair_ = false;
template <class Type_> constexpr bool is_pair_<Vector_<Type_, 2>> = true;

template <unsigned how_, auto function_, class Type_, class... Others_>
inline Type_ each_(Type_ first_, Others_... others_) {
  if constexpr (is_pair_<Type_>)
    return {{each_<how_, function_>(first_.at_[0], others_.at_[0]...),
             each_<how_, function_>(first_.at_[1], others_.at_[1]...)}};
  else return result_<Type_, how_>(function_(widen_(flush_<how_>(first_)), widen_(flush_<how_>(others_))...));
}

// Moves a rounded double to its odd neighbour if it lost something, so that rounding again is like rounding once.
inline double to_odd_(double nearest_, double lost_) {
  const u64_ bits_ = cast_<u64_>(nearest_);
  if (!(lost_ < 0 || lost_ > 0) || bits_ & 1) return nearest_;
  return cast_<double>((lost_ > 0) == (nearest_ > 0) ? bits_ + 1 : bits_ - 1);
}
inline double fused_(double a_, double b_, double c_) {
  const double product_ = a_ * b_, sum_ = product_ + c_, part_ = sum_ - product_;
  return to_odd_(sum_, (product_ - (sum_ - part_)) + (c_ - part_));
}
inline double plus_(double a_, double b_) { return a_ + b_; }
inline double minus_(double a_, double b_) { return a_ - b_; }
inline double times_(double a_, double b_) { return a_ * b_; }
inline double ratio_(double a_, double b_) { return a_ / b_; }
inline double rough_ratio_(double a_, double b_) {
  return __builtin_fabs(b_) > 0x1p126 ? a_ * __builtin_copysign(0, b_) : a_ / b_;
}
inline double magnitude_(double a_) { return __builtin_fabs(a_); }
inline double negative_(double a_) { return -a_; }
inline double reciprocal_(double a_) { return 1 / a_; }
inline double root_(double a_) { return __builtin_sqrt(a_); }
inline double reciprocal_root_(double a_) { return 1 / __builtin_sqrt(a_); }
inline double sine_(double a_) { return __builtin_sin(a_); }
inline double cosine_(double a_) { return __builtin_cos(a_); }
inline double logarithm_(double a_) { return __builtin_log2(a_); }
inline double power_of_two_(double a_) { return __builtin_exp2(a_); }
inline double hyperbolic_tangent_(double a_) { return __builtin_tanh(a_); }

// -0 is less than +0.
template <unsigned how_> inline double extreme_(double a_, double b_, bool is_least_) {
  const bool signs_differ_ = (cast_<u64_>(a_) ^ cast_<u64_>(b_)) >> 63;
  if constexpr (has_(how_, xorsign_)) a_ = __builtin_fabs(a_), b_ = __builtin_fabs(b_);
  double chosen_ = (a_ < b_ || (a_ == b_ && __builtin_signbit(a_))) == is_least_ ? a_ : b_;
  if (a_ != a_ || b_ != b_) chosen_ = how_ & NaN_ ? a_ + b_ : a_ != a_ ? b_ : a_;
  return how_ & xorsign_ && signs_differ_ ? -chosen_ : chosen_;
}
template <unsigned how_> inline double least_(double a_, double b_) { return extreme_<how_>(a_, b_, true); }
template <unsigned how_> inline double most_(double a_, double b_) { return extreme_<how_>(a_, b_, false); }

// testp. Zero counts as normal.
enum Class_ { normal_ = 1, subnormal_ = 2, infinite_ = 4, notanumber_ = 8, finite_ = 3, number_ = 7 };
template <class Type_> inline int class_of_(Type_ a_) {
  return __builtin_fpclassify(notanumber_, infinite_, normal_, subnormal_, normal_, a_);
}

// A test is the set of outcomes that pass it: less, equal, greater and unordered.
enum class Test_ {
  lt_ = 1,
  eq_,
  le_,
  gt_,
  ne_,
  ge_,
  num_,
  nan_,
  ltu_,
  equ_,
  leu_,
  gtu_,
  neu_,
  geu_,
  lo_ = lt_,
  ls_ = le_,
  hi_ = gt_,
  hs_ = ge_,
};
template <unsigned how_, class Type_> inline auto compare_(Test_ test_, Type_ a_, Type_ b_) {
  if constexpr (is_pair_<Type_>) {
    return Both_<bool>{compare_<how_>(test_, a_.at_[0], b_.at_[0]), compare_<how_>(test_, a_.at_[1], b_.at_[1])};
  } else if constexpr (is_integer_<Type_>) {
    return bool(int(test_) & (a_ < b_ ? 1 : a_ == b_ ? 2 : 4));
  } else {
    const double x_ = widen_(flush_<how_>(a_)), y_ = widen_(flush_<how_>(b_));
    return bool(int(test_) & (x_ < y_ ? 1 : x_ == y_ ? 2 : x_ > y_ ? 4 : 8));
  }
}
inline Both_<bool> both_(bool passed_) { return {passed_, !passed_}; }
template <class To_> inline To_ truth_(bool passed_) {
  if constexpr (is_integer_<To_>) return -passed_;
  else return round_<To_, 0>(passed_);
}
template <class To_> inline To_ truth_(Both_<bool> passed_) {
  if constexpr (is_integer_<To_>) return 0xffffu * passed_.first_ | 0xffff0000u * passed_.second_;
  else if constexpr (__is_same(To_, f16x2_)) return {{truth_<f16_>(passed_.first_), truth_<f16_>(passed_.second_)}};
  else return {{truth_<bf16_>(passed_.first_), truth_<bf16_>(passed_.second_)}};
}

template <class To_, unsigned how_, class From_> inline To_ from_integer_(From_ from_) {
  const double nearest_ = from_, lost_ = sizeof from_ < 8 ? 0 : s64_(__int128(from_) - __int128(nearest_));
  if constexpr (!__is_same(To_, f64_)) return result_<To_, how_>(to_odd_(nearest_, lost_));
  const bool was_outwards_ = (lost_ < 0) == (nearest_ > 0), outwards_ = rounds_outwards_<how_>(nearest_ < 0);
  const bool moves_ = has_(how_, rz_ | rm_ | rp_) && lost_ != 0 && outwards_ != was_outwards_;
  return result_<To_, how_>(cast_<double>(cast_<s64_>(nearest_) + (!moves_ ? 0 : outwards_ ? 1 : -1)));
}

template <class Type_> Type_ element_of_(Vector_<Type_, 2>);
template <class To_, unsigned how_> inline To_ convert_(double high_, double low_) {
  using Element_ = decltype(element_of_(To_()));
  return {{result_<Element_, how_>(low_), result_<Element_, how_>(high_)}};
}

// cvt. Its .ftz is only for the operands that are f32.
template <class To_, unsigned how_, class From_> inline To_ convert_(From_ from_) {
  if constexpr (is_pair_<From_>) {
    return convert_<To_, how_>(widen_(from_.at_[1]), widen_(from_.at_[0]));
  } else if constexpr (is_integer_<From_> && is_integer_<To_>) {
    return how_ & sat_ ? clamp_to_<To_>(from_) : To_(from_);
  } else if constexpr (is_integer_<From_>) {
    return from_integer_<To_, how_ & ~ftz_>(from_);
  } else {
    double value_ = widen_(flush_<__is_same(From_, f32_) ? how_ : 0>(from_));
    if constexpr (has_(how_, rni_)) value_ = __builtin_rint(value_);
    if constexpr (has_(how_, rzi_)) value_ = __builtin_trunc(value_);
    if constexpr (has_(how_, rmi_)) value_ = __builtin_floor(value_);
    if constexpr (has_(how_, rpi_)) value_ = __builtin_ceil(value_);
    if constexpr (is_integer_<To_>) {
      if (value_ != value_) return sizeof(To_) == 8 || sizeof(From_) == 8 ? To_(1ull << (width_<To_> - 1)) : 0;
      return clamp_to_<To_>(__builtin_fabs(value_) < 0x1p65 ? value_ : __builtin_copysign(0x1p65, value_));
    } else {
      return result_<To_, __is_same(To_, f32_) ? how_ : how_ & ~ftz_>(value_);
    }
  }
}

}  // namespace jitcu_ptx
