// What is a race and what is none, beyond a missing barrier. Tests find lines by their comments.
#include <cooperative_groups.h>

__device__ int tally[4];

__device__ void bump(int* at) {
  *at += 1;  // bump
}

__global__ void places(int* a, int* b, int which) {
  __shared__ int fixed[4];
  extern __shared__ int dynamic[];
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) fixed[2] = dynamic[3] = 0;
  __syncthreads();
  int* const targets[] = {fixed + 2, dynamic + 3, b + 5, tally + 1};
  if (blockIdx.y == 1 && threadIdx.x == 3 && threadIdx.y == 1 && threadIdx.z == 0) bump(targets[which]);  // caller
  if (blockIdx.y == 1 && threadIdx.x == 2 && threadIdx.y == 0 && threadIdx.z == 2) *a = __ldg(targets[which]);  // peek
}

struct Padded {
  char tag;
  double value;
};

__global__ void values(int* x, int which) {
  __shared__ int s, words[64];
  __shared__ Padded padded[64];
  __shared__ float4 quad;
  const int t = threadIdx.x, i = blockIdx.x * 64 + t;
  if (t == 0) s = 0;
  __syncthreads();
  if (which == 0) s = 7, x[0] = 7, x[1 + i] = s;
  if (which == 1) s = t / 63;
  if (which == 2) x[0] = blockIdx.x;
  if (which == 3) {  // all read 0, and all write 1
    const int old = s;
    __syncwarp();
    s = old + 1;
  }
  if (which == 4) reinterpret_cast<char*>(x)[i] = 1;
  if (which == 5) t == 9 ? words[0] = 0 : reinterpret_cast<char*>(words)[t] = 1;
  if (which == 6) quad = make_float4(1, 2, 3, 4);
  if (which == 7) quad = make_float4(1, 2, 3, t == 63);
  if (which == 8) {
    padded[t].tag = 1, padded[t].value = 2;
    __syncthreads();
    const Padded copy = padded[63 - t];
    x[i] = copy.tag + copy.value;
  }
  if (which == 9) {  // the writes are equal, but the read is not ordered before the others'
    if (t == 0) x[i] = s;
    s = 1;
  }
  if (which == 10) memset(words + t / 2 * 3 / 2, t, 12);
  if (which == 11) {  // threads get the same addresses in turn
    int* own = static_cast<int*>(malloc(8));
    own[1] = t, x[i] = own[1];
    free(own);
  }
}

__global__ void warps(int* x, int which) {
  __shared__ int s[64];
  const int t = threadIdx.x;
  s[t] = t;
  if (which == 0) __syncwarp(), x[t] = s[t ^ 1];
  if (which == 1) __syncwarp(), x[t] = s[t ^ 32];
  if (which == 2) __syncwarp(0xffffu << (t & 16)), x[t] = s[t ^ 16];
  if (which == 3) {  // lane 0 meets lane 1, which then meets lane 2
    if (t < 2) __syncwarp(3);
    if (t == 1 || t == 2) __syncwarp(6);
    if (t == 2) x[t] = s[0];
  }
  if (which == 4) {  // the same meetings in the other order
    if (t == 1 || t == 2) __syncwarp(6);
    if (t < 2) __syncwarp(3);
    if (t == 2) x[t] = s[0];
  }
  if (which == 5 && __any_sync(~0u, t)) x[t] = s[t ^ 1];
  if (which == 6 && t < 32) __syncthreads(), x[t] = s[t + 32];
}

__device__ void raise_to(float* most, float value) {
  int* bits = reinterpret_cast<int*>(most);
  for (int seen = *bits, guess; value > __int_as_float(seen);)
    if (guess = seen, (seen = atomicCAS(bits, guess, __float_as_int(value))) == guess) break;
}

__global__ void atomics(int* x, int which) {
  __shared__ float most;
  const int t = threadIdx.x, i = blockIdx.x * 64 + t;
  if (t == 0) most = 0;
  __syncthreads();
  if (which == 0) atomicAdd(x, 1), atomicMax(x + 1, i);
  if (which == 1) i ? atomicAdd(x, 1) : x[0] = 0;
  if (which == 2) i == 127 ? x[1] = x[0] : atomicAdd(x, 1);
  if (which == 3) atomicAdd_block(x + blockIdx.x, 1);
  if (which == 4) atomicAdd_block(x, 1);
  if (which == 5 || which == 6) {
    raise_to(&most, t * 37 % 64);
    if (which == 5) __syncthreads();
    x[i] = most;
  }
  if (which == 7 && atomicAdd(x, 1) == 127) x[0] = -1;
  if (which == 8) i == 127 ? x[0] = 0 : atomicAdd(x, 1);
}

// x[0] is the lock, and x[1] what it guards.
__global__ void locked(int* x, int fence) {
  while (atomicCAS(x, 0, 1)) {
  }
  __threadfence();
  x[1] += 1;
  if (fence == 1) __threadfence_block();
  if (fence == 2) __threadfence();
  atomicExch(x, 0);
}

// The last block to finish adds up what all threads wrote. x[0] counts the blocks.
__global__ void last_block(int* x, int which) {
  __shared__ bool is_last;
  const int t = threadIdx.x;
  x[2 + blockIdx.x * 64 + t] = 1;
  if (which == 0 || (which == 2 && t == 0)) __threadfence();
  __syncthreads();
  if (which == 1 && t == 0) __threadfence();
  if (t == 0) is_last = atomicAdd(x, 1) == gridDim.x - 1;
  __syncthreads();
  for (int block = 0; is_last && block < gridDim.x; ++block) atomicAdd(x + 1, x[2 + block * 64 + t]);
}

// Each block waits for the next one's flag, and extends its sum.
__global__ void chain(int* x, int is_fenced) {
  int *flag = x + 2 * blockIdx.x, *sum = flag + 1;
  if (threadIdx.x) return;
  const bool is_first = blockIdx.x == gridDim.x - 1;
  while (!is_first && !__ldcg(flag + 2)) __nanosleep(100);
  *sum = is_first ? 1 : sum[2] + x[2 * gridDim.x - 1];
  if (is_fenced) __threadfence();
  atomicExch(flag, 1);
}

__global__ void plain_spin(int* x, int writer) {
  if (blockIdx.x * 64 + threadIdx.x == writer) x[0] = 1;
  while (threadIdx.x == 0 && !x[0]) {
  }
}

__global__ void grid_steps(int* x, int skip) {
  const auto grid = cooperative_groups::this_grid();
  const int i = grid.thread_rank();
  x[i] = i;
  if (skip != 1) grid.sync();
  const int other = x[grid.size() - 1 - i];
  if (skip != 2) grid.sync();
  x[i] = other;
}

__global__ void unwritten(int* x, int which) {
  __shared__ int s[65];
  const int t = threadIdx.x;
  if (blockIdx.x == 0 || t != 5) s[t] = t;
  __syncthreads();
  if (which == 0) x[blockIdx.x * 64 + t] = s[t];  // unwritten
  if (which == 1) atomicAdd(s + 64, 1);  // unwritten sum
  if (which == 2) atomicExch(s + 64, t - 1);
  if (which == 3 && s[t] < 0) __trap();  // unwritten cause
}

// Each step has an operation and its operand for each thread. Every write has another value.
__global__ void interpret(int* x, const int* program, int steps) {
  __shared__ int s[4];
  const int t = threadIdx.x;
  if (t < 4) s[t] = 0;
  __syncthreads();
  for (int step = 0, sum = 0; step < steps; ++step) {
    const int at = (blockIdx.x * steps + step) * 64 + t, operation = program[2 * at], operand = program[2 * at + 1];
    if (operation == 4) __syncwarp(operand);
    if (operation == 5) __syncthreads();
    if (operation < 1 || operation > 3) continue;
    int* word = operand < 4 ? s + operand : x + operand;
    if (operation == 1) sum ^= *word;
    if (operation == 2) *word = 100 * (at + 1);
    if (operation == 3) atomicAdd(word, 1);
  }
}

__global__ void twice(int* x) {
  for (int i = 0; i < 2; ++i) x[i] = x[2 + i] = threadIdx.x;  // twice
  if (threadIdx.x == 63) x[4] = 1;
}
