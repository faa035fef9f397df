// What each library has once. It is compiled as a part of hooks.cpp.
#include <emulator/host_contract.h>

extern "C" {
void* dlopen(const char*, int);
void* dlsym(void*, const char*);
long clock();
int clock_gettime(int, long*);
[[noreturn]] void __real___assert_fail(const char*, const char*, unsigned, const char*);
}

namespace jitcu_detail {

const Runtime_* runtime_;
const Host_* host_;

// Runs before the source's own initializers, which may call CUDA's runtime API.
__attribute__((constructor(101))) static void find_runtime() {
  void* loaded = dlopen(JITCU_EMULATOR_SONAME, 1 | 4);  // RTLD_LAZY | RTLD_NOLOAD
  host_ = loaded ? static_cast<const Host_*>(dlsym(loaded, "jitcu_emulator_host")) : nullptr;
  runtime_ = host_ ? host_->runtime_ : nullptr;
}

static bool is_on_host() { return host_ && !host_->on_device_(); }

}  // namespace jitcu_detail

// The linker's --wrap sends a failed assert here.
extern "C" [[noreturn]] void __wrap___assert_fail(const char* condition, const char* file, unsigned line,
                                                  const char* function) {
  if (jitcu_detail::is_on_host()) __real___assert_fail(condition, file, line, function);
  char text[1024];
  __builtin_snprintf(text, sizeof text, "assertion `%s` failed.", condition);
  jitcu_detail::runtime_->fail_({file, int(line)}, text);
  __builtin_unreachable();
}

// A source's clock(). In a kernel it counts nanoseconds.
extern "C" long jitcu_clock_() {
  if (jitcu_detail::is_on_host()) return clock();
  long now[2];
  clock_gettime(1, now);  // CLOCK_MONOTONIC
  return now[0] * 1000000000 + now[1];
}
