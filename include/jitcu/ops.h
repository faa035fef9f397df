// The header for new code: Tensor, View, HostTensor, TensorList, Stream and JITCU_CHECK.
// Every build pays for what this includes, so it stays clear of the C++ standard library.
#ifndef JITCU_OPS_H
#define JITCU_OPS_H

#ifndef __CUDACC_RTC__
#pragma GCC system_header  // the user's warning flags are not meant for this code
#endif

#include <jitcu/detail/types.h>

#ifndef JITCU_STREAM_TYPE  // the backend sets it
#define JITCU_STREAM_TYPE void*
#endif

#define JITCU_TEXT_(token_) #token_
#define JITCU_EXPANDED_TEXT_(token_) JITCU_TEXT_(token_)

// Throws unless the condition holds; Python sees a KernelError. The other arguments are joined
// into the message: strings, numbers, pointers and dtypes.
#ifndef JITCU_CHECK  // utils.h has a version that also takes whatever a std::ostream does
#define JITCU_CHECK(condition_, ...)                                                  \
  {                                                                                   \
    if (!(condition_))                                                                \
      ::jitcu_detail::throw_(#condition_ " CHECK FAILED at ", __func__,               \
                             ", " __FILE__ ":" JITCU_EXPANDED_TEXT_(__LINE__),        \
                             sizeof("" #__VA_ARGS__) > 1 ? ", " : "", ##__VA_ARGS__); \
  }
#endif

// Declared out here, so that "struct X*" names the global X and not a new jc::X.
using jitcu_stream_ = JITCU_STREAM_TYPE;

#include <jitcu/detail/hide_macros.h>

namespace jc {

using Stream = ::jitcu_stream_;

// A Tensor that is in CPU memory whatever the backend.
struct alignas(8) HostTensor : Tensor {};

// A Python list or tuple of arrays.
struct alignas(8) TensorList {
  Tensor* items;
  int64_t count;

  int64_t size() const { return count; }
  Tensor* begin() const { return items; }
  Tensor* end() const { return items + count; }
  Tensor& operator[](int64_t index_) const {
    if (index_ < 0 || index_ >= count)
      jitcu_detail::throw_("index ", index_, " is out of range for a list of ", count, " tensors");
    return items[index_];
  }
};

// An array of known dtype and rank. It holds its shape and strides, so a kernel can take it by value.
template <class Element_, int Rank_> struct alignas(8) View {
  static_assert(Rank_ >= 0, "the rank of a View cannot be negative");

  Element_* data;
  int64_t shape[Rank_ ? Rank_ : 1];
  int64_t strides[Rank_ ? Rank_ : 1];  // in elements

  template <class... Index_> JITCU_HOST_DEVICE Element_& operator()(Index_... index_) const {
    static_assert(sizeof...(Index_) == Rank_, "a View takes one index per dimension");
    int64_t offset_ = 0;
    [[maybe_unused]] int dim_ = 0;
    ((offset_ += int64_t(index_) * strides[dim_++]), ...);
    return data[offset_];
  }

  // A negative dimension counts from the end.
  JITCU_HOST_DEVICE int64_t size(int dim_) const { return shape[dim_ < 0 ? dim_ + Rank_ : dim_]; }
  JITCU_HOST_DEVICE int64_t stride(int dim_) const { return strides[dim_ < 0 ? dim_ + Rank_ : dim_]; }

  JITCU_HOST_DEVICE int64_t numel() const {
    int64_t count_ = 1;
    for (int dim_ = 0; dim_ < Rank_; ++dim_) count_ *= shape[dim_];
    return count_;
  }

  JITCU_HOST_DEVICE bool is_contiguous() const {
    int64_t step_ = 1;
    bool dense_ = true;
    for (int dim_ = Rank_; dim_-- > 0; step_ *= shape[dim_])
      dense_ = dense_ && (shape[dim_] == 1 || strides[dim_] == step_);
    return dense_ || step_ == 0;
  }

  // A writable view goes wherever a read-only one is wanted.
  template <class Other_, class = decltype(static_cast<Other_* const*>((Element_**)nullptr))>
  JITCU_HOST_DEVICE operator View<Other_, Rank_>() const {
    View<Other_, Rank_> view_{data, {}, {}};
    for (int dim_ = 0; dim_ < Rank_; ++dim_) {
      view_.shape[dim_] = shape[dim_];
      view_.strides[dim_] = strides[dim_];
    }
    return view_;
  }
};

}  // namespace jc

namespace jitcu_detail {

template <> struct Kind_<jc::HostTensor> : Facts_<JITCU_HOST_TENSOR> {};
template <> struct Kind_<jc::TensorList> : Facts_<JITCU_TENSOR_LIST> {};
template <class Type_, int Rank_>
struct Param_<jc::View<Type_, Rank_>> : Passed_<Type_, jc::View<Type_, Rank_>, JITCU_BY_VIEW, Rank_> {};
template <class Type_, int Rank_> struct Param_<jc::View<Type_, Rank_>&> : Param_<jc::View<Type_, Rank_>> {};
template <class Type_, int Rank_> struct Param_<const jc::View<Type_, Rank_>&> : Param_<jc::View<Type_, Rank_>> {};

// To a host function a pointer to a View is an optional array. To a kernel it is a table of them.
template <class Type_, int Rank_>
struct Host_param_<jc::View<Type_, Rank_>*> : Passed_<Type_, void*, JITCU_BY_VIEW_POINTER, Rank_> {};
template <class Type_, int Rank_>
struct Host_param_<const jc::View<Type_, Rank_>*> : Passed_<Type_, void*, JITCU_BY_CONST_VIEW_POINTER, Rank_> {};

}  // namespace jitcu_detail

#include <jitcu/detail/restore_macros.h>

#endif
