// TensorAccessor, which borrows its sizes, and the packed accessors, which hold theirs for a kernel.
#pragma once
#include <jitcu/lean/parts/arrays.h>

namespace at {

template <class T> struct DefaultPtrTraits {
  using PtrType = T*;
};

#ifdef __CUDACC__
template <class T> struct RestrictPtrTraits {
  using PtrType = T* __restrict__;
};
#endif

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
class TensorAccessor {
 public:
  using PtrType = typename Traits<T>::PtrType;

  C10_HOST_DEVICE TensorAccessor(PtrType data, const Index* sizes, const Index* strides)
      : data_(data), sizes_(sizes), strides_(strides) {}
  IntArrayRef sizes() const { return {sizes_, N}; }
  IntArrayRef strides() const { return {strides_, N}; }
  C10_HOST_DEVICE Index size(Index dim) const { return sizes_[dim]; }
  C10_HOST_DEVICE Index stride(Index dim) const { return strides_[dim]; }
  C10_HOST_DEVICE T* data() const { return data_; }

  using Item = std::conditional_t<N == 1, T&, TensorAccessor<T, N - 1, Traits, Index>>;
  using ConstItem = std::conditional_t<N == 1, const T&, const Item>;
  C10_HOST_DEVICE Item operator[](Index i) { return item(i); }
  C10_HOST_DEVICE ConstItem operator[](Index i) const { return item(i); }

 private:
  C10_HOST_DEVICE Item item(Index i) const {
    if constexpr (N == 1) return data_[strides_[0] * i];
    else return {data_ + strides_[0] * i, sizes_ + 1, strides_ + 1};
  }

  PtrType data_;
  const Index *sizes_, *strides_;
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
class GenericPackedTensorAccessor {
  using Unpacked = TensorAccessor<T, N, Traits, Index>;

 public:
  using PtrType = typename Traits<T>::PtrType;

  template <class Given>
  GenericPackedTensorAccessor(PtrType data, const Given* sizes, const Given* strides) : data_(data) {
    for (size_t dim = 0; dim < N; ++dim) sizes_[dim] = sizes[dim], strides_[dim] = strides[dim];
  }
  C10_HOST_DEVICE Index size(Index dim) const { return sizes_[dim]; }
  C10_HOST_DEVICE Index stride(Index dim) const { return strides_[dim]; }
  C10_HOST_DEVICE T* data() const { return data_; }
  C10_HOST_DEVICE typename Unpacked::Item operator[](Index i) { return Unpacked(data_, sizes_, strides_)[i]; }
  C10_HOST_DEVICE typename Unpacked::ConstItem operator[](Index i) const {
    return Unpacked(data_, sizes_, strides_)[i];
  }

 private:
  PtrType data_;
  Index sizes_[N], strides_[N];
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;

}  // namespace at
