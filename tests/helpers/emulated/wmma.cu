#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;

template <class Type> struct Stored {
  using type = Type;
};
template <> struct Stored<precision::tf32> {
  using type = float;
};

// Every matrix lies in an array whose rows have 64 elements. `held` gets each lane's fragments.
template <int m, int n, int k, class Type, class Sum, class LayoutA, class LayoutB>
__device__ void product(void* d, const void* a, const void* b, const void* c, layout_t layout, float (*held)[3][16]) {
  using Element = typename Stored<Type>::type;
  fragment<matrix_a, m, n, k, Type, LayoutA> x;
  fragment<matrix_b, m, n, k, Type, LayoutB> y;
  fragment<accumulator, m, n, k, Sum> z;
  load_matrix_sync(x, (const Element*)a, 64);
  load_matrix_sync(y, (const Element*)b, 64);
  load_matrix_sync(z, (const Sum*)c, 64, layout);
  for (int i = 0; i < x.num_elements; ++i) held[threadIdx.x][0][i] = x.x[i];
  for (int i = 0; i < y.num_elements; ++i) held[threadIdx.x][1][i] = y.x[i];
  for (int i = 0; i < z.num_elements; ++i) held[threadIdx.x][2][i] = z.x[i];
  mma_sync(z, x, y, z);
  store_matrix_sync((Sum*)d, z, 64, layout);
}

template <int m, int n, int k, class Type, class Sum>
__device__ void in_layout(bool by_rows, void* d, const void* a, const void* b, const void* c, float (*held)[3][16]) {
  if (by_rows) product<m, n, k, Type, Sum, row_major, row_major>(d, a, b, c, mem_row_major, held);
  else product<m, n, k, Type, Sum, col_major, col_major>(d, a, b, c, mem_col_major, held);
}

__global__ void products(int which, bool by_rows, void* d, const void* a, const void* b, const void* c, float* out) {
  const auto held = (float (*)[3][16])out;
  switch (which) {
    case 0: return in_layout<16, 16, 16, half, float>(by_rows, d, a, b, c, held);
    case 1: return in_layout<32, 8, 16, half, half>(by_rows, d, a, b, c, held);
    case 2: return in_layout<8, 32, 16, half, half>(by_rows, d, a, b, c, held);
    case 3: return in_layout<8, 32, 16, __nv_bfloat16, float>(by_rows, d, a, b, c, held);
    case 4: return in_layout<16, 16, 8, precision::tf32, float>(by_rows, d, a, b, c, held);
    case 5: return in_layout<8, 8, 4, double, double>(by_rows, d, a, b, c, held);
    case 6: return in_layout<32, 8, 16, signed char, int>(by_rows, d, a, b, c, held);
    case 7: return in_layout<16, 16, 16, unsigned char, int>(by_rows, d, a, b, c, held);
  }
}

// The rows of a and the columns of b have 16 bytes: 32 signed nibbles, or 128 bits.
__global__ void narrow_products(int* d, const void* a, const void* b) {
  fragment<matrix_a, 8, 8, 32, experimental::precision::s4, row_major> x;
  fragment<matrix_b, 8, 8, 32, experimental::precision::s4, col_major> y;
  fragment<accumulator, 8, 8, 32, int> z;
  load_matrix_sync(x, a, 32);
  load_matrix_sync(y, b, 32);
  fill_fragment(z, 5);
  mma_sync(z, x, y, z);
  fill_fragment(y, -2);
  mma_sync(z, x, y, z);
  store_matrix_sync(d, z, 8, mem_row_major);

  fragment<matrix_a, 8, 8, 128, experimental::precision::b1, row_major> p;
  fragment<matrix_b, 8, 8, 128, experimental::precision::b1, col_major> q;
  fragment<accumulator, 8, 8, 128, int> r;
  load_matrix_sync(p, a, 128);
  load_matrix_sync(q, b, 128);
  fill_fragment(r, 0);
  bmma_sync(r, p, q, r);
  store_matrix_sync(d + 64, r, 8, mem_row_major);
}

// A warp's load and store are each one instruction, so this needs no __syncwarp on the CPU.
__global__ void square_through_shared(float* out, const half* in, int offset, int lanes) {
  __shared__ __align__(32) half tile[17 * 16];
  __shared__ __align__(32) float result[256];
  if (threadIdx.x >= lanes) return;
  for (int i = threadIdx.x; i < 256; i += 32) tile[i + offset] = in[i];
#ifndef JITCU_EMULATED
  __syncwarp();
#endif
  fragment<matrix_a, 16, 16, 16, half, row_major> x;
  fragment<matrix_b, 16, 16, 16, half, row_major> y;
  fragment<accumulator, 16, 16, 16, half> start;
  fragment<accumulator, 16, 16, 16, float> z;
  load_matrix_sync(x, tile + offset, 16);
  load_matrix_sync(y, tile + offset, 16);
  fill_fragment(start, 1.0f);
  mma_sync(z, x, y, start);
  store_matrix_sync(result, z, 16, mem_row_major);
#ifndef JITCU_EMULATED
  __syncwarp();
#endif
  for (int i = threadIdx.x; i < 256; i += 32) out[i] = result[i] + __float_to_tf32(1.0003f);
}
