"""Small torch extensions in the usual style. The benchmark fills in FUNCTION and NUMBER."""

from typing import NamedTuple


class Program(NamedTuple):
    name: str
    declaration: str
    code: dict[str, str]  # by device


_LEAKY = Program(
    "leaky",
    "torch::Tensor FUNCTION(torch::Tensor input);",
    {
        "cuda": """
#include <torch/extension.h>
#include <cuda_runtime.h>

__global__ void leaky_kernel(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] > 0 ? x[i] : x[i] / NUMBER;
}

torch::Tensor FUNCTION(torch::Tensor input) {
  auto output = torch::empty_like(input);
  int n = input.numel();
  leaky_kernel<<<(n + 255) / 256, 256>>>(input.data_ptr<float>(), output.data_ptr<float>(), n);
  return output;
}""",
        "cpu": """
torch::Tensor FUNCTION(torch::Tensor input) {
  auto output = torch::empty_like(input);
  const float* x = input.data_ptr<float>();
  float* y = output.data_ptr<float>();
  for (int i = 0, n = input.numel(); i < n; ++i) y[i] = x[i] > 0 ? x[i] : x[i] / NUMBER;
  return output;
}""",
    },
)

_ROW_SUMS = Program(
    "row_sums",
    "torch::Tensor FUNCTION(torch::Tensor input, double scale);",
    {
        "cuda": """
#include <torch/extension.h>
#include <cmath>

__global__ void sums_kernel(const float* x, float* y, int columns, float scale) {
  __shared__ float partial[256];
  x += blockIdx.x * columns;
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += 256) sum += expf(x[i] * scale) * NUMBER;
  partial[threadIdx.x] = sum;
  for (int step = 128; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) y[blockIdx.x] = partial[0];
}

torch::Tensor FUNCTION(torch::Tensor input, double scale) {
  TORCH_CHECK(input.is_cuda() && input.dim() == 2, "need a matrix, not ", input.sizes(), NUMBER);
  input = input.contiguous();
  auto output = torch::zeros({input.size(0)}, input.options());
  sums_kernel<<<input.size(0), 256>>>(input.data_ptr<float>(), output.data_ptr<float>(),
                                      input.size(1), scale);
  return output.view({-1, 1});
}""",
        "cpu": """
torch::Tensor FUNCTION(torch::Tensor input, double scale) {
  TORCH_CHECK(input.dim() == 2, "need a matrix, not ", input.sizes());
  input = input.contiguous();
  auto output = torch::zeros({input.size(0)}, input.options());
  const float* x = input.data_ptr<float>();
  for (int64_t i = 0; i < input.numel(); ++i)
    output.data_ptr<float>()[i / input.size(1)] += std::exp(x[i] * scale) * NUMBER;
  return output.view({-1, 1});
}""",
    },
)

_GATE = Program(
    "gate",
    "std::vector<torch::Tensor> FUNCTION(torch::Tensor input, torch::Tensor weight);",
    {
        "cuda": """
#include <c10/cuda/CUDAStream.h>
#include <vector>

template <class T>
__global__ void gate_kernel(const T* x, T* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] / (1 + exp(-x[i] * NUMBER));
}

std::vector<torch::Tensor> FUNCTION(torch::Tensor input, torch::Tensor weight) {
  auto product = torch::matmul(input, weight.t()), output = torch::empty_like(product);
  int n = product.numel() + 0 * NUMBER;
  AT_DISPATCH_FLOATING_TYPES(product.scalar_type(), "gate", [&] {
    gate_kernel<<<(n + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        product.data_ptr<scalar_t>(), output.data_ptr<scalar_t>(), n);
  });
  return {output, product};
}""",
        "cpu": """
std::vector<torch::Tensor> FUNCTION(torch::Tensor input, torch::Tensor weight) {
  auto product = torch::matmul(input, weight.t()), output = torch::empty_like(product);
  AT_DISPATCH_FLOATING_TYPES(product.scalar_type(), "gate", [&] {
    scalar_t *x = product.data_ptr<scalar_t>(), *y = output.data_ptr<scalar_t>();
    for (int i = 0; i < product.numel(); ++i) y[i] = x[i] / (1 + std::exp(-x[i] * NUMBER));
  });
  return {output, product};
}""",
    },
)

PROGRAMS = (_LEAKY, _ROW_SUMS, _GATE)
