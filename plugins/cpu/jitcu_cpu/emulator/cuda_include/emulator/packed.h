// Intrinsics on the bytes or halves of a word, and those for dynamic programming. Part of rare.h.
#pragma once

namespace jitcu_detail {

// Applies `op_` to each lane of the words, as an int, and keeps the low bits of each result.
template <class Lane_, class Op_, class... Words_> inline unsigned by_lanes_(Op_ op_, Words_... words_) {
  unsigned result_ = 0;
  for (unsigned at_ = 0, bits_ = 8 * sizeof(Lane_); at_ < 32; at_ += bits_)
    result_ |= (op_(int(Lane_(words_ >> at_))...) & ~0u >> (32 - bits_)) << at_;
  return result_;
}

template <class Lane_> inline int clamped_(int value_) { return saturate_<Lane_>(value_); }

}  // namespace jitcu_detail

// `result_` is an expression of the lanes a_ and b_. The lane's type is a parameter, so that an unused one is cheap.
#define JITCU_PACKED_(name_, lane_, result_)                                                                \
  template <class Lane_ = lane_> inline unsigned name_(unsigned x_, unsigned y_ = 0) {                      \
    return jitcu_detail::by_lanes_<Lane_>([](int a_, [[maybe_unused]] int b_) { return result_; }, x_, y_); \
  }
#define JITCU_SIGNED_(name_, result_) JITCU_PACKED_(name_##2, int16_t, result_) JITCU_PACKED_(name_##4, int8_t, result_)
#define JITCU_UNSIGNED_(name_, result_) \
  JITCU_PACKED_(name_##2, uint16_t, result_) JITCU_PACKED_(name_##4, uint8_t, result_)
#define JITCU_EITHER_(name_, result_) JITCU_SIGNED_(name_##s, result_) JITCU_UNSIGNED_(name_##u, result_)
#define JITCU_SATURATING_(name_, result_)                          \
  JITCU_SIGNED_(name_##ss, jitcu_detail::clamped_<Lane_>(result_)) \
  JITCU_SIGNED_(name_, result_)
JITCU_SATURATING_(__vabs, abs(a_))
JITCU_SATURATING_(__vneg, -a_)
JITCU_SATURATING_(__vadd, a_ + b_)
JITCU_SATURATING_(__vsub, a_ - b_)
JITCU_UNSIGNED_(__vaddus, jitcu_detail::clamped_<Lane_>(a_ + b_))
JITCU_UNSIGNED_(__vsubus, jitcu_detail::clamped_<Lane_>(a_ - b_))
JITCU_UNSIGNED_(__vhaddu, (a_ + b_) >> 1)
JITCU_EITHER_(__vavg, (a_ + b_ + (a_ + b_ >= 0)) >> 1)
JITCU_EITHER_(__vabsdiff, abs(a_ - b_))
JITCU_EITHER_(__vmin, min(a_, b_))
JITCU_EITHER_(__vmax, max(a_, b_))
#define JITCU_PACKED_TEST_(kinds_, name_, sign_) \
  kinds_(__vcmp##name_, -int(a_ sign_ b_)) kinds_(__vset##name_, int(a_ sign_ b_))
JITCU_PACKED_TEST_(JITCU_SIGNED_, eq, ==)
JITCU_PACKED_TEST_(JITCU_SIGNED_, ne, !=)
JITCU_PACKED_TEST_(JITCU_EITHER_, lt, <)
JITCU_PACKED_TEST_(JITCU_EITHER_, le, <=)
JITCU_PACKED_TEST_(JITCU_EITHER_, gt, >)
JITCU_PACKED_TEST_(JITCU_EITHER_, ge, >=)

#define JITCU_SUM_OF_DIFFERENCES_(sign_)                            \
  JITCU_LAZY_ unsigned __vsad##sign_##4(unsigned x_, unsigned y_) { \
    return __dp4a(__vabsdiff##sign_##4(x_, y_), 0x01010101u, 0u);   \
  }                                                                 \
  JITCU_LAZY_ unsigned __vsad##sign_##2(unsigned x_, unsigned y_) { \
    const unsigned both_ = __vabsdiff##sign_##2(x_, y_);            \
    return (both_ >> 16) + (both_ & 0xffff);                        \
  }
JITCU_SUM_OF_DIFFERENCES_(s)
JITCU_SUM_OF_DIFFERENCES_(u)

#define JITCU_DOT2_(name_, type_, pair_, bytes_, first_, second_)                                \
  JITCU_LAZY_ type_ name_(pair_ x_, bytes_ y_, type_ sum_) {                                     \
    return unsigned(sum_) + (x_.x * y_.first_ + x_.y * y_.second_);                              \
  }                                                                                              \
  JITCU_LAZY_ type_ name_(type_ x_, type_ y_, type_ sum_) {                                      \
    return name_(jitcu_detail::bit_cast_<pair_>(x_), jitcu_detail::bit_cast_<bytes_>(y_), sum_); \
  }
JITCU_DOT2_(__dp2a_lo, int, short2, char4, x, y)
JITCU_DOT2_(__dp2a_hi, int, short2, char4, z, w)
JITCU_DOT2_(__dp2a_lo, unsigned, ushort2, uchar4, x, y)
JITCU_DOT2_(__dp2a_hi, unsigned, ushort2, uchar4, z, w)

// `best_` and `add_` work on the kind of word that the name ends in.
#define JITCU_DPX_(way_, kind_, type_, best_, add_)                                                          \
  JITCU_LAZY_ type_ __vi##way_##3_##kind_(type_ a_, type_ b_, type_ c_) { return best_(best_(a_, b_), c_); } \
  JITCU_LAZY_ type_ __viadd##way_##_##kind_(type_ a_, type_ b_, type_ c_) { return best_(type_(add_), c_); }
#define JITCU_DPX_RELU_(way_, kind_, type_, best_, most_)                                               \
  JITCU_LAZY_ type_ __vi##way_##_##kind_##_relu(type_ a_, type_ b_) { return most_(best_(a_, b_), 0); } \
  JITCU_LAZY_ type_ __vi##way_##3_##kind_##_relu(type_ a_, type_ b_, type_ c_) {                        \
    return most_(__vi##way_##3_##kind_(a_, b_, c_), 0);                                                 \
  }                                                                                                     \
  JITCU_LAZY_ type_ __viadd##way_##_##kind_##_relu(type_ a_, type_ b_, type_ c_) {                      \
    return most_(__viadd##way_##_##kind_(a_, b_, c_), 0);                                               \
  }
#define JITCU_DPX_WHOLE_(way_, kind_, type_)                                     \
  JITCU_DPX_(way_, kind_, type_, way_, unsigned(a_) + b_)                        \
  JITCU_LAZY_ type_ __vib##way_##_##kind_(type_ a_, type_ b_, bool* is_first_) { \
    *is_first_ = way_(a_, b_) == a_;                                             \
    return way_(a_, b_);                                                         \
  }
#define JITCU_DPX_HALVES_(way_, kind_, best_)                                                     \
  JITCU_DPX_(way_, kind_, unsigned, best_, __vadd2(a_, b_))                                       \
  JITCU_LAZY_ unsigned __vib##way_##_##kind_(unsigned a_, unsigned b_, bool* high_, bool* low_) { \
    const unsigned result_ = best_(a_, b_);                                                       \
    *high_ = !((result_ ^ a_) >> 16), *low_ = !((result_ ^ a_) << 16);                            \
    return result_;                                                                               \
  }
#define JITCU_DPX_WAY_(way_)                    \
  JITCU_DPX_WHOLE_(way_, s32, int)              \
  JITCU_DPX_WHOLE_(way_, u32, unsigned)         \
  JITCU_DPX_HALVES_(way_, s16x2, __v##way_##s2) \
  JITCU_DPX_HALVES_(way_, u16x2, __v##way_##u2) \
  JITCU_DPX_RELU_(way_, s32, int, way_, max)    \
  JITCU_DPX_RELU_(way_, s16x2, unsigned, __v##way_##s2, __vmaxs2)
JITCU_DPX_WAY_(min)
JITCU_DPX_WAY_(max)
