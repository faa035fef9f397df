// Tells a launch that polls for ever from one that is only slow.
//
// If no thread of any worker gets into a new state, as its saved frames show, and memory stays as it
// is, only something outside the launch could still end it.
#include <chrono>
#include <string_view>
#include <utility>

#include "fiber.h"
#include "runtime.h"

namespace emulator {

constexpr double kUnwatchedS = 0.5, kQuietS = 1;
constexpr size_t kMostStates = 1 << 22;

static double now_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Watchdog::Watchdog(Launch& launch) : launch_(launch) { note_progress(1); }
Watchdog::~Watchdog() { note_progress(-1); }

void Watchdog::note_progress(int more_workers) {
  const std::lock_guard guard(launch_.lock);
  launch_.workers += more_workers, launch_.stuck_workers = 0;
  ++launch_.progress;
}

// Hashes the arrays, the library's variables and the blocks' shared memory.
static size_t hash_memory(const Launch& launch, const std::vector<std::unique_ptr<Block>>& blocks) {
  size_t hash = 0;
  const auto add = [&](const char* start, size_t size) {
    hash = 31 * hash + std::hash<std::string_view>()({start, size});
  };
  for (const Span& span : reachable_memory(launch))
    if (span.argument >= 0) add(span.start, span.size);
  for (const Span& span : launch.kernel.image) add(span.start, span.size);
  for (const auto& block : blocks) add(block->parked.data(), block->parked.size());
  for (const Span& span : blocks.back()->shared) add(span.start, span.size);  // it had the last turn
  return hash;
}

bool Watchdog::is_endless(const std::vector<std::unique_ptr<Block>>& blocks, const char* stack_top) {
  const double now = now_s();
  if (!stuck_at_) stuck_at_ = now;
  if (now - stuck_at_ < kUnwatchedS) return false;

  if (states_.size() > kMostStates) states_.clear();
  const size_t known = states_.size();
  for (const auto& block : blocks)
    for (unsigned rank = 0; rank < launch_.threads; ++rank) {
      if (!(block->warps[rank / 32].alive >> rank % 32 & 1)) continue;
      const Thread& thread = block->threads[rank];
      const std::string_view frames(thread.frames.get(), stack_top - static_cast<char*>(thread.fiber) + kBelowHandle);
      states_.insert(std::hash<std::string_view>()(frames) + block->number * kMaxThreads + rank);
    }
  if (states_.size() != known) note_progress(0);

  std::unique_lock guard(launch_.lock);
  if (progress_ != launch_.progress) progress_ = launch_.progress, quiet_at_ = now_s(), has_voted_ = false;
  if (!has_voted_ && now - quiet_at_ > kQuietS) {
    const size_t memory = hash_memory(launch_, blocks);
    if (std::exchange(memory_, memory) != memory) {
      guard.unlock();
      note_progress(0);
      return false;
    }
    has_voted_ = true, ++launch_.stuck_workers;
  }
  return launch_.stuck_workers == launch_.workers;
}

void Worker::report_endless_wait() {
  load(resident_.front().get());
  const Thread* waiting = first_in(*block, launch->threads, &Warp::polling);
  if (!waiting) waiting = first_in(*block, launch->threads, &Warp::ready);
  fail({false,
        spell_thread(*block, *waiting) + ": it waits for a write that never comes, since every " +
            "thread that runs is waiting too." +
            (block->arrived ? format(" So it never reaches the barrier at which %u wait.", block->arrived) : ""),
        block->arrived ? first_in(*block, launch->threads, &Warp::at_barrier)->site : Site_{}});
}

}  // namespace emulator
