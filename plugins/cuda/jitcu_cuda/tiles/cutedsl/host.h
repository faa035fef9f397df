// What the host function of a CuTe DSL export needs: the check, and its code loaded on each device.
#include <cuda_runtime_api.h>
#include <jitcu/ops.h>
#include <pthread.h>

#include "../rules.h"

// A failed assertion in the export's host code calls puts, then abort. The link sends both here.
static thread_local const char* jitcu_last_printed;
extern "C" {
int __real_puts(const char*);
[[noreturn]] void __real_abort();
__attribute__((visibility("hidden"))) int __wrap_puts(const char* text) {
  return __real_puts(jitcu_last_printed = text);
}
__attribute__((visibility("hidden"))) void __wrap_abort() {
  const char* const said = jitcu_last_printed;
  jitcu_last_printed = nullptr;
  if (!said) __real_abort();
  jitcu_detail::throw_("an assertion failed", *said ? ": " : ".", said);
}
}

namespace jitcu_cute {

// One target's export. The DSL's own loader would only print its errors, and visit every GPU.
struct jitcu_code {
  int lowest, highest;  // the compute capabilities that it runs on
  void (*init)(void**);
  void (*load_to_device)(void**);
  void (*call)(void**);
  cudaLibrary_t library = nullptr;
};

static inline void jitcu_check(const jitcu_rule* rules, int count, const char* const* messages, void* const* args) {
  long long seen;
  const int broken = jitcu_broken_rule(rules, count, args, &seen);
  if (broken >= 0) jitcu_detail::raise_(messages[broken], seen);
}

static inline void jitcu_check_status(int status) {
  if (!status) return;
  const cudaError_t error = cudaError_t(status);
  jitcu_detail::throw_(cudaGetErrorName(error), ": ", cudaGetErrorString(error), ".",
                       error == cudaErrorInvalidConfiguration || error == cudaErrorInvalidValue
                           ? " Check the launch's grid (an empty one too), block and shared memory."
                           : "");
}

template <class Number> static inline Number jitcu_read(const void* view, int word) {
  long long value;
  memcpy(&value, static_cast<const char*>(view) + 8 * word, sizeof value);
  return Number(value);
}

static cudaError_t jitcu_load(jitcu_code& code, int device) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  // The first call may come during a graph capture.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaError_t status = cudaThreadExchangeStreamCaptureMode(&mode);
  if (status) return status;
  pthread_mutex_lock(&lock);
  cudaLibrary_t* library = &code.library;
  void *for_init[] = {&library, &status}, *for_load[] = {&library, &device, &status};
  if (!code.library) code.init(for_init);
  if (!status) code.load_to_device(for_load);
  pthread_mutex_unlock(&lock);
  (void)cudaThreadExchangeStreamCaptureMode(&mode);
  return status;
}

// The index of the code for the current device, which is then loaded there.
static inline int jitcu_choose(jitcu_code* codes, int count, const char* targets) {
  constexpr int max_devices = 64;
  static int chosen[max_devices];  // the index plus 1, or 0 before the first call
  int device, major, minor;
  jitcu_check_status(cudaGetDevice(&device));
  if (device >= max_devices) jitcu_detail::throw_("device ", device, " is past the limit of 64 devices.");
  if (const int known = __atomic_load_n(chosen + device, __ATOMIC_ACQUIRE)) return known - 1;

  jitcu_check_status(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  jitcu_check_status(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
  const int capability = 10 * major + minor;
  for (int index = 0; index < count; ++index) {
    if (capability < codes[index].lowest || capability > codes[index].highest) continue;
    jitcu_check_status(jitcu_load(codes[index], device));
    __atomic_store_n(chosen + device, index + 1, __ATOMIC_RELEASE);
    return index;
  }
  jitcu_detail::throw_("it was built for ", targets, " and this GPU is sm_", capability, ". Build it with arches=[\"",
                       capability, "\"].");
}

}  // namespace jitcu_cute
