// The CUDA runtime's functions that a CuTe DSL export calls, on the mock driver of tests/helpers/kernels.
// The link puts them in place of the real ones with --wrap.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstring>

// Found at the call, so that the library also loads in a process without the mock.
#define DRIVER(name) ((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), #name))

static thread_local int device;

struct Context {
  Context() { ((CUresult (*)(CUcontext))dlsym(driver(), "cuCtxPushCurrent_v2"))(CUcontext(100L + device)); }
  ~Context() {
    CUcontext popped;
    ((CUresult (*)(CUcontext*))dlsym(driver(), "cuCtxPopCurrent_v2"))(&popped);
  }
  static void* driver() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD); }
};

static CUresult kernel_attribute(int* value, CUfunction_attribute what, CUkernel kernel, CUdevice) {
  return DRIVER(cuFuncGetAttribute)(value, what, CUfunction(kernel));
}

extern "C" {
int __wrap_cudaGetLastError() { return 0; }
int __wrap_cudaGetDeviceCount(int* count) { return *count = 2, 0; }
int __wrap_cudaGetDevice(int* current) { return *current = device, 0; }
int __wrap_cudaSetDevice(int chosen) { return device = chosen, 0; }
int __wrap_cudaDeviceGetAttribute(int* value, CUdevice_attribute what, int of) {
  return DRIVER(cuDeviceGetAttribute)(value, what, of);
}
int __wrap_cudaThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return DRIVER(cuThreadExchangeStreamCaptureMode)(mode);
}
int __wrap_cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned, unsigned long long,
                                            int* found) {
  if (found) *found = 0;
  *address = strcmp(name, "cuKernelGetAttribute") ? dlsym(Context::driver(), name) : (void*)kernel_attribute;
  return *address ? 0 : cudaErrorSymbolNotFound;
}
int __wrap_cudaLibraryLoadData(CUlibrary* library, const void* image, void*, void*, unsigned, void*, void*, unsigned) {
  return Context(), DRIVER(cuLibraryLoadData)(library, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
}
int __wrap_cudaLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return DRIVER(cuLibraryGetKernel)(kernel, library, name);
}
int __wrap_cudaKernelSetAttributeForDevice(CUkernel kernel, CUfunction_attribute what, int value, int of) {
  return DRIVER(cuKernelSetAttribute)(what, value, kernel, of);
}
int __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* c, CUfunction kernel, void** args) {
  const CUlaunchConfig config = {c->gridDim.x,
                                 c->gridDim.y,
                                 c->gridDim.z,
                                 c->blockDim.x,
                                 c->blockDim.y,
                                 c->blockDim.z,
                                 unsigned(c->dynamicSmemBytes),
                                 c->stream,
                                 (CUlaunchAttribute*)c->attrs,
                                 c->numAttrs};
  return Context(), DRIVER(cuLaunchKernelEx)(&config, kernel, args, nullptr);
}
}
