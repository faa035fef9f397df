// Checks and debug printing, as the original jitcu offers them.
// CUDA, CUTLASS and CuTe are needed only by the helpers that name them.
#ifndef JITCU_UTILS_H
#define JITCU_UTILS_H

#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <string>

#ifdef __CUDACC__
#define JITCU_UTILS_FUNCTION_ __host__ __device__ inline
#else
#define JITCU_UTILS_FUNCTION_ inline
#endif

namespace jitcu_detail {

template <class... Parts_> std::string join_(const Parts_&... parts_) {
  std::ostringstream text_;
  (void)(text_ << ... << parts_);
  return text_.str();
}

// CuTe's half types convert to float only; plain numbers keep their precision.
template <class Value_> JITCU_UTILS_FUNCTION_ void print_cell_(const Value_& value_) {
  if constexpr (__is_class(Value_)) printf("%8.4f ", double(float(value_)));
  else printf("%8.4f ", double(value_));
}

template <class Cell_>
JITCU_UTILS_FUNCTION_ void print_grid_(const char* kind_, int rows_, int cols_, const Cell_& cell_) {
  printf("Dumping %d x %d %s matrix\n", rows_, cols_, kind_);
  for (int row_ = 0; row_ < rows_; ++row_) {
    for (int col_ = 0; col_ < cols_; ++col_) print_cell_(cell_(row_, col_));
    printf("\n");
  }
  printf("\n");
}

}  // namespace jitcu_detail

namespace jc::utils {

template <class Element_> JITCU_UTILS_FUNCTION_ void dump_rowmajor_matrix(const Element_* data_, int rows_, int cols_) {
  jitcu_detail::print_grid_("rowmajor", rows_, cols_, [=](int row_, int col_) { return data_[row_ * cols_ + col_]; });
}

}  // namespace jc::utils

#define JITCU_CHECK_MSG(condition_, ...) ::jitcu_detail::join_(#condition_ " CHECK FAILED ", ##__VA_ARGS__)

// The checks are blocks, not do-while loops: callers may leave out the closing semicolon.
#undef JITCU_CHECK
#define JITCU_CHECK(condition_, ...)                                                                                 \
  {                                                                                                                  \
    if (!(condition_))                                                                                               \
      throw ::std::runtime_error(::jitcu_detail::join_(#condition_ " CHECK FAILED at ", __func__, ", " __FILE__ ":", \
                                                       __LINE__,                                                     \
                                                       sizeof("" #__VA_ARGS__) > 1 ? ", " : "", ##__VA_ARGS__));     \
  }

#define CUDA_CHECK(...)                                                                           \
  {                                                                                               \
    const cudaError_t jitcu_status = (__VA_ARGS__);                                               \
    JITCU_CHECK(jitcu_status == cudaSuccess, #__VA_ARGS__ ": ", cudaGetErrorString(jitcu_status)) \
  }

#define CUDA_CHECK_KERNEL_LAUNCH() CUDA_CHECK(cudaGetLastError())

#define CUTLASS_CHECK(...)                                                      \
  {                                                                             \
    const ::cutlass::Status jitcu_status = (__VA_ARGS__);                       \
    JITCU_CHECK(jitcu_status == ::cutlass::Status::kSuccess, #__VA_ARGS__ ": ", \
                ::cutlass::cutlassGetStatusString(jitcu_status))                \
  }

#define CUTE_PRINT(...) (::cute::print(#__VA_ARGS__ ": "), ::cute::print(__VA_ARGS__), ::cute::print("\n"))

#endif

// Outside the guard above: these appear once this header is included after CuTe's.
#if defined(CUTE_HOST_DEVICE) && !defined(JITCU_UTILS_CUTE_H)
#define JITCU_UTILS_CUTE_H

#include <cute/tensor.hpp>

namespace jc::utils {

template <class Tensor_> JITCU_UTILS_FUNCTION_ void dump_cute_matrix(const Tensor_& tensor_) {
  static_assert(Tensor_::rank == 2, "dump_cute_matrix takes a tensor of rank 2");
  jitcu_detail::print_grid_("cute", int(cute::size<0>(tensor_)), int(cute::size<1>(tensor_)), tensor_);
}

template <class Tensor_> JITCU_UTILS_FUNCTION_ void dump_cute_vector(const Tensor_& tensor_) {
  static_assert(Tensor_::rank == 1, "dump_cute_vector takes a tensor of rank 1");
  const int count_ = int(cute::size(tensor_));
  printf("Dumping %d size cute vector\n", count_);
  for (int index_ = 0; index_ < count_; ++index_) jitcu_detail::print_cell_(tensor_(index_));
  printf("\n");
}

#ifdef __CUDACC__
// Each thread writes its part of the accumulator into a Rows_ x Cols_ tile. It does not synchronize.
template <bool ColumnMajor_, int Rows_, int Cols_, class Mma_, class Fragment_>
__device__ inline void store_Cregs_into_smem(const Mma_& mma_, const Fragment_& fragment_,
                                             typename Fragment_::value_type* shared_) {
  using Tile_ = cute::Layout<cute::Shape<cute::Int<Rows_>, cute::Int<Cols_>>,
                             cute::Stride<cute::Int<ColumnMajor_ ? 1 : Cols_>, cute::Int<ColumnMajor_ ? Rows_ : 1>>>;
  auto tile_ = cute::make_tensor(cute::make_smem_ptr(shared_), Tile_{});
  auto mine_ = mma_.get_slice(threadIdx.x).partition_C(tile_);
  CUTE_UNROLL
  for (int index_ = 0; index_ < cute::size(fragment_); ++index_) mine_(index_) = fragment_(index_);
}
#endif

}  // namespace jc::utils

#endif
