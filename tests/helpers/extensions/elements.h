// Kernels that read and write elements, and the small utilities that they use.
#pragma once

#include <ATen/Parallel.h>
#include <c10/util/irange.h>

#include <atomic>

#include "cases.h"

inline Tensor transpose_by_accessor(const Tensor& x) {
  Tensor out = torch::empty({x.size(1), x.size(0)}, x.options());
  auto from = x.accessor<float, 2>();
  at::TensorAccessor<float, 2> to = out.accessor<float, 2>();
  for (const auto i : c10::irange(from.size(0)))
    for (const auto j : c10::irange(from[i].size(0))) to[j][i] = from[i][j];
  return out;
}

inline void add_packed(torch::PackedTensorAccessor32<float, 2> to, const torch::PackedTensorAccessor64<float, 2> from) {
  for (int i = 0; i < to.size(0); ++i)
    for (int j = 0; j < to.size(1); ++j)
      to.data()[i * to.stride(0) + j * to.stride(1)] += from.data()[i * from.stride(0)];
}

// The accessors refuse temporaries.
inline void add_packed(const Tensor& to, const Tensor& from) {
  add_packed(to.packed_accessor32<float, 2>(), from.packed_accessor64<float, 2>());
}

inline Tensor square_elements(const Tensor& x) {
  Tensor in = x.contiguous();
  Tensor out = torch::empty_like(in);
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "square", [&] {
    const scalar_t* from = in.const_data_ptr<scalar_t>();
    scalar_t* to = out.data_ptr<scalar_t>();
    at::parallel_for(0, in.numel(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) to[i] = from[i] * from[i];
    });
  });
  return out;
}

inline int64_t sum_in_parallel(int64_t begin, int64_t end, int64_t grain) {
  std::atomic<int64_t> sum{0};
  at::parallel_for(begin, end, grain, [&](int64_t first, int64_t last) {
    for (int64_t i : c10::irange(first, last)) sum += i;
  });
  return sum;
}

inline Tensor operators_in_parallel(const Tensor& x) {
  Tensor out = torch::zeros_like(x);
  at::parallel_for(0, x.size(0), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i].copy_(x[i] * 2);
  });
  return out;
}

template <class Range> auto collect(const Range& range) {
  std::vector<std::decay_t<decltype(*range.begin())>> values;
  for (auto value : range) values.push_back(value);
  return values;
}

// Copies of a List share their elements.
inline Shown share_a_list() {
  c10::List<int64_t> list({1, 2});
  c10::List<int64_t> shared = list;
  shared.push_back(3);
  shared.set(0, 9);
  return std::make_tuple(list.vec(), list.size(), list.empty(), list.get(1));
}

inline void add_elements_cases() {
  RETURNS(transpose_by_accessor(x), transpose_by_accessor(x.t()), transpose_by_accessor(x.slice(1, 1, 4, 2)));
  RUNS(add_packed(x.t(), y.t()));
  RETURNS(square_elements(x), square_elements(x.t().to(at::kHalf)), square_elements(x.to(at::kBFloat16)),
          square_elements(x.to(at::kInt)));
  RETURNS(sum_in_parallel(3, 100000, 16), sum_in_parallel(5, 5, 0), sum_in_parallel(5, 2, 1), sum_in_parallel(0, 9, 0));
  RETURNS(operators_in_parallel(x));
  RETURNS(at::get_num_threads(), at::in_parallel_region());
  RAISES(ValueError, at::parallel_for(0, 64, 1, [](int64_t, int64_t end) { TORCH_CHECK_VALUE(end < 64, "the last"); }));
  RETURNS(collect(c10::irange(3)), collect(c10::irange(2, x.size(1))), collect(c10::irange(-1)),
          collect(c10::irange(4, 2)));
  RETURNS(share_a_list());
  RETURNS(torch::List<Tensor>({x, y}).vec());
  RAISES(RuntimeError, c10::List<int64_t>().get(0));
  RETURNS(c10::optional<Tensor>(x), torch::optional<int>(c10::nullopt),
          at::optional<double>(torch::nullopt).value_or(2));
}
