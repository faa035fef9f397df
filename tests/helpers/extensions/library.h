// Operators registered with torch's dispatcher, in the namespace that the build defines as OPS.
#pragma once

#include <ATen/core/op_registration/op_registration.h>
#include <torch/library.h>

#include "autograd.h"

// One more level of macros expands OPS before torch's macros turn it into a string.
#define LIBRARY(name, m) TORCH_LIBRARY(name, m)
#define LIBRARY_FRAGMENT(name, m) TORCH_LIBRARY_FRAGMENT(name, m)
#define LIBRARY_IMPL(name, key, m) TORCH_LIBRARY_IMPL(name, key, m)

inline Tensor shift(const Tensor& x, double amount, const std::optional<Tensor>& bias) {
  return bias ? x + amount + *bias : x + amount;
}

inline Tensor shift_meta(const Tensor& x, double, const std::optional<Tensor>&) {
  return torch::empty({7}, x.options());
}

inline void fill_into(Tensor& out, int64_t value) { out.fill_(value); }

inline std::tuple<Tensor, int64_t> with_rank(Tensor x) { return {x * 2, x.dim()}; }

inline std::string many_types(at::IntArrayRef sizes, bool flag, std::string name, const at::Scalar& number,
                              std::optional<int64_t> limit, at::ScalarType dtype, at::Device device) {
  return c10::str(sizes, flag, name, number.toDouble(), limit.value_or(-1), dtype, device);
}

inline std::string defaults(at::IntArrayRef sizes, std::string name, at::ScalarType dtype, at::MemoryFormat format,
                            std::optional<at::ScalarType> other, int64_t count) {
  return c10::str(sizes, name, dtype, format, other.has_value(), count);
}

inline std::vector<Tensor> reverse_list(at::TensorList tensors) { return {tensors.rbegin(), tensors.rend()}; }

inline int64_t count_list(const c10::List<Tensor>& tensors, std::vector<double> weights) {
  return tensors.size() + weights.size();
}

inline Tensor product(const Tensor& x, const Tensor& y) { return ScaledProduct::apply(x, 1.0, y); }

LIBRARY(OPS, m) {
  m.def("shift(Tensor x, float amount=1.5, *, Tensor? bias=None) -> Tensor");
  m.def("fill_into(Tensor(a!) out, int value) -> ()");
  m.def("only_cuda(Tensor x, float amount, Tensor? bias) -> Tensor");
  m.def("product(Tensor x, Tensor y) -> Tensor");
  m.def("composite(Tensor x, float amount, Tensor? bias=None) -> Tensor", &shift);
  m.def(
      "defaults(int[2] sizes=3, str name='a', ScalarType dtype=long, MemoryFormat format=contiguous_format, "
      "ScalarType? other=None, int count=-1) -> str",
      &defaults);
  m.def("with_rank", &with_rank);
  m.def("many_types", many_types);
  m.def("reverse_list", &reverse_list);
  m.def("count_list", &count_list);
  m.def("fail", [](int64_t code) { TORCH_CHECK_VALUE(code == 0, "code ", code); });
}

LIBRARY_IMPL(OPS, CPU, m) {
  m.impl("shift", &shift);
  m.impl("fill_into", TORCH_FN(fill_into));
}

LIBRARY_IMPL(OPS, Meta, m) { m.impl("shift", shift_meta); }

LIBRARY_IMPL(OPS, CUDA, m) { m.impl("only_cuda", &shift); }

LIBRARY_IMPL(OPS, Autograd, m) { m.impl("product", &product); }

LIBRARY_FRAGMENT(OPS, m) {
  m.def("twice.tensor(Tensor x) -> Tensor");
  m.impl("twice.tensor", torch::kCPU, [](const Tensor& x) { return x * 2; });
  m.def("twice.number(int x) -> int", [](int64_t x) { return x * 2; });
}

static auto registered = torch::RegisterOperators().op(C10_STRINGIZE(OPS) "::registered", &with_rank);
