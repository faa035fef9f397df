// Ctrl-C stops a launch, even one whose threads never call the runtime.
//
// Each busy worker gets a signal. It leaves its kernel at once if that is running its own code, and
// tries again shortly if it is in libc or in the runtime, where it may hold a lock.
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>

#include "host.h"

namespace emulator {

constexpr int kStopSignal = SIGURG;  // ignored by default, so a late one does no harm
constexpr long kRetryNs = 100'000;

static std::atomic<unsigned> ctrl_c_count;
static std::atomic<int> busy_threads[1024];
static struct sigaction pythons_handler, displaced_handler;
static thread_local int own_thread_id, retry_timer = -1;

unsigned count_ctrl_c() { return ctrl_c_count; }

Interruptible::Interruptible() {
  static const int on_fork = pthread_atfork(nullptr, nullptr, [] {
    own_thread_id = 0;
    for (auto& slot : busy_threads) slot = 0;
  });
  if (!own_thread_id) own_thread_id = syscall(SYS_gettid), retry_timer = -1, (void)on_fork;
  for (auto& slot : busy_threads)
    if (int empty = 0; slot.compare_exchange_strong(empty, own_thread_id)) {
      slot_ = &slot;
      return;
    }
}

Interruptible::~Interruptible() {
  if (slot_) *slot_ = 0;
  if (retry_timer >= 0) syscall(SYS_timer_delete, retry_timer), retry_timer = -1;
}

static bool is_in_kernels_code(const Worker& worker, const ucontext_t& context) {
#if defined(__x86_64__)
  return worker.launch->kernel.holds(context.uc_mcontext.gregs[REG_RIP]);
#elif defined(__aarch64__)
  return worker.launch->kernel.holds(context.uc_mcontext.pc);
#else
  return true;
#endif
}

static void on_stop(int, siginfo_t*, void* context) {
  Worker* worker = Worker::existing();
  const int thread = syscall(SYS_gettid);
  if (!worker || std::find(busy_threads, std::end(busy_threads), thread) == std::end(busy_threads)) return;
  if (worker->in_kernel && is_in_kernels_code(*worker, *static_cast<ucontext_t*>(context))) {
    worker->in_kernel = false;
    worker->signal = SIGINT;
    siglongjmp(worker->escape, 1);
  }
  if (retry_timer >= 0) return;
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = kStopSignal, event._sigev_un._tid = thread;
  const itimerspec often = {{0, kRetryNs}, {0, kRetryNs}};
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &retry_timer) == 0)
    syscall(SYS_timer_settime, retry_timer, 0, &often, nullptr);
}

static void on_ctrl_c(int number, siginfo_t* info, void* context) {
  // A handler that displaced ours, and that we displaced in turn, sends the signal back.
  static std::atomic<int> depth;
  const struct sigaction& other = depth++ ? pythons_handler : displaced_handler;
  if (other.sa_flags & SA_SIGINFO) other.sa_sigaction(number, info, context);
  else other.sa_handler(number);
  if (--depth) return;

  const int saved_errno = errno;
  ++ctrl_c_count;
  struct sigaction stop = {};
  stop.sa_sigaction = on_stop, stop.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
  for (auto& slot : busy_threads)
    if (const int thread = slot)
      sigaction(kStopSignal, &stop, nullptr), syscall(SYS_tgkill, getpid(), thread, kStopSignal);
  errno = saved_errno;
}

// Runs at every launch, since signal.signal() replaces the handler. A program that handles Ctrl-C
// itself is left to do so.
void catch_ctrl_c() {
  struct sigaction present;
  if (sigaction(SIGINT, nullptr, &present) || present.sa_sigaction == on_ctrl_c) return;
  if (present.sa_handler == SIG_DFL || present.sa_handler == SIG_IGN) return;
  if (!python.does_ctrl_c_raise || !python.does_ctrl_c_raise()) return;
  if (!pythons_handler.sa_handler) pythons_handler = present;
  displaced_handler = present;
  present.sa_sigaction = on_ctrl_c, present.sa_flags |= SA_SIGINFO;
  sigaddset(&present.sa_mask, kStopSignal);  // leaving this handler by a jump would keep SIGINT blocked
  sigaction(SIGINT, &present, nullptr);
}

}  // namespace emulator
