// CUB's device-wide algorithms, and an atomic in host code, on the numbers of the command line. Each prints a row.
#include <stdio.h>
#include <stdlib.h>

#include <cub/cub.cuh>
#include <cuda/atomic>

template <class T> T* managed(int count) {
  T* array;
  cudaMallocManaged(&array, count * sizeof(T));
  return array;
}

template <class Algorithm> void run(Algorithm algorithm) {
  size_t bytes = 0;
  if (algorithm(nullptr, bytes) || algorithm(managed<char>(bytes), bytes) || cudaDeviceSynchronize()) exit(1);
}
#define RUN(name, ...) run([&](void* temp, size_t& bytes) { return cub::name(temp, bytes, __VA_ARGS__); })

void print(const int* row, int count) {
  for (int i = 0; i < count; ++i) printf("%d ", row[i]);
  puts("");
}

struct IsOdd {
  __device__ bool operator()(int x) const { return x & 1; }
};

int main(int words, char** word) {
  const int n = words - 1;
  int *x = managed<int>(n), *index = managed<int>(n), *a = managed<int>(n), *b = managed<int>(n);
  int *count = managed<int>(1), *offsets = managed<int>(4);
  for (int i = 0; i < n; ++i) x[i] = atoi(word[i + 1]), index[i] = i;
  for (int i = *count = 0; i < n; ++i) cuda::atomic_ref<int>(*count).fetch_add(x[i]);
  print(count, 1);
  offsets[0] = 0, offsets[1] = offsets[2] = 10, offsets[3] = n;

  RUN(DeviceReduce::Sum, x, a, n), RUN(DeviceReduce::Min, x, a + 1, n), RUN(DeviceReduce::ArgMax, x, a + 2, a + 3, n);
  print(a, 4);
  RUN(DeviceSegmentedReduce::Max, x, a, 3, offsets, offsets + 1), print(a, 3);
  RUN(DeviceScan::InclusiveScan, x, a, cuda::maximum<>(), n), print(a, n);
  RUN(DeviceScan::ExclusiveSum, a, n), print(a, n);
  RUN(DeviceSelect::If, x, a, count, n, IsOdd()), print(a, *count);
  RUN(DeviceSelect::Flagged, index, x, a, count, n), print(a, *count);
  RUN(DeviceSelect::Unique, x, a, count, n), print(a, *count);
  RUN(DeviceRunLengthEncode::Encode, x, a, b, count, n), print(b, *count);
  RUN(DeviceRadixSort::SortPairsDescending, x, a, index, b, n), print(b, n);
  RUN(DeviceSegmentedRadixSort::SortKeys, x, a, n, 3, offsets, offsets + 1), print(a, n);
  cub::DoubleBuffer<int> keys(x, a);
  RUN(DeviceRadixSort::SortKeys, keys, n), print(keys.Current(), n);
}
