// Calls back into torch, and converts C++ types to and from the values of host.h.
#pragma once
#include <jitcu/lean/parts/arrays.h>
#include <jitcu/lean/parts/dtypes.h>
#include <jitcu/lean/parts/emulation.h>

namespace at {
// With the tag, a library that was built on torch's own Tensor cannot be linked to this one by mistake.
class __attribute__((abi_tag("lean"))) Tensor;
using TensorList = ArrayRef<Tensor>;
}  // namespace at

namespace c10 {
enum class Layout : int8_t { Strided, Sparse, SparseCsr, Mkldnn, SparseCsc, SparseBsr, SparseBsc, Jagged };
enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
struct Device;
struct TensorOptions;
}  // namespace c10

namespace jitcu_lean {

// Stands for std::string_view in the parameters of operators.
struct TextView {
  TextView(const char* text) : data(text), size(::strlen(text)) {}
  template <class T, std::enable_if_t<is_string<T>, int> = 0>
  TextView(const T& text) : data(text.data()), size(text.size()) {}
  const char* data;
  size_t size;
};

// An argument for torch. It borrows what it points at.
struct Value : jitcu_value {
  Value(jitcu_tag tag, int64_t number) { tag_ = tag, int_ = number, count_ = 0; }
  Value(jitcu_tag tag, const void* pointer, size_t count) { tag_ = tag, pointer_ = pointer, count_ = count; }
  Value(std::nullopt_t) : Value(JITCU_IS_NONE, 0) {}
  Value(const c10::Scalar& number) : jitcu_value(number.value) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0> Value(T number) : Value(c10::Scalar(number)) {}
  Value(const char* text) : Value(JITCU_IS_TEXT, text, ::strlen(text)) {}
  template <class T, std::enable_if_t<is_string<T>, int> = 0>
  Value(const T& text) : Value(JITCU_IS_TEXT, text.data(), text.size()) {}
  Value(const TextView& text) : Value(JITCU_IS_TEXT, text.data, text.size) {}
  Value(c10::ScalarType type) : Value(JITCU_IS_DTYPE, static_cast<int>(type)) {}
  Value(c10::Layout layout) : Value(JITCU_IS_LAYOUT, static_cast<int>(layout)) {}
  Value(c10::MemoryFormat format) : Value(JITCU_IS_MEMORY_FORMAT, static_cast<int>(format)) {}
  Value(const c10::IntArrayRef& items) : Value(JITCU_IS_INTS, items.data(), items.size()) {}
  Value(const c10::OptionalIntArrayRef& items) : Value(items ? Value(*items) : Value(std::nullopt)) {}
  Value(const c10::ArrayRef<double>& items) : Value(JITCU_IS_FLOATS, items.data(), items.size()) {}
  Value(const c10::ArrayRef<c10::Scalar>& items) : Value(JITCU_IS_LIST, items.data(), items.size()) {}
  Value(const at::TensorList& items) : Value(JITCU_IS_TENSORS, items.data(), items.size()) {}
  Value(const Object& object) : Value(JITCU_IS_OBJECT, object.handle, 0) {}
  Value(jitcu_closure* closure) : Value(JITCU_IS_CLOSURE, closure, 0) {}
  Value(const at::Tensor& tensor);
  Value(const c10::Device& device);
  Value(const c10::TensorOptions& options);
  template <class T> Value(const std::optional<T>& given) : Value(given ? Value(*given) : Value(std::nullopt)) {}
};

// Holds the items of nested values.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  ~Arena() {
    while (last_) ::free(std::exchange(last_, static_cast<jitcu_value*>(const_cast<void*>(last_->pointer_))));
  }
  jitcu_value* take(size_t count) {
    auto* block = static_cast<jitcu_value*>(::malloc((count + 1) * sizeof(jitcu_value)));
    if (!block) throw std::bad_alloc();
    block->pointer_ = last_;
    last_ = block;
    return block + 1;
  }

 private:
  jitcu_value* last_ = nullptr;
};

// Specialized for each type that passes to or from Python, with its `pattern`, `read` and `write`.
template <class T, class = void> struct Caster;

template <class T, jitcu_tag Tag> struct PlainCaster {
  static constexpr jitcu_pattern pattern{Tag, 8 * sizeof(T), nullptr};
  static T read(const jitcu_value& value) {
    if constexpr (Tag == JITCU_IS_FLOAT) return static_cast<T>(value.float_);
    else return static_cast<T>(value.int_);
  }
  static Value write(T value, Arena&) { return value; }
};

template <jitcu_tag Tag, class... Parts> struct NestedPattern {
  static constexpr const jitcu_pattern* parts[] = {&Caster<std::decay_t<Parts>>::pattern..., nullptr};
  static constexpr jitcu_pattern pattern{Tag, sizeof...(Parts), parts};
};

inline const jitcu_value& item_of(const jitcu_value& list, size_t index) {
  return static_cast<const jitcu_value*>(list.pointer_)[index];
}

// clang-format off
template <> struct Caster<void> { static constexpr jitcu_pattern pattern{JITCU_IS_NONE, 0, nullptr}; };
template <> struct Caster<bool> : PlainCaster<bool, JITCU_IS_BOOL> {};
template <> struct Caster<float> : PlainCaster<float, JITCU_IS_FLOAT> {};
template <> struct Caster<double> : PlainCaster<double, JITCU_IS_FLOAT> {};
template <> struct Caster<c10::ScalarType> : PlainCaster<c10::ScalarType, JITCU_IS_DTYPE> {};
template <> struct Caster<c10::Layout> : PlainCaster<c10::Layout, JITCU_IS_LAYOUT> {};
template <> struct Caster<c10::MemoryFormat> : PlainCaster<c10::MemoryFormat, JITCU_IS_MEMORY_FORMAT> {};
// To pybind11 a char is a string.
template <class T>
struct Caster<T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, char> && !std::is_same_v<T, bool>>>
    : PlainCaster<T, std::is_signed_v<T> ? JITCU_IS_INT : JITCU_IS_UINT> {};
// clang-format on

template <> struct Caster<Object> {
  static constexpr jitcu_pattern pattern{JITCU_IS_OBJECT, 0, nullptr};
  static Object read(const jitcu_value& value) { return Object(Object::share(value.pointer_)); }
  static Value write(const Object& object, Arena&) { return object; }
};

// A template, since Tensor is not complete yet.
template <class T> struct Caster<T, std::enable_if_t<std::is_same_v<T, at::Tensor>>> {
  static constexpr jitcu_pattern pattern{JITCU_IS_TENSOR, 0, nullptr};
  static T read(const jitcu_value& value) { return T(Object(Object::share(value.pointer_))); }
  static Value write(const T& tensor, Arena&) { return tensor; }
};

template <class T> struct Caster<std::vector<T>> : NestedPattern<JITCU_IS_LIST, T> {
  static std::vector<T> read(const jitcu_value& list) {
    std::vector<T> items;
    items.reserve(list.count_);
    for (int64_t i = 0; i < list.count_; ++i) items.push_back(Caster<T>::read(item_of(list, i)));
    return items;
  }
  template <class Items> static Value write(const Items& items, Arena& arena) {
    jitcu_value* values = arena.take(items.size());
    for (size_t i = 0; i < items.size(); ++i) values[i] = Caster<T>::write(items[i], arena);
    return {JITCU_IS_LIST, values, items.size()};
  }
};

template <class Tuple, class Places, class... Parts> struct TupleCaster;
template <class Tuple, size_t... Place, class... Parts>
struct TupleCaster<Tuple, std::index_sequence<Place...>, Parts...> : NestedPattern<JITCU_IS_TUPLE, Parts...> {
  static Tuple read(const jitcu_value& tuple) { return Tuple(Caster<Parts>::read(item_of(tuple, Place))...); }
  static Value write(const Tuple& tuple, Arena& arena) {
    jitcu_value* values = arena.take(sizeof...(Parts));
    ((values[Place] = Caster<Parts>::write(std::get<Place>(tuple), arena)), ...);
    return {JITCU_IS_TUPLE, values, sizeof...(Parts)};
  }
};
template <class... Parts>
struct Caster<std::tuple<Parts...>>
    : TupleCaster<std::tuple<Parts...>, std::index_sequence_for<Parts...>, std::decay_t<Parts>...> {};
template <class A, class B>
struct Caster<std::pair<A, B>> : TupleCaster<std::pair<A, B>, std::index_sequence<0, 1>, A, B> {};

template <> struct Caster<c10::Scalar> {
  static constexpr jitcu_pattern pattern{JITCU_IS_SCALAR, 0, nullptr};
  static c10::Scalar read(const jitcu_value& value) {
    c10::Scalar number;
    number.value = value;
    return number;
  }
  static Value write(const c10::Scalar& number, Arena&) { return number; }
};

// Runs an operation of jitcu_core/_host, and throws what it raises.
template <class Result> Result call(const char* operation, std::initializer_list<Value> arguments) {
  struct Owned : jitcu_value {
    ~Owned() {
      if (tag_ >= JITCU_IS_TEXT) jitcu_host_2.free_(this);
    }
  };
  jitcu_value result{};
  const jitcu_pattern* wanted = std::is_void_v<Result> ? nullptr : &Caster<Result>::pattern;
  if (jitcu_object* error = jitcu_host_2.call_(operation, arguments.begin(), arguments.size(), wanted, &result))
    throw_python_error(error);
  if constexpr (std::is_same_v<Result, at::Tensor>)
    return Result(Object(static_cast<jitcu_object*>(const_cast<void*>(result.pointer_))));
  else if constexpr (!std::is_void_v<Result>) return Caster<Result>::read(Owned{result});
}

// For destructors. The operation's name starts with "~", and what it raises is dropped.
inline void undo(const char* operation, std::initializer_list<Value> arguments) noexcept {
  Object(jitcu_host_2.call_(operation, arguments.begin(), arguments.size(), nullptr, nullptr));
}

}  // namespace jitcu_lean
