// Prints the results of Thrust's algorithms, one line for each.
#include <stdio.h>
#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/gather.h>
#include <thrust/host_vector.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/permutation_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/partition.h>
#include <thrust/random.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/reverse.h>
#include <thrust/scan.h>
#include <thrust/scatter.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform_reduce.h>
#include <thrust/unique.h>

#include <vector>

using Ints = thrust::device_vector<int>;

struct IsOdd {
  __host__ __device__ bool operator()(int x) const { return x % 2; }
};
struct Square {
  __host__ __device__ int operator()(int x) const { return x * x; }
};
struct AddSecondToFirst {
  template <class Tuple> __device__ void operator()(Tuple both) const { thrust::get<0>(both) += thrust::get<1>(both); }
};
struct Side {
  __host__ __device__ int operator()(int) const {
#ifdef __CUDA_ARCH__
    return 1;
#else
    return 0;
#endif
  }
};
struct Draw {
  __device__ int operator()(int i) const {
    thrust::default_random_engine engine(42);
    engine.discard(1000000ULL * i);
    return thrust::uniform_int_distribution<int>(10, 99)(engine);
  }
};

__global__ void negate(int* x) { x[threadIdx.x] = -x[threadIdx.x]; }

void show(const char* name, const thrust::host_vector<int>& values) {
  printf("%s:", name);
  for (int value : values) printf(" %d", value);
  puts("");
}

int main() {
  const Ints digits(std::vector<int>{3, 1, 4, 1, 5, 9, 2, 6}), runs(std::vector<int>{0, 0, 0, 1, 2, 2, 0, 0});
  Ints a = digits, b(8);

  const thrust::device_ptr<int> second = &a[1];
  negate<<<1, 2>>>(thrust::raw_pointer_cast(second));
  a.push_back(7), a.erase(a.begin()), a.insert(a.begin() + 2, 0);
  show("vector", a);

  a = digits;
  thrust::sequence(b.begin(), b.end());
  thrust::stable_sort_by_key(thrust::device, a.data().get(), a.data().get() + 8, b.begin(), thrust::greater<int>());
  show("order", b);
  thrust::gather(b.begin(), b.end(), runs.begin(), a.begin());
  show("gather", a);
  thrust::scatter(digits.begin(), digits.end(), b.begin(), a.begin());
  show("scatter", a);

  a = digits, b = runs;
  const auto zipped = thrust::make_zip_iterator(thrust::make_tuple(b.begin(), a.begin()));
  thrust::sort(zipped, zipped + 8);
  show("zip sort", a);
  thrust::reverse(a.begin(), a.end());
  thrust::for_each(thrust::cuda::par.on(0), zipped, zipped + 8, AddSecondToFirst());
  show("zip for_each", b);

  a = digits;
  thrust::exclusive_scan(a.begin(), a.end(), a.begin(), 10);
  show("exclusive", a);
  thrust::lower_bound(a.begin(), a.end(), thrust::counting_iterator<int>(12), thrust::counting_iterator<int>(20),
                      b.begin());
  show("lower_bound", b);
  thrust::adjacent_difference(a.begin(), a.end(), a.begin());
  show("differences", a);
  thrust::inclusive_scan(digits.begin(), digits.end(), a.begin(), thrust::maximum<int>());
  show("running maximum", a);
  thrust::inclusive_scan_by_key(runs.begin(), runs.end(), digits.begin(), a.begin());
  show("inclusive by key", a);
  thrust::exclusive_scan_by_key(runs.begin(), runs.end(), digits.begin(), a.begin());
  show("exclusive by key", a);
  a.erase(thrust::reduce_by_key(runs.begin(), runs.end(), digits.begin(), thrust::make_discard_iterator(), a.begin())
              .second,
          a.end());
  show("reduce by key", a);

  a = runs;
  a.erase(thrust::unique(a.begin(), a.end()), a.end());
  show("unique", a);
  a = digits;
  a.erase(thrust::remove_if(a.begin(), a.end(), IsOdd()), a.end());
  show("remove_if", a);
  b.resize(thrust::copy_if(thrust::make_counting_iterator(0), thrust::make_counting_iterator(8), digits.begin(),
                           b.begin(), IsOdd()) -
           b.begin());
  show("copy_if", b);
  const auto squares =
      thrust::make_transform_iterator(thrust::make_permutation_iterator(digits.begin(), b.begin()), Square());
  show("iterators", Ints(squares, squares + b.size()));
  a = digits;
  thrust::stable_partition(a.begin(), a.end(), IsOdd());
  show("partition", a);
  thrust::transform(thrust::make_counting_iterator(0), thrust::make_counting_iterator(8), a.begin(), Draw());
  show("random", a);

  const thrust::device_vector<bool> flags(runs.begin(), runs.end());
  show("numbers",
       std::vector<int>{thrust::reduce(digits.begin(), digits.end()),
                        thrust::transform_reduce(digits.begin(), digits.end(), Square(), 100, thrust::plus<int>()),
                        thrust::inner_product(digits.begin(), digits.end(), runs.begin(), 0),
                        int(thrust::count(flags.begin(), flags.end(), true)),
                        int(thrust::minmax_element(runs.begin(), runs.end()).second - runs.begin())});

  thrust::host_vector<int> sides(4);
  thrust::transform(a.rbegin(), a.rbegin() + 1, a.begin(), Side());
  thrust::transform(thrust::device, a.data().get() + 1, a.data().get() + 2, a.data().get() + 1, Side());
  thrust::copy_n(a.begin(), 2, sides.begin());
  sides[2] = sides[3] = 7;
  thrust::transform(sides.rbegin(), sides.rbegin() + 1, sides.rbegin(), Side());
  thrust::transform(thrust::host, &sides[2], &sides[3], &sides[2], Side());
  show("sides", sides);

  // A running sum of these floats would be off by 1 %.
  const auto tenths = thrust::make_constant_iterator(0.1f);
  thrust::device_vector<float> sums(1000000);
  thrust::inclusive_scan(tenths, tenths + 1000000, sums.begin());
  printf("long sums: %.3g %.3g\n", thrust::reduce(tenths, tenths + 1000000), float(sums.back()));
}
