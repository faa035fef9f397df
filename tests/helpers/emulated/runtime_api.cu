// Exercises the runtime API. It prints each wrong result with its line, and a line for each finished part.
#include <assert.h>
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) || printf("line %d: not %s\n", __LINE__, #condition))
#define GIVES(code, ...) expect(__LINE__, (__VA_ARGS__), code)
#define OK(...) GIVES(cudaSuccess, __VA_ARGS__)

// An error must also be the last error, once.
static void expect(int line, cudaError_t result, cudaError_t wanted) {
  const cudaError_t peeked = cudaPeekAtLastError(), last = cudaGetLastError();
  if (result != wanted || peeked != wanted || last != wanted || cudaGetLastError() != cudaSuccess)
    printf("line %d: %s, then %s, for %s\n", line, cudaGetErrorName(result), cudaGetErrorName(last),
           cudaGetErrorName(wanted));
}

struct Pair {
  int first, second;
};
__constant__ int weights[4];
__constant__ Pair bounds;
__device__ int* target;
__device__ int total = 7;

__global__ void add_index(int* x) { x[threadIdx.x] += threadIdx.x; }
__global__ void weigh() { atomicAdd(&total, target[threadIdx.x] * weights[threadIdx.x] + bounds.second); }
__global__ void fail(int n) { assert(n == 0); }
template <int Step> __global__ void stage(int* x) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = Step;
  *x = staged[0];
}

static void device() {
  int number = -1;
  OK(cudaGetDeviceCount(&number));
  GIVES(cudaErrorInvalidDevice, cudaSetDevice(number));
  GIVES(cudaErrorInvalidDevice, cudaSetDevice(-1));
  OK(cudaSetDevice(0));
  OK(cudaGetDevice(&number)), CHECK(number == 0);

  cudaDeviceProp all;
  GIVES(cudaErrorInvalidDevice, cudaGetDeviceProperties(&all, 99));
  OK(cudaGetDeviceProperties(&all, 0));
  CHECK(all.warpSize == 32 && all.maxThreadsPerBlock == 1024 && all.sharedMemPerBlock == 49152);
  CHECK(all.maxThreadsDim[2] == 64 && all.maxGridSize[1] == 65535 && all.name[0]);
  OK(cudaDeviceGetAttribute(&number, cudaDevAttrMultiProcessorCount, 0)), CHECK(number == all.multiProcessorCount);
  OK(cudaDeviceGetAttribute(&number, cudaDevAttrComputeCapabilityMajor, 0)), CHECK(number == all.major);
  OK(cudaDeviceGetAttribute(&number, cudaDevAttrIntegrated, 0)), CHECK(number == all.integrated);
  GIVES(cudaErrorInvalidValue, cudaDeviceGetAttribute(&number, cudaDeviceAttr(0), 0));
  GIVES(cudaErrorInvalidValue, cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
  OK(cudaDeviceCanAccessPeer(&number, 0, 0)), CHECK(number == 0);

  size_t limit;
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  OK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize)), CHECK(limit == 16 << 20);

  cudaSetDevice(-1);  // a later success does not clear this
  CHECK(cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaErrorInvalidDevice);
  OK(cudaProfilerStart()), nvtxRangePushA("part"), nvtxRangePop(), OK(cudaProfilerStop());
}

static void allocations() {
  int *x, *none = (int*)1, *pinned, *managed, *mapped, local[4] = {};
  size_t free_before, free_after, all;
  OK(cudaMemGetInfo(&free_before, &all));
  OK(cudaMalloc(&x, 8 << 20)), CHECK(size_t(x) % 256 == 0);
  OK(cudaMemGetInfo(&free_after, &all)), CHECK(free_after < free_before && free_before <= all);
  OK(cudaMalloc(&none, 0)), CHECK(!none);
  GIVES(cudaErrorMemoryAllocation, cudaMalloc(&none, size_t(1) << 46));
  GIVES(cudaErrorInvalidValue, cudaMalloc((void**)nullptr, 4));

  OK(cudaHostAlloc(&pinned, 16, cudaHostAllocMapped));
  OK(cudaMallocManaged(&managed, 16));
  OK(cudaHostGetDevicePointer(&mapped, pinned, 0));
  pinned[3] = 10, managed[3] = 20;
  OK(cudaMemAdvise(managed, 16, cudaMemAdviseSetReadMostly, cudaMemLocation{cudaMemLocationTypeDevice, 0}));
  OK(cudaMemPrefetchAsync(managed, 16, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0));
  add_index<<<1, 4>>>(mapped);
  add_index<<<1, 4>>>(managed);
  OK(cudaDeviceSynchronize()), CHECK(pinned[3] == 13 && managed[3] == 23);

  cudaPointerAttributes kind;
  OK(cudaPointerGetAttributes(&kind, x + 1)), CHECK(kind.type == cudaMemoryTypeDevice && kind.devicePointer == x + 1);
  OK(cudaPointerGetAttributes(&kind, pinned)), CHECK(kind.type == cudaMemoryTypeHost);
  OK(cudaPointerGetAttributes(&kind, managed)), CHECK(kind.type == cudaMemoryTypeManaged);
  OK(cudaPointerGetAttributes(&kind, local)), CHECK(kind.type == cudaMemoryTypeUnregistered);

  void* page = aligned_alloc(65536, 65536);
  OK(cudaHostRegister(page, 65536, cudaHostRegisterDefault));
  GIVES(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(page, 65536, cudaHostRegisterDefault));
  OK(cudaHostUnregister(page));
  GIVES(cudaErrorHostMemoryNotRegistered, cudaHostUnregister(page));
  free(page);

  GIVES(cudaErrorInvalidValue, cudaFree(x + 1));
  GIVES(cudaErrorInvalidValue, cudaFree(local));
  GIVES(cudaErrorInvalidValue, cudaFree(pinned));
  GIVES(cudaErrorInvalidValue, cudaFreeHost(x));
  OK(cudaFree(nullptr)), OK(cudaFreeHost(pinned)), OK(cudaFree(managed)), OK(cudaFree(x));
  GIVES(cudaErrorInvalidValue, cudaFree(x));

  cudaMemPool_t pool;
  unsigned long long threshold = 1 << 20, read = 0;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &read)), CHECK(read == threshold);
  OK(cudaMallocAsync(&x, 16, pool, 0)), OK(cudaMemsetAsync(x, 0, 16)), OK(cudaFreeAsync(x, 0));
}

static void copies() {
  int *x, *y, host[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  OK(cudaMalloc(&x, 16)), OK(cudaMalloc(&y, 16));
  OK(cudaMemcpy(x, host, 16, cudaMemcpyHostToDevice));
  add_index<<<1, 4>>>(x);
  OK(cudaMemcpy(y, x, 16, cudaMemcpyDeviceToDevice));
  OK(cudaMemset(y + 1, 0x101, 4));  // only the low byte counts
  OK(cudaMemcpy(host, y, 16, cudaMemcpyDefault));
  CHECK(host[0] == 1 && host[1] == 0x01010101 && host[2] == 5 && host[3] == 7 && host[4] == 5);

  GIVES(cudaErrorInvalidValue, cudaMemcpy(x + 1, host, 16, cudaMemcpyHostToDevice));
  GIVES(cudaErrorInvalidValue, cudaMemcpy(host, x, 20, cudaMemcpyDeviceToHost));
  GIVES(cudaErrorInvalidValue, cudaMemcpy(host, x, 16, cudaMemcpyHostToDevice));
  GIVES(cudaErrorInvalidValue, cudaMemcpy(nullptr, host, 16, cudaMemcpyHostToDevice));
  GIVES(cudaErrorInvalidValue, cudaMemset(x, 0, 17));
  GIVES(cudaErrorInvalidMemcpyDirection, cudaMemcpy(x, host, 16, cudaMemcpyKind(7)));
  OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  CHECK(host[1] == 0x01010101);
  OK(cudaFree(x)), OK(cudaFree(y));
}

static void pitched_copies() {
  char *image, rows[3][4] = {"abc", "def", "ghi"}, back[3][4] = {};
  size_t pitch;
  OK(cudaMallocPitch(&image, &pitch, 3, 3)), CHECK(pitch == 512);
  OK(cudaMemcpy2D(image, pitch, rows, 4, 3, 3, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(image + 1, pitch, '-', 1, 2));
  OK(cudaMemcpy2D(back, 4, image, pitch, 3, 3, cudaMemcpyDeviceToHost));
  CHECK(!strcmp(back[0], "a-c") && !strcmp(back[1], "d-f") && !strcmp(back[2], "ghi"));
  GIVES(cudaErrorInvalidPitchValue, cudaMemcpy2D(back, 2, image, pitch, 3, 3, cudaMemcpyDeviceToHost));
  GIVES(cudaErrorInvalidValue, cudaMemcpy2D(back, 4, image + pitch, pitch, 3, 3, cudaMemcpyDeviceToHost));
  OK(cudaFree(image));

  // A box from the middle of a host volume goes into a corner of a device volume.
  char volume[3][4][5], result[3][4][5];
  for (int i = 0; i < 60; ++i) volume[i / 20][i / 5 % 4][i % 5] = i;
  cudaMemcpy3DParms in = {}, out = {};
  OK(cudaMalloc3D(&in.dstPtr, make_cudaExtent(5, 4, 3)));
  OK(cudaMemset3D(in.dstPtr, 99, make_cudaExtent(5, 4, 3)));
  in.srcPtr = make_cudaPitchedPtr(volume, 5, 5, 4);
  in.srcPos = make_cudaPos(1, 2, 1), in.dstPos = make_cudaPos(2, 0, 0), in.extent = make_cudaExtent(3, 2, 2);
  out.srcPtr = in.dstPtr, out.dstPtr = make_cudaPitchedPtr(result, 5, 5, 4), out.extent = make_cudaExtent(5, 4, 3);
  in.kind = cudaMemcpyHostToDevice, out.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&in)), OK(cudaMemcpy3D(&out));
  for (int z = 0; z < 3; ++z)
    for (int y = 0; y < 4; ++y)
      for (int x = 0; x < 5; ++x)
        CHECK(result[z][y][x] == (x >= 2 && y < 2 && z < 2 ? volume[z + 1][y + 2][x - 1] : 99));
  OK(cudaFree(in.dstPtr.ptr));
}

static void symbols() {
  int *x, values[5] = {1, 2, 3, 4, 5}, sum = 0;
  const Pair pair = {0, 100};
  OK(cudaMalloc(&x, 16)), OK(cudaMemcpy(x, values, 16, cudaMemcpyHostToDevice));
  OK(cudaMemcpyToSymbol(target, &x, sizeof x));
  OK(cudaMemcpyToSymbol(bounds, &pair, sizeof pair));
  OK(cudaMemcpyToSymbol(weights[0], values, 16));
  OK(cudaMemcpyToSymbol((const void*)weights, x, 4, 12, cudaMemcpyDeviceToDevice));
  weigh<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(&sum, total, 4)), CHECK(sum == 7 + 1 + 4 + 9 + 4 + 400);

  void* address;
  size_t size;
  OK(cudaGetSymbolSize(&size, weights)), CHECK(size == 16);
  OK(cudaGetSymbolAddress(&address, total)), OK(cudaMemset(address, 0, 4));
  OK(cudaMemcpyFromSymbol(&sum, total, 4)), CHECK(sum == 0);

  GIVES(cudaErrorInvalidValue, cudaMemcpyToSymbol(weights, values, 20));
  GIVES(cudaErrorInvalidValue, cudaMemcpyFromSymbol(values, weights, 8, 12));
  GIVES(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(&total, values, 4));
  GIVES(cudaErrorInvalidSymbol, cudaMemcpyToSymbol("total", values, 4));
  GIVES(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(x, values, 4));
  GIVES(cudaErrorInvalidMemcpyDirection, cudaMemcpyToSymbol(total, values, 4, 0, cudaMemcpyDeviceToHost));
  OK(cudaFree(x));
}

static void CUDART_CB double_it(void* value) { *(int*)value *= 2; }
static void CUDART_CB add_one(cudaStream_t, cudaError_t status, void* value) { *(int*)value += status == cudaSuccess; }

static void streams() {
  cudaStream_t first, second;
  cudaEvent_t start, end, untimed;
  int least, greatest, priority, *x;
  unsigned flags;
  float milliseconds = -1;
  OK(cudaDeviceGetStreamPriorityRange(&least, &greatest)), CHECK(greatest < least);
  OK(cudaStreamCreate(&first)), OK(cudaStreamCreateWithPriority(&second, cudaStreamNonBlocking, -99));
  OK(cudaStreamGetPriority(second, &priority)), CHECK(priority == greatest);
  OK(cudaStreamGetFlags(second, &flags)), CHECK(flags == cudaStreamNonBlocking);
  OK(cudaEventCreate(&start)), OK(cudaEventCreate(&end)), OK(cudaEventCreate(&untimed, cudaEventDisableTiming));

  OK(cudaEventQuery(end)), OK(cudaEventRecord(start, first));
  GIVES(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, end));
  OK(cudaMallocHost(&x, 16));
  x[3] = 1;
  add_index<<<1, 4, 0, first>>>(x);
  OK(cudaEventRecord(untimed, first)), OK(cudaStreamWaitEvent(second, untimed));
  OK(cudaLaunchHostFunc(second, double_it, x + 3)), OK(cudaStreamAddCallback(second, add_one, x + 3, 0));
  OK(cudaEventRecord(end, second)), OK(cudaEventSynchronize(end)), CHECK(x[3] == 9);
  OK(cudaEventElapsedTime(&milliseconds, start, end)), CHECK(milliseconds > 0 && milliseconds < 60000);
  GIVES(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, untimed));
  GIVES(cudaErrorInvalidResourceHandle, cudaEventRecord(nullptr));
  GIVES(cudaErrorInvalidResourceHandle, cudaStreamDestroy(nullptr));

  cudaStreamCaptureStatus capture;
  OK(cudaStreamIsCapturing(first, &capture)), CHECK(capture == cudaStreamCaptureStatusNone);
  OK(cudaStreamSynchronize(cudaStreamPerThread)), OK(cudaStreamSynchronize(second)), OK(cudaStreamQuery(second));
  OK(cudaEventDestroy(start)), OK(cudaEventDestroy(end)), OK(cudaEventDestroy(untimed));
  OK(cudaStreamDestroy(first)), OK(cudaStreamDestroy(second)), OK(cudaFreeHost(x));
#ifdef JITCU_EMULATED  // on a GPU, these are undefined
  GIVES(cudaErrorInvalidResourceHandle, cudaStreamSynchronize(first));
  GIVES(cudaErrorInvalidResourceHandle, cudaEventDestroy(start));
#endif
}

static void kernels() {
  cudaDeviceProp all;
  cudaFuncAttributes found;
  int *x, blocks, grid, threads;
  OK(cudaGetDeviceProperties(&all, 0));
  OK(cudaFuncSetAttribute(stage<1>, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
  GIVES(cudaErrorInvalidValue, cudaFuncSetAttribute(stage<1>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
  OK(cudaFuncSetCacheConfig(stage<2>, cudaFuncCachePreferShared));
  OK(cudaFuncGetAttributes(&found, stage<1>)), CHECK(found.maxDynamicSharedSizeBytes == 60000);
  OK(cudaFuncGetAttributes(&found, (const void*)stage<2>)), CHECK(found.maxDynamicSharedSizeBytes == 49152);
  OK(cudaMallocManaged(&x, 4));
  stage<1><<<1, 1, 60000>>>(x);
  OK(cudaDeviceSynchronize()), CHECK(*x == 1);
  OK(cudaFree(x));

  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add_index, 250, 0));
  CHECK(blocks == all.maxThreadsPerMultiProcessor / 256);
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, stage<1>, 32, 51200));
  CHECK(blocks == int(all.sharedMemPerMultiprocessor / (51200 + all.reservedSharedMemPerBlock)));
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &threads, add_index, 0, 300));
  CHECK(threads == 256 && grid == all.multiProcessorCount * all.maxThreadsPerMultiProcessor / 256);
}

static void faults() {
  int *x, host = 0;
  OK(cudaMalloc(&x, 4));
  fail<<<1, 1>>>(1);
  CHECK(cudaDeviceSynchronize() == cudaErrorAssert && cudaGetLastError() == cudaErrorAssert);
  CHECK(cudaMemcpy(&host, x, 4, cudaMemcpyDeviceToHost) == cudaErrorAssert && host == 0);
  CHECK(cudaStreamSynchronize(0) == cudaErrorAssert && cudaMalloc(&x, 4) == cudaErrorAssert);
#ifdef JITCU_EMULATED  // a GPU may need a new process
  OK(cudaDeviceReset());
  fail<<<1, 1>>>(0);
  OK(cudaDeviceSynchronize());
#endif
}

#define RUN(part) part(), puts(#part)

int main() {
  RUN(device), RUN(allocations), RUN(copies), RUN(pitched_copies), RUN(symbols), RUN(streams), RUN(kernels),
      RUN(faults);
}
