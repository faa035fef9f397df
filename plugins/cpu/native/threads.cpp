// Schedules the threads of one block, and is what they call in order to wait.
#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

#include "fiber.h"
#include "races.h"

namespace emulator {

// A block gives way to others after this many rounds in which some thread was polling.
constexpr int kRoundsPerTurn = 8;
constexpr unsigned kPollsPerWarpTurn = 4 * idle_;

static void fiber_main() {
  Worker& w = *this_worker;
  const char* thrown = nullptr;
  static thread_local char message[1024];
  try {
    if (w.in_loop) w.launch->loop(w.launch->args, &w.place, w.loop_blocks);
    else w.launch->kernel.code->thread_(w.launch->args);
  } catch (const std::exception& error) {
    thrown = strncpy(message, error.what(), sizeof message - 1);
  } catch (...) {
    thrown = "threw a C++ exception that does not derive from std::exception";
  }
  if (thrown) w.fail_here({}, "%s", thrown);
  if (!w.in_loop) w.warp->alive &= ~w.lane, --w.block->alive;
  void* ended;
  switch_fiber(&ended, w.scheduler);
}

// Returns the worker, after making its running thread a fiber if that was part of a loop.
__attribute__((always_inline)) static inline Worker& running() {
  Worker& w = *this_worker;
  if (__builtin_expect(w.in_loop, 0)) w.leave_loop();
  return w;
}

__attribute__((always_inline)) static inline void wait_in(Worker& w, unsigned& set) {
  set |= w.lane;
  w.thread->frame = w.thread->code = 0;  // in lockstep it then runs first, until its position is known
  switch_fiber(&w.thread->fiber, w.scheduler);
}

unsigned barrier(Site_ site, bool vote) {
  Worker& w = running();
  w.thread->site = site;
  w.block->votes += vote;
  ++w.block->arrived;
  wait_in(w, w.warp->at_barrier);
  return w.block->last_votes;
}

Word_ exchange(Site_ site, Exchange_ kind, unsigned mask, Word_ value, unsigned source) {
  Worker& w = running();
  if (!(mask & w.lane))
    w.fail_here(site,
                "the mask 0x%08x leaves out the thread's own lane, %d. Only the lanes in the "
                "mask may make the call.",
                mask, __builtin_ctz(w.lane));
  Thread& thread = *w.thread;
  thread.site = site, thread.exchange = kind, thread.mask = mask;
  thread.value = value, thread.source = source;
  wait_in(w, w.warp->exchanging);
  return thread.value;
}

void collect(Site_ site, unsigned mask, void* bytes, size_t size, Combine_ combine) {
  Worker& w = running();
  if (size > kSlotBytes) w.fail_here(site, "a warp operation takes at most %zu bytes from a lane.", kSlotBytes);
  std::vector<char>& slots = w.block->slots;
  if (slots.empty()) slots.resize(kMaxThreads * kSlotBytes + 64);
  char* warp_slots = slots.data() + -uintptr_t(slots.data()) % 64 + (w.warp - w.block->warps) * 32 * kSlotBytes;
  char* own = warp_slots + __builtin_ctz(w.lane) * size;
  memcpy(own, bytes, size);
  w.thread->slots = warp_slots;
  exchange(site, Exchange_::collect_, mask, Word_(combine), 0);
  memcpy(bytes, own, size);
}

void named_barrier(Site_ site, unsigned number, unsigned threads, bool waits) {
  Worker& w = running();
  if (number >= 64 || !threads || threads % 32 || threads > (w.launch->threads + 31) / 32 * 32)
    w.fail_here(site, "barrier %u waits for %u threads. That must be a multiple of 32 within the block.", number,
                threads);
  w.block->named_barriers.resize(64);
  NamedBarrier& barrier = w.block->named_barriers[number];
  // A warp counts as 32 threads, however many it has left.
  const unsigned lanes = exchange(site, Exchange_::ballot_, ~0u, 1, 0);
  const unsigned before = exchange(site, Exchange_::max_, ~0u, barrier.completions, 0);
  if (w.lane == (lanes & -lanes)) {
    const bool is_last = (barrier.arrived += 32) >= threads;
    if (is_last) barrier = {0, barrier.completions + 1};
    if (w.races) w.races->arrive(number, is_last);
  }
  if (!waits) return;
  while (barrier.completions == before) wait_in(w, w.warp->polling);
  if (w.races) w.races->leave(number);
}

void exit_thread() {
  Worker& w = running();
  w.warp->alive &= ~w.lane, --w.block->alive;
  void* ended;
  switch_fiber(&ended, w.scheduler);
}

void poll(unsigned weight) {
  if (!on_device()) return;  // host code may use atomics too
  Worker& w = running();
  if (w.launch->module.lockstep_) w.poll_weight = std::max(w.poll_weight, weight);
  else wait_in(w, w.warp->polling);
}

unsigned active_lanes() {
  Worker& w = running();
  return w.launch->module.lockstep_ ? w.group : w.lane;
}

void grid_barrier(Site_ site) {
  Worker& w = running();
  Launch& launch = *w.launch;
  if (!launch.shape.cooperative_)
    w.fail_here(site,
                "a grid can only synchronize in a cooperative launch. Use "
                "kernel.configure(grid, block, cooperative=True).");
  const long long goal = (launch.grid_arrivals++ / launch.blocks + 1) * launch.blocks;
  if (w.races) w.races->arrive_at_grid_barrier(launch.grid_arrivals == goal);
  for (;; wait_in(w, w.warp->polling)) {
    const bool has_block_ended = launch.ended_blocks;  // read first: a block may pass it and then end
    if (launch.grid_arrivals >= goal) break;
    if (has_block_ended) w.fail_here(site, "it waits at a grid barrier that another block never reaches.");
  }
  if (w.races) w.races->leave_grid_barrier();
}

void step(const void* frame, const void* code, bool is_access, const void* read) {
  Worker* w = this_worker;
  if (!w || !w->in_kernel) return;
  Thread& thread = *w->thread;
  if (is_access) {
    if (read) w->poll_weight = std::max<unsigned>(w->poll_weight, read == thread.polled ? idle_ : busy_);
    thread.polled = read;
  }
  thread.frame = uintptr_t(frame), thread.code = uintptr_t(code);
  w->warp->ready |= w->lane;
  switch_fiber(&thread.fiber, w->scheduler);
}

__attribute__((always_inline)) inline void Worker::keep_frames() {
  const char* low = static_cast<char*>(thread->fiber) - kBelowHandle;
  const size_t size = stack_top - low;
  if (size > thread->capacity) {
    thread->frames.reset(new char[size + size / 4]);
    thread->capacity = size + size / 4;
  }
  memcpy(thread->frames.get(), low, size);
}

void Worker::run_loop(unsigned blocks) {
  loop_blocks = blocks;
  in_loop = in_kernel = true;
  switch_fiber(&scheduler, new_fiber(stack, stack_top, fiber_main));
  in_kernel = false;
  if (!in_loop && warp->alive & lane) keep_frames();
}

__attribute__((always_inline)) inline void Worker::resume(unsigned rank) {
  thread = &block->threads[rank];
  lane = 1u << rank % 32;
  launch->module.switch_thread_(thread->index.x_, thread->index.y_, thread->index.z_);
  if (warp->unstarted & lane) {
    warp->unstarted &= ~lane;
    thread->fiber = new_fiber(stack, stack_top, fiber_main);
  } else {
    char* low = static_cast<char*>(thread->fiber) - kBelowHandle;
    memcpy(low, thread->frames.get(), stack_top - low);
  }
  if (races) races->resume_thread(rank);
  in_kernel = true;
  switch_fiber(&scheduler, thread->fiber);
  in_kernel = false;
  if (races) races->suspend_thread();
  if (warp->alive & lane) keep_frames();
}

// SplitMix64, so that a seed gives the same order everywhere.
static void shuffle(uint8_t* items, unsigned count, uint64_t& state) {
  for (; count > 1; --count) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    std::swap(items[count - 1], items[(bits ^ bits >> 31) % count]);
  }
}

void Worker::run_lanes(unsigned first, unsigned lanes) {
  uint8_t order[32];
  unsigned count = 0;
  warp->ready &= ~lanes;
  for (; lanes; lanes &= lanes - 1) order[count++] = __builtin_ctz(lanes);
  if (launch->module.seed_ >= 0) shuffle(order, count, block->random);
  for (unsigned i = 0; i < count; ++i) resume(first + order[i]);
  if (warp->exchanging) settle(*this, first);
}

// These two return whether the warp stopped in order to let others run.
bool Worker::run_warp(unsigned first) {
  warp->ready |= std::exchange(warp->polling, 0);
  if (warp->exchanging) settle(*this, first);  // one that began in the loop
  while (warp->ready) run_lanes(first, warp->ready);
  return warp->polling;
}

// The code is unoptimised, so it lies in the source's order. Always running the lanes that are
// deepest in calls, and then earliest in the code, makes them meet again where branches join.
bool Worker::run_warp_in_lockstep(unsigned first) {
  if (!warp->ready) std::swap(warp->ready, warp->polling);
  for (unsigned polls = 0; warp->ready;) {
    std::pair<uintptr_t, uintptr_t> earliest(UINTPTR_MAX, UINTPTR_MAX);
    for (unsigned set = warp->ready; set; set &= set - 1) {
      const Thread& other = block->threads[first + __builtin_ctz(set)];
      const std::pair where(other.frame, other.code);
      if (where < earliest) earliest = where, group = 0;
      if (where == earliest) group |= set & -set;
    }
    poll_weight = 0;
    run_lanes(first, group);
    // The lanes that are kept waiting may be the very ones that the others poll for.
    warp->starved = (warp->ready | warp->polling) & ~group ? warp->starved + poll_weight : 0;
    if (warp->starved >= patience_) {
      warp->polling |= warp->ready & group;
      warp->ready &= ~group;
      warp->starved = 0;
    }
    if ((polls += poll_weight) >= kPollsPerWarpTurn) return true;
  }
  return warp->polling;
}

// Returns whether the block has ended.
bool Worker::give_turn() {
  launch->module.enter_(&place);
  const unsigned count = (launch->threads + 31) / 32;
  uint8_t order[kMaxThreads / 32];
  for (unsigned i = 0; i < count; ++i) order[i] = i;
  for (int rounds = 0; block->alive && rounds < kRoundsPerTurn;) {
    if (launch->module.seed_ >= 0) shuffle(order, count, block->random);
    bool is_polling = false;
    for (unsigned i = 0; i < count; ++i) {
      warp = &block->warps[order[i]];
      is_polling |= launch->module.lockstep_ ? run_warp_in_lockstep(32 * order[i]) : run_warp(32 * order[i]);
    }
    rounds += is_polling;
    if (block->arrived && block->arrived == block->alive) release_barrier();
    else if (block->alive && !is_polling) report_deadlock();
  }
  return !block->alive;
}

const Thread* first_in(const Block& block, unsigned threads, unsigned Warp::* set, bool is_in) {
  for (unsigned rank = 0; rank < threads; ++rank)
    if ((block.warps[rank / 32].*set >> rank % 32 & 1) == is_in) return &block.threads[rank];
  return nullptr;
}

void Worker::release_barrier() {
  if (launch->module.strict_barriers_) {
    const char* relax = "A GPU since Volta lets this pass; if it is meant, load with strict_barriers=False.";
    if (block->alive < launch->threads) {
      const Thread& ended = *first_in(*block, launch->threads, &Warp::alive, false);
      const Thread& waiting = *first_in(*block, launch->threads, &Warp::at_barrier);
      fail({false,
            format("%s: it ended without reaching the barrier at which %u of the block's %u "
                   "threads wait. %s",
                   spell_thread(*block, ended).c_str(), block->alive, launch->threads, relax),
            waiting.site});
    }
    const Site_ site = block->threads[0].site;
    for (unsigned rank = 1; rank < launch->threads; ++rank) {
      const Thread& other = block->threads[rank];
      if (other.site.line_ != site.line_ || (other.site.file_ != site.file_ && strcmp(other.site.file_, site.file_)))
        fail({false,
              format("%s: it never reaches the barrier at which thread (0, 0, 0) waits, and waits "
                     "at the one on line %d. %s",
                     spell_thread(*block, other).c_str(), other.site.line_, relax),
              site});
    }
  }
  if (races) races->order().pass_barrier();
  block->last_votes = std::exchange(block->votes, 0);
  block->arrived = 0;
  for (unsigned i = 0; i < (launch->threads + 31) / 32; ++i)
    block->warps[i].ready = std::exchange(block->warps[i].at_barrier, 0);
}

// Not all threads are at a barrier, so some are in an exchange that cannot complete.
void Worker::report_deadlock() {
  const Thread& waiting = *first_in(*block, launch->threads, &Warp::exchanging);
  const unsigned first = (&waiting - block->threads.data()) & ~31u;
  const Warp& stuck = block->warps[first / 32];
  for (unsigned set = waiting.mask & stuck.alive;; set &= set - 1) {
    const Thread& other = block->threads[first + __builtin_ctz(set)];
    const bool at_barrier = stuck.at_barrier & set & -set;
    if (!at_barrier && is_same_operation(other, waiting)) continue;
    const std::string instead = at_barrier ? "at the barrier" : format("with the mask 0x%08x", other.mask);
    fail({false,
          format("%s: it never reaches the warp operation in which thread %s waits for the mask "
                 "0x%08x, and waits %s on line %d. Every lane in a mask must make the same call.",
                 spell_thread(*block, other).c_str(), spell(waiting.index).c_str(), waiting.mask, instead.c_str(),
                 other.site.line_),
          waiting.site});
  }
}

}  // namespace emulator
