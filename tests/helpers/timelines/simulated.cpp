// Runs the tracer's ring as a GPU would: warps that share a block's records, lanes that flush
// together, and a cycle counter for each SM beside a coarse common timer. Time is scripted.
#include <jitcu/trace.h>
#include <pthread.h>

#include <thread>
#include <vector>

using namespace jitcu_detail::trace_;

struct Warp {
  int sm, block, threads, tick;
  double ghz;
  unsigned lanes;  // those that reach the flush together
  pthread_barrier_t barrier;
  uint64_t mailbox;
};
thread_local Warp* warp;
thread_local uint32_t thread;
thread_local double now;

struct Simulated : Platform_ {
  using Count_ = uint32_t;
  static uint32_t thread_() { return thread; }
  static uint32_t threads_() { return warp->threads; }
  static int32_t sm_() { return warp->sm; }
  static uint64_t owner_() { return warp->block; }
  static uint32_t tick_() { return warp->tick; }
  // Each counter starts elsewhere, just short of a multiple of 2^32.
  static uint64_t clock_() { return (uint64_t(warp->sm + 1) << 32) - 5000 + uint64_t(now * warp->ghz); }
  static uint64_t nanoseconds_() { return (1700000000000000000 + uint64_t(now)) / warp->tick * warp->tick; }
  static uint64_t key_(const char* text) { return uint64_t(text); }
  static void stamp_(bool writes, void* ring, uint32_t index, uint64_t what) {
    if (writes) static_cast<Record_*>(ring)[index] = {what, clock_()};
  }

  struct Team_ {
    unsigned lanes = warp->lanes >> thread % 32 & 1 ? warp->lanes : 1u << thread % 32;
    bool has_first_() const { return lanes & 1; }
    uint32_t size_() const { return __builtin_popcount(lanes); }
    uint32_t rank_() const { return __builtin_popcount(lanes & ((1u << thread % 32) - 1)); }
    void sync_() const { pthread_barrier_wait(&warp->barrier); }
    uint64_t from_first_(uint64_t value) const {
      if (thread % 32 == 0) warp->mailbox = value;
      sync_();
      value = warp->mailbox;
      sync_();
      return value;
    }
  };
};

// Warp w starts at start + 7 w. It waits `steps` times, for ns, ns + 100, ns + 200 and so on.
// Returns whether the memory around the block's rings is untouched.
extern "C" bool block(void*, jc::TraceBuffer* trace, int sm, int number, int threads, unsigned lanes, int tick,
                      double ghz, double start, int steps, double ns) {
  struct {
    uint64_t before[64];
    Record_ records[64];
    Anchor_ anchors[32];
    uint64_t after[64];
  } shared = {};
  static const char first[] = "wait", second[] = "wait";  // one text at two addresses
  std::vector<Warp> warps((threads + 31) / 32, {sm, number, threads, tick, ghz, lanes});
  for (Warp& one : warps) pthread_barrier_init(&one.barrier, nullptr, __builtin_popcount(lanes));
  std::vector<std::thread> running;
  for (int id = 0; id < threads; ++id) {
    if (!((lanes | 2) >> id % 32 & 1)) continue;  // lane 1 runs in any case, if need be alone
    running.emplace_back([&, id] {
      thread = id, warp = &warps[id / 32], now = start + 7 * (id / 32);
      Ring_<Simulated> ring(trace, shared.records, 64, shared.anchors);
      for (int step = 0; step < (id % 32 ? 1 : steps); ++step) {  // the other lanes go their own way
        ring.record_(enter_, first);
        now += ns + 100 * step;
        ring.record_(exit_, second);
      }
      ring.flush_();
    });
  }
  for (std::thread& one : running) one.join();
  for (int i = 0; i < 64; ++i)
    if (shared.before[i] || shared.after[i]) return false;
  return true;
}
