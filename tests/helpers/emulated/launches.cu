// Every way to write a launch, and every place to test __CUDA_ARCH__. It prints the same on a GPU.
#include <cooperative_groups.h>

#include <cstdio>
#include <type_traits>

__managed__ int results[4];
__device__ int total;

static void show(const char* label) {
  const cudaError_t launched = cudaGetLastError(), ran = cudaDeviceSynchronize();
  printf("%s: %d %d %d %d, %d %d\n", label, results[0], results[1], results[2], results[3], launched != 0, ran);
  for (int& each : results) each = 0;
}

__global__ void fill(int value, const int* more = nullptr) { results[threadIdx.x] = value + (more ? *more : 0); }
__global__ void overloaded(int) { results[0] = 1; }
__global__ void overloaded(double) { results[1] = 2; }
template <class T, int N> __global__ void sized(T) { results[0] = N * sizeof(T); }
template <class... T> __global__ void sum(T... parts) { results[0] = (0 + ... + parts); }
template <class F> __global__ void apply(F function) { results[threadIdx.x] = function(threadIdx.x); }
__global__ void by_reference(int& target, int by) { target += by; }
__global__ void own_name() { results[0] = __func__[0]; }

// Each thread has its own copy of the arguments, also across a barrier.
struct Pair {
  int first, second;
};
__global__ void __launch_bounds__(4) changes_arguments(Pair pair, int count) {
  pair.first += threadIdx.x, ++count;
  __syncthreads();
  results[threadIdx.x] = pair.first * pair.second + count;
}

int conversions = 0;
struct Counted {
  operator int() const { return ++conversions; }
};

struct Owner {
  int value;
  Owner(int given) : value{given} {}
  Owner(const Owner& other) : value(other.value) {}
  ~Owner() {}
};
__global__ void takes_object(Owner owner) { results[threadIdx.x] = owner.value; }

__global__ void reverse(int first) {
  extern __shared__ int slots[];
  slots[threadIdx.x] = first + threadIdx.x;
  __syncthreads();
  results[threadIdx.x] = slots[blockDim.x - 1 - threadIdx.x];
}

__global__ void whole_grid(int value) {
  atomicAdd(&total, value);
  cooperative_groups::this_grid().sync();
  results[blockIdx.x] = total;
}

namespace outer::inner {
template <int N> struct Holder {
  static void launch() { ::sized<char, (N > 2 ? N : 2)><<<1, 1>>>('a'); }
};
static __global__ void nested(Pair pair) { results[0] = pair.second; }
}  // namespace outer::inner

template <class T> struct Wrapped {};
template <class T> int one(int) { return 1; }
struct Table {
  void (*kernels[2])(int, const int*);
};
static auto choose() { return reverse; }

__host__ __device__ int side() {
#ifdef __CUDA_ARCH__
  return 1;
#else
  return 2;
#endif
}

struct Sides {
  int own;
  __host__ __device__ Sides() : own{10} {
#if __CUDA_ARCH__ >= 700
    own += 3;
#endif
  }
};

__global__ void returns_early() {
  if (threadIdx.x > 1) return;
  __syncthreads();
  results[threadIdx.x] = 1;
}

__global__ void sides() { results[0] = side(), results[1] = Sides().own; }

#ifdef __CUDA_ARCH__
#define ARCH __CUDA_ARCH__
#else
#define ARCH 7
#endif

template <int N> __host__ __device__ std::enable_if_t < N<4, int> small() { return ARCH == 7 ? 2 : 1; }
__host__ __device__ int declared_first(), declared_second();
__host__ __device__ int declared_second() { return ARCH == 7 ? 2 : 1; }
template <bool Holds> __global__ void compares() { results[0] = Holds * small<1>(), results[1] = declared_second(); }

static int host_only(int arch = ARCH) {
#ifdef __CUDA_ARCH__
  return -1;
#endif
#ifdef __x86_64__
  asm volatile("pause");
#endif
  return arch;
}

#define LAUNCH(kernel, ...) kernel<<<1, 4>>>(__VA_ARGS__)

int main(int count, char** words) {
  // clang-format off
  fill<<<1, 4>>>(1); show("default argument");
  fill << <dim3(1), {2, 1, 1}, 0, 0 >> >(2.5, NULL); show("spaced");
  if (count) overloaded<<<1, 1>>>(1); else overloaded<<<1, 1>>>(2);
  overloaded<<<1, 1>>>(1.f); show("overloads");
  sized<short, 1 << 2><<<8 >> 3, one<Wrapped<Wrapped<int>>>(0)>>>(0); show("template");
  sum<<<1,
        1>>>(1, 2L,
             'a'); show("pack");
  count > 1 ? fill<<<1, 1>>>(5) : fill<<<1, 2>>>(6); show("conditional");
  // clang-format on
  LAUNCH(fill, Counted{}), show("converted once");
  apply<<<1, 4>>>([count] __device__(int i) {
#ifdef __CUDA_ARCH__
    return count * i;
#else
    return 0;
#endif
  });
  show("lambda");
  by_reference<<<1, 1>>>(results[2], 9), show("reference");
  own_name<<<1, 1>>>(), show("name");
  changes_arguments<<<1, 4>>>({1, 10}, 0), show("own copies");
  returns_early<<<1, 4>>>(), show("early return");
  takes_object<<<1, 3>>>(8), show("object");
  outer::inner::Holder<3>::launch(), show("in a class");
  outer::inner::nested<<<1, 1>>>({3, 4}), show("in a namespace");

  Table table = {{nullptr, fill}}, *pointer = &table;
  pointer->kernels[1]<<<1, 1>>>(11, nullptr), show("from a table");
  if (count) (*table.kernels[1])<<<1, 2>>>(12, nullptr);
  show("through a pointer");
  choose()<<<1, 4, 16>>>(20), show("returned");

  int value = 30;
  void* arguments[] = {&value};
  const void* erased = reinterpret_cast<const void*>(&reverse);
  cudaLaunchKernel(erased, 1, 4, arguments, 16, nullptr), show("erased");
  cudaLaunchKernel((void*)sized<int, 3>, 1, 1, arguments, 0, nullptr), show("erased template");
  cudaLaunchCooperativeKernel((void*)whole_grid, 4, 2, arguments, 0, nullptr), show("cooperative");
  const cudaLaunchConfig_t configuration = {1, 2, 8};
  cudaLaunchKernelEx(&configuration, reverse, 40.5), show("extended");

  fill<<<0, 1>>>(1), show("empty grid");
  fill<<<1, 1025>>>(1), show("large block");
  changes_arguments<<<1, 5>>>({}, 0), show("beyond its bounds");
  reverse<<<1, 1, 50000>>>(1), show("much shared memory");
  cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000);
  reverse<<<1, 1, 50000>>>(1), show("once it is allowed");

  results[2] = side(), results[3] = Sides().own + host_only();
  sides<<<1, 1>>>(), show("sides");
  constexpr int two = 2;
  results[2] = small<two>(), results[3] = declared_second();
  // clang-format off
  compares<two < 4><<<1, 1>>>(), show("comparisons");
  // clang-format on
  printf("%s\n", words[count - 1]);
  return 3;
}
