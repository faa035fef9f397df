// Built-ins that few sources use.

__global__ void packed(unsigned* out, const unsigned* x, const unsigned* y) {
  const unsigned a = x[threadIdx.x], b = y[threadIdx.x];
  bool high, low;
  const unsigned results[] = {__vadd4(a, b),
                              __vaddss4(a, b),
                              __vsubus2(a, b),
                              __vabsss4(a),
                              __vneg2(a),
                              __vavgs4(a, b),
                              __vhaddu2(a, b),
                              __vabsdiffs4(a, b),
                              __vcmpgtu4(a, b),
                              __vsetles2(a, b),
                              __vmins4(a, b),
                              __viaddmax_s16x2_relu(a, b, a),
                              __vibmin_u16x2(a, b, &high, &low),
                              2u * high + low,
                              __vsadu4(a, b),
                              __vsads2(a, b),
                              unsigned(__vimax3_s32(a, b, 7)),
                              unsigned(__dp2a_hi(int(a), int(b), 1))};
  for (int i = 0; i < 18; ++i) out[18 * threadIdx.x + i] = results[i];
}

__global__ void special(double* out, const double* x) {
  const int t = threadIdx.x;
  out += 6 * t;
  out[0] = erfcx(x[t]), out[1] = cyl_bessel_i0(x[t]), out[2] = cyl_bessel_i1(x[t]), out[3] = norm(t + 1, x);
  __barrier_sync(1);
  out[4] = __ull2double_rd(~0ull - t), out[5] = __ull2float_ru((1ull << 63) + t);
}

// A kernel may have the name of one.
__global__ void norm(float* x) { *x = normf(2, x); }
