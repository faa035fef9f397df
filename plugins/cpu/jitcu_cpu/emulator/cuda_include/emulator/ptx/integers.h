// PTX's instructions on integers and bits.
#pragma once

namespace jitcu_ptx {

template <class To_> inline To_ clamp_to_(__int128 value_, int bits_ = width_<To_>) {
  const __int128 end_ = __int128(1) << (bits_ - is_signed_<To_>), least_ = is_signed_<To_> ? -end_ : 0;
  return value_ < least_ ? least_ : value_ >= end_ ? end_ - 1 : value_;
}

template <unsigned how_, class Type_> inline Type_ product_(Type_ a_, Type_ b_) {
  return (unsigned __int128)a_ * (unsigned __int128)b_ >> (how_ & hi_ ? width_<Type_> : 0);
}
template <class Type_> inline u64_ distance_(Type_ a_, Type_ b_) {
  return a_ < b_ ? u64_(b_) - u64_(a_) : u64_(a_) - u64_(b_);
}
template <class Type_> inline Type_ quotient_(Type_ a_, Type_ b_, JITCU_HERE_) {
  if (!b_) fail_(site_, "an integer was divided by zero.");
  return is_signed_<Type_> && b_ == Type_(-1) ? Type_(-u64_(a_)) : a_ / b_;
}

// The carry flag outlasts an asm statement, and other threads may run before the next.
struct Carry_ {
  u64_ block_;  // its rank, plus one
  bool is_set_, is_borrow_;
};
inline u64_ block_number_() { return 1 + blockIdx.x + gridDim.x * (blockIdx.y + u64_(gridDim.y) * blockIdx.z); }
template <class = void> inline Carry_& own_carry_() {
  static thread_local Carry_ carries_[1024];
  return carries_[rank_()];
}
template <class Lazy_ = void> inline bool carry_(bool is_borrow_ = false, JITCU_HERE_) {
  const Carry_& flag_ = own_carry_<Lazy_>();
  if (flag_.block_ != block_number_()) fail_(site_, "it reads a carry that no instruction with .cc has set.");
  // PTX has one flag for both, but a GPU keeps a borrow inverted.
  if (flag_.is_borrow_ != is_borrow_) fail_(site_, "on the CPU, one carry chain cannot both add and subtract.");
  return flag_.is_set_;
}
template <unsigned how_, class Type_> inline Type_ add_carrying_(Type_ a_, Type_ b_, bool in_) {
  const __int128 sum_ = __int128(Bits_<Type_>(a_)) + Bits_<Type_>(b_) + in_;
  if constexpr (has_(how_, cc_)) own_carry_() = {block_number_(), sum_ >> width_<Type_> != 0, false};
  return sum_;
}
template <unsigned how_, class Type_> inline Type_ subtract_borrowing_(Type_ a_, Type_ b_, bool in_) {
  const __int128 difference_ = __int128(Bits_<Type_>(a_)) - Bits_<Type_>(b_) - in_;
  if constexpr (has_(how_, cc_)) own_carry_() = {block_number_(), difference_ < 0, true};
  return difference_;
}
template <unsigned how_, class Type_> inline Type_ multiply_carrying_(Type_ a_, Type_ b_, Type_ c_, bool in_) {
  return add_carrying_<how_>(product_<how_>(a_, b_), c_, in_);
}

template <class Type_> inline Type_ shift_left_(Type_ a_, u32_ by_) { return by_ < 64 ? u64_(a_) << by_ : 0; }
template <class Type_> inline Type_ shift_right_(Type_ a_, u32_ by_) { return __int128(a_) >> (by_ < 64 ? by_ : 64); }
template <unsigned how_> inline u32_ limit_(u32_ count_) { return how_ & clamp_ && count_ >= 32 ? 32 : count_ & 31; }

template <class Type_> inline Type_ extract_(Type_ a_, u32_ first_, u32_ length_) {
  const u32_ spare_ = length_ < width_<Type_> ? width_<Type_> - length_ : 0;
  return length_ ? shift_right_(shift_left_(shift_right_(a_, first_), spare_), spare_) : 0;
}
template <class Type_> inline Type_ insert_(Type_ field_, Type_ into_, u32_ first_, u32_ length_) {
  const Type_ mask_ = shift_left_(Type_(~shift_left_(Type_(-1), length_)), first_);
  return (into_ & ~mask_) | (shift_left_(field_, first_) & mask_);
}
template <unsigned how_, class Type_> inline u32_ find_bit_(Type_ a_) {
  const u64_ bits_ = is_signed_<Type_> && s64_(a_) < 0 ? ~u64_(a_) : a_;
  if (!bits_) return ~0u;
  const int position_ = 63 - __builtin_clzll(bits_);
  return how_ & shiftamt_ ? width_<Type_> - 1 - position_ : position_;
}

template <unsigned how_, class Type_> inline Type_ product24_(Type_ a_, Type_ b_) {
  return s64_(extract_(a_, 0, 24)) * extract_(b_, 0, 24) >> (how_ & hi_ ? 16 : 0);
}
// dp4a and dp2a: `a_` has elements of `bits_`, and `b_` has bytes.
template <int bits_, unsigned how_, class A_, class B_> inline u32_ dot_(A_ a_, B_ b_, u32_ sum_) {
  for (int i_ = 0; i_ < 32 / bits_; ++i_)
    sum_ += u32_(extract_(a_, bits_ * i_, bits_)) * u32_(extract_(b_, 8 * i_ + (how_ & hi_ ? 16 : 0), 8));
  return sum_;
}
template <class A_, class B_> inline u32_ byte_distances_(A_ a_, B_ b_, u32_ sum_) {
  for (int i_ = 0; i_ < 32; i_ += 8) sum_ += distance_<s32_>(extract_(a_, i_, 8), extract_(b_, i_, 8));
  return sum_;
}
template <class Type_, int bits_> inline u32_ pack_(s32_ a_, s32_ b_, u32_ rest_ = 0) {
  const u32_ high_ = insert_<u32_>(clamp_to_<Type_>(a_, bits_), shift_left_(rest_, 2 * bits_), bits_, bits_);
  return insert_<u32_>(clamp_to_<Type_>(b_, bits_), high_, 0, bits_);
}

inline u32_ look_up_(u32_ a_, u32_ b_, u32_ c_, u32_ table_) {
  const auto bit_ = [=](int row_) { return -(table_ >> row_ & 1); };
  const auto by_c_ = [=](int row_) { return (c_ & bit_(row_ + 1)) | (~c_ & bit_(row_)); };
  const auto by_b_ = [=](int row_) { return (b_ & by_c_(row_ + 2)) | (~b_ & by_c_(row_)); };
  return (a_ & by_b_(4)) | (~a_ & by_b_(0));
}

inline u32_ permute_(u32_ a_, u32_ b_, u32_ picks_) {
  u32_ result_ = 0;
  for (int i_ = 0; i_ < 4; ++i_, picks_ >>= 4) {
    const s8_ byte_ = (u64_(b_) << 32 | a_) >> 8 * (picks_ & 7);
    result_ |= u32_(u8_(picks_ & 8 ? byte_ >> 7 : byte_)) << 8 * i_;
  }
  return result_;
}
// The picks of prmt's modes.
constexpr u32_ f4e_[] = {0x3210, 0x4321, 0x5432, 0x6543}, b4e_[] = {0x5670, 0x6701, 0x7012, 0x0123},
               rc8_[] = {0x0000, 0x1111, 0x2222, 0x3333}, rc16_[] = {0x1010, 0x3232, 0x1010, 0x3232},
               ecl_[] = {0x3210, 0x3211, 0x3222, 0x3333}, ecr_[] = {0x0000, 0x1110, 0x2210, 0x3210};

}  // namespace jitcu_ptx
