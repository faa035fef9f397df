// The functions and operators on tensors that torch writes by hand. The unit defines the rest, in
// JITCU_LEAN_FUNCTIONS, from torch's own declarations.
#pragma once
#include <jitcu/lean/parts/tensor.h>

namespace at {

JITCU_LEAN_FUNCTIONS

inline int64_t numel(const Tensor& tensor) { return tensor.numel(); }
inline int64_t size(const Tensor& tensor, int64_t dim) { return tensor.size(dim); }
inline int64_t stride(const Tensor& tensor, int64_t dim) { return tensor.stride(dim); }
inline bool is_complex(const Tensor& tensor) { return tensor.is_complex(); }
inline bool is_floating_point(const Tensor& tensor) { return tensor.is_floating_point(); }
inline Tensor var(const Tensor& tensor, int dim) { return tensor.var(dim); }
inline Tensor std(const Tensor& tensor, int dim) { return tensor.std(dim); }
template <class Pair = std::tuple<Tensor, Tensor>> Pair var_mean(const Tensor& tensor, int dim) {
  return jitcu_lean::call<Pair>("aten::var_mean.dim(self,dim)", {tensor, IntArrayRef(dim)});
}
template <class Pair = std::tuple<Tensor, Tensor>> Pair std_mean(const Tensor& tensor, int dim) {
  return jitcu_lean::call<Pair>("aten::std_mean.dim(self,dim)", {tensor, IntArrayRef(dim)});
}
inline void manual_seed(uint64_t seed) { jitcu_lean::call<void>("torch.manual_seed", {seed}); }

// `reversed` is the operation for a number on the left, with its operands swapped.
#define JITCU_LEAN_OPERATOR(op, name, reversed)                                   \
  inline Tensor operator op(const Tensor& a, const Tensor& b) {                   \
    return jitcu_lean::call<Tensor>("aten::" name ".Tensor(self,other)", {a, b}); \
  }                                                                               \
  inline Tensor operator op(const Tensor& a, const Scalar& b) {                   \
    return jitcu_lean::call<Tensor>("aten::" name ".Scalar(self,other)", {a, b}); \
  }                                                                               \
  inline Tensor operator op(const Scalar& a, const Tensor& b) { return jitcu_lean::call<Tensor>(reversed, {b, a}); }
JITCU_LEAN_OPERATOR(+, "add", "aten::add.Scalar(self,other)")
JITCU_LEAN_OPERATOR(*, "mul", "aten::mul.Scalar(self,other)")
JITCU_LEAN_OPERATOR(-, "sub", "subtract_from_number")
JITCU_LEAN_OPERATOR(/, "div", "divide_number")
JITCU_LEAN_OPERATOR(%, "remainder", "remainder_of_number")
JITCU_LEAN_OPERATOR(&, "bitwise_and", "aten::bitwise_and.Scalar(self,other)")
JITCU_LEAN_OPERATOR(|, "bitwise_or", "aten::bitwise_or.Scalar(self,other)")
JITCU_LEAN_OPERATOR(^, "bitwise_xor", "aten::bitwise_xor.Scalar(self,other)")
JITCU_LEAN_OPERATOR(<, "lt", "aten::gt.Scalar(self,other)")
JITCU_LEAN_OPERATOR(<=, "le", "aten::ge.Scalar(self,other)")
JITCU_LEAN_OPERATOR(>, "gt", "aten::lt.Scalar(self,other)")
JITCU_LEAN_OPERATOR(>=, "ge", "aten::le.Scalar(self,other)")
JITCU_LEAN_OPERATOR(==, "eq", "aten::eq.Scalar(self,other)")
JITCU_LEAN_OPERATOR(!=, "ne", "aten::ne.Scalar(self,other)")
#undef JITCU_LEAN_OPERATOR

inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {}) {
  if (jitcu_lean::is_emulated && options.device().is_cpu()) jitcu_lean::note_host_blob(data);
  return jitcu_lean::call<Tensor>("from_blob", {reinterpret_cast<uint64_t>(data), sizes, strides, options});
}
inline Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {}) {
  if (jitcu_lean::is_emulated && options.device().is_cpu()) jitcu_lean::note_host_blob(data);
  return jitcu_lean::call<Tensor>("from_blob", {reinterpret_cast<uint64_t>(data), sizes, std::nullopt, options});
}

namespace indexing {

constexpr std::nullopt_t None = std::nullopt;
struct EllipsisIndexType {};
constexpr EllipsisIndexType Ellipsis{};

struct Slice {
  struct Bound : jitcu_lean::Value {
    Bound(std::nullopt_t none = None) : Value(none) {}
    Bound(int64_t number) : Value(number) {}
  };
  Slice(Bound start = None, Bound stop = None, Bound step = None) : bounds{start, stop, step} {}
  Bound bounds[3];
};

struct TensorIndex {
  TensorIndex(std::nullopt_t) {}
  TensorIndex(EllipsisIndexType) : simple("...") {}
  TensorIndex(const char* text) : simple("...") {
    TORCH_CHECK_VALUE(!::strcmp(text, "..."), "Expected \"...\" to represent an ellipsis index, but got \"", text,
                      "\"");
  }
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> TensorIndex(T number) : simple(number) {}
  TensorIndex(const Slice& slice) : simple(JITCU_IS_LIST, 0), slice(slice) {}
  TensorIndex(const Tensor& tensor) : simple(tensor), tensor(tensor) {}

  // A slice goes to Python as a list of its bounds.
  static jitcu_lean::Value tuple_of(ArrayRef<TensorIndex> indices, const char* method, jitcu_lean::Arena& arena) {
    TORCH_CHECK(!indices.empty(), "Passing an empty index list to Tensor::", method, "() is not valid syntax");
    jitcu_value *items = arena.take(indices.size()), *next = items;
    for (const TensorIndex& index : indices)
      *next++ =
          index.simple.tag_ == JITCU_IS_LIST ? jitcu_lean::Value(JITCU_IS_LIST, index.slice.bounds, 3) : index.simple;
    return {JITCU_IS_TUPLE, items, indices.size()};
  }

  jitcu_lean::Value simple = None;
  Slice slice;
  Tensor tensor;
};

}  // namespace indexing

inline Tensor Tensor::index(ArrayRef<indexing::TensorIndex> indices) const {
  jitcu_lean::Arena arena;
  return jitcu_lean::call<Tensor>("index", {*this, indexing::TensorIndex::tuple_of(indices, "index", arena)});
}
inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& source) {
  jitcu_lean::Arena arena;
  jitcu_lean::call<void>("index_put", {*this, indexing::TensorIndex::tuple_of(indices, "index_put_", arena), source});
  return *this;
}
inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& number) {
  jitcu_lean::Arena arena;
  jitcu_lean::call<void>("index_put", {*this, indexing::TensorIndex::tuple_of(indices, "index_put_", arena), number});
  return *this;
}

}  // namespace at

namespace torch {

JITCU_LEAN_FACTORIES

namespace detail {

// The argument of torch::tensor: a number, a braced list of such arguments, or an array of numbers.
struct TensorDataContainer {
  TensorDataContainer() = default;
  template <class T, class = decltype(Scalar(std::declval<T>()))>
  TensorDataContainer(T number) : type(CppTypeToScalarType<T>::value), number(Scalar(number)) {}
  TensorDataContainer(std::initializer_list<TensorDataContainer> list) : count(list.size()) {
    items = list.begin();
    for (const TensorDataContainer& item : list) {
      TORCH_CHECK(item.type == list.begin()->type,
                  "Expected all elements of the tensor to have the same scalar type: ", list.begin()->type,
                  ", but got element of scalar type: ", item.type);
      type = item.type;
    }
  }
  template <class T>
  TensorDataContainer(ArrayRef<T> array)
      : type(CppTypeToScalarType<T>::value), items(array.data()), count(array.size()) {
    write_item = [](const void* items, size_t index, jitcu_lean::Arena&) {
      return jitcu_lean::Value(Scalar(static_cast<const T*>(items)[index]));
    };
  }
  template <class T> TensorDataContainer(const std::vector<T>& array) : TensorDataContainer(ArrayRef<T>(array)) {}

  jitcu_lean::Value write(jitcu_lean::Arena& arena) const {
    if (number.tag_ != JITCU_IS_NONE) return number;
    jitcu_value* values = arena.take(count);
    for (size_t i = 0; i < count; ++i)
      values[i] =
          write_item ? write_item(items, i, arena) : static_cast<const TensorDataContainer*>(items)[i].write(arena);
    return {JITCU_IS_LIST, values, count};
  }

  ScalarType type = kFloat;
  jitcu_lean::Value number = std::nullopt;
  const void* items = nullptr;
  size_t count = 0;
  jitcu_lean::Value (*write_item)(const void*, size_t, jitcu_lean::Arena&) = nullptr;
};

}  // namespace detail

inline Tensor tensor(detail::TensorDataContainer data, const TensorOptions& options = {}) {
  jitcu_lean::Arena arena;
  return jitcu_lean::call<Tensor>("tensor", {data.write(arena), data.type, options});
}

}  // namespace torch
