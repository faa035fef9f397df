// Marsaglia's xorshift generator of 160 bits, and jumps ahead in it.
//
// A step is linear in the state's bits. So n steps are x^n, as a polynomial in the step, and that can be reduced by
// the step's characteristic polynomial to one that takes only 160 steps to apply.
#pragma once

namespace jitcu_detail {

struct Polynomial_ {
  Word_ words_[3];  // the lowest powers first
};

// Berlekamp and Massey's algorithm finds the first from 320 outputs. The second is x^(2^67), reduced by the first.
constexpr Polynomial_ xorshift_modulus_ = {{0x861003000060001, 0xf3c003500062121, 0x100000f0e}};
constexpr Polynomial_ xorshift_subsequence_ = {{0x77bbc24826294934, 0x930052d41a87dad0, 0x947e6dd2}};
constexpr Polynomial_ xorshift_one_step_ = {{2}};

JITCU_UNWATCHED_ inline void xorshift_(unsigned (&v_)[5]) {
  const unsigned mixed_ = v_[0] ^ v_[0] >> 2;
  v_[0] = v_[1], v_[1] = v_[2], v_[2] = v_[3], v_[3] = v_[4];
  v_[4] ^= v_[4] << 4 ^ mixed_ ^ mixed_ << 1;
}

JITCU_UNWATCHED_ inline Polynomial_ times_(Polynomial_ a_, Polynomial_ b_) {
  const Word_* const modulus_ = xorshift_modulus_.words_;
  Word_ low_ = 0, middle_ = 0, high_ = 0;
  for (int i_ = 159; i_ >= 0; --i_) {
    const Word_ reduces_ = -(high_ >> 31), adds_ = -(b_.words_[i_ / 64] >> i_ % 64 & 1);
    high_ = (high_ << 1 | middle_ >> 63) ^ (reduces_ & modulus_[2]) ^ (adds_ & a_.words_[2]);
    middle_ = (middle_ << 1 | low_ >> 63) ^ (reduces_ & modulus_[1]) ^ (adds_ & a_.words_[1]);
    low_ = low_ << 1 ^ (reduces_ & modulus_[0]) ^ (adds_ & a_.words_[0]);
  }
  return {{low_, middle_, high_}};
}

// Makes the jump `count_` times.
JITCU_UNWATCHED_ __attribute__((noinline)) inline void jump_(unsigned (&v_)[5], Polynomial_ one_, Word_ count_) {
  if (!count_) return;
  Polynomial_ all_ = one_;
  for (int bit_ = 62 - __builtin_clzll(count_); bit_ >= 0; --bit_) {
    all_ = times_(all_, all_);
    if (count_ >> bit_ & 1) all_ = times_(all_, one_);
  }
  unsigned sum_[5] = {};
  for (int i_ = 0; i_ < 160; ++i_, xorshift_(v_))
    for (int j_ = 0; j_ < 5; ++j_) sum_[j_] ^= v_[j_] & -unsigned(all_.words_[i_ / 64] >> i_ % 64 & 1);
  for (int j_ = 0; j_ < 5; ++j_) v_[j_] = sum_[j_];
}

}  // namespace jitcu_detail
