// What m.def makes of arguments, results and exceptions. The tests call these from Python.
#pragma once

#include <stdexcept>
#include <utility>

#include "cases.h"

template <class T> T echo(T value) { return value; }

inline Tensor scale(const Tensor& x, double factor, std::optional<Tensor> bias, bool negate) {
  Tensor out = x * (negate ? -factor : factor);
  return bias ? out + *bias : out;
}

inline int halve(int value) { return value / 2; }
inline double halve(double value) { return value / 2; }

inline void throw_named(const std::string& name) {
  if (name == "invalid_argument") throw std::invalid_argument(name);
  if (name == "out_of_range") throw std::out_of_range(name);
  TORCH_CHECK_INDEX(name != "index", name);
  TORCH_CHECK(false, name);
}

inline void warn(int64_t number) { TORCH_WARN("careful with ", number); }

inline void warn_once() {
  for (int i = 0; i < 3; ++i) TORCH_WARN_ONCE("only once");
}

inline Tensor remembered;

inline Tensor remember(const std::optional<Tensor>& x) { return std::exchange(remembered, x.value_or(Tensor())); }

inline void add_bindings(py::module& m) {
  using namespace pybind11::literals;
  m.doc() = "Cases for both kinds of headers.";
  m.attr("BLOCK") = 128;
  m.attr("VERSION") = "1.2";
  m.attr("EPSILON") = 0.5;

  m.def("echo_bool", &echo<bool>);
  m.def("echo_int", &echo<int>);
  m.def("echo_uint8", &echo<uint8_t>);
  m.def("echo_int64", &echo<int64_t>);
  m.def("echo_size", &echo<size_t>);
  m.def("echo_float", &echo<float>);
  m.def("echo_double", echo<double>);
  m.def("echo_string", &echo<std::string>);
  m.def("echo_tensor", &echo<Tensor>);
  m.def("item_of", [](const Tensor& x) { return x.item(); });
  m.def("echo_dtype", &echo<at::ScalarType>);
  m.def("echo_device", &echo<at::Device>);
  m.def("echo_format", &echo<at::MemoryFormat>);
  m.def("echo_c_string", &echo<const char*>);
  m.def("echo_flags", &echo<std::vector<bool>>);
  m.def("echo_optional_int", &echo<std::optional<int64_t>>);
  m.def("echo_optional_tensor", &echo<c10::optional<Tensor>>);
  m.def("echo_ints", &echo<std::vector<int64_t>>);
  m.def("echo_floats", &echo<std::vector<float>>);
  m.def("echo_tensors", &echo<std::vector<Tensor>>);
  m.def("echo_nested", &echo<std::vector<std::vector<int>>>);
  m.def("echo_pair", &echo<std::pair<int, std::string>>);
  m.def("echo_tuple", &echo<std::tuple<Tensor, double, std::optional<bool>>>);
  m.def("echo_sizes", [](at::IntArrayRef sizes) { return sizes.vec(); });
  m.def("sizes_of", [](const Tensor& x) { return x.sizes(); });
  m.def("literal", [] { return "text"; });
  m.def("double_in_place", [](Tensor& x) -> Tensor& { return x.mul_(2), x; });
  m.def("remember", &remember);
  m.def("remembered_sizes", [] { return remembered.sizes().vec(); });
  m.def("nothing", []() noexcept {});

  m.def("scale", &scale, "Scales x.", py::arg("x"), py::arg("factor") = 2.0, py::arg("bias") = py::none(),
        py::arg("negate") = false);
  m.def("scale_by_literals", &scale, "x"_a, "factor"_a = 3, "bias"_a = std::nullopt, "negate"_a = true);
  m.def("scale_exactly", &scale, py::arg("x"), py::arg("factor").noconvert(), py::arg("bias") = nullptr,
        py::arg("negate") = false);
  m.def("ints_with_default", &echo<std::vector<int64_t>>, py::arg("values") = std::vector<int64_t>{1, 2});
  m.def("string_with_default", &echo<std::string>, py::arg("mode") = "mean");

  // An exact match wins over an earlier overload that needs a conversion.
  m.def("overloaded", [](float) { return "float"; });
  m.def("overloaded", [](int) { return "int"; });
  m.def("overloaded", [](const Tensor&) { return "tensor"; });
  m.def("overloaded", [](const std::string&) { return "string"; });
  m.def("overloaded", [](int, int) { return "two"; });

  m.def("chosen", py::overload_cast<double>(&halve));

  std::vector<int> table = {10, 20, 30};
  m.def("look_up", [table](int i) { return table.at(i); });
  m.def("count", [calls = 0]() mutable { return ++calls; });

  m.def("scale_without_gil", &scale, py::call_guard<py::gil_scoped_release>());
  m.def("throw_without_gil", &throw_named, py::call_guard<py::gil_scoped_release>());
  m.def("release_gil_inside", [](const Tensor& x) {
    py::gil_scoped_release release;
    return x.t().contiguous() + 1;
  });
  m.def("throw_named", &throw_named);
  m.def("throw_wrapped", torch::wrap_pybind_function(throw_named), "throw_wrapped");
  m.def("scale_wrapped", torch::wrap_pybind_function(scale));
  m.def("warn_wrapped", torch::wrap_pybind_function(warn));
  m.def("warn_once", torch::wrap_pybind_function(warn_once));
}
