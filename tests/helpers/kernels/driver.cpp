// A libcuda.so.1 that runs nothing and notes what reaches it. Device 0 is sm_90, device 1 sm_80.
// It is built against the real cuda.h, so that its structs and constants are the driver's.
#include <cuda.h>

#include <cstring>
#include <map>
#include <string>
#include <vector>

struct Function {
  int device;
  std::string image, name;
  int dynamic = 48 * 1024 - 1024;
  Function* kernel = nullptr;  // a CUfunction has its CUkernel here, and runs in one context only
  CUcontext context = nullptr;
};
static std::map<std::pair<Function*, std::string>, Function*> kernels;
static Function* kernel_of(CUfunction handle) {
  Function* function = (Function*)handle;
  return function->kernel ? function->kernel : function;
}
static thread_local std::vector<CUcontext> stack;
static thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
// Device d has the primary context 100 + d. A test may push 200 + d as another of its contexts.
static int current() { return stack.empty() ? -1 : int(long(stack.back())) % 100; }

extern "C" {
// Set by the tests.
int argument_sizes[64], capturing, next_status;
CUdeviceptr pinned[2];
// Read by them.
int launches, failed_launches, loads;
long long last[16], last_map[32], last_context;
char last_arguments[4096], last_name[256], last_image[8];
int context_depth() { return stack.size(); }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* v) {
  *v = CUDA_VERSION + 90;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* d, int i) {
  *d = i;
  return i < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetCount(int* count) {
  *count = 2;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  strncpy(name, "Mock", size);
  return CUDA_SUCCESS;
}
CUresult cuGetErrorName(CUresult s, const char** text) {
  *text = (new std::string("MOCK_" + std::to_string(s)))->c_str();
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "mock failure";
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* c, CUdevice d) {
  *c = CUcontext(100L + d);
  return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* c) {
  *c = stack.empty() ? nullptr : stack.back();
  return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice* d) {
  *d = current();
  return *d < 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext c) {
  stack.push_back(c);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* c) {
  *c = stack.back();
  stack.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* m) {
  std::swap(*m, mode);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute what, CUdevice device) {
  switch (what) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = device ? 8 : 9; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: *value = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: *value = 64; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = 2147483647; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: *value = 65535; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 232448; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

// Addresses from 0x7000'0000'0000 are device 0's, and from 0x7100'0000'0000 device 1's.
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute* what, void** value, CUdeviceptr address) {
  const bool is_pinned = address >= pinned[0] && address < pinned[1];
  const int device = int(address >> 40) - 0x70;
  if (*what == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) *(CUdeviceptr*)*value = is_pinned ? address : 0;
  else if (*what == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *(int*)*value = device == 0 || device == 1 ? device : -2;
  else return CUDA_ERROR_INVALID_VALUE;
  return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned options,
                           CUlibraryOption*, void**, unsigned library_options) {
  if (options || library_options) return CUDA_ERROR_INVALID_VALUE;
  if (current() < 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (capturing && mode != CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  ++loads;
  *library = CUlibrary(new Function{current(), memcmp(image, "\177ELF", 4) ? "ptx" : "cubin"});
  return CUDA_SUCCESS;
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  Function* of = (Function*)library;
  Function*& known = kernels[{of, name}];
  if (!known) known = new Function{of->device, of->image, name};
  *kernel = CUkernel(known);
  return CUDA_SUCCESS;
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  if (current() < 0) return CUDA_ERROR_INVALID_CONTEXT;
  *function = CUfunction(new Function{current(), "", "", 0, (Function*)kernel, stack.back()});
  return CUDA_SUCCESS;
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute what, CUfunction function) {
  if (what == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) *value = 512;
  else if (what == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) *value = 1024;
  else if (what == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) *value = kernel_of(function)->dynamic;
  else return CUDA_ERROR_INVALID_VALUE;
  return CUDA_SUCCESS;
}
CUresult cuKernelSetAttribute(CUfunction_attribute what, int value, CUkernel kernel, CUdevice device) {
  if (((Function*)kernel)->kernel || ((Function*)kernel)->device != device) return CUDA_ERROR_INVALID_HANDLE;
  if (what == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) return CUDA_SUCCESS;
  if (what != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value + 1024 > 232448) return CUDA_ERROR_INVALID_VALUE;
  ((Function*)kernel)->dynamic = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction handle, void** args, void** extra) {
  const Function* function = kernel_of(handle);
  const CUcontext own = ((Function*)handle)->context;
  long long seen[16] = {c->gridDimX,  c->gridDimY,       c->gridDimZ,           c->blockDimX, c->blockDimY,
                        c->blockDimZ, c->sharedMemBytes, (long long)c->hStream, current()};
  for (unsigned i = 0; i < c->numAttrs; ++i) {
    const auto& value = c->attrs[i].value;
    switch (c->attrs[i].id) {
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        seen[9] = value.clusterDim.x, seen[10] = value.clusterDim.y, seen[11] = value.clusterDim.z;
        break;
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: seen[12] = value.cooperative; break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        seen[13] = value.programmaticStreamSerializationAllowed;
        break;
      default: return CUDA_ERROR_NOT_SUPPORTED;
    }
  }
  CUresult status = CUresult(next_status);
  if (function->device != current() || (own && own != stack.back())) status = CUDA_ERROR_INVALID_HANDLE;
  if (extra || !seen[0] || seen[1] > 65535 || seen[2] > 65535 || seen[5] > 64 || seen[3] * seen[4] * seen[5] > 512 ||
      seen[6] > function->dynamic || (seen[9] && (seen[0] % seen[9] || current())))
    status = CUDA_ERROR_INVALID_VALUE;
  if (status) return ++failed_launches, status;
  ++launches;
  last_context = (long long)stack.back();
  memcpy(last, seen, sizeof seen);
  strcpy(last_name, function->name.c_str());
  strcpy(last_image, function->image.c_str());
  for (int i = 0, at = 0; argument_sizes[i]; at += argument_sizes[i++])
    memcpy(last_arguments + at, args[i], argument_sizes[i]);
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void** args, void** extra) {
  const CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared, stream};
  return cuLaunchKernelEx(&config, f, args, extra);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  if (long(map) % 64 || current() < 0 || interleave || fill) return CUDA_ERROR_INVALID_VALUE;
  long long* out = last_map;
  *out++ = type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16, *out++ = swizzle == CU_TENSOR_MAP_SWIZZLE_64B,
  *out++ = long(address);
  for (unsigned i = 0; i < rank; ++i)
    *out++ = shape[i], *out++ = i ? strides[i - 1] : 0, *out++ = box[i], *out++ = steps[i];
  memset(map, 7, sizeof *map);
  return CUDA_SUCCESS;
}
}
