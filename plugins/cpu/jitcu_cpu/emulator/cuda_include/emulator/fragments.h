// How wmma's fragments map to memory and to the products of mma. Part of mma.h.
#pragma once

namespace jitcu_ptx {

namespace wmma_ = nvcuda::wmma;

template <class Type_> struct Traits_;
#define JITCU_TRAITS_(type_, storage_, memory_, name_)    \
  template <> struct Traits_<type_> {                     \
    using Storage_ = storage_;                            \
    using Memory_ = memory_;                              \
    static constexpr Element_ element_ = Element_::name_; \
  };
JITCU_TRAITS_(__half, __half, __half, f16_)
JITCU_TRAITS_(__nv_bfloat16, __nv_bfloat16, __nv_bfloat16, bf16_)
JITCU_TRAITS_(wmma_::precision::tf32, float, float, tf32_)
JITCU_TRAITS_(float, float, float, f32_)
JITCU_TRAITS_(double, double, double, f64_)
JITCU_TRAITS_(int, int, int, s32_)
JITCU_TRAITS_(signed char, signed char, signed char, s8_)
JITCU_TRAITS_(unsigned char, unsigned char, unsigned char, u8_)
JITCU_TRAITS_(wmma_::experimental::precision::s4, int, void, s4_)
JITCU_TRAITS_(wmma_::experimental::precision::u4, unsigned, void, u4_)
JITCU_TRAITS_(wmma_::experimental::precision::b1, unsigned, void, b1_)
#undef JITCU_TRAITS_

constexpr bool has_fragment_(bool is_sum_, int m_, int n_, int k_, Element_ type_) {
  const bool is_usual_ = k_ == 16 && m_ * n_ == 256 && (m_ == 8 || m_ == 16 || m_ == 32),
             is_small_ = m_ == 8 && n_ == 8;
  const bool is_of_tf32_ = m_ == 16 && n_ == 16 && k_ == 8;
  switch (type_) {
    case Element_::f16_: return is_usual_;
    case Element_::f64_: return is_small_ && k_ == 4;
    case Element_::f32_: return is_sum_ && (is_usual_ || is_of_tf32_);
    case Element_::s32_: return is_sum_ && (is_usual_ || (is_small_ && (k_ == 32 || k_ == 128)));
    case Element_::tf32_: return !is_sum_ && is_of_tf32_;
    default: return !is_sum_ && (bits_of_(type_) < 8 ? is_small_ && k_ * bits_of_(type_) == 128 : is_usual_);
  }
}

// One lane's part of a matrix. A GPU computes the shape 8 by 32 as its transpose, with A and B exchanged.
template <class Use_, int m_, int n_, int k_, class Type_> struct Part_ : Traits_<Type_> {
  using typename Traits_<Type_>::Storage_;
  static constexpr bool is_a_ = __is_same(Use_, wmma_::matrix_a), is_sum_ = __is_same(Use_, wmma_::accumulator);
  static constexpr bool is_transposed_ = m_ < n_;
  static constexpr bool exists_ = (is_a_ || is_sum_ || __is_same(Use_, wmma_::matrix_b)) &&
                                  has_fragment_(is_sum_, m_, n_, k_, Traits_<Type_>::element_);
  static constexpr int bits_ = bits_of_(Traits_<Type_>::element_);
  static constexpr int count_ = (is_sum_ ? m_ * n_ : is_a_ ? m_ * k_ : k_ * n_) / 32;
  static constexpr int per_unit_ = bits_ < 8 ? count_ : 1;  // the elements in one Storage_
  using Unit_ = Bits_<Storage_>;

  static constexpr Cell_ cell_(int lane_, int index_) {
    if (is_sum_) return sum_cell_(lane_, index_, is_transposed_ ? m_ : n_);
    return factor_cell_(lane_, index_, bits_, is_a_ != is_transposed_ && m_ * n_ > 64 ? 16 : 8, k_);
  }

  // Calls visit_(index, address) for each unit, between two meetings of the warp.
  template <class Visit_>
  static void visit_(const void* start_, u64_ stride_, bool is_row_major_, Site_ site_, Visit_ function_) {
    const bool has_runs_ = is_row_major_ == (is_sum_ ? !is_transposed_ : is_a_);  // a lane's elements are neighbours
    u64_ alignment_ = has_runs_ && is_sum_ ? 2 * sizeof(Unit_) : sizeof(Unit_);
    if (bits_ == 16 || (has_runs_ && bits_ < 32)) alignment_ = !is_sum_ && __isShared(start_) ? 16 : 4;
    if (uintptr_t(start_) % alignment_ || stride_ * bits_ % (8 * alignment_))
      fail_(
          site_,
          "a matrix's address or leading dimension is misaligned, which a GPU refuses. wmma needs an address that is a multiple of 32 bytes, and rows that are multiples of 16.");
    gather_warp_(site_);
    const Cell_ own_ = cell_(lane_(), 0);
    const u64_ per_row_ = has_runs_ ? stride_ : 1, per_column_ = has_runs_ ? 1 : stride_;
    Unit_* const first_ = (Unit_*)start_ + (own_.row_ * per_row_ + own_.column_ * per_column_) / per_unit_;
    for (int i_ = 0; i_ < count_ / per_unit_; ++i_) {
      const Cell_ offset_ = cell_(0, i_);
      function_(i_, first_ + offset_.row_ * per_row_ + offset_.column_ * per_column_);
    }
    __syncwarp(~0u, site_);
  }
  __attribute__((noinline)) static void load_(void* to_, const void* from_, u32_ stride_, bool is_row_major_,
                                              Site_ site_) {
    visit_(from_, stride_, is_row_major_, site_, [=](int i_, Unit_* at_) { ((Unit_*)to_)[i_] = *at_; });
  }
  __attribute__((noinline)) static void store_(void* to_, const void* from_, u32_ stride_, bool is_row_major_,
                                               Site_ site_) {
    visit_(to_, stride_, is_row_major_, site_, [=](int i_, Unit_* at_) { *at_ = ((const Unit_*)from_)[i_]; });
  }
};

// torch's flags take away the conversions of __half.
f16_ plain_(__half*);
float plain_(float*);
template <class Type_> using Plain_ = decltype(plain_((Type_*)nullptr));

template <int m_, int n_, int k_, class Type_, class D_, class C_, int count_>
__attribute__((noinline)) inline void multiply_fragments_(D_ (&d_)[count_], const void* a_, const void* b_,
                                                          const C_ (&c_)[count_], Rule_ rule_, Site_ site_) {
  constexpr Element_ type_ = Traits_<Type_>::element_;
  constexpr bool is_mixed_ = !__is_same(C_, D_), is_of_floats_ = type_ <= Element_::tf32_;
  constexpr Element_ sum_ = is_mixed_ ? Element_::f32_ : Traits_<D_>::element_;
  static_assert(type_ == Element_::f16_ ? !__is_same(C_, int) && !__is_same(D_, int)
                                        : !is_mixed_ && sum_ == (is_of_floats_             ? Element_::f32_
                                                                 : type_ == Element_::f64_ ? type_
                                                                                           : Element_::s32_),
                "these accumulators do not go with the type of the matrices");
  constexpr int rows_ = m_ < n_ ? n_ : m_, columns_ = m_ * n_ / rows_, row_bits_ = k_ * bits_of_(type_);
  // A GPU takes wmma's tf32 four at a time.
  Factors_ factors_ = {{rows_, columns_, k_, type_, type_, sum_, rule_, type_ == Element_::tf32_ ? 128 : 0}};
  __builtin_memcpy(factors_.a_, m_ < n_ ? b_ : a_, rows_ * row_bits_ / 256);
  __builtin_memcpy(factors_.b_, m_ < n_ ? a_ : b_, columns_ * row_bits_ / 256);
  if constexpr (is_mixed_) {
    for (int i_ = 0; i_ < count_; ++i_) ((float*)factors_.c_)[i_] = widen_(cast_<Plain_<C_>>(c_[i_]));
    multiply_(factors_, site_);
    for (int i_ = 0; i_ < count_; ++i_) d_[i_] = cast_<D_>(round_<Plain_<D_>, 0>(((float*)factors_.c_)[i_]));
  } else {
    __builtin_memcpy(factors_.c_, c_, sizeof c_);
    multiply_(factors_, site_);
    __builtin_memcpy((void*)d_, factors_.c_, sizeof d_);
  }
}

}  // namespace jitcu_ptx
