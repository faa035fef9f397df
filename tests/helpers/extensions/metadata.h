// What a tensor says about itself. No case reads its elements, so any kind of tensor will do.
#pragma once

#include <ATen/TensorUtils.h>

#include "cases.h"

inline std::vector<int64_t> sizes_by_iteration(const Tensor& x) {
  std::vector<int64_t> sizes;
  for (int64_t size : x.sizes()) sizes.push_back(size);
  sizes.insert(sizes.end(), x.sizes().rbegin(), x.sizes().rend());
  return sizes;
}

// A change of shape through one handle shows through every other.
inline Shown resize_through_a_copy(const Tensor& x) {
  Tensor original = x.detach().clone();
  Tensor copy = original;
  copy.resize_({5, 7}).zero_();
  return std::make_tuple(original.sizes().vec(), original.numel(), original.data_ptr() == copy.data_ptr());
}

inline Shown move_and_reset(const Tensor& x) {
  Tensor first = x;
  Tensor second = std::move(first);
  Tensor third = second;
  second.reset();
  return std::make_tuple(first.defined(), second.defined(), third);
}

// A tensor without elements may have any address.
inline bool is_start_of(const Tensor& x, const void* address) { return !x.numel() || address == x.data_ptr(); }

inline int64_t bytes_between(const void* first, const void* second) {
  return static_cast<const char*>(second) - static_cast<const char*>(first);
}

inline void add_metadata_cases() {
  RETURNS(x.dim(), x.ndimension(), x.numel(), x.defined());
  RETURNS(x.size(0), x.size(1), x.size(-1), x.size(-2));
  RETURNS(x.stride(0), x.stride(1), x.stride(-1), x.stride(-2));
  RAISES(IndexError, x.size(2));
  RAISES(IndexError, x.size(-3));
  RAISES(IndexError, x.stride(7));
  RETURNS(x.sizes(), x.strides(), x.sizes().vec(), x.strides().vec());
  RETURNS(x.sizes().size(), x.sizes().empty(), sizes_by_iteration(x));
  RETURNS(x.sizes() == y.sizes(), x.sizes() != y.strides(), x.sizes().equals({3, 4}));
  RETURNS(x.sizes() == torch::IntArrayRef({3, 4}), x.sizes() == std::vector<int64_t>{3, 4});
  RETURNS(x.sizes().front(), x.sizes().back(), x.sizes().at(1));
  RETURNS(x.sizes().slice(1), x.sizes().slice(0, 1));
  RAISES(RuntimeError, x.sizes().at(2));
  RAISES(RuntimeError, x.sizes().slice(1, 4));
  RAISES(RuntimeError, torch::IntArrayRef().back());
  RETURNS(x.element_size(), x.itemsize());
  RETURNS(x.nbytes());
  RETURNS(x.storage_offset());
  RETURNS(x.is_contiguous());
  RETURNS(x.is_contiguous(at::MemoryFormat::Contiguous), x.is_contiguous(at::MemoryFormat::ChannelsLast));
  RETURNS(x.is_contiguous(at::MemoryFormat::ChannelsLast3d));
  RETURNS(x.suggest_memory_format(), x.suggest_memory_format(true));
  RETURNS(x.is_non_overlapping_and_dense());
  RETURNS(x.scalar_type(), x.dtype(), x.layout(), x.device());
  RETURNS(x.options());
  RETURNS(x.is_cuda(), x.is_cpu(), x.is_meta(), x.is_sparse(), x.get_device());
  RETURNS(x.device().type(), x.device().index(), x.device().has_index(), x.device().is_cuda(), x.device().is_cpu());
  RETURNS(x.is_floating_point(), x.is_complex(), x.is_signed());
  RETURNS(x.requires_grad(), x.is_leaf(), x.is_inference(), x.grad());
  RETURNS(x.clone().type().is_cuda(), x.clone().type().scalarType(), x.clone().toString());
  RETURNS(x.clone().type() == y.clone().type(), x.clone().type().toString());
  RETURNS(torch::zeros({2}, x.clone().type()), at::numel(x), at::size(x, 0), at::is_floating_point(x));
  RETURNS(x.is_same(x), x.is_same(y), x.is_same(x.contiguous()), x.is_same_size(y));
  RETURNS(x.dtype() == torch::kFloat32, torch::kHalf == x.dtype(), x.dtype() != torch::kLong, x.dtype() == y.dtype());
  RETURNS(x.scalar_type() == at::ScalarType::Float, x.scalar_type() == y.dtype(), x.options().dtype() == at::kInt);
  RETURNS(x.dtype().itemsize(), x.dtype().name(), x.dtype().toScalarType());
  RETURNS(x.device() == y.device(), x.device() == torch::kCPU, x.device() != torch::kCUDA);
  RETURNS(x.device().type() == torch::kCPU, x.layout() == torch::kStrided);
  RETURNS(resize_through_a_copy(x));
  RETURNS(move_and_reset(x));
  RETURNS(x, x, y);

  RETURNS(x.data_ptr() == nullptr, x.data_ptr() == x.const_data_ptr(), x.data_ptr() == x.mutable_data_ptr());
  RETURNS(is_start_of(x, x.data_ptr<float>()));
  RETURNS(x.const_data_ptr<float>() == x.mutable_data_ptr<float>(), is_start_of(x, x.data<float>()));
  RETURNS(is_start_of(x, x.const_data_ptr<const float>()));
  RETURNS(bytes_between(x.data_ptr(), x.select(0, 1).data_ptr()));
  RAISES(RuntimeError, x.data_ptr<double>());
  RAISES(RuntimeError, x.data_ptr<at::Half>());
  RAISES(RuntimeError, x.data_ptr<at::BFloat16>());
  RAISES(RuntimeError, x.data_ptr<int>());
  RAISES(RuntimeError, x.data_ptr<int64_t>());
  RAISES(RuntimeError, x.data_ptr<int16_t>());
  RAISES(RuntimeError, x.data_ptr<int8_t>());
  RAISES(RuntimeError, x.data_ptr<uint8_t>());
  RAISES(RuntimeError, x.data_ptr<uint32_t>());
  RAISES(RuntimeError, x.data_ptr<bool>());
  RAISES(RuntimeError, x.data_ptr<c10::complex<float>>());
  RAISES(RuntimeError, x.const_data_ptr<double>());
  RAISES(RuntimeError, x.data<int>());
  RAISES(RuntimeError, x.to(at::kMeta).select(0, 1).data_ptr<float>());
  RETURNS(x.accessor<float, 2>().size(1), x.accessor<float, 2>().stride(0), x.accessor<float, 2>().sizes());
  RAISES(RuntimeError, x.accessor<float, 3>());
  RAISES(RuntimeError, x.accessor<double, 2>());
  RAISES(RuntimeError, x.packed_accessor32<float, 1>());
  RAISES(RuntimeError, x.packed_accessor64<int, 2>());
  RAISES(RuntimeError, (x = torch::zeros({1}).expand({1 << 16, 1 << 16}), x.packed_accessor32<float, 2>()));

  RETURNS(Tensor(), Tensor().defined(), Tensor().numel(), Tensor().dim(), Tensor().sizes());
  RETURNS(Tensor().is_cuda(), Tensor().requires_grad(), Tensor().scalar_type(), Tensor().is_contiguous());
  RAISES(IndexError, Tensor().size(1));
  RAISES(RuntimeError, Tensor().data_ptr());
  RAISES(RuntimeError, Tensor().data_ptr<float>());
  RAISES(RuntimeError, Tensor().device());
  RAISES(RuntimeError, Tensor().options());
  RAISES(RuntimeError, Tensor().strides());

  RUNS(at::checkAllSameType("op", {at::TensorArg(x, "x", 1), at::TensorArg(y, "y", 2)}));
  RUNS(at::checkContiguous("op", at::TensorArg(x, "x", 1)));
  RUNS(at::checkDim("op", at::TensorArg(x, "x", 1), 2));
  RAISES(RuntimeError, [&] {
    at::CheckedFrom from = "op";
    Tensor other = y.to(torch::kInt);
    at::checkAllSameType(from, {{x, "x", 1}, {other, "other", 2}});
  }());
  RAISES(RuntimeError, at::checkAllSameGPU("op", {at::TensorArg(x, "x", 1), at::TensorArg(y, "y", 2)}));
}
