// cuRAND's generators.
#include <curand_kernel.h>

template <class State>
__global__ void draw(unsigned* bits, double* reals, unsigned long long seed, unsigned long long first,
                     unsigned long long offset) {
  const int t = threadIdx.x;
  State state;
  curand_init(seed, first + t, offset, &state);
  State again = state;
  for (int i = 0; i < 6; ++i) bits[6 * t + i] = curand(&state);
  reals += 4 * t;
  reals[0] = curand_normal(&again), reals[1] = curand_uniform(&again), reals[2] = curand_normal(&again);
  skipahead(2, &again);
  reals[3] = curand_uniform(&again);
}
