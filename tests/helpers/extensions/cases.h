// A table of C++ expressions over two tensors, x and y. The tests find the cases by reading the
// sources, so each starts on a line of its own, indented by two spaces:
//
//   RETURNS(x.dim(), x.sum());      evaluates left to right, and reports each value
//   RUNS(x[0] = 1);                 a statement, whose effect shows in x and y
//   RAISES(IndexError, x.size(9));  a statement that raises this Python exception
//
// A table, unlike a binding for each case, adds little to the time of a build against torch.
#pragma once

#include <torch/extension.h>

#include <cstdio>
#include <map>
#include <sstream>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

using torch::Tensor;

template <class T> std::string type_name() {
#define NAME_IF_SAME(...) \
  if (std::is_same_v<T, __VA_ARGS__>) return #__VA_ARGS__
  NAME_IF_SAME(bool);
  NAME_IF_SAME(char);
  NAME_IF_SAME(int8_t);
  NAME_IF_SAME(uint8_t);
  NAME_IF_SAME(int16_t);
  NAME_IF_SAME(uint16_t);
  NAME_IF_SAME(int32_t);
  NAME_IF_SAME(uint32_t);
  NAME_IF_SAME(int64_t);
  NAME_IF_SAME(uint64_t);
  NAME_IF_SAME(float);
  NAME_IF_SAME(double);
  NAME_IF_SAME(at::Half);
  NAME_IF_SAME(at::BFloat16);
  NAME_IF_SAME(c10::complex<float>);
  NAME_IF_SAME(c10::complex<double>);
#undef NAME_IF_SAME
  return "another type";
}

// One value of a case: tensors go to Python as they are, and anything else as text.
struct Shown {
  std::string text;
  std::vector<Tensor> tensors;

  template <class T> Shown(const T& value) { add(value); }

 private:
  void add(const Tensor& tensor) {
    text += "tensor ";
    tensors.push_back(tensor);
  }
  template <class T> void add(const std::vector<T>& values) {
    text += "[ ";
    for (const T& value : values) add(value);
    text += "] ";
  }
  template <class... T> void add(const std::tuple<T...>& values) {
    std::apply([this](const auto&... value) { (this->add(value), ...); }, values);
  }
  template <class T> void add(const std::optional<T>& value) {
    if (value) add(*value);
    else text += "nothing ";
  }
  template <class T> void add(const c10::complex<T>& value) {
    text += "complex ";
    add(value.real());
    add(value.imag());
  }
  template <class T> void add(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      text += type_name<T>() + " " + std::to_string(value) + " ";
    } else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, at::Half> ||
                         std::is_same_v<T, at::BFloat16>) {
      char digits[32];
      std::snprintf(digits, sizeof digits, " %.17g ", static_cast<double>(value));
      text += type_name<T>() + digits;
    } else {
      std::ostringstream stream;
      stream << value << " ";
      text += stream.str();
    }
  }
};

using Case = std::vector<Shown> (*)(Tensor& x, Tensor& y);
inline std::map<std::string, Case> cases;

inline void add_case(const char* text, Case function) {
  std::string key;
  for (; *text; ++text)
    if (*text != ' ') key += *text;
  cases[key] = function;
}

#define CASE_OF(text, ...) add_case(text, [](Tensor& x, Tensor& y) -> std::vector<Shown> { __VA_ARGS__; })
#define RETURNS(...) CASE_OF(#__VA_ARGS__, return std::initializer_list<Shown>{__VA_ARGS__})
#define RUNS(...) CASE_OF(#__VA_ARGS__, __VA_ARGS__; return {})
#define RAISES(exception, ...) CASE_OF(#__VA_ARGS__, __VA_ARGS__; return {})

inline std::tuple<std::vector<std::string>, std::vector<Tensor>> run_case(const std::string& key, Tensor x, Tensor y) {
  std::vector<std::string> texts;
  std::vector<Tensor> tensors;
  for (const Shown& shown : cases.at(key)(x, y)) {
    texts.push_back(shown.text);
    tensors.insert(tensors.end(), shown.tensors.begin(), shown.tensors.end());
  }
  return {texts, tensors};
}

inline void bind_cases(py::module& m) {
  m.def("run_case", torch::wrap_pybind_function(run_case));
  m.def("run_case_unwrapped", &run_case);
  m.def("count_cases", [] { return cases.size(); });
}

// Gives values to a tensor that has none yet, so that two builds can be compared.
inline Tensor filled(Tensor tensor) {
  tensor.detach().fill_(1);
  return tensor;
}
