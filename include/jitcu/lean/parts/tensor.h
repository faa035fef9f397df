// at::Tensor: a counted handle to the caller's real tensor. Its metadata is at hand, and all that
// computes calls back into torch. Those methods are not here: the unit defines JITCU_LEAN_METHODS
// from torch's own declarations, for the names that its text mentions.
#pragma once
#include <jitcu/lean/parts/accessors.h>
#include <jitcu/lean/parts/options.h>

#ifndef JITCU_LEAN_METHODS
#error "These headers are only for builds by jitcu.cpp_extension."
#endif

namespace at {

// Sources can pass only std::nullopt for one.
struct Generator {
  Generator() = delete;
  operator jitcu_lean::Value() const { return std::nullopt; }
};

namespace Reduction {
enum Reduction { None, Mean, Sum, END };
}

namespace indexing {
struct TensorIndex;
}

// What the deprecated Tensor::type() returns.
struct DeprecatedTypeProperties {
  Device place;
  ScalarType dtype;
  Layout arrangement;

  bool is_cuda() const { return place.is_cuda(); }
  DeviceType device_type() const { return place.type(); }
  ScalarType scalarType() const { return dtype; }
  TensorOptions options() const { return TensorOptions(dtype).device(place.type()).layout(arrangement); }
  operator TensorOptions() const { return options(); }
  bool operator==(const DeprecatedTypeProperties& other) const {
    return device_type() == other.device_type() && dtype == other.dtype && arrangement == other.arrangement;
  }
  bool operator!=(const DeprecatedTypeProperties& other) const { return !(*this == other); }
  jitcu_lean::Text name() const {
    if (dtype == ScalarType::Undefined) return jitcu_lean::text_of("UndefinedType");
    return jitcu_lean::text_of(arrangement == kSparse ? "Sparse" : "",
                               is_cuda()         ? "CUDA"
                               : place.is_meta() ? "Meta"
                                                 : "CPU",
                               dtype, "Type");
  }
  template <class String = std::string> String toString() const { return name().c_str(); }
};

class __attribute__((abi_tag("lean"))) Tensor {
 public:
  Tensor() = default;
  explicit Tensor(jitcu_lean::Object object) : object_(static_cast<jitcu_lean::Object&&>(object)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  // An assignment to a temporary, as in `x[0] = 1`, writes to its elements.
  Tensor& operator=(const Tensor& source) && { return update("aten::copy_(self,src)", source); }
  Tensor& operator=(const Scalar& number) && { return update("aten::fill_.Scalar(self,value)", number); }

  bool defined() const { return object_.handle; }
  void reset() { object_ = {}; }
  bool is_same(const Tensor& other) const {
    return defined() && other.defined() ? object_.handle->identity_ == other.object_.handle->identity_
                                        : defined() == other.defined();
  }

  int64_t dim() const { return facts().ndim_; }
  int64_t ndimension() const { return dim(); }
  int64_t numel() const { return facts().numel_; }
  IntArrayRef sizes() const {
    const jitcu_object& known = facts();
    return {known.shape_, static_cast<size_t>(known.ndim_)};
  }
  IntArrayRef strides() const {
    if (!defined()) jitcu_lean::fail("strides() called on an undefined Tensor");
    if (!(facts().flags_ & JITCU_HAS_STRIDES)) ask<void>("torch.Tensor.stride");  // it raises
    return {facts().strides_, static_cast<size_t>(dim())};
  }
  int64_t size(int64_t dim) const {
    const jitcu_object& known = facts();
    return known.shape_[wrapped(dim, known.ndim_)];
  }
  int64_t stride(int64_t dim) const { return strides()[wrapped(dim, this->dim())]; }
  int64_t storage_offset() const { return ask<int64_t>("torch.Tensor.storage_offset"); }
  int64_t element_size() const { return elementSize(scalar_type()); }
  size_t itemsize() const { return element_size(); }
  size_t nbytes() const {
    if (is_sparse()) jitcu_lean::fail("nbytes is not defined for sparse tensors.");
    return numel() * itemsize();
  }

  ScalarType scalar_type() const { return static_cast<ScalarType>(facts().dtype_); }
  TypeMeta dtype() const { return scalarTypeToTypeMeta(scalar_type()); }
  bool is_floating_point() const { return isFloatingType(scalar_type()); }
  bool is_complex() const { return isComplexType(scalar_type()); }
  bool is_signed() const { return ask<bool>("torch.Tensor.is_signed"); }
  Device device() const {
    if (!defined()) jitcu_lean::fail("tensor does not have a device");
    const jitcu_object& known = facts();
    if (jitcu_lean::is_emulated && known.device_type_ == static_cast<int>(kCPU)) return {kCUDA, 0};
    return {static_cast<DeviceType>(known.device_type_), static_cast<DeviceIndex>(known.device_index_)};
  }
  DeviceIndex get_device() const { return device().index(); }
  bool is_cpu() const { return !jitcu_lean::is_emulated && facts().device_type_ == static_cast<int>(kCPU); }
  bool is_cuda() const { return facts().device_type_ == static_cast<int>(jitcu_lean::is_emulated ? kCPU : kCUDA); }
  bool is_meta() const { return facts().device_type_ == static_cast<int>(kMeta); }
  Layout layout() const {
    return facts().flags_ & JITCU_HAS_STRIDES ? kStrided : ask<Layout>("torch.Tensor.layout.__get__");
  }
  bool is_sparse() const { return layout() == kSparse; }
  TensorOptions options() const { return TensorOptions(scalar_type()).device(device()).layout(layout()); }
  DeprecatedTypeProperties type() const { return {defined() ? device() : kCPU, scalar_type(), layout()}; }
  template <class String = std::string> String toString() const { return type().name().c_str(); }

  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    const int flags = facts().flags_;
    if (format == MemoryFormat::Contiguous && flags & JITCU_HAS_STRIDES) return flags & JITCU_CONTIGUOUS;
    return jitcu_lean::call<bool>("is_contiguous", {*this, format});
  }
  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    if (is_contiguous(format)) return *this;
    return jitcu_lean::call<Tensor>("aten::contiguous(self,memory_format)", {*this, format});
  }
  bool is_non_overlapping_and_dense() const { return ask<bool>("aten::is_non_overlapping_and_dense(self)"); }
  MemoryFormat suggest_memory_format(bool exact = false) const {
    return jitcu_lean::call<MemoryFormat>("suggest_memory_format", {*this, exact});
  }

  void* data_ptr() const {
    const jitcu_object& known = facts();
    const bool is_at_hand = known.flags_ & JITCU_HAS_DATA;
    if (!is_at_hand && !defined()) jitcu_lean::fail("Cannot access data pointer of Tensor that doesn't have storage");
    void* data = is_at_hand ? known.data_ : reinterpret_cast<void*>(ask<uint64_t>("torch.Tensor.data_ptr"));
    if constexpr (jitcu_lean::is_emulated) jitcu_lean::note_data(data, facts(), element_size());
    return data;
  }
  void* mutable_data_ptr() const { return data_ptr(); }
  const void* const_data_ptr() const { return data_ptr(); }
  template <class T> T* data_ptr() const {
    return static_cast<T*>(data_of_type(CppTypeToScalarType<std::remove_const_t<T>>::value));
  }
  template <class T> T* mutable_data_ptr() const { return data_ptr<T>(); }
  template <class T> const T* const_data_ptr() const { return data_ptr<T>(); }
  template <class T> T* data() const { return data_ptr<T>(); }
  template <class T> T item() const { return item().to<T>(); }
  Scalar item() const { return ask<Scalar>("aten::item(self)"); }

  template <class T, size_t N> TensorAccessor<T, N> accessor() const { return access<TensorAccessor<T, N>, T>(N); }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
  GenericPackedTensorAccessor<T, N, Traits, Index> generic_packed_accessor() const {
    return access<GenericPackedTensorAccessor<T, N, Traits, Index>, T>(N);
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
  GenericPackedTensorAccessor<T, N, Traits, Index> packed_accessor() const {
    return generic_packed_accessor<T, N, Traits, Index>();
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  PackedTensorAccessor32<T, N, Traits> packed_accessor32() const {
    if (numel() > INT32_MAX)
      jitcu_lean::fail("numel needs to be smaller than int32_t max; otherwise, please use packed_accessor64");
    return generic_packed_accessor<T, N, Traits, int32_t>();
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  PackedTensorAccessor64<T, N, Traits> packed_accessor64() const {
    return generic_packed_accessor<T, N, Traits, int64_t>();
  }

  bool requires_grad() const { return defined() && ask<bool>("torch.Tensor.requires_grad.__get__"); }
  const Tensor& requires_grad_(bool wanted = true) const {
    return update("aten::requires_grad_(self,requires_grad)", wanted);
  }
  const Tensor& set_requires_grad(bool wanted) const { return wanted || is_leaf() ? requires_grad_(wanted) : *this; }
  bool is_leaf() const { return ask<bool>("torch.Tensor.is_leaf.__get__"); }
  bool is_inference() const { return ask<bool>("torch.Tensor.is_inference"); }
  const Tensor grad() const { return ask<Tensor>("&torch.Tensor.grad.__get__"); }

  Tensor cpu() const { return converted(options().device(kCPU), false, false); }
  Tensor cuda() const { return converted(options().device(kCUDA), false, false); }
  Tensor toType(ScalarType type) const { return converted(options().dtype(type), false, false); }
  Tensor to(TypeMeta meta, bool non_blocking = false, bool copy = false) const {
    return converted(meta, non_blocking, copy);
  }
  Tensor to(Device device, TypeMeta meta, bool non_blocking = false, bool copy = false) const {
    return converted(TensorOptions(meta).device(device), non_blocking, copy);
  }
  // Without these two, the int would pass for the bool `unbiased`.
  Tensor var(int dim) const { return jitcu_lean::call<Tensor>("aten::var.dim(self,dim)", {*this, IntArrayRef(dim)}); }
  Tensor std(int dim) const { return jitcu_lean::call<Tensor>("aten::std.dim(self,dim)", {*this, IntArrayRef(dim)}); }

  Tensor operator[](int64_t index) const {
    return jitcu_lean::call<Tensor>("aten::select.int(self,dim,index)", {*this, 0, index});
  }
  Tensor operator[](const Scalar& index) const {
    TORCH_CHECK_INDEX(index.isIntegral(false), "Can only index tensors with integral scalars");
    return (*this)[index.toLong()];
  }
  Tensor operator[](const Tensor& index) const {
    TORCH_CHECK_INDEX(index.defined(), "Can only index with tensors that are defined");
    TORCH_CHECK_INDEX(index.dim() == 0, "Can only index with tensors that are scalars (zero-dim)");
    return (*this)[index.item()];
  }
  Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& source);
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& number);

  Tensor operator-() const { return ask<Tensor>("aten::neg(self)"); }
  Tensor operator~() const { return ask<Tensor>("aten::bitwise_not(self)"); }
  Tensor& operator+=(const Tensor& other) { return update("aten::add_.Tensor(self,other)", other); }
  Tensor& operator+=(const Scalar& other) { return update("aten::add_.Scalar(self,other)", other); }
  Tensor& operator-=(const Tensor& other) { return update("aten::sub_.Tensor(self,other)", other); }
  Tensor& operator-=(const Scalar& other) { return update("aten::sub_.Scalar(self,other)", other); }
  Tensor& operator*=(const Tensor& other) { return update("aten::mul_.Tensor(self,other)", other); }
  Tensor& operator*=(const Scalar& other) { return update("aten::mul_.Scalar(self,other)", other); }
  Tensor& operator/=(const Tensor& other) { return update("aten::div_.Tensor(self,other)", other); }
  Tensor& operator/=(const Scalar& other) { return update("aten::div_.Scalar(self,other)", other); }
  Tensor& operator&=(const Tensor& other) { return update("aten::bitwise_and_.Tensor(self,other)", other); }
  Tensor& operator|=(const Tensor& other) { return update("aten::bitwise_or_.Tensor(self,other)", other); }
  Tensor& operator^=(const Tensor& other) { return update("aten::bitwise_xor_.Tensor(self,other)", other); }

  JITCU_LEAN_METHODS

 private:
  friend struct jitcu_lean::Value;

  const jitcu_object& facts() const {
    static constexpr int64_t ZERO = 0;
    static constexpr jitcu_object UNDEFINED{0, nullptr, 0,   nullptr, &ZERO, &ZERO,
                                            0, 1,       127, -1,      -1,    JITCU_HAS_STRIDES | JITCU_CONTIGUOUS};
    jitcu_object* known = object_.handle;
    if (!known) return UNDEFINED;
    if (__atomic_load_n(&known->epoch_, __ATOMIC_ACQUIRE) != __atomic_load_n(jitcu_host_2.epoch_, __ATOMIC_RELAXED))
      if (jitcu_object* error = jitcu_host_2.refresh_(known)) jitcu_lean::throw_python_error(error);
    return *known;
  }

  static int64_t wrapped(int64_t dim, int64_t count) {
    if (dim >= -count && dim < count) return dim < 0 ? dim + count : dim;
    TORCH_CHECK_INDEX(count, "Dimension specified as ", dim, " but tensor has no dimensions");
    throw IndexError("IndexError", jitcu_lean::text_of("Dimension out of range (expected to be in range of [", -count,
                                                       ", ", count - 1, "], but got ", dim, ")"));
  }

  void* data_of_type(ScalarType wanted) const {
    const ScalarType type = scalar_type();
    const ScalarType stored = type == kQInt8 ? kChar : type == kQUInt8 ? kByte : type == kQInt32 ? kInt : type;
    TORCH_CHECK(stored == wanted, "expected scalar type ", wanted, " but found ", type);
    // A meta or fake tensor, or one whose storage was freed. A kernel would crash on its address.
    void* data = data_ptr();
    if ((!data || is_meta()) && numel())
      jitcu_lean::fail(
          "The tensor has a non-zero number of elements, but its data is not allocated yet.\n"
          "Under torch.compile or torch.export, make this function a custom operator, so that it is not traced.");
    return data;
  }

  template <class Accessor, class T> Accessor access(size_t dims) const {
    TORCH_CHECK(dim() == static_cast<int64_t>(dims), "TensorAccessor expected ", dims, " dims but tensor has ", dim());
    return Accessor(data_ptr<T>(), sizes().data(), strides().data());
  }

  template <class Result> Result ask(const char* operation) const {
    return jitcu_lean::call<Result>(operation, {*this});
  }

  Tensor& update(const char* operation, jitcu_lean::Value other) const {
    jitcu_lean::call<void>(operation, {*this, other});
    return const_cast<Tensor&>(*this);
  }

  // The emulator has one memory, so it must ask for the copy that a move between a GPU and the host makes.
  bool is_transfer(const TensorOptions& to) const {
    if (!jitcu_lean::is_emulated || !to.has_device() || !defined()) return false;
    return to.device().is_cpu() != jitcu_lean::is_host_blob(facts().data_);
  }

  Tensor converted(TensorOptions options, bool non_blocking, bool copy) const {
    copy = copy || is_transfer(options);
    return jitcu_lean::call<Tensor>("aten::to.dtype_layout(self,options,non_blocking,copy)",
                                    {*this, options, non_blocking, copy});
  }

  jitcu_lean::Object object_;
};

using TensorBase = Tensor;

}  // namespace at

namespace jitcu_lean {

inline Value::Value(const at::Tensor& tensor) : Value(JITCU_IS_TENSOR, tensor.object_.handle, 0) {}

}  // namespace jitcu_lean
