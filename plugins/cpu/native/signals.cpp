// A fault in a kernel ends its launch, as on a GPU, and not the process.
#include <signal.h>

#include "runtime.h"

namespace emulator {

static struct sigaction earlier[NSIG];
static std::atomic<int> passing_on;

static void on_fault(int number, siginfo_t* info, void* context) {
  Worker* worker = Worker::existing();
  // Python's faulthandler, if enabled later, passes a fault on by raising it again.
  if (worker && worker->in_kernel && (info->si_code > 0 || info->si_code == SI_TKILL)) {
    worker->signal = number;
    worker->fault_address = info->si_code > 0 ? static_cast<char*>(info->si_addr) : nullptr;
    siglongjmp(worker->escape, 1);
  }
  // The handler that ours displaced may itself have displaced ours, and then it sends the signal back.
  struct sigaction other = earlier[number];
  if (passing_on && info->si_code == SI_TKILL) other.sa_handler = SIG_DFL;
  if (other.sa_handler == SIG_DFL || other.sa_handler == SIG_IGN) {
    if (other.sa_handler == SIG_IGN && info->si_code <= 0) return;
    sigaction(number, &other, nullptr);
    if (info->si_code <= 0 || number == SIGTRAP) raise(number);  // else it happens again on return
    return;
  }
  ++passing_on;
  if (other.sa_flags & SA_SIGINFO) other.sa_sigaction(number, info, context);
  else other.sa_handler(number);
  --passing_on;
}

// Runs at every launch, since others replace the handlers too, as faulthandler.disable() does.
void catch_faults() {
  struct sigaction action = {}, present;
  if (sigaction(SIGSEGV, nullptr, &present) == 0 && present.sa_sigaction == on_fault) return;
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // so leaving it restores no mask
  for (int number : {SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSEGV})
    if (sigaction(number, &action, &present) == 0 && present.sa_sigaction != on_fault) earlier[number] = present;
}

std::string describe_fault(const Worker& w) {
  // In the plain loop, threadIdx lives in registers.
  std::string text = w.in_loop ? "" : spell_thread(*w.block, *w.thread) + ": ";
  if (w.signal == SIGSEGV && Span{w.stack - kGuardBytes, kGuardBytes}.holds(w.fault_address, 1))
    return text + format(
                      "a thread's stack of %zu MiB overflowed; a GPU's has at most 512 KiB. Look for "
                      "endless recursion or a huge local array.",
                      kStackBytes >> 20);
  if (w.signal == SIGFPE) text += "an integer was divided by zero, or the lowest by -1.";
  else if (w.signal == SIGILL || w.signal == SIGTRAP)
    text += "it reached a trap, or code that the compiler took for unreachable.";
  else text += format("an illegal or misaligned memory access (address 0x%zx).", size_t(w.fault_address));
  return w.launch->module.debug_ ? text : text + " Load with options=\"--debug\" to get the line.";
}

}  // namespace emulator
