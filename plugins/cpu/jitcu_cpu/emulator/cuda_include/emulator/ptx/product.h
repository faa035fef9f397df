// A tensor core's product D = A B + C, and which lane holds which element. The runtime computes it.
#pragma once

namespace jitcu_ptx {

enum class Element_ : unsigned char { f16_, bf16_, tf32_, f32_, f64_, e4m3_, e5m2_, s32_, s8_, u8_, s4_, u4_, b1_ };

constexpr int bits_of_(Element_ element_) {
  constexpr int bits_[] = {16, 16, 32, 32, 64, 8, 8, 32, 8, 8, 4, 4, 1};
  return bits_[int(element_)];
}

// For integers: `differ_` counts the bits that differ, in place of multiplying.
enum class Rule_ : unsigned char { plain_, saturate_, differ_ };

// A is m by k, and B is k by n. Shapes larger than mma's are several of its tiles, in one row or column.
struct Product_ {
  unsigned char m_, n_;
  unsigned short k_;
  Element_ a_, b_, c_;
  Rule_ rule_;
  // Floats are added in steps of this many bits of a row of A, and aligned to this many bits.
  unsigned short step_bits_ = 0, kept_bits_ = 0;
};

// What each lane hands to the runtime. D replaces C. The layout is part of contract.h's.
struct alignas(8) Factors_ {
  Product_ product_;
  unsigned lanes_;  // set to those that ran the same product
  unsigned a_[8], b_[4], c_[8];
};

struct Cell_ {
  int row_, column_;
};

// Where a lane's element of A is, or of B's transpose. Each four lanes share a row, and take a register's
// worth of it in turn. A tile has 8 or 16 rows.
constexpr Cell_ factor_cell_(int lane_, int index_, int bits_, int tile_rows_, int k_) {
  const int run_ = bits_ < 32 ? 32 / bits_ : 1, halves_ = tile_rows_ / 8, per_tile_ = halves_ * k_ / (4 * run_);
  const int tile_ = index_ / run_ / per_tile_, register_ = index_ / run_ % per_tile_;
  return {tile_ * tile_rows_ + register_ % halves_ * 8 + lane_ / 4,
          (register_ / halves_ * 4 + lane_ % 4) * run_ + index_ % run_};
}

// The same for C and D, whose tiles are 16 by 8.
constexpr Cell_ sum_cell_(int lane_, int index_, int n_) {
  const int tile_ = index_ / 4, row_ = index_ / 2 % 2 * 8 + lane_ / 4, column_ = lane_ % 4 * 2 + index_ % 2;
  return n_ > 8 ? Cell_{row_, column_ + 8 * tile_} : Cell_{row_ + 16 * tile_, column_};
}

}  // namespace jitcu_ptx
