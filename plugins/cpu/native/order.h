// Happens-before: which earlier accesses a thread's next one is certain to follow.
//
// Each block has a time, which advances whenever some of its threads synchronize. Barriers and warp
// operations then need only the time of the last one. Vector clocks carry the rest: fences with atomics,
// named barriers and grid barriers. Every stored time is a bound: it covers the accesses below it.
#pragma once
#include <array>
#include <unordered_map>
#include <vector>

#include "clock.h"
#include "shadow.h"

namespace emulator {

// By the address of an atomic or volatile variable, what its writers had fenced.
using Releases = std::unordered_map<const void*, Clock>;

// Threads are given by their rank in the block.
class BlockOrder {
 public:
  void reset(uint32_t first_warp, unsigned threads);

  Record stamp(unsigned rank, uint32_t origin) const {
    return {1u << rank % 32, first_warp_ + rank / 32, now_, origin};
  }
  bool has_warp(uint32_t warp) const { return warp - first_warp_ < warp_count_; }
  bool is_before_barrier(const Record& record) const { return has_warp(record.warp) && record.time < barrier_; }

  // The lanes of the record whose access may be concurrent with the thread's next one.
  uint32_t unordered(const Record& record, unsigned rank) const {
    if (!record.lanes || is_before_barrier(record)) return 0;
    if (!has_warp(record.warp) && clocks_.empty()) return record.lanes;
    return unordered_since_barrier(record, rank);
  }

  void pass_barrier();
  void meet_in_warp(unsigned warp, unsigned mask);
  void fence(unsigned rank, bool is_block_scope);
  // `grid` is null if the access reaches only this block.
  void release(unsigned rank, const void* address, Releases* grid);
  void acquire(unsigned rank, const void* address, const Releases* grid);

  Clock past(unsigned rank);  // all that is ordered before the thread's next access
  void follow(unsigned rank, const Clock& past);

 private:
  struct ThreadClocks {
    Clock known;  // what it follows, beyond its block's barriers and its warp's operations
    Clock fenced_for_block, fenced_for_grid;  // what its atomic and volatile writes release
  };
  struct WarpTimes {
    uint32_t all_met;
    std::vector<std::array<uint32_t, 32>> met;  // for each pair of lanes, once a mask has left some out
    bool has_new_clocks;
  };

  uint32_t unordered_since_barrier(const Record& record, unsigned rank) const;
  ThreadClocks& clocks_to_change(unsigned rank);
  template <class Includes> void share_clocks(unsigned first, unsigned count, Includes includes);

  uint32_t first_warp_, warp_count_, now_, barrier_;
  WarpTimes warps_[32];
  std::vector<ThreadClocks> clocks_;  // empty until a thread needs one
  bool has_new_clocks_;
  Releases releases_;
};

}  // namespace emulator
