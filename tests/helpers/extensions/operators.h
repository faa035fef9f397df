// Operators that torch computes, as functions, methods and C++ operators.
#pragma once

#include "cases.h"

using torch::indexing::Ellipsis;
using torch::indexing::None;
using torch::indexing::Slice;

inline Tensor indices() { return torch::tensor({2, 0}); }

inline Tensor image(const Tensor& x) { return x.reshape({1, 3, 2, 2}); }

inline Shown multiply_into(Tensor out, const Tensor& x, const Tensor& y) {
  Tensor& result = torch::mm_out(out, x, y.t());
  return std::make_tuple(&result == &out, out.sizes().vec(), out);
}

inline Shown without_gradients(const Tensor& x) {
  Tensor inside;
  bool enabled;
  {
    torch::NoGradGuard guard;
    enabled = torch::GradMode::is_enabled();
    inside = x * 2;
  }
  return std::make_tuple(inside, enabled, x * 2, torch::GradMode::is_enabled());
}

inline void add_operators_cases() {
  RETURNS(at::result_type(x, y), at::result_type(x, 2.5), at::promote_types(at::kInt, at::kHalf));
  RETURNS(x.contiguous(), x.t().contiguous(), x.clone(), x.detach(), x.cpu());
  RETURNS(image(x).contiguous(at::MemoryFormat::ChannelsLast), x.clone(at::MemoryFormat::Contiguous));
  RETURNS(x.to(torch::kFloat), x.to(torch::kHalf), x.to(y.dtype()), x.to(x.device()), x.to(torch::kMeta));
  RETURNS(x.to(torch::kCPU, torch::kDouble), x.to(x.options()), x.to(x.options().dtype(torch::kDouble)), x.to(y));
  RETURNS(x.to(x.scalar_type(), false, true), x.toType(torch::kDouble), x.type_as(y));
  RETURNS(x.view({-1}), x.view({2, 6}), x.view(12), x.view_as(y));
  RETURNS(x.view(torch::kInt));
  RETURNS(x.reshape({4, 3}), x.t().reshape({-1}), x.flatten(), x.reshape_as(y));
  RETURNS(x.t(), x.transpose(0, -1), x.permute({1, 0}), x.unsqueeze(1), x.unsqueeze(0).squeeze(), x.squeeze(0));
  RETURNS(x.narrow(1, 1, 2), x.select(1, -1), x.slice(), x.slice(1, 1), x.slice(1, 0, -1, 2),
          x.slice(0, c10::nullopt, 2));
  RETURNS(x.expand({2, -1, -1}), x.expand_as(y), x.repeat({2, 1}), x.flip({0}), x.roll(1, 1), x.diagonal());
  RETURNS(x.as_strided({2, 2}, {1, 2}, 1), x.unfold(1, 2, 2));
  RETURNS(x.chunk(2, 1), x.split(3, 1), x.split_with_sizes({1, 2}), x.unbind());
  RETURNS(torch::cat({x, y}), torch::cat(std::vector<Tensor>{x, y}, 1), torch::stack({x, y}, -1));
  RAISES(RuntimeError, x.view({5}));
  RAISES(RuntimeError, x.t().view({-1}));
  RAISES(RuntimeError, x.narrow(1, 3, 2));
  RAISES(IndexError, x.transpose(0, 2));
  RAISES(RuntimeError, torch::cat({x, y.t()}));
  RAISES(RuntimeError, x.add(Tensor()));
  RAISES(RuntimeError, Tensor().sum());
  RETURNS(Tensor().contiguous());

  RETURNS(x + y, x * y, x / y);
  RETURNS(x - y, -x);
  RETURNS(x + 2, x * 2, x / 2, 2 + x, 2 * x);
  RETURNS(x + 0.1, x * 0.1f, x / 0.3, 0.1 * x, x * true);
  RETURNS(x * x.numel(), x + size_t{3}, x * at::Half(0.3f), x * c10::complex<double>(0, 1));
  RETURNS(x + UINT64_MAX);
  RETURNS(x - 2, 2 - x, 0.5 - x);
  RETURNS(2 / x, 0.3 / x);
  RETURNS(x % 2, x % y, 5 % y);
  RETURNS(x<y, x <= y, x> y, x >= y, x == y, x != y);
  RETURNS(x < 1, x <= 1, x > 0.5, x >= 1, x == 1, x != 1, 1 < x, 1 <= x, 1 > x, 1 >= x, 1 == x, 1 != x);
  RETURNS((x > 0) & (y > 2), (x > 0) | (y > 2), (x > 0) ^ (y > 2), ~(x > 0), x.to(at::kInt) & 1);
  RETURNS(x = x > 0, x &= y > 2, x |= y > 6, x ^= y > 4);
  RETURNS(x += y, x -= 1, x *= 2, x /= y);
  RETURNS(x += 1, x -= y, x *= y, x /= 2);
  RAISES(RuntimeError, x + y.t());

  RETURNS(x[1], x[-1][2], x[torch::tensor(1)], x[at::Scalar(0)]);
  RAISES(IndexError, x[3]);
  RAISES(IndexError, x[0][0][0]);
  RAISES(IndexError, x[indices()]);
  RAISES(IndexError, x[at::Scalar(0.5)]);
  RUNS(x[0] = 1);
  RUNS(x[1][2] = 0.5);
  RUNS(x[0] = y[1]);
  RUNS(x.slice(1, 0, 2) = y.slice(1, 2, 4));
  RUNS(x[0] += y[1]);
  RETURNS(x = y, x);
  RETURNS(x.index({1}), x.index({1, -1}), x.index({Slice(), 2}), x.index({Slice(1, None), Slice(None, None, 2)}));
  RETURNS(x.index({None, Ellipsis, None}), x.index({"...", 0}), x.index({true}), x.index({false}), x.index({Slice(1)}));
  RETURNS(x.index({Ellipsis}), x.index({Slice(0, 3), Slice(0, 99)}));
  RETURNS(x.index({indices()}), x.index({Slice(), indices()}), x.index({indices(), indices()}),
          x.index({1, indices()}));
  RETURNS(x.index({x > 0}), x.index({torch::tensor(1)}));
  RAISES(IndexError, x.index({0, 0, 0}));
  RAISES(IndexError, x.index({7}));
  RAISES(IndexError, x.index({indices() + 5}));
  RAISES(ValueError, x.index({Slice(0, 2, 0)}));
  RETURNS(x.index_put_({0}, 1), x.index_put_({Slice(), 1}, y.select(1, 0)), x.index_put_({Ellipsis, Slice(2)}, 0.5));
  RETURNS(x.index_put_({indices()}, y[0]), x.index_put_({x > 1}, 0));
  RAISES(RuntimeError, x.index_put_({0}, y));
  RETURNS(x.index_select(1, indices()), x.gather(1, indices().expand({3, 2})), x.masked_select(x > 0), x.nonzero());
  RETURNS(x.scatter_(1, indices().expand({3, 2}), y), x.scatter_(0, indices().view({1, 2}), 1));
  RETURNS(x.index_add_(0, indices(), y.slice(0, 0, 2)), x.masked_fill_(y > 2, 1), x.masked_fill(y > 3, 0));
  RETURNS(torch::where(x > 0, x, y), torch::where(x > 0, x, 0.5), torch::where(x > 0));

  RETURNS(x.sum(), x.sum(1), x.sum({1, 0}), x.sum(-1, true), x.sum(torch::kDouble), x.sum({0}, false, torch::kDouble));
  RETURNS(x.mean(), x.mean(1), x.mean({0}, true), torch::mean(x, {1, 0}), torch::mean(x, -1, true));
  RETURNS(x.var(), x.var(false), x.var(1), x.var({1}, false, true), x.std(0), torch::var_mean(x, {1}, false));
  RETURNS(x.max(), x.max(1), torch::max(x, y), torch::max(x, 0, true), x.min(), x.amax({1}), torch::minimum(x, y));
  RETURNS(x.argmax(), x.argmax(1), x.argmin(0, true), x.any(), x.all(1), x.prod(), x.cumsum(1));
  RETURNS(x.norm(), x.norm(1), x.norm(2, 1), x.norm(2, {0}, true), x.logsumexp(1));
  RETURNS(x.sort(), x.sort(0, true), x.topk(2), x.argsort(), torch::_unique(x.detach(), true, true));
  RETURNS(torch::sqrt(y), torch::rsqrt(y), x.exp(), y.log(), at::tanh(x), torch::sigmoid(x), x.erf(), y.reciprocal());
  RETURNS(x.abs(), x.neg(), torch::relu(x), x.floor(), x.round(), x.sign(), x.isnan(), x.tril(), x.triu(1));
  RETURNS(x.pow(2), y.pow(0.5), torch::pow(y, x), torch::pow(2, x), x.square());
  RETURNS(x.clamp(0, 1), x.clamp(c10::nullopt, 0.5), torch::clamp(x, -y, y), torch::clamp_min(x, 0), x.clamp_max(1));
  RETURNS(x.add(y, 2), torch::add(x, 1), at::sub(x, y), x.mul(y), x.div(y, "floor"), x.div(2, "trunc"));
  RETURNS(torch::softmax(x, 1), x.log_softmax(0), torch::gelu(x), torch::gelu(x, "tanh"), torch::silu(x));
  RETURNS(torch::leaky_relu(x), torch::leaky_relu(x, 0.2), torch::hardtanh(x), torch::softplus(x), torch::elu(x));
  RETURNS(torch::matmul(x, y.t()), torch::mm(x.t(), y), x.matmul(y[0]), torch::bmm(x.unsqueeze(0), y.t().unsqueeze(0)));
  RETURNS(torch::addmm(y[0], x.t(), y, 0.5, 2), torch::linear(x, y), torch::linear(x, y, y.select(1, 0)));
  RETURNS(torch::einsum("ij,kj->ik", {x, y}), torch::outer(x[0], y[0]), x[0].dot(y[0]));
  RETURNS(torch::conv2d(image(x), image(y)), torch::conv2d(image(x), image(y), {}, 1, 1));
  RETURNS(at::conv2d(image(x), image(y), y[0].slice(0, 0, 1), {2, 1}, {1, 0}, {1, 1}, 1));
  RETURNS(torch::conv2d(image(x), image(y), Tensor(), 1, "valid"),
          torch::conv_transpose2d(image(x), y.reshape({3, 1, 2, 2})));
  RETURNS(torch::max_pool2d(image(x), 2), torch::avg_pool2d(image(x), {2, 1}),
          torch::adaptive_avg_pool2d(image(x), {1, 1}));
  RETURNS(torch::layer_norm(x, {4}), torch::layer_norm(x, {4}, y[0], y[1], 1e-3), torch::group_norm(image(x), 3));
  RETURNS(torch::batch_norm(image(x), {}, {}, {}, {}, true, 0.1, 1e-5, false), torch::dropout(x, 0.5, true));
  RETURNS(torch::constant_pad_nd(x, {1, 2}, 3), torch::mse_loss(x, y), torch::mse_loss(x, y, at::Reduction::Sum));
  RETURNS(torch::allclose(x, y), torch::allclose(x, x + 1e-3, 0, 1e-2), x.equal(y), torch::equal(x, x));
  RAISES(RuntimeError, torch::matmul(x, y));
  RAISES(RuntimeError, x.div(y, "up"));

  RETURNS(x.sum().item().toDouble(), x.sum().item().type());
  RETURNS(x[0][1].item<float>(), y.sum().item<double>(), y.sum().item<int>(), y.sum().item<int64_t>());
  RETURNS(x[0][1].item<at::Half>(), x.any().item<bool>(), x[0][1].item().toDouble());
  RAISES(RuntimeError, x.item<float>());

  RETURNS(x.zero_(), y.fill_(1));
  RETURNS(x.fill_(y.sum()));
  RETURNS(x.copy_(y), y.copy_(x[0], true));
  RETURNS(x.add_(y).mul_(2).sub_(1, 2), y.div_(2), x.true_divide_(y), x.clamp_(0, 1), torch::relu_(y));
  RETURNS(x.addmm_(y, torch::eye(4, y.options()), 0.5, 2), x.addcmul_(y, y, 3));
  RETURNS(x.uniform_(), y.normal_(1, 2));
  RETURNS(x.t_(), x.sizes(), x.strides(), x.unsqueeze_(0), x.dim(), x.is_contiguous());
  RETURNS(x.resize_({2, 2}).fill_(1), x.sizes(), x.numel());
  RETURNS(x.set_(y), x.data_ptr() == y.data_ptr());
  RETURNS(x.requires_grad_(), x.requires_grad(), y.set_requires_grad(true), y.requires_grad());
  RETURNS((x * 2).set_requires_grad(false), (x * 2).requires_grad_(false));
  RUNS(at::_foreach_add_({x, y}, std::vector<at::Scalar>{2, 3}));
  RETURNS(multiply_into(torch::zeros({3, 3}, x.options()), x, y), multiply_into(torch::empty({0}, x.options()), x, y));
  RETURNS(torch::add_out(x, x, y), at::exp_out(y, x), at::mul_outf(x, y, x));
  RETURNS([&] {
    Tensor values = torch::empty({0}, x.options()), positions = torch::empty({0}, x.options().dtype(at::kLong));
    torch::max_out(values, positions, x, 1);
    return std::make_tuple(values.numel(), positions.numel(), values, positions);
  }());
  RAISES(RuntimeError, multiply_into(torch::zeros({3, 3}, torch::kLong), x, y));
  RAISES(RuntimeError, x.to(torch::kInt).add_(0.5));

  RETURNS(without_gradients(x), (torch::AutoGradMode(true), x * 2));
  RAISES(IndexError, (torch::NoGradGuard(), x.select(5, 0)));
}
