// CUB's collectives. Each kernel writes rows of results, with a column for each thread or item.
#include <cub/block/block_shuffle.cuh>
#include <cub/cub.cuh>

using Plus = cuda::std::plus<>;
using Maximum = cuda::maximum<>;

// Composes the maps x -> a x + b, for which the order matters.
struct Map {
  unsigned a, b, padding;
};
struct Then {
  __device__ Map operator()(const Map& f, const Map& g) const { return {f.a * g.a, f.b * g.a + g.b, 0}; }
};
struct Carry {
  float sum;
  __device__ float operator()(float tile) {
    const float before = sum;
    sum += tile;
    return before;
  }
};

template <class T> struct Rows {
  T* out;
  int width, rank;

  __device__ void put(T value) {
    out[rank] = value, out += width;
    __syncthreads();
  }
  template <class Item, int N> __device__ void put(Item (&items)[N]) {
    for (int i = 0; i < N; ++i) out[rank * N + i] = items[i];
    out += width;
    __syncthreads();
  }
};

template <int X, int Y, int Algorithm> __global__ void reduce(float* out, const float* x, int valid) {
  constexpr auto algorithm = cub::BlockReduceAlgorithm(Algorithm);
  using Reduce = cub::BlockReduce<float, X, algorithm, Y>;
  using Pair = cub::KeyValuePair<int, float>;
  __shared__ typename Reduce::TempStorage storage;
  const int t = threadIdx.x + X * threadIdx.y;
  Rows<float> rows{out, X * Y, t};
  float items[5];
  cub::LoadDirectBlocked(t, x, items);
  rows.put(Reduce(storage).Sum(x[t]));
  rows.put(Reduce(storage).Sum(x[t], valid));
  rows.put(Reduce(storage).Sum(items));
  rows.put(cub::BlockReduce<Pair, X, algorithm, Y>().Reduce(Pair(t, floorf(x[t])), cub::ArgMax()).key);
}

template <int Threads, int Algorithm> __global__ void scan(float* out, const float* x) {
  constexpr auto algorithm = cub::BlockScanAlgorithm(Algorithm);
  using Scan = cub::BlockScan<float, Threads, algorithm>;
  __shared__ typename Scan::TempStorage storage;
  const int t = threadIdx.x;
  Rows<float> rows{out, 3 * Threads, t};
  float one, total, items[3], results[3];
  Carry carry{100};
  cub::LoadDirectBlocked(t, x, items);
  Scan(storage).InclusiveSum(x[t], one), rows.put(one);
  Scan(storage).ExclusiveSum(x[t], one, total), rows.put(one), rows.put(total);
  Scan(storage).ExclusiveScan(x[t], one, 0.5f, Maximum()), rows.put(one);
  Scan(storage).InclusiveSum(x[t], one, carry), rows.put(one);
  Scan(storage).ExclusiveSum(items, results, carry), rows.put(results);
  Scan(storage).InclusiveScan(items, items, Plus(), total), rows.put(items), rows.put(total);
  Map map{3, unsigned(t), 0};
  cub::BlockScan<Map, Threads, algorithm>().InclusiveScan(map, map, Then()), rows.put(map.b % 1000);
}

template <int Lanes> __global__ void warps(float* out, const float* x, const int* flags) {
  using Reduce = cub::WarpReduce<float, Lanes>;
  using Scan = cub::WarpScan<float, Lanes>;
  __shared__ typename Reduce::TempStorage reducing[8];
  __shared__ typename Scan::TempStorage scanning[8];
  const int t = threadIdx.x, warp = t / Lanes;
  Rows<float> rows{out, int(blockDim.x), t};
  float one, other;
  rows.put(Reduce(reducing[warp]).Sum(x[t]));
  rows.put(Reduce(reducing[warp]).Reduce(x[t], Maximum(), 5));
  rows.put(Reduce(reducing[warp]).HeadSegmentedSum(x[t], flags[t]));
  rows.put(Reduce(reducing[warp]).TailSegmentedSum(x[t], flags[t + 1]));
  Scan(scanning[warp]).ExclusiveSum(x[t], one, other), rows.put(one), rows.put(other);
  Scan(scanning[warp]).Scan(x[t], one, other, 2.f, Plus()), rows.put(one), rows.put(other);
  rows.put(Scan(scanning[warp]).Broadcast(x[t], 3));
}

// The kernels below have 64 threads with 3 items each.
template <int Algorithm> __device__ void load_and_store(Rows<int>& rows, const int* x, int valid) {
  using Load = cub::BlockLoad<int, 64, 3, cub::BlockLoadAlgorithm(Algorithm)>;
  using Store = cub::BlockStore<int, 64, 3, cub::BlockStoreAlgorithm(Algorithm)>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Store::TempStorage store;
  } storage;
  int items[3];
  Load(storage.load).Load(x, items, valid, -7), rows.put(items);
  Store(storage.store).Store(rows.out, items, valid + 2), rows.out += rows.width;
}

__global__ void arrange(int* out, const int* x, const int* order, int valid) {
  const int t = threadIdx.x;
  Rows<int> rows{out, 192, t};
  load_and_store<0>(rows, x, valid), load_and_store<1>(rows, x, valid), load_and_store<2>(rows, x, valid);
  load_and_store<3>(rows, x, valid), load_and_store<4>(rows, x, valid), load_and_store<5>(rows, x, valid);

  int items[3], ranks[3], results[3];
  cub::LoadDirectBlocked(t, x, items), cub::LoadDirectBlocked(t, order, ranks);
  cub::BlockExchange<int, 64, 3>().ScatterToBlocked(items, results, ranks), rows.put(results);
  cub::BlockExchange<int, 64, 3, true>().ScatterToStriped(items, results, ranks), rows.put(results);
  cub::BlockExchange<int, 64, 3>().ScatterToStripedGuarded(items, results, ranks), rows.put(results);

  using Load = cub::WarpLoad<int, 3, cub::WARP_LOAD_TRANSPOSE, 16>;
  using Store = cub::WarpStore<int, 3, cub::WARP_STORE_TRANSPOSE, 16>;
  __shared__ Load::TempStorage loading[4];
  __shared__ Store::TempStorage storing[4];
  Load(loading[t / 16]).Load(x + t / 16 * 48, items), rows.put(items);
  Store(storing[t / 16]).Store(rows.out + t / 16 * 48, items);
}

__global__ void adjacent(int* out, const int* x, int valid) {
  const int t = threadIdx.x;
  Rows<int> rows{out, 192, t};
  int items[3], first[3], second[3];
  cub::LoadDirectBlocked(t, x, items);
  cub::BlockDiscontinuity<int, 64>().FlagHeadsAndTails(first, second, x[191], items, cuda::std::not_equal_to<>());
  rows.put(first), rows.put(second);
  cub::BlockAdjacentDifference<int, 64> difference;
  difference.SubtractLeft(items, first, cuda::std::minus<>(), 9), rows.put(first);
  difference.SubtractRightPartialTile(items, first, cuda::std::minus<>(), valid), rows.put(first);
  cub::BlockShuffle<int, 64>().Rotate(x[t], first[0], 5), rows.put(first[0]);
  cub::BlockHistogram<int, 64, 3, 4>().Histogram(items, rows.out), rows.out += 192;
  cub::BlockHistogram<int, 64, 3, 4, cub::BLOCK_HISTO_ATOMIC>().Histogram(items, rows.out);
}

__global__ void sorts(int* out, const float* x, int valid) {
  const int t = threadIdx.x;
  Rows<int> rows{out, 192, t};
  float keys[3];
  int whole[3], places[3];
  const auto reset = [&] {
    for (int i = 0; i < 3; ++i) places[i] = 3 * t + i, whole[i] = keys[i] = x[3 * t + i];
  };
  reset(), cub::BlockRadixSort<float, 64, 3, int>().Sort(keys, places), rows.put(places);
  reset(), cub::BlockRadixSort<int, 64, 3, int>().SortDescendingBlockedToStriped(whole, places), rows.put(places);
  reset(), cub::BlockRadixSort<int, 64, 3>().Sort(whole, 1, 3), rows.put(whole);
  reset(), cub::BlockMergeSort<float, 64, 3, int>().StableSort(keys, places, cuda::std::greater<>(), valid, -1e9f);
  rows.put(places);
  __shared__ cub::WarpMergeSort<int, 3, 8>::TempStorage storage[8];
  reset(), cub::WarpMergeSort<int, 3, 8>(storage[t / 8]).Sort(whole, cuda::std::less<>()), rows.put(whole);
}
