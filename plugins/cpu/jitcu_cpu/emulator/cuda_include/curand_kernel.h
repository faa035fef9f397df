// cuRAND's XORWOW and Philox generators for kernels. The states have CUDA's sizes, and give its numbers.
#pragma once
#include <curand.h>  // as CUDA's does

// Normal numbers come in pairs. A flag says whether the second is waiting, and of which distribution it is.
#define JITCU_SPARE_NORMALS_                 \
  int boxmuller_flag, boxmuller_flag_double; \
  float boxmuller_extra;                     \
  double boxmuller_extra_double;

typedef struct curandStateXORWOW {
  unsigned d, v[5];
  JITCU_SPARE_NORMALS_
} curandStateXORWOW_t, curandState_t, curandState;

typedef struct curandStatePhilox4_32_10 {
  uint4 ctr, output;
  uint2 key;
  unsigned STATE;  // how much of the output is used up
  JITCU_SPARE_NORMALS_
} curandStatePhilox4_32_10_t;

#ifdef __CUDACC__  // a plain C++ unit only allocates states
#include <emulator/xorwow.h>

inline unsigned curand(curandState* state_) {
  unsigned v_[5] = {state_->v[0], state_->v[1], state_->v[2], state_->v[3], state_->v[4]};
  jitcu_detail::xorshift_(v_);
  for (int i_ = 0; i_ < 5; ++i_) state_->v[i_] = v_[i_];
  return v_[4] + (state_->d += 362437);
}
inline void skipahead(unsigned long long count_, curandState* state_) {
  jitcu_detail::jump_(state_->v, jitcu_detail::xorshift_one_step_, count_);
  state_->d += 362437 * unsigned(count_);
}
inline void skipahead_sequence(unsigned long long count_, curandState* state_) {
  jitcu_detail::jump_(state_->v, jitcu_detail::xorshift_subsequence_, count_);
}
inline void curand_init(unsigned long long seed_, unsigned long long subsequence_, unsigned long long offset_,
                        curandState* state_) {
  const unsigned low_ = 1099087573 * (unsigned(seed_) ^ 0xaad26b49),
                 high_ = 2591861531u * (unsigned(seed_ >> 32) ^ 0xf7dcefdd);
  *state_ = {6615241 + low_ + high_,
             {123456789 + low_, 362436069 ^ low_, 521288629 + high_, 88675123 ^ high_, 5783321 + low_}};
  skipahead_sequence(subsequence_, state_);
  skipahead(offset_, state_);
}

inline uint4 curand_Philox4x32_10(uint4 counter_, uint2 key_) {
  for (int round_ = 0; round_ < 10; ++round_, key_.x += 0x9e3779b9, key_.y += 0xbb67ae85) {
    const uint64_t first_ = 0xd2511f53ull * counter_.x, second_ = 0xcd9e8d57ull * counter_.z;
    counter_ = {unsigned(second_ >> 32) ^ counter_.y ^ key_.x, unsigned(second_),
                unsigned(first_ >> 32) ^ counter_.w ^ key_.y, unsigned(first_)};
  }
  return counter_;
}

namespace jitcu_detail {

inline void count_on_(curandStatePhilox4_32_10* state_, unsigned __int128 by_) {
  state_->ctr = bit_cast_<uint4>(bit_cast_<unsigned __int128>(state_->ctr) + by_);
  state_->output = curand_Philox4x32_10(state_->ctr, state_->key);
}

}  // namespace jitcu_detail

inline unsigned curand(curandStatePhilox4_32_10* state_) {
  const unsigned result_ = ((const unsigned*)&state_->output)[state_->STATE];
  state_->STATE = (state_->STATE + 1) % 4;
  if (!state_->STATE) jitcu_detail::count_on_(state_, 1);
  return result_;
}
inline uint4 curand4(curandStatePhilox4_32_10* state_) {
  return {curand(state_), curand(state_), curand(state_), curand(state_)};
}
inline void skipahead(unsigned long long count_, curandStatePhilox4_32_10* state_) {
  jitcu_detail::count_on_(state_, ((unsigned __int128)count_ + state_->STATE) / 4);
  state_->STATE = (count_ + state_->STATE) % 4;
}
inline void skipahead_sequence(unsigned long long count_, curandStatePhilox4_32_10* state_) {
  jitcu_detail::count_on_(state_, (unsigned __int128)count_ << 64);
}
inline void curand_init(unsigned long long seed_, unsigned long long subsequence_, unsigned long long offset_,
                        curandStatePhilox4_32_10* state_) {
  *state_ = {
      {0, 0, unsigned(subsequence_), unsigned(subsequence_ >> 32)}, {}, {unsigned(seed_), unsigned(seed_ >> 32)}};
  skipahead(offset_, state_);
}

namespace jitcu_detail {

template <class State_> inline double uniform_53_bits_(State_* state_) {
  const uint64_t low_ = curand(state_), high_ = curand(state_);
  return (low_ ^ high_ << 21) * 0x1p-53 + 0x1p-54;
}

// Returns a waiting number of this kind, or else the first of a new pair.
template <class Float_, class Draw_> inline Float_ one_of_pair_(int& flag_, Float_& spare_, int kind_, Draw_ draw_) {
  if (flag_ == kind_) return flag_ = 0, spare_;
  const auto pair_ = draw_();
  flag_ = kind_, spare_ = pair_.y;
  return pair_.x;
}

}  // namespace jitcu_detail

// Uniform numbers are in (0, 1].
inline float _curand_uniform(unsigned bits_) { return bits_ * 0x1p-32f + 0x1p-33f; }
template <class State_> inline float curand_uniform(State_* state_) { return _curand_uniform(curand(state_)); }
inline double curand_uniform_double(curandState* state_) { return jitcu_detail::uniform_53_bits_(state_); }
inline double curand_uniform_double(curandStatePhilox4_32_10* state_) { return (curand(state_) + 1.0) * 0x1p-32; }
inline double2 curand_uniform2_double(curandStatePhilox4_32_10* state_) {
  return {jitcu_detail::uniform_53_bits_(state_), jitcu_detail::uniform_53_bits_(state_)};
}

// Box and Muller's method.
template <class State_> inline float2 curand_normal2(State_* state_) {
  constexpr float step_ = 0x1p-32f * 6.2831855f;
  const float radius_ = sqrtf(-2 * logf(curand_uniform(state_))), angle_ = fmaf(curand(state_), step_, step_ / 2);
  return {radius_ * sinf(angle_), radius_ * cosf(angle_)};
}
template <class State_> inline double2 curand_normal2_double(State_* state_) {
  const double radius_ = sqrt(-2 * log(jitcu_detail::uniform_53_bits_(state_)));
  const double half_turns_ = 2 * jitcu_detail::uniform_53_bits_(state_);
  return {radius_ * sinpi(half_turns_), radius_ * cospi(half_turns_)};
}

#define JITCU_NORMALS_(type_, suffix_)                                                                                 \
  template <class State_> inline type_ curand_normal##suffix_(State_* state_) {                                        \
    return jitcu_detail::one_of_pair_(state_->boxmuller_flag##suffix_, state_->boxmuller_extra##suffix_, 1,            \
                                      [&] { return curand_normal2##suffix_(state_); });                                \
  }                                                                                                                    \
  template <class State_> inline type_##2 curand_log_normal2##suffix_(State_* state_, type_ mean_, type_ deviation_) { \
    const type_##2 pair_ = curand_normal2##suffix_(state_);                                                            \
    return {exp(mean_ + deviation_ * pair_.x), exp(mean_ + deviation_ * pair_.y)};                                     \
  }                                                                                                                    \
  template <class State_> inline type_ curand_log_normal##suffix_(State_* state_, type_ mean_, type_ deviation_) {     \
    return jitcu_detail::one_of_pair_(state_->boxmuller_flag##suffix_, state_->boxmuller_extra##suffix_, 2,            \
                                      [&] { return curand_log_normal2##suffix_(state_, mean_, deviation_); });         \
  }
JITCU_NORMALS_(float, )
JITCU_NORMALS_(double, _double)

inline float4 curand_uniform4(curandStatePhilox4_32_10* state_) {
  return {curand_uniform(state_), curand_uniform(state_), curand_uniform(state_), curand_uniform(state_)};
}
#define JITCU_TWO_PAIRS_(type_, name_, pair_, ...)                              \
  JITCU_LAZY_ type_##4 name_(curandStatePhilox4_32_10* state_, ##__VA_ARGS__) { \
    const type_##2 first_ = pair_, second_ = pair_;                             \
    return {first_.x, first_.y, second_.x, second_.y};                          \
  }
JITCU_TWO_PAIRS_(double, curand_uniform4_double, curand_uniform2_double(state_))
JITCU_TWO_PAIRS_(float, curand_normal4, curand_normal2(state_))
JITCU_TWO_PAIRS_(double, curand_normal4_double, curand_normal2_double(state_))
JITCU_TWO_PAIRS_(float, curand_log_normal4, curand_log_normal2(state_, mean_, by_), float mean_, float by_)
JITCU_TWO_PAIRS_(double, curand_log_normal4_double, curand_log_normal2_double(state_, mean_, by_), double mean_,
                 double by_)
#endif
