// Launches from emulated host code, and CUDA's error state.
#include "host.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <optional>
#include <unordered_map>
#include <utility>

namespace emulator {

PythonHooks python;

namespace {

// Values of cudaError_t.
enum : int {
  kInvalidValue = 1,
  kInvalidConfiguration = 9,
  kIllegalAddress = 700,
  kAssert = 710,
  kMisalignedAddress = 716,
  kLaunchFailure = 719,
  kCooperativeLaunchTooLarge = 720,
};

struct Error {
  int code = 0;
  std::string text;
};

// Each of Python's threads has its own fault, so that a call raises only what it caused. The threads
// of a program, and those that host code starts, share one.
thread_local Error last_error, own_fault;
thread_local std::optional<unsigned> ctrl_c_before_call;
std::mutex host_lock;  // guards the next two
Error shared_fault;
std::unordered_map<const Kernel_*, std::unique_ptr<Kernel>>& kernels = *new std::remove_reference_t<decltype(kernels)>;
// A program may expect an assert to fail, or a launch to be refused. Any other fault is a bug.
std::atomic<bool> is_assert_unseen, is_refusal_unseen, has_bug;

// A launch from a kernel. It runs once that kernel has ended, as CUDA allows.
struct ChildLaunch {
  HostLaunch_ launch;
  std::vector<char> closure;
};
struct Children {
  std::mutex lock;
  std::vector<ChildLaunch> launches;
};

int find_fault(bool clear) {
  const std::lock_guard guard(host_lock);
  const int code = own_fault.code ? own_fault.code : shared_fault.code;
  if (clear) own_fault.code = shared_fault.code = 0;
  return code;
}

int fault(bool clear) {
  const int code = find_fault(clear);
  if (code == kAssert && !clear) is_assert_unseen = false;
  return code;
}

int note_error(int code) {
  if (code && !on_device()) last_error = {code, {}};
  return code;
}

int take_last_error(bool clear) {
  if (on_device()) return 0;
  is_refusal_unseen = false;
  const int code = clear ? std::exchange(last_error.code, 0) : last_error.code;
  const int lasting = fault(false);
  return lasting ? lasting : code;
}

int code_for(const Failure& failure) {
  const auto says = [&](const char* words) { return failure.text.find(words) != std::string::npos; };
  if (says("cooperative launch must")) return kCooperativeLaunchTooLarge;
  if (failure.is_refusal)
    return says("shared_bytes") || says("__launch_bounds__") ? kInvalidValue : kInvalidConfiguration;
  if (says(": assertion `")) return kAssert;
  if (says("an illegal or") || says(" is outside ")) return kIllegalAddress;
  return says("misaligned") ? kMisalignedAddress : kLaunchFailure;
}

void report_in_program(const std::string& text) {
  fflush(stdout);
  fprintf(stderr, "jitcu: %s\n", text.c_str());
}

// A program that ignores a kernel's failure must still not pass for a good one.
void check_at_exit(int status, void*) {
  if (status || !(has_bug || is_assert_unseen || is_refusal_unseen)) return;
  report_in_program("the exit status is 1, since a launch failed.");
  fflush(nullptr);
  _exit(1);
}

int record(const HostLaunch_& launch, int code, const std::string& why) {
  const Error error = {code, std::string(launch.name_) + "(): " + why};
  const bool is_refusal = code < kIllegalAddress || code == kCooperativeLaunchTooLarge;
  if (launch.is_program_) {
    [[maybe_unused]] static const int once = on_exit(check_at_exit, nullptr);
    report_in_program(error.text);
    (is_refusal ? is_refusal_unseen : code == kAssert ? is_assert_unseen : has_bug) = true;
  }
  if (is_refusal) return (last_error = error).code;
  const bool is_own = !launch.is_program_ && python.is_python_thread && python.is_python_thread();
  const std::lock_guard guard(host_lock);
  return ((is_own ? own_fault : shared_fault) = error).code;
}

Kernel& kernel_for(const HostLaunch_& launch) {
  const std::lock_guard guard(host_lock);
  std::unique_ptr<Kernel>& kernel = kernels[launch.code_];
  if (!kernel) kernel = make_kernel(launch.module_, launch.code_), kernel->closure_bytes = launch.closure_size_;
  return *kernel;
}

std::string explain(const HostLaunch_& launch) {
  Dl_info library;
  return python.explain_launch && dladdr(launch.code_, &library) ? python.explain_launch(library.dli_fname) : "";
}

int run_with_children(const HostLaunch_& launch) {
  const jitcu_launch& shape = launch.shape_;
  for (int i = 0; i < 3; ++i)
    if (!shape.grid_[i] || !shape.block_[i] || (shape.cluster_[0] && !shape.cluster_[i]))
      return record(launch, kInvalidConfiguration, "the grid or the block is empty, which a GPU refuses.");
  if (size_t(shape.shared_bytes_) > size_t(launch.allowed_shared_bytes_))
    return record(launch, kInvalidValue,
                  format("it asks for %zu bytes of dynamic shared memory, and may have %d. Allow more with "
                         "cudaFuncSetAttribute and cudaFuncAttributeMaxDynamicSharedMemorySize.",
                         size_t(shape.shared_bytes_), launch.allowed_shared_bytes_));

  const unsigned ctrl_c_before = ctrl_c_before_call.value_or(count_ctrl_c());
  Children children;
  // A program allocates all that its kernels may use, and an extension notes each tensor.
  bool is_all_known = (launch.is_program_ || has_tensors()) && !launch.uses_host_memory_;
  void* args[] = {const_cast<void*>(launch.closure_), &children, &is_all_known};
  jitcu_call call = {nullptr, args};
  const int status = count_ctrl_c() == ctrl_c_before ? launch_kernel(&kernel_for(launch), &shape, &call) : 0;
  // Python must not run now, since the KeyboardInterrupt is for the caller.
  if (count_ctrl_c() != ctrl_c_before) return record(launch, kLaunchFailure, "Ctrl-C stopped it.");
  if (status) {
    const Failure failure = peek_failure();
    const std::string text = explain(launch);
    return record(launch, code_for(failure), text.empty() ? failure.text : text);
  }

  std::stable_partition(children.launches.begin(), children.launches.end(),
                        [](const ChildLaunch& child) { return !child.launch.is_tail_; });
  for (ChildLaunch& child : children.launches) {
    char* closure = child.closure.data() + -uintptr_t(child.closure.data()) % kHostRedZone;
    child.launch.closure_ = memmove(closure, child.closure.data(), child.launch.closure_size_);
    if (const int code = run_with_children(child.launch)) return code;
  }
  return 0;
}

// As on a GPU, the launch itself returns only a refusal, and a later call the kernel's fault.
int launch_from_host(const HostLaunch_* launch) {
  if (on_device()) {
    Children& children = *static_cast<Children*>(this_worker->launch->args[1]);
    std::vector<char> closure(launch->closure_size_ + kHostRedZone);
    memcpy(closure.data(), launch->closure_, launch->closure_size_);
    const std::lock_guard guard(children.lock);
    children.launches.push_back({*launch, std::move(closure)});
    return 0;
  }
  if (const int code = find_fault(false)) return code;
  const int code = run_with_children(*launch);
  return find_fault(false) ? 0 : code;
}

void begin_call() { ctrl_c_before_call = count_ctrl_c(); }

const char* end_call() {
  static thread_local std::string message;
  ctrl_c_before_call.reset();
  forget_arrays();
  const std::lock_guard guard(host_lock);
  const Error& error = own_fault.code ? own_fault : shared_fault.code ? shared_fault : last_error;
  if (!error.code) return nullptr;
  message =
      error.text.empty() ? format("a CUDA call failed with error %d, and nothing checked it.", error.code) : error.text;
  own_fault.code = shared_fault.code = last_error.code = 0;
  return message.c_str();
}

}  // namespace

bool knows_all_memory(const Launch& launch) { return *static_cast<bool*>(launch.args[2]); }

}  // namespace emulator

extern "C" __attribute__((visibility("default"))) const jitcu_detail::Host_ jitcu_emulator_host = {
    JITCU_EMULATOR_VERSION, &emulator::kRuntime,       emulator::on_device, emulator::launch_from_host,
    emulator::note_error,   emulator::take_last_error, emulator::fault,     emulator::begin_call,
    emulator::end_call,     emulator::allocate,        emulator::release,   emulator::find_allocation,
    emulator::note_array};

emulator::Span emulator::host_table() {
  return {reinterpret_cast<const char*>(&jitcu_emulator_host), sizeof jitcu_emulator_host};
}
