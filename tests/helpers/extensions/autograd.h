// Custom autograd functions.
#pragma once

#include "cases.h"

using torch::autograd::AutogradContext;
using torch::autograd::Variable;
using torch::autograd::variable_list;

// The gradients are wrong on purpose, which shows that this backward ran.
struct ScaledProduct : torch::autograd::Function<ScaledProduct> {
  static Variable forward(AutogradContext* context, const Variable& x, double scale, Variable y) {
    context->save_for_backward({x, y});
    context->saved_data["scale"] = scale;
    return x * y * scale + (torch::GradMode::is_enabled() ? 100 : 0);
  }
  static variable_list backward(AutogradContext* context, variable_list gradients) {
    variable_list saved = context->get_saved_variables();
    double scale = context->saved_data["scale"].toDouble();
    // needs_input_grad counts only the tensors among the arguments.
    return {context->needs_input_grad(0) ? gradients[0] * saved[1] * scale + 1 : Variable(), Variable(),
            context->needs_input_grad(1) ? gradients[0] * saved[0] * scale + 2 : Variable()};
  }
};

struct ThreeOutputs : torch::autograd::Function<ThreeOutputs> {
  static variable_list forward(AutogradContext* context, Tensor x, bool materialize) {
    Tensor rounded = x.round();
    context->mark_non_differentiable({rounded});
    context->set_materialize_grads(materialize);
    return {x * 2, rounded, x * 3};
  }
  static variable_list backward(AutogradContext*, variable_list gradients) {
    return {gradients[0] + (gradients[1].defined() ? 10 : 0) + (gradients[2].defined() ? 100 : 0), Tensor()};
  }
};

struct SavedData : torch::autograd::Function<SavedData> {
  static Tensor forward(AutogradContext* context, Tensor x, std::optional<Tensor> bias, int64_t count) {
    context->saved_data["count"] = count;
    context->saved_data["has_bias"] = bias.has_value();
    context->saved_data["sizes"] = x.sizes().vec();
    context->saved_data["name"] = std::string("four");
    context->saved_data["tensor"] = x * 2;
    context->save_for_backward({Tensor(), x});
    return x.sum();
  }
  static variable_list backward(AutogradContext* context, variable_list gradients) {
    auto& data = context->saved_data;
    Tensor gradient = gradients[0].expand(data["sizes"].toIntVector()) * data["count"].toInt() +
                      data["tensor"].toTensor() + static_cast<int64_t>(data["name"].toStringRef().size()) +
                      context->get_saved_variables()[0].defined();
    return {gradient, data["has_bias"].toBool() ? gradient * 2 : Tensor(), Tensor()};
  }
};

struct InPlace : torch::autograd::Function<InPlace> {
  static Tensor forward(AutogradContext* context, Tensor x) {
    context->mark_dirty({x.add_(1)});
    return x;
  }
  static variable_list backward(AutogradContext*, variable_list gradients) { return {gradients[0] * 5}; }
};

struct Identity : torch::autograd::Function<Identity> {
  static Tensor forward(AutogradContext*, Tensor x) { return x; }
  static variable_list backward(AutogradContext*, variable_list gradients) { return {-gradients[0]}; }
};

struct Failing : torch::autograd::Function<Failing> {
  static Tensor forward(AutogradContext*, Tensor x, bool now) {
    TORCH_CHECK_VALUE(!now, "failed in forward");
    return x.clone();
  }
  static variable_list backward(AutogradContext*, variable_list) { TORCH_CHECK_INDEX(false, "failed in backward"); }
};

struct WrongGradients : torch::autograd::Function<WrongGradients> {
  static Tensor forward(AutogradContext* context, Tensor x, int64_t count) {
    context->saved_data["count"] = count;
    return x.clone();
  }
  static variable_list backward(AutogradContext* context, variable_list gradients) {
    return variable_list(context->saved_data["count"].toInt(), gradients[0]);
  }
};

inline void add_autograd_cases() {
  RETURNS(WrongGradients::apply(x, 1));
  RETURNS(WrongGradients::apply(x, 3));
  RETURNS(x = x * 1, ScaledProduct::apply(x, 1.0, y), x.add_(1));
  RETURNS(ScaledProduct::apply(x, 0.5, y));
  RETURNS(ScaledProduct::apply(x, 2, y.detach()).sum(), ScaledProduct::apply(x.detach(), 3.0, y));
  RETURNS(ThreeOutputs::apply(x, true));
  RETURNS(ThreeOutputs::apply(x, true)[0], ThreeOutputs::apply(y, false)[0]);
  RETURNS(SavedData::apply(x, std::optional<Tensor>(), 3), SavedData::apply(x, std::optional<Tensor>(y), 4));
  RETURNS(InPlace::apply(x * 1));
  RETURNS(Identity::apply(x));
  RETURNS(Failing::apply(x, false));
  RAISES(ValueError, Failing::apply(x, true));
}
