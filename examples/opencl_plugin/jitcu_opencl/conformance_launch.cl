// The kernels that jitcu's conformance suite launches.
#ifndef NUMBER
#define NUMBER 0
#endif

kernel void add(global float* c, global const float* a, global const float* b, long n) {
  size_t i = get_global_id(0);
  if (i < n) c[i] = a[i] + b[i];
}

kernel void scalars(global long* out, char a, ulong b, float c) {
  out[0] = a, out[1] = b, out[2] = c * 4, out[3] = NUMBER;
}

kernel void sizes(global long* out) {
  if (get_global_id(0) + get_global_id(1) + get_global_id(2)) return;
  for (int d = 0; d < 3; ++d) out[d] = get_num_groups(d), out[3 + d] = get_local_size(d);
}

kernel void reverse(global long* x, local long* copy) {
  size_t i = get_local_id(0);
  copy[i] = x[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  x[i] = copy[get_local_size(0) - 1 - i];
}
