// torch::autograd::Function, which runs as a torch.autograd.Function.
#pragma once
#include <jitcu/lean/parts/closures.h>
#include <jitcu/lean/parts/context.h>

#include <map>
#include <memory>
#include <string>

namespace c10 {

// As much of IValue as saved_data usually holds.
class IValue {
 public:
  IValue() = default;
  IValue(const at::Tensor& tensor) : kind_("Tensor"), tensor_(tensor) {}
  IValue(const Scalar& number)
      : kind_(number.isBoolean()         ? "Bool"
              : number.isIntegral(false) ? "Int"
                                         : "Double"),
        number_(number) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0> IValue(T number) : IValue(Scalar(number)) {}
  IValue(ScalarType type) : IValue(static_cast<int>(type)) {}
  IValue(IntArrayRef items) : kind_("GenericList"), ints_(items.vec()) {}
  IValue(const std::vector<int64_t>& items) : IValue(IntArrayRef(items)) {}
  IValue(const std::string& text) : kind_("String"), text_(text) {}
  IValue(const char* text) : IValue(std::string(text)) {}

  bool isNone() const { return kind_ == "None"; }
  bool isTensor() const { return kind_ == "Tensor"; }
  const at::Tensor& toTensor() const { return of_kind("Tensor").tensor_; }
  bool toBool() const { return of_kind("Bool").number_.toBool(); }
  int64_t toInt() const { return of_kind("Int").number_.toLong(); }
  double toDouble() const { return of_kind("Double").number_.toDouble(); }
  Scalar toScalar() const { return kind_ == "Bool" || kind_ == "Int" ? number_ : toDouble(); }
  ScalarType toScalarType() const { return static_cast<ScalarType>(toInt()); }
  std::vector<int64_t> toIntVector() const { return of_kind("GenericList").ints_; }
  const std::string& toStringRef() const { return of_kind("String").text_; }

 private:
  const IValue& of_kind(const char* kind) const {
    TORCH_CHECK(kind_ == kind, "Expected ", kind, " but got ", kind_);
    return *this;
  }

  std::string kind_ = "None", text_;
  at::Tensor tensor_;
  Scalar number_;
  std::vector<int64_t> ints_;
};

}  // namespace c10

namespace torch::autograd {

using Variable = at::Tensor;
using variable_list = std::vector<Variable>;
using tensor_list = variable_list;
using at::GradMode;

class AutogradContext {
 public:
  void save_for_backward(const variable_list& tensors) { tell("Node.save", tensors); }
  void mark_dirty(const variable_list& tensors) { tell("Node.mark_dirty", tensors); }
  void mark_non_differentiable(const variable_list& tensors) { tell("Node.mark_non_differentiable", tensors); }
  void set_materialize_grads(bool wanted) { jitcu_lean::call<void>("Node.set_materialize_grads", {node_, wanted}); }
  variable_list get_saved_variables() const {
    return unpacked_.emplace_back(jitcu_lean::call<variable_list>("Node.saved", {node_}));
  }
  // `index` counts only the inputs that are tensors.
  bool needs_input_grad(size_t index) const { return jitcu_lean::call<bool>("Node.needs_grad", {node_, index}); }

  std::map<std::string, IValue> saved_data;

 private:
  template <class> friend struct Function;

  // The node owns this context, so the context holds the node only while forward or backward runs.
  struct Attached {
    Attached(AutogradContext& context, const jitcu_lean::Object& node) : context(context) { context.node_ = node; }
    ~Attached() { context.node_ = {}, context.unpacked_.clear(); }
    AutogradContext& context;
  };

  void tell(const char* operation, TensorList tensors) { jitcu_lean::call<void>(operation, {node_, tensors}); }

  jitcu_lean::Object node_;
  mutable std::vector<variable_list> unpacked_;  // so that `get_saved_variables()[0].sizes()` stays valid
};

template <class T> struct Function {
  template <class Self = T, class... Args> static auto apply(Args&&... args) {
    using jitcu_lean::Object;
    using Result = decltype(Self::forward(nullptr, std::forward<Args>(args)...));
    constexpr bool is_single = std::is_same_v<Result, Variable>;
    variable_list inputs;
    std::vector<int64_t> is_tensor;  // for each gradient that backward returns
    (collect(args, inputs, is_tensor), ...);

    const auto context = std::make_shared<AutogradContext>();
    const auto forward = [&](Object node) {
      const AutogradContext::Attached attached(*context, node);
      if constexpr (is_single) return variable_list{Self::forward(context.get(), std::forward<Args>(args)...)};
      else return Self::forward(context.get(), std::forward<Args>(args)...);
    };
    const auto backward = [context](Object node, variable_list gradients) -> variable_list {
      const AutogradContext::Attached attached(*context, node);
      return Self::backward(context.get(), gradients);
    };
    variable_list outputs = jitcu_lean::call<variable_list>(
        "!Node.apply", {typeid(T).name(), jitcu_lean::make_closure(forward), jitcu_lean::make_closure(backward),
                        IntArrayRef(is_tensor), TensorList(inputs)});
    if constexpr (is_single) return outputs[0];
    else return outputs;
  }

 private:
  template <class Arg> static void collect(const Arg& arg, variable_list& inputs, std::vector<int64_t>& is_tensor) {
    if constexpr (std::is_same_v<Arg, Variable>) {
      inputs.push_back(arg);
      is_tensor.push_back(true);
    } else if constexpr (std::is_same_v<Arg, std::optional<Variable>>) {
      if (arg && arg->defined()) collect(*arg, inputs, is_tensor);
      else is_tensor.push_back(false);
    } else if constexpr (std::is_same_v<Arg, TensorList>) {
      for (const Variable& item : arg) collect(item, inputs, is_tensor);
    } else {
      static_assert(!std::is_same_v<Arg, variable_list>, "releases of torch differ in whether they look inside");
      is_tensor.push_back(false);
    }
  }
};

}  // namespace torch::autograd
