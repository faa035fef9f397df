// What only CUDA sources use. Here x and y are float tensors of shape (3, 4) on the GPU.
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAApplyUtils.cuh>
#include <ATen/cuda/NumericLimits.cuh>

#include "cases.h"

constexpr int kThreads = 128;
constexpr int kResults = 16;

template <class T> __global__ void square_kernel(T* out, const T* in, int64_t count) {
  int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i >= count) return;
  at::acc_type<T, true> value = in[i];
  out[i] = value * value;
}

Tensor square_on_gpu(const Tensor& x) {
  const at::cuda::OptionalCUDAGuard guard(at::device_of(x));
  Tensor in = x.contiguous();
  Tensor out = torch::empty_like(in);
  int64_t blocks = at::cuda::ATenCeilDiv(in.numel(), int64_t{kThreads});
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "square", [&] {
    square_kernel<<<blocks, kThreads, 0, at::cuda::getCurrentCUDAStream()>>>(out.data_ptr<scalar_t>(),
                                                                             in.data_ptr<scalar_t>(), in.numel());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  });
  return out;
}

// Each thread takes one of the 65,536 values, and pairs it with another.
template <class T> __global__ void arithmetic_kernel(float* out) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  T a(static_cast<uint16_t>(i), T::from_bits());
  T b(static_cast<uint16_t>(i * 40503u), T::from_bits());
  T sum = a;
  sum += b;
  float results[kResults] = {a,          a + b,        a - b,         a * b,
                             a / b,      -a,           a * 0.3f,      a + 2049,
                             sum,        float(a < b), float(a == b), T(float(a) * 1.0007f),
                             T(a * 0.1), std::sqrt(a), max(a, b),     std::numeric_limits<T>::lowest()};
  for (int k = 0; k < kResults; ++k) out[i * kResults + k] = isnan(results[k]) ? NAN : results[k];
}

template <class T> Tensor arithmetic_on_gpu(const Tensor& x) {
  Tensor out = torch::empty({65536, kResults}, x.options());
  arithmetic_kernel<T><<<65536 / kThreads, kThreads, 0, at::cuda::getCurrentCUDAStream()>>>(out.data_ptr<float>());
  return out;
}

// torch declares __ldg of Half only when it compiles for the device, so only a template can call it.
template <class Half> __global__ void native_types_kernel(Half* halves, at::BFloat16* bfloats) {
  __half half = __ldg(halves + threadIdx.x);
  __nv_bfloat16 bfloat = static_cast<__nv_bfloat16>(__ldg(bfloats + threadIdx.x));
  at::Half neighbor = __shfl_xor_sync(0xfff, __hadd(half, half), 1);
  halves[threadIdx.x] = neighbor + at::Half(__hmul(half, half));
  bfloats[threadIdx.x] = __float2bfloat16(__bfloat162float(bfloat) * 0.3f);
}

Shown native_types(const Tensor& x) {
  Tensor halves = x.to(at::kHalf), bfloats = x.to(at::kBFloat16);
  native_types_kernel<<<1, 12, 0, at::cuda::getCurrentCUDAStream()>>>(halves.data_ptr<at::Half>(),
                                                                      bfloats.data_ptr<at::BFloat16>());
  return std::make_tuple(halves, bfloats);
}

template <class T> __global__ void complex_kernel(c10::complex<T>* values) {
  c10::complex<T> a = values[threadIdx.x], b(2, -4);
  a *= b;
  values[threadIdx.x] = (a + T(1)) / c10::complex<T>(0, 2) - std::conj(a) * b.real();
}

template <class T> Tensor complex_on_gpu(Tensor values) {
  complex_kernel<<<1, values.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(values.data_ptr<c10::complex<T>>());
  return values;
}

template <class T>
__global__ void transpose_kernel(torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> out,
                                 const torch::PackedTensorAccessor64<T, 2> in) {
  auto row = in[blockIdx.x];
  if (threadIdx.x < row.size(0)) out[threadIdx.x][blockIdx.x] = row[threadIdx.x] + static_cast<T>(in.stride(1));
}

Tensor transpose_on_gpu(const Tensor& x) {
  Tensor out = torch::zeros({x.size(1), x.size(0)}, x.options());
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "transpose", [&] {
    transpose_kernel<scalar_t><<<x.size(0), C10_WARP_SIZE, 0, c10::cuda::getCurrentCUDAStream().stream()>>>(
        out.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), x.packed_accessor64<scalar_t, 2>());
  });
  return out;
}

// Neighbors share a word in the small types. The sums stay exact, so their order does not matter.
template <class T> __global__ void atomic_kernel(T* sums) {
  gpuAtomicAdd(sums + threadIdx.x % 5, static_cast<T>(threadIdx.x % 5));
}

template <class T> Tensor add_atomically(const Tensor& x) {
  Tensor sums = torch::zeros({8}, x.options().dtype(c10::CppTypeToScalarType<T>::value));
  atomic_kernel<<<2, 64, 0, at::cuda::getCurrentCUDAStream()>>>(sums.data_ptr<T>());
  return sums;
}

template <class T> __global__ void previous_kernel(T* values) { values[1] = gpuAtomicAdd(values, static_cast<T>(3)); }

template <class T> Tensor atomic_result(Tensor values) {
  previous_kernel<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(values.data_ptr<T>());
  return values;
}

// Kernels and torch's own operators both follow the guard.
Shown on_pool_stream(const Tensor& x) {
  c10::cuda::CUDAStream before = at::cuda::getCurrentCUDAStream();
  c10::cuda::CUDAStream pooled = at::cuda::getStreamFromPool();
  before.synchronize();
  Tensor out;
  bool switched;
  {
    at::cuda::CUDAStreamGuard guard(pooled);
    switched = at::cuda::getCurrentCUDAStream() == pooled && pooled != before;
    out = square_on_gpu(x + 1) * 2;
  }
  pooled.synchronize();
  return std::make_tuple(out, switched, at::cuda::getCurrentCUDAStream() == before);
}

Shown set_stream() {
  c10::cuda::CUDAStream before = at::cuda::getCurrentCUDAStream();
  at::cuda::setCurrentCUDAStream(at::cuda::getStreamFromPool(true, before.device_index()));
  int priority;
  C10_CUDA_CHECK(cudaStreamGetPriority(at::cuda::getCurrentCUDAStream(), &priority));
  at::cuda::setCurrentCUDAStream(before);
  return std::make_tuple(priority < 0, at::cuda::getCurrentCUDAStream() == before);
}

Shown guards(const Tensor& x) {
  at::cuda::CUDAGuard by_device(x.device());
  c10::cuda::CUDAGuard by_index(x.get_device());
  at::cuda::OptionalCUDAGuard unset;
  at::DeviceGuard generic(x.device());
  by_index.set_index(x.get_device());
  return c10::cuda::current_device();
}

Shown properties(const cudaDeviceProp* device) {
  return std::make_tuple(std::string(device->name), device->major, device->minor, device->multiProcessorCount,
                         device->sharedMemPerBlockOptin, device->maxGridSize[1], device->warpSize);
}

void launch_too_many_threads(const Tensor& x) {
  atomic_kernel<<<1, 4096, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

// A failed check also clears the error, so that the next launch is not blamed for it.
cudaError_t error_after_a_failed_check() {
  try {
    C10_CUDA_CHECK(cudaSetDevice(1000));
  } catch (const c10::Error&) {
  }
  return cudaGetLastError();
}

void add_gpu_cases() {
  RETURNS(x.device(), x.is_cuda(), x.get_device(), x.options(), x.type().is_cuda(), x.device() == torch::kCUDA);
  RETURNS(filled(torch::empty({2}, torch::kCUDA)), filled(torch::empty({2, 3}, x.options())),
          filled(at::empty_like(x.t())));
  RETURNS(torch::zeros({2}, torch::device(torch::kCUDA)).device(), torch::tensor({1, 2}, x.options()));
  RETURNS(x.cpu(), x.cpu().cuda(), x.cuda(), x.to(torch::kCUDA), x.sum().item<float>(), torch::matmul(x, y.t()));
  RETURNS(torch::zeros({2}, torch::TensorOptions().pinned_memory(true)).is_pinned());
  RETURNS(torch::from_blob(x.data_ptr(), {2, 2}, x.options()).add_(1),
          torch::from_blob(y.data_ptr(), {2}, torch::kCUDA));
  RUNS(at::checkAllSameGPU("op", {at::TensorArg(x, "x", 1), at::TensorArg(y, "y", 2)}));
  RAISES(RuntimeError, (y = y.cpu(), at::checkAllSameGPU("op", {at::TensorArg(x, "x", 1), at::TensorArg(y, "y", 2)})));
  RAISES(RuntimeError, x + y.cpu());
  RAISES(RuntimeError, x.data_ptr<at::Half>());

  RETURNS(square_on_gpu(x), square_on_gpu(x.t().to(at::kDouble)), square_on_gpu(x.to(at::kInt)));
  RETURNS(square_on_gpu(x.to(at::kHalf)), square_on_gpu(x.to(at::kBFloat16)), square_on_gpu(y.to(at::kByte)));
  RAISES(RuntimeError, square_on_gpu(x > 0));
  RETURNS(arithmetic_on_gpu<at::Half>(x));
  RETURNS(arithmetic_on_gpu<at::BFloat16>(x));
  RETURNS(native_types(x));
  RETURNS(at::Half(__float2half(0.3f)), __half2float(at::Half(0.3f)), at::BFloat16(__float2bfloat16(0.3f)));
  RETURNS(complex_on_gpu<float>(torch::complex(x, y)), complex_on_gpu<double>(x.to(at::kComplexDouble)));
  RETURNS(transpose_on_gpu(x), transpose_on_gpu(x.t()), transpose_on_gpu(x.to(at::kHalf).slice(1, 1, 4, 2)));

  RETURNS(add_atomically<float>(x), add_atomically<double>(x), add_atomically<at::Half>(x),
          add_atomically<at::BFloat16>(x));
  RETURNS(add_atomically<int>(x), add_atomically<int64_t>(x), add_atomically<int16_t>(x), add_atomically<int8_t>(x));
  RETURNS(add_atomically<uint8_t>(x), add_atomically<c10::complex<float>>(x));
  RETURNS(atomic_result<float>(x), atomic_result<double>(y.to(at::kDouble)), atomic_result<int>(y.to(at::kInt)));
  RETURNS(atomic_result<at::Half>(y.to(at::kHalf)), atomic_result<at::BFloat16>(y.to(at::kBFloat16)));

  RETURNS(at::cuda::getCurrentCUDAStream() == at::cuda::getDefaultCUDAStream(),
          at::cuda::getCurrentCUDAStream().device());
  RETURNS(at::cuda::getDefaultCUDAStream().stream() == nullptr, at::cuda::getCurrentCUDAStream(0).device_index());
  RETURNS(on_pool_stream(x));
  RETURNS(set_stream());
  RETURNS(guards(x));
  RAISES(Exception, at::cuda::CUDAGuard guard(torch::Device("cpu")));
  RAISES(Exception, at::cuda::OptionalCUDAGuard guard(at::device_of(x.cpu())));
  RAISES(RuntimeError, at::cuda::CUDAGuard guard(100));
  RETURNS(properties(at::cuda::getCurrentDeviceProperties()), properties(at::cuda::getDeviceProperties(0)));
  RETURNS(c10::cuda::device_count(), at::cuda::warp_size(), at::cuda::ATenCeilDiv(7, 2), torch::cuda::is_available());
  RETURNS(at::numeric_limits<int>::lower_bound(), at::numeric_limits<bool>::upper_bound());
  RETURNS(at::numeric_limits<float>::lowest(), float(at::numeric_limits<at::Half>::lower_bound()));

  RUNS(C10_CUDA_CHECK(cudaGetLastError()));
  RAISES(RuntimeError, C10_CUDA_CHECK(cudaErrorInvalidValue));
  RAISES(RuntimeError, AT_CUDA_CHECK(cudaSetDevice(1000)));
  RAISES(RuntimeError, launch_too_many_threads(x));
  RETURNS(error_after_a_failed_check());
}

#ifdef WITH_CUBLAS
// cuBLAS is column-major, so this is x @ y.T.
Tensor multiply_with_cublas(const Tensor& x, const Tensor& y) {
  Tensor out = torch::empty({x.size(0), y.size(0)}, x.options());
  float one = 1, zero = 0;
  TORCH_CHECK(CUBLAS_STATUS_SUCCESS == cublasSgemm(at::cuda::getCurrentCUDABlasHandle(), CUBLAS_OP_T, CUBLAS_OP_N,
                                                   y.size(0), x.size(0), x.size(1), &one, y.data_ptr<float>(),
                                                   y.size(1), x.data_ptr<float>(), x.size(1), &zero,
                                                   out.data_ptr<float>(), y.size(0)));
  return out;
}

int64_t cublas_stream() {
  cudaStream_t stream;
  TORCH_CHECK(CUBLAS_STATUS_SUCCESS == cublasGetStream(at::cuda::getCurrentCUDABlasHandle(), &stream));
  return reinterpret_cast<int64_t>(stream);
}
#endif

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  add_gpu_cases();
  bind_cases(m);
  m.def("square", &square_on_gpu);
  m.def("square_without_gil", &square_on_gpu, py::call_guard<py::gil_scoped_release>());
  m.def("current_stream", [] { return reinterpret_cast<int64_t>(at::cuda::getCurrentCUDAStream().stream()); });
#ifdef WITH_CUBLAS
  m.def("multiply_with_cublas", &multiply_with_cublas);
  m.def("cublas_stream", &cublas_stream);
#endif
}
