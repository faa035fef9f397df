// Device and TensorOptions.
#pragma once
#include <jitcu/lean/parts/values.h>

namespace c10 {

// clang-format off
enum class DeviceType : int8_t {
  CPU, CUDA, MKLDNN, OPENGL, OPENCL, IDEEP, HIP, FPGA, MAIA, XLA, Vulkan, Metal, XPU, MPS, Meta, HPU, VE, Lazy, IPU,
  MTIA, PrivateUse1, COMPILE_TIME_MAX_DEVICE_TYPES
};
// clang-format on
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA, kHIP = DeviceType::HIP, kXLA = DeviceType::XLA,
                     kXPU = DeviceType::XPU, kMPS = DeviceType::MPS, kMeta = DeviceType::Meta,
                     kPrivateUse1 = DeviceType::PrivateUse1;
constexpr int COMPILE_TIME_MAX_DEVICE_TYPES = static_cast<int>(DeviceType::COMPILE_TIME_MAX_DEVICE_TYPES);
constexpr Layout kStrided = Layout::Strided, kSparse = Layout::Sparse, kSparseCsr = Layout::SparseCsr;
using DeviceIndex = int8_t;

struct Device {
  using Type = DeviceType;

  Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
  template <class Name, std::enable_if_t<jitcu_lean::is_string<Name>, int> = 0>
  Device(const Name& name) : Device(name.c_str()) {}
  explicit Device(const char* name);

  DeviceType type() const { return type_; }
  DeviceIndex index() const { return index_; }
  bool has_index() const { return index_ != -1; }
  void set_index(DeviceIndex index) { index_ = index; }
  bool is_cpu() const { return type_ == kCPU; }
  bool is_cuda() const { return type_ == kCUDA; }
  bool is_meta() const { return type_ == kMeta; }
  bool operator==(const Device& other) const { return type_ == other.type_ && index_ == other.index_; }
  bool operator!=(const Device& other) const { return !(*this == other); }
  template <class String = std::string> String str() const { return jitcu_lean::text_of(*this).c_str(); }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

}  // namespace c10

namespace jitcu_lean {

inline Value::Value(const c10::Device& device)
    : Value(JITCU_IS_DEVICE, static_cast<int>(device.type()) + 256 * (device.index() + 1)) {
  if (is_emulated && device.is_cuda()) int_ = static_cast<int>(c10::kCPU);
}

template <> struct Caster<c10::Device> {
  static constexpr jitcu_pattern pattern{JITCU_IS_DEVICE, 0, nullptr};
  static c10::Device read(const jitcu_value& value) {
    return {static_cast<c10::DeviceType>(value.int_ % 256), static_cast<c10::DeviceIndex>(value.int_ / 256 - 1)};
  }
  static Value write(const c10::Device& device, Arena&) { return device; }
};

// Prints the word at that place in a list with spaces.
inline void add_word(Text& text, const char* words, int place) {
  while (place-- > 0 && ::strchr(words, ' ')) words = ::strchr(words, ' ') + 1;
  text.append(words, ::strcspn(words, " "));
}

template <> struct Printer<c10::DeviceType> {
  static void print(Text& text, const c10::DeviceType& type) {
    add_word(text,
             "cpu cuda mkldnn opengl opencl ideep hip fpga maia xla vulkan metal xpu mps meta hpu ve lazy ipu mtia "
             "privateuseone",
             static_cast<int>(type));
  }
};
template <> struct Printer<c10::Device> {
  static void print(Text& text, const c10::Device& device) {
    text.add(device.type());
    if (device.has_index()) text.add(":"), text.add(int(device.index()));
  }
};
template <> struct Printer<c10::Layout> {
  static void print(Text& text, const c10::Layout& layout) {
    add_word(text, "Strided Sparse SparseCsr Mkldnn SparseCsc SparseBsr SparseBsc Jagged", static_cast<int>(layout));
  }
};
template <> struct Printer<c10::MemoryFormat> {
  static void print(Text& text, const c10::MemoryFormat& format) {
    add_word(text, "Contiguous Preserve ChannelsLast ChannelsLast3d", static_cast<int>(format));
  }
};

}  // namespace jitcu_lean

namespace c10 {

inline Device::Device(const char* name) : Device(jitcu_lean::call<Device>("torch.device", {name})) {}

inline TypeMeta get_default_dtype() {
  return scalarTypeToTypeMeta(jitcu_lean::call<ScalarType>("torch.get_default_dtype", {}));
}

struct TensorOptions {
  TensorOptions() = default;
  TensorOptions(Device device) { *this = this->device(device); }
  template <class... Args, std::enable_if_t<std::is_constructible_v<Device, Args&&...>, int> = 0>
  TensorOptions(Args&&... args) : TensorOptions(Device(std::forward<Args>(args)...)) {}
  TensorOptions(ScalarType type) { *this = dtype(type); }
  TensorOptions(TypeMeta meta) { *this = dtype(meta); }
  TensorOptions(Layout layout) { *this = this->layout(layout); }
  TensorOptions(MemoryFormat format) { *this = memory_format(format); }

  [[nodiscard]] TensorOptions dtype(ScalarType type) const { return with(DTYPE, static_cast<int>(type)); }
  [[nodiscard]] TensorOptions dtype(TypeMeta meta) const { return dtype(meta.toScalarType()); }
  template <class T> TensorOptions& dtype() { return *this = dtype(CppTypeToScalarType<T>::value); }
  [[nodiscard]] TensorOptions device(Device device) const {
    return with(DEVICE_TYPE, static_cast<int>(device.type())).with(DEVICE_INDEX, device.index());
  }
  template <class First, class... Rest> [[nodiscard]] TensorOptions device(First&& first, Rest&&... rest) const {
    return device(Device(std::forward<First>(first), std::forward<Rest>(rest)...));
  }
  [[nodiscard]] TensorOptions device_index(DeviceIndex index) const { return device(kCUDA, index); }
  [[nodiscard]] TensorOptions layout(Layout layout) const { return with(LAYOUT, static_cast<int>(layout)); }
  [[nodiscard]] TensorOptions requires_grad(bool wanted) const { return with(REQUIRES_GRAD, wanted); }
  [[nodiscard]] TensorOptions pinned_memory(bool wanted) const { return with(PINNED, wanted); }
  [[nodiscard]] TensorOptions memory_format(MemoryFormat format) const {
    return with(FORMAT, static_cast<int>(format));
  }

  TypeMeta dtype() const {
    return has_dtype() ? scalarTypeToTypeMeta(static_cast<ScalarType>(get(DTYPE))) : get_default_dtype();
  }
  Device device() const {
    return has_device() ? Device(static_cast<DeviceType>(get(DEVICE_TYPE)), get(DEVICE_INDEX)) : kCPU;
  }
  DeviceIndex device_index() const { return device().index(); }
  Layout layout() const { return has_layout() ? static_cast<Layout>(get(LAYOUT)) : kStrided; }
  bool requires_grad() const { return get(REQUIRES_GRAD) == 1; }
  bool pinned_memory() const { return get(PINNED) == 1; }
  bool has_dtype() const { return get(DTYPE) >= 0; }
  bool has_device() const { return get(DEVICE_TYPE) >= 0; }
  bool has_layout() const { return get(LAYOUT) >= 0; }
  bool has_requires_grad() const { return get(REQUIRES_GRAD) >= 0; }
  bool has_pinned_memory() const { return get(PINNED) >= 0; }
  bool has_memory_format() const { return get(FORMAT) >= 0; }

 private:
  friend struct jitcu_lean::Value;
  friend struct jitcu_lean::Printer<TensorOptions>;

  // A byte for each, which is 0 if it is not set and else one more than its number. Python reads these.
  enum Field { DTYPE, DEVICE_TYPE, DEVICE_INDEX, LAYOUT, REQUIRES_GRAD, PINNED, FORMAT };
  int get(Field field) const { return static_cast<int>(bytes_ >> 8 * field & 255) - 1; }
  TensorOptions with(Field field, int number) const {
    TensorOptions changed = *this;
    changed.bytes_ += static_cast<int64_t>(number - get(field)) * (int64_t(1) << 8 * field);
    return changed;
  }

  int64_t bytes_ = 0;
};

inline TensorOptions dtype(ScalarType type) { return type; }
inline TensorOptions dtype(TypeMeta meta) { return meta; }
template <class T> TensorOptions dtype() { return CppTypeToScalarType<T>::value; }
inline TensorOptions device(Device device) { return device; }
inline TensorOptions layout(Layout layout) { return layout; }
inline TensorOptions memory_format(MemoryFormat format) { return format; }
inline TensorOptions requires_grad(bool wanted = true) { return TensorOptions().requires_grad(wanted); }

}  // namespace c10

inline jitcu_lean::Value::Value(const c10::TensorOptions& options) : Value(JITCU_IS_INT, options.bytes_) {
  if constexpr (is_emulated) {
    const c10::TensorOptions placed = options.device().is_cuda() ? options.device(c10::kCPU) : options;
    int_ = placed.with(placed.PINNED, -1).bytes_;
  }
}

template <> struct jitcu_lean::Printer<c10::TensorOptions> {
  static void print(Text& text, const c10::TensorOptions& options) {
    const auto field = [&](const char* name, const auto& value, bool is_set) {
      text.add(name), text.add(value), text.add(is_set ? ", " : " (default), ");
    };
    field("TensorOptions(dtype=", options.dtype(), options.has_dtype());
    field("device=", options.device(), options.has_device());
    field("layout=", options.layout(), options.has_layout());
    field("requires_grad=", text_of(options.requires_grad() ? "true" : "false"), options.has_requires_grad());
    field("pinned_memory=", text_of(options.pinned_memory() ? "true" : "false"), options.has_pinned_memory());
    text.add("memory_format=");
    if (options.has_memory_format()) text.add(static_cast<c10::MemoryFormat>(options.get(options.FORMAT)));
    text.add(options.has_memory_format() ? ")" : "(nullopt))");
  }
};
