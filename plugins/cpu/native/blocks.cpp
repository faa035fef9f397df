// A worker: its memory, and the blocks that it claims from a launch.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "races.h"

namespace emulator {

thread_local Worker* this_worker;

constexpr size_t kGapBytes = 1 << 20, kSignalStackBytes = 256 << 10;
constexpr size_t kMappingBytes = kGuardBytes + kStackBytes + kArenaBytes + kSignalStackBytes + 3 * kGapBytes;

// Reading a thread_local for the first time may allocate, which a signal handler must not.
static const pthread_key_t worker_key = [] {
  pthread_key_t key;
  pthread_key_create(&key, [](void* worker) { delete static_cast<Worker*>(worker); });
  return key;
}();

Worker* Worker::existing() { return static_cast<Worker*>(pthread_getspecific(worker_key)); }

Worker* Worker::of_this_thread() {
  if (this_worker) return this_worker;
  void* mapping = mmap(nullptr, kMappingBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::unique_ptr<Worker> worker(new Worker());
  worker->mapping_ = static_cast<char*>(mapping);
  worker->stack = worker->mapping_ + kGuardBytes;
  worker->stack_top = worker->stack + kStackBytes;
  worker->arena = worker->stack_top + kGapBytes;
  stack_t own = {}, present;
  own.ss_sp = worker->arena + kArenaBytes + kGapBytes, own.ss_size = kSignalStackBytes;
  for (const Span& part : {Span{worker->stack, kStackBytes}, Span{worker->arena, kArenaBytes},
                           Span{static_cast<char*>(own.ss_sp), own.ss_size}})
    if (mprotect(const_cast<char*>(part.start), part.size, PROT_READ | PROT_WRITE)) return nullptr;
  madvise(mapping, kMappingBytes, MADV_NOHUGEPAGE);  // most of it is never touched
  if (sigaltstack(nullptr, &present) == 0 && present.ss_flags & SS_DISABLE) sigaltstack(&own, nullptr);
  pthread_setspecific(worker_key, worker.get());
  return this_worker = worker.release();
}

Worker::~Worker() {
  stack_t present;
  if (sigaltstack(nullptr, &present) == 0 &&
      Span{mapping_, kMappingBytes}.holds(static_cast<char*>(present.ss_sp), 1)) {
    present.ss_flags = SS_DISABLE;
    sigaltstack(&present, nullptr);
  }
  munmap(mapping_, kMappingBytes);
}

void Worker::work(Launch& wanted) {
  launch = &wanted;
  place = {{}, {}, launch->block_size, launch->grid_size};
  next = end = signal = 0;
  Watchdog watchdog(wanted);
  const std::unique_ptr<Races> check(launch->race_check == RaceCheck_::off_ ? nullptr : new Races(*this, wanted));
  races = check.get();
  if (sigsetjmp(escape, 0) == 0) {
    try {
      run_blocks(watchdog);
      if (races) races->end_launch();
    } catch (const std::bad_alloc&) {
      resident_.clear();
      block = nullptr;
      record({false, "there is not enough memory for the local variables of its waiting threads."});
    }
  } else if (signal == SIGINT) {
    give_up(wanted);
  } else if (signal) {
    record({false, describe_fault(*this)});
  }
  in_kernel = in_loop = false;
  block = nullptr, races = nullptr;
  resident_.clear();
  spare_.resize(std::min<size_t>(spare_.size(), 1));
}

void Worker::give_up(Launch& stopped) {
  const std::lock_guard guard(stopped.lock);
  stopped.failed_block = -1, stopped.failure = {false, "Ctrl-C stopped it."};
}

// Runs one block at a time, unless that polls: it may then wait for one that has not started.
void Worker::run_blocks(Watchdog& watchdog) {
  if (launch->module.debug_ || races) locals = find_locals(launch->kernel);
  for (size_t wanted = 1;;) {
    while (resident_.size() < wanted && claim()) start_block();
    if (resident_.empty() || launch->failed_block != LLONG_MAX) return;
    const size_t before = resident_.size();
    for (size_t i = 0; i < resident_.size();) {
      load(resident_[i].get());
      if (give_turn()) retire();
      else ++i;
    }
    const bool is_stuck = resident_.size() == before;
    wanted = is_stuck ? std::min<size_t>(2 * before, launch->max_resident) : 1;
    if (!is_stuck) watchdog.note_ended_block();
    else if (watchdog.is_endless(resident_, stack_top)) report_endless_wait();
    else sched_yield();
  }
}

// Claims blocks in ascending order, on which single-pass scans rely. Blocks before a failed one still
// run, so that the error is the same whichever core is quicker.
bool Worker::claim() {
  if (next == end) {
    next = std::min(launch->unclaimed.fetch_add(launch->chunk), launch->blocks);
    end = std::min(next + launch->chunk, launch->blocks);
  }
  return next < end && next < launch->failed_block;
}

void Worker::start_block() {
  load(nullptr);
  const Triple_ grid = launch->grid_size;
  const long long row = next / grid.x_;
  place.block_ = {unsigned(next % grid.x_), unsigned(row % grid.y_), unsigned(row / grid.y_)};
  if (launch->loop) {
    run_loop(std::min<long long>(end - next, grid.x_ - place.block_.x_));
    if (in_loop) {
      in_loop = false;
      next += loop_blocks;
      return;
    }
  } else {
    open_block(next, 0);
    launch->module.use_outer_shared_(true);
  }
  if (give_turn()) retire();
}

// The threads before `first_thread` have already run, in the loop.
void Worker::open_block(long long number, unsigned first_thread) {
  next = number + 1;
  if (spare_.empty()) spare_.emplace_back(new Block);
  resident_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  block = resident_.back().get();
  block->number = number, block->index = place.block_;
  block->alive = launch->threads - first_thread;
  block->arrived = block->votes = 0;
  block->pending.clear(), block->tracked.clear(), block->named_barriers.clear();
  block->random = launch->module.seed_ * 0xd1342543de82ef95 + number * 0x2545f4914f6cdd1dull;

  if (block->threads.size() < launch->threads) block->threads.resize(launch->threads);
  Thread* each = block->threads.data();
  const Triple_ size = launch->block_size;
  for (unsigned z = 0; z < size.z_; ++z)
    for (unsigned y = 0; y < size.y_; ++y)
      for (unsigned x = 0; x < size.x_; ++x, ++each)
        each->index = {x, y, z}, each->frame = each->code = 0, each->polled = nullptr;
  const auto below = [](int count) { return count >= 32 ? ~0u : (1u << std::max(count, 0)) - 1; };
  for (unsigned first = 0; first < launch->threads; first += 32) {
    const unsigned lanes = below(launch->threads - first) & ~below(first_thread - first);
    block->warps[first / 32] = {lanes, lanes, lanes};
  }

  block->shared_bytes = launch->shape.shared_bytes_;
  block->shared.assign(1, {arena, block->shared_bytes});
  memset(arena, kPoison, block->shared_bytes);
  if (races) races->open_block();
}

// A thread of the plain loop needs its block. The loop ends with it, and the rest become fibers.
void Worker::leave_loop() {
  const unsigned started_at = place.block_.x_;
  launch->module.locate_(&place);
  launch->module.enter_(&place);
  const Triple_ index = place.thread_, size = launch->block_size;
  const unsigned rank = index.x_ + size.x_ * (index.y_ + size.y_ * index.z_);
  open_block(next + (place.block_.x_ - started_at), rank);
  in_loop = false;
  thread = &block->threads[rank], warp = &block->warps[rank / 32], lane = 1u << rank % 32;
  warp->unstarted &= ~lane, warp->ready &= ~lane;
}

// Resident blocks have the same addresses for their shared memory, and take turns at them.
void Worker::load(Block* other) {
  if (block == other) return;
  if (block) {
    block->parked.clear();
    for (const Span& span : block->shared)
      block->parked.insert(block->parked.end(), span.start, span.start + span.size);
  }
  if (!(block = other)) return;
  place.block_ = block->index;
  const char* from = block->parked.data();
  for (const Span& span : block->shared) {
    std::copy_n(from, span.size, const_cast<char*>(span.start));
    from += span.size;
  }
}

void Worker::retire() {
  if (races) races->end_block();
  const auto found = std::find_if(resident_.begin(), resident_.end(), [&](auto& b) { return b.get() == block; });
  spare_.push_back(std::move(*found));
  resident_.erase(found);
  block = nullptr;
  if (launch->shape.cooperative_) ++launch->ended_blocks;
}

void Worker::record(Failure&& failure) {
  const long long number = block ? block->number : next;
  if (races) races->explain(failure);
  const std::lock_guard guard(launch->lock);
  if (number < launch->failed_block) launch->failed_block = number, std::swap(launch->failure, failure);
  Failure dropped = std::move(failure);  // the caller's frame may never be unwound
}

void Worker::fail(Failure&& failure) {
  in_kernel = false;
  record(std::move(failure));
  siglongjmp(escape, 1);
}

void Worker::fail_here(Site_ site, const char* format, ...) {
  if (in_loop) leave_loop();
  char text[1536];
  va_list values;
  va_start(values, format);
  vsnprintf(text, sizeof text, format, values);
  va_end(values);
  Failure failure = {false, (in_kernel ? spell_thread(*block, *thread) + ": " : "") + text, site};
  if (!site.file_ && (launch->module.debug_ || races)) failure.calls = find_calls(launch->kernel);
  fail(std::move(failure));
}

}  // namespace emulator
