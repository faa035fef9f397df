// nvcuda::wmma on the CPU. A fragment has the elements that it has on an A100 or an H100, in the same places.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace nvcuda::wmma {

struct row_major;
struct col_major;
struct matrix_a;
struct matrix_b;
struct accumulator;
enum layout_t { mem_row_major, mem_col_major };

namespace precision {
struct tf32;
}
namespace experimental {
namespace precision {
struct u4;
struct s4;
struct b1;
}  // namespace precision
enum bmmaBitOp { bmmaBitOpXOR = 1, bmmaBitOpAND };
enum bmmaAccumulateOp { bmmaAccumulateOpPOPC = 1 };
}  // namespace experimental

}  // namespace nvcuda::wmma

#include <emulator/fragments.h>

namespace nvcuda::wmma {

template <class Use_, int m_, int n_, int k_, class Type_, class Layout_ = void> class alignas(8) fragment {
  using Part_ = jitcu_ptx::Part_<Use_, m_, n_, k_, Type_>;
  static_assert(Part_::exists_, "wmma has no fragment of this use, shape and type");
  static_assert(Part_::is_sum_ ? __is_same(Layout_, void)
                               : __is_same(Layout_, row_major) || __is_same(Layout_, col_major),
                "matrix_a and matrix_b are row_major or col_major, and an accumulator has no layout");
  static_assert(Part_::bits_ >= 8 || __is_same(Layout_, row_major) == __is_same(Use_, matrix_a),
                "with elements smaller than a byte, matrix_a is row_major and matrix_b is col_major");

 public:
  using element_type = Type_;
  using storage_element_type = typename Part_::Storage_;
  // Since Volta, a fragment of halves has had 16. It repeats those that it needs.
  enum { num_elements = __is_same(Type_, __half) && !Part_::is_sum_ ? 16 : Part_::count_ };
  enum { num_storage_elements = Part_::bits_ < 8 ? 1 : int(num_elements) };
  storage_element_type x[num_storage_elements];
};

template <class Use_, int m_, int n_, int k_, class Type_, class Layout_>
inline void fill_fragment(fragment<Use_, m_, n_, k_, Type_, Layout_>& fragment_,
                          typename jitcu_ptx::Traits_<Type_>::Storage_ value_) {
  constexpr int bits_ = jitcu_ptx::Part_<Use_, m_, n_, k_, Type_>::bits_;
  if constexpr (bits_ < 8) value_ = (value_ & ((1 << bits_) - 1)) * (~0u / ((1 << bits_) - 1));
  for (auto& element_ : fragment_.x) element_ = value_;
}

template <class Use_, int m_, int n_, int k_, class Type_, class Layout_>
inline void load_matrix_sync(fragment<Use_, m_, n_, k_, Type_, Layout_>& fragment_,
                             const typename jitcu_ptx::Traits_<Type_>::Memory_* from_, unsigned stride_, JITCU_HERE_) {
  using Part_ = jitcu_ptx::Part_<Use_, m_, n_, k_, Type_>;
  static_assert(!Part_::is_sum_, "to load an accumulator, give mem_row_major or mem_col_major");
  Part_::load_(fragment_.x, from_, stride_, __is_same(Layout_, row_major), site_);
  for (int i_ = Part_::count_; i_ < fragment_.num_storage_elements; ++i_)
    fragment_.x[i_] = fragment_.x[i_ - Part_::count_];
}

template <int m_, int n_, int k_, class Type_>
inline void load_matrix_sync(fragment<accumulator, m_, n_, k_, Type_>& fragment_,
                             const typename jitcu_ptx::Traits_<Type_>::Memory_* from_, unsigned stride_,
                             layout_t layout_, JITCU_HERE_) {
  jitcu_ptx::Part_<accumulator, m_, n_, k_, Type_>::load_(fragment_.x, from_, stride_, layout_ == mem_row_major, site_);
}

template <int m_, int n_, int k_, class Type_>
inline void store_matrix_sync(typename jitcu_ptx::Traits_<Type_>::Memory_* to_,
                              const fragment<accumulator, m_, n_, k_, Type_>& fragment_, unsigned stride_,
                              layout_t layout_, JITCU_HERE_) {
  jitcu_ptx::Part_<accumulator, m_, n_, k_, Type_>::store_(to_, fragment_.x, stride_, layout_ == mem_row_major, site_);
}

template <int m_, int n_, int k_, class D_, class Type_, class LayoutOfA_, class LayoutOfB_, class C_>
inline void mma_sync(fragment<accumulator, m_, n_, k_, D_>& d_,
                     const fragment<matrix_a, m_, n_, k_, Type_, LayoutOfA_>& a_,
                     const fragment<matrix_b, m_, n_, k_, Type_, LayoutOfB_>& b_,
                     const fragment<accumulator, m_, n_, k_, C_>& c_, bool saturates_ = false, JITCU_HERE_) {
  using jitcu_ptx::Rule_;
  static_assert(!__is_same(Type_, experimental::precision::b1), "single bits are for bmma_sync");
  if (saturates_ && !__is_same(D_, int)) jitcu_detail::fail_(site_, "only mma_sync of integers can saturate.");
  jitcu_ptx::multiply_fragments_<m_, n_, k_, Type_>(d_.x, a_.x, b_.x, c_.x,
                                                    saturates_ ? Rule_::saturate_ : Rule_::plain_, site_);
}

template <class = void>
inline void bmma_sync(fragment<accumulator, 8, 8, 128, int>& d_,
                      const fragment<matrix_a, 8, 8, 128, experimental::precision::b1, row_major>& a_,
                      const fragment<matrix_b, 8, 8, 128, experimental::precision::b1, col_major>& b_,
                      const fragment<accumulator, 8, 8, 128, int>& c_,
                      experimental::bmmaBitOp operation_ = experimental::bmmaBitOpXOR,
                      experimental::bmmaAccumulateOp = experimental::bmmaAccumulateOpPOPC, JITCU_HERE_) {
  using jitcu_ptx::Rule_;
  const Rule_ rule_ = operation_ == experimental::bmmaBitOpXOR ? Rule_::differ_ : Rule_::plain_;
  jitcu_ptx::multiply_fragments_<8, 8, 128, experimental::precision::b1>(d_.x, a_.x, b_.x, c_.x, rule_, site_);
}

inline float __float_to_tf32(float value_) {
  return jitcu_ptx::cast_<float>(jitcu_ptx::round_<jitcu_ptx::tf32_, jitcu_ptx::rna_>(value_));
}

}  // namespace nvcuda::wmma
