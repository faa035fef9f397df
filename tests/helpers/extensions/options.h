// Dtypes, devices and options as values, and the factories that take them.
#pragma once

#include "cases.h"

inline Shown describe_dtype(torch::ScalarType dtype) {
  return std::make_tuple(dtype, std::string(c10::toString(dtype)), static_cast<int>(dtype), c10::elementSize(dtype),
                         c10::isFloatingType(dtype), c10::isIntegralType(dtype, true), c10::isComplexType(dtype),
                         c10::scalarTypeToTypeMeta(dtype), torch::zeros({2}, dtype));
}

inline Shown write_through_blob() {
  float values[6] = {1, 2, 3, 4, 5, 6};
  Tensor blob = torch::from_blob(values, {2, 3}, torch::kFloat);
  blob.mul_(2);
  values[0] = -1;
  return std::make_tuple(blob.clone(), values[5], blob.data_ptr() == values);
}

inline double blob_values[6] = {1, 2, 3, 4, 5, 6};

inline void add_options_cases() {
  RETURNS(describe_dtype(torch::kFloat), describe_dtype(torch::kDouble), describe_dtype(torch::kHalf));
  RETURNS(describe_dtype(torch::kBFloat16), describe_dtype(torch::kBool), describe_dtype(torch::kByte));
  RETURNS(describe_dtype(torch::kChar), describe_dtype(torch::kShort), describe_dtype(torch::kInt));
  RETURNS(describe_dtype(torch::kLong), describe_dtype(torch::kComplexFloat), describe_dtype(torch::kComplexDouble));
  RETURNS(describe_dtype(torch::kFloat8_e4m3fn), describe_dtype(torch::kFloat8_e5m2));
  RETURNS(describe_dtype(torch::kUInt16), describe_dtype(torch::kUInt32), describe_dtype(torch::kUInt64));
  RETURNS(torch::kFloat16, torch::kFloat32, torch::kFloat64, torch::kF16, torch::kF32, torch::kF64);
  RETURNS(torch::kUInt8, torch::kInt8, torch::kInt16, torch::kInt32, torch::kInt64, torch::kI32, torch::kU8);
  RETURNS(c10::CppTypeToScalarType<at::Half>::value, c10::CppTypeToScalarType<int64_t>::value);
  RETURNS(torch::kCPU, torch::kCUDA, torch::kMeta, at::DeviceType::CUDA, static_cast<int>(torch::kCUDA));
  RETURNS(torch::kCPU == c10::DeviceType::COMPILE_TIME_MAX_DEVICE_TYPES);
  RETURNS(at::MemoryFormat::Contiguous, at::MemoryFormat::Preserve, at::MemoryFormat::ChannelsLast3d, at::kStrided);

  RETURNS(torch::Device(torch::kCUDA), torch::Device(torch::kCUDA, 1), torch::Device(torch::kCPU));
  RETURNS(torch::Device("cuda:3").index(), torch::Device("cuda").has_index(), torch::Device("meta").str());
  RETURNS(torch::Device("cuda") == torch::Device("cuda:0"), torch::Device("cuda:1") == torch::Device(at::kCUDA, 1));
  RAISES(RuntimeError, torch::Device("gpu"));
  RAISES(RuntimeError, torch::Device("cuda:first"));
  RAISES(RuntimeError, torch::Device(""));
  RETURNS(at::device_of(x), at::device_of(Tensor()));
  RUNS(at::DeviceGuard guard(x.device()));
  RUNS(at::OptionalDeviceGuard guard(at::device_of(x)));
  RETURNS(at::globalContext().deterministicAlgorithms(), at::globalContext().allowTF32CuBLAS());

  RETURNS(torch::TensorOptions());
  RETURNS(torch::TensorOptions().dtype(), torch::TensorOptions().device(), torch::TensorOptions().requires_grad());
  RETURNS(torch::TensorOptions().has_dtype(), torch::dtype(torch::kInt).has_dtype(),
          torch::dtype(at::kInt).has_device());
  RETURNS(torch::TensorOptions().dtype(torch::kHalf).device(torch::kCUDA, 1).requires_grad(true));
  RETURNS(torch::TensorOptions(torch::kLong), torch::TensorOptions(torch::kCUDA), torch::TensorOptions(x.dtype()));
  RETURNS(torch::dtype(x.dtype()).device(x.device()), torch::device(torch::kCUDA).dtype(x.scalar_type()));
  RETURNS(torch::dtype<double>(), x.options().dtype<int>(), torch::device({torch::kCUDA, 1}), torch::requires_grad());
  RETURNS(x.options().layout(torch::kStrided).pinned_memory(false).memory_format(at::MemoryFormat::ChannelsLast));

  RETURNS(filled(torch::empty({2, 3})), filled(at::empty({2, 3})));
  RETURNS(filled(torch::empty({2, 3}, x.options())), filled(at::empty(x.sizes(), x.options())));
  RETURNS(filled(torch::empty({}, x.options())), torch::empty({0, 3}, x.options()), filled(torch::empty(5)));
  RETURNS(filled(torch::empty({2, 1, 3}, torch::kHalf)), filled(torch::empty({2}, x.dtype())));
  RETURNS(filled(torch::empty({2, 3, 4, 5}, x.options(), at::MemoryFormat::ChannelsLast)));
  RETURNS(filled(torch::empty({2, 3, 4, 5}, x.options().memory_format(at::MemoryFormat::ChannelsLast))));
  RETURNS(filled(torch::empty({2}, torch::requires_grad())));
  RETURNS(filled(at::empty_strided({2, 3}, {1, 2}, x.options())));
  RETURNS(torch::empty({2, 3}, torch::kMeta), torch::zeros({2}, torch::device(torch::kMeta).dtype(torch::kInt)));
  RAISES(RuntimeError, torch::empty({2, -3}));
  RAISES(RuntimeError, torch::empty({int64_t{1} << 40, int64_t{1} << 40}));
  RAISES(RuntimeError, torch::empty({2, 3}, x.options(), at::MemoryFormat::ChannelsLast));
  RAISES(RuntimeError, torch::zeros({2}, torch::dtype(torch::kInt).requires_grad(true)));
  RAISES(RuntimeError, at::empty({2}, torch::requires_grad()));
  RETURNS(filled(torch::empty_like(x)), filled(at::empty_like(x)));
  RETURNS(filled(torch::empty_like(x, torch::kInt)), filled(torch::empty_like(x, x.options().dtype(torch::kHalf))));
  RETURNS(filled(torch::empty_like(x, {}, at::MemoryFormat::Contiguous)));
  RETURNS(filled(torch::empty_like(x, at::MemoryFormat::Contiguous)));
  RETURNS(filled(torch::empty_like(x, x.options(), x.suggest_memory_format())));
  RETURNS(torch::zeros({2, 3}), torch::zeros({2, 3}, x.options()), at::zeros({x.numel()}, torch::kLong));
  RETURNS(torch::zeros(x.sizes().vec(), x.device()), torch::zeros({2}, x.options().requires_grad(true)));
  RETURNS(torch::zeros_like(x), torch::ones_like(x), torch::full_like(x, 1), torch::zeros_like(x, torch::kBool));
  RETURNS(torch::zeros_like(x, torch::requires_grad()));
  RETURNS(torch::ones({2}), at::ones({2, 1}, x.options()), torch::eye(3), torch::eye(2, 3, x.options()));
  RETURNS(torch::full({2}, 7), torch::full({2}, 7.5), torch::full({2}, true), torch::full({2}, 1.5f, x.options()));
  RETURNS(torch::full({2}, -INFINITY, x.options()));
  RAISES(RuntimeError, torch::full({2}, 300, torch::kChar));
  RETURNS(torch::arange(4), torch::arange(1, 4), torch::arange(0, 1, 0.25), torch::arange(3, torch::kInt));
  RETURNS(torch::arange(0, 6, 2, x.options()), torch::linspace(0, 1, 3));
  RETURNS(torch::scalar_tensor(2), torch::scalar_tensor(1, x.options()));
  RETURNS(x.new_zeros({2}), x.new_ones({2}, torch::kInt), x.new_full({2}, 1), filled(x.new_empty({2, 2})));
  RETURNS(torch::randn({2, 3}), torch::rand({2}, torch::kDouble), torch::randint(9, {4}), torch::randperm(5));
  RETURNS(torch::randn_like(x), torch::randint(2, 9, {4}, x.options()));
  RETURNS((torch::manual_seed(7), torch::randn({3})));

  RETURNS(torch::tensor(1), torch::tensor(1.5), torch::tensor(1.5f), torch::tensor(true));
  RETURNS(torch::tensor({1, 2, 3}), torch::tensor({1.5, 2.5}), torch::tensor({0.1f}), torch::tensor({true, false}));
  RETURNS(torch::tensor({{1, 2}, {3, 4}}), torch::tensor({{1.0}, {2.0}}, torch::kHalf));
  RETURNS(torch::tensor({1, 0}, x.options().layout(at::kStrided)), torch::tensor({0.1}, torch::kDouble),
          torch::tensor(3, torch::kInt));
  RETURNS(torch::tensor({x.numel(), x.dim()}, torch::dtype(torch::kInt32).device(x.device())));
  RETURNS(torch::tensor(std::vector<int>{1, 2}), torch::tensor(std::vector<float>{0.5f}), torch::tensor(x.sizes()));
  RETURNS(torch::tensor(std::vector<double>{}), torch::tensor({1.0, 2.0}, torch::requires_grad()));
  RETURNS(torch::tensor(std::vector<uint8_t>{1}), torch::tensor(int16_t{1}), torch::tensor(at::Half(1)),
          torch::tensor({-1.5}, at::kInt));
  RAISES(RuntimeError, torch::tensor({1, 2}, torch::requires_grad()));
  RAISES(RuntimeError, torch::tensor({1, 2.5}));

  RETURNS(write_through_blob(), torch::from_blob(blob_values, {2}));
  RETURNS(torch::from_blob(blob_values, {3, 2}, torch::kDouble), at::from_blob(blob_values, {0}, at::kDouble));
  RETURNS(torch::from_blob(blob_values, {3, 2}, {1, 3}, torch::dtype(torch::kDouble).requires_grad(true)));
}
