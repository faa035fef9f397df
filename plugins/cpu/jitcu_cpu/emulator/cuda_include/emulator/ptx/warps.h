// PTX's instructions for a whole warp: shuffles, and the tensor cores' products, loads and stores.
#pragma once

#include <emulator/ptx/product.h>

namespace jitcu_ptx {

enum class Shuffle_ { up_, down_, bfly_, idx_ };
inline Both_<u32_> shuffle_(Shuffle_ mode_, u32_ value_, u32_ b_, u32_ c_, u32_ mask_, JITCU_HERE_) {
  const int own_ = lane_(), by_ = b_ & 31, segment_ = c_ >> 8 & 31;
  const int first_ = own_ & segment_, bound_ = first_ | (c_ & 31 & ~segment_);
  const int sources_[] = {own_ - by_, own_ + by_, own_ ^ by_, first_ | (by_ & ~segment_)}, from_ = sources_[int(mode_)];
  const bool is_valid_ = mode_ == Shuffle_::up_ ? from_ >= bound_ : from_ <= bound_;
  return {jitcu_detail::from_lane_(site_, mask_, value_, is_valid_ ? from_ : own_), is_valid_};
}

template <class Type_> inline Both_<u32_> match_all_(Type_ value_, u32_ mask_, JITCU_HERE_) {
  int are_alike_;
  const u32_ lanes_ = __match_all_sync(mask_, value_, &are_alike_, site_);
  return {lanes_, are_alike_ != 0};
}

inline void check_whole_warp_(u32_ lanes_, Site_ site_) {
  if (~lanes_) fail_(site_, "all 32 lanes of a warp must make the same tensor core operation, and some do not.");
}
// A warp's load or store is one instruction, so it waits for the lanes both before and after its accesses.
inline void gather_warp_(Site_ site_) { check_whole_warp_(__ballot_sync(~0u, 1, site_), site_); }

// The published models of the A100 and the H100. Their tensor cores differ in these two numbers.
constexpr unsigned short step_bits_ = JITCU_EMULATED_ARCH_ >= 900 ? 256 : 128,
                         kept_bits_ = JITCU_EMULATED_ARCH_ >= 900 ? 25 : 24;

inline void multiply_(Factors_& factors_, Site_ site_) {
  if (!factors_.product_.step_bits_) factors_.product_.step_bits_ = step_bits_;
  factors_.product_.kept_bits_ = kept_bits_;
  runtime_->collect_(site_, ~0u, &factors_, sizeof factors_, runtime_->multiply_);
  check_whole_warp_(factors_.lanes_, site_);
}
template <class A_, class B_, class C_>
__attribute__((noinline)) inline C_ multiply_(Product_ product_, A_ a_, B_ b_, C_ c_, JITCU_HERE_) {
  Factors_ factors_ = {product_};
  *(A_*)factors_.a_ = a_, *(B_*)factors_.b_ = b_, *(C_*)factors_.c_ = c_;
  multiply_(factors_, site_);
  return *(C_*)factors_.c_;
}

// Volta's mma.m8n8k4 of halves. Lanes 4 i to 4 i + 3, and the four that are 16 later, make one of four
// products. Each has a row or a column of A and of B. Later GPUs compute it with plain arithmetic.
enum class Layout_ { row_, col_ };
template <Layout_ of_a_, Layout_ of_b_, class D_, class C_>
__attribute__((noinline)) inline C_ multiply_in_eights_(Vector_<u32_, 2> a_, Vector_<u32_, 2> b_, C_ c_, JITCU_HERE_) {
  gather_warp_(site_);
  const int own_ = lane_();
  double factors_[2][8][4];  // A, and B's transpose
  for (int i_ = 0; i_ < 16; ++i_) {
    const int is_b_ = i_ / 8, high_ = i_ & 4, low_ = i_ % 4;
    const auto halves_ =
        cast_<Vector_<f16_, 4>>(jitcu_detail::from_lane_(site_, ~0u, is_b_ ? b_ : a_, (own_ & 12) + 4 * high_ + low_));
    const bool is_along_k_ = is_b_ ? of_b_ == Layout_::col_ : of_a_ == Layout_::row_;
    for (int j_ = 0; j_ < 4; ++j_)
      factors_[is_b_][high_ + (is_along_k_ ? low_ : j_)][is_along_k_ ? j_ : low_] = widen_(halves_.at_[j_]);
  }
  Vector_<D_, 8> sums_ = cast_<Vector_<D_, 8>>(c_);
  for (int i_ = 0; i_ < 8; ++i_) {
    const int down_ = own_ / 16 * 4 + (sizeof(D_) == 2 ? own_ % 4 : (own_ & 1) + (i_ & 2));
    const int across_ = sizeof(D_) == 2 ? i_ : (i_ & 5) + (own_ & 2);
    double sum_ = widen_(sums_.at_[i_]);
    for (int k_ = 0; k_ < 4; ++k_) sum_ += factors_[0][down_][k_] * factors_[1][across_][k_];
    sums_.at_[i_] = round_<D_, 0>(sum_);
  }
  return cast_<C_>(sums_);
}

// Each matrix is 8 by 8 halves. Lane 8 i + j has the address of matrix i's row j, and lane 4 j + t gets
// halves 2 t and 2 t + 1 of row j, or of column j.
struct Rows_ {
  char* at_[4][2];  // of the lane's two halves in each matrix
  u32_ lanes_;
};
template <int count_, bool is_transposed_> JITCU_UNWATCHED_ inline void share_rows_(void* slots_, u32_ lanes_) {
  Rows_* const all_ = (Rows_*)slots_;
  char* rows_[32];
  for (int i_ = 0; i_ < 32; ++i_) rows_[i_] = all_[i_].at_[0][0], all_[i_].lanes_ = lanes_;
  for (int to_ = 0; to_ < 32; ++to_)
    for (int i_ = 0; i_ < count_; ++i_)
      for (int half_ = 0; half_ <= is_transposed_; ++half_) {
        const int along_ = to_ % 4 * 2 + half_, across_ = to_ / 4;
        all_[to_].at_[i_][half_] =
            is_transposed_ ? rows_[8 * i_ + along_] + 2 * across_ : rows_[8 * i_ + across_] + 2 * along_;
      }
}
template <int count_, unsigned how_> inline Rows_ find_rows_(char* row_, Site_ site_) {
  if (lane_() < 8 * count_) check_shared_(row_, 16, site_);
  Rows_ rows_ = {{{row_}}};
  runtime_->collect_(site_, ~0u, &rows_, sizeof rows_, share_rows_<count_, has_(how_, trans_)>);
  check_whole_warp_(rows_.lanes_, site_);
  return rows_;
}

template <int count_, unsigned how_> __attribute__((noinline)) inline auto load_matrices_(char* row_, JITCU_HERE_) {
  const Rows_ rows_ = find_rows_<count_, how_>(row_, site_);
  Vector_<u32_, count_> result_;
  for (int i_ = 0; i_ < count_; ++i_) {
    if constexpr (has_(how_, trans_)) result_.at_[i_] = *(u16_*)rows_.at_[i_][0] | u32_(*(u16_*)rows_.at_[i_][1]) << 16;
    else result_.at_[i_] = *(u32_*)rows_.at_[i_][0];
  }
  __syncwarp(~0u, site_);
  return result_;
}
template <unsigned how_, int count_>
__attribute__((noinline)) inline void store_matrices_(char* row_, Vector_<u32_, count_> data_, JITCU_HERE_) {
  const Rows_ rows_ = find_rows_<count_, how_>(row_, site_);
  for (int i_ = 0; i_ < count_; ++i_) {
    if constexpr (has_(how_, trans_))
      *(u16_*)rows_.at_[i_][0] = data_.at_[i_], *(u16_*)rows_.at_[i_][1] = data_.at_[i_] >> 16;
    else *(u32_*)rows_.at_[i_][0] = data_.at_[i_];
  }
  __syncwarp(~0u, site_);
}

inline u32_ transpose_(u32_ halves_, JITCU_HERE_) {
  gather_warp_(site_);
  const u32_ column_ = lane_() / 4, source_ = lane_() % 4 * 8 + column_ / 2, shift_ = column_ % 2 * 16;
  const u16_ low_ = jitcu_detail::from_lane_(site_, ~0u, halves_, source_) >> shift_;
  return low_ | jitcu_detail::from_lane_(site_, ~0u, halves_, source_ + 4) >> shift_ << 16;
}

}  // namespace jitcu_ptx
