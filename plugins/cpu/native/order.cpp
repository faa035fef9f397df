#include "order.h"

namespace emulator {

// A clock's key is a warp and one of its lanes, or one of these. A block goes by its first warp.
constexpr unsigned kWholeWarp = 32, kWholeBlock = 33;
static uint64_t clock_key(uint32_t warp, unsigned part) { return uint64_t(warp) << 6 | part; }

void BlockOrder::reset(uint32_t first_warp, unsigned threads) {
  first_warp_ = first_warp, warp_count_ = (threads + 31) / 32;
  now_ = barrier_ = 0;
  for (unsigned i = 0; i < warp_count_; ++i) warps_[i] = {};
  clocks_.clear(), releases_.clear();
  has_new_clocks_ = false;
}

uint32_t BlockOrder::unordered_since_barrier(const Record& record, unsigned rank) const {
  uint32_t lanes = record.lanes;
  const auto drop_lanes = [&](auto bound_of) {
    for (uint32_t rest = lanes; rest; rest &= rest - 1)
      if (record.time < bound_of(__builtin_ctz(rest))) lanes &= ~(rest & -rest);
  };
  if (record.warp == first_warp_ + rank / 32) {
    const WarpTimes& warp = warps_[rank / 32];
    if (record.time < warp.all_met) return 0;
    lanes &= ~(1u << rank % 32);
    if (!warp.met.empty()) drop_lanes([&](int lane) { return warp.met[rank % 32][lane]; });
  }
  if (!lanes || clocks_.empty()) return lanes;
  const Clock& known = clocks_[rank].known;
  if (record.time < known[clock_key(record.warp - record.warp % warp_count_, kWholeBlock)] ||
      record.time < known[clock_key(record.warp, kWholeWarp)])
    return 0;
  drop_lanes([&](int lane) { return known[clock_key(record.warp, lane)]; });
  return lanes;
}

// Fences are shared too: all threads may fence, then meet, and leave it to one to raise the flag.
template <class Includes> void BlockOrder::share_clocks(unsigned first, unsigned count, Includes includes) {
  for (const auto member : {&ThreadClocks::known, &ThreadClocks::fenced_for_block, &ThreadClocks::fenced_for_grid}) {
    Clock all;
    const Clock* last = &all;  // most threads have copies of one clock
    for (unsigned i = 0; i < count; ++i)
      if (const Clock& own = clocks_[first + i].*member; includes(i) && !own.is_copy_of(*last))
        all.join(own), last = &own;
    for (unsigned i = 0; all && i < count; ++i)
      if (includes(i)) clocks_[first + i].*member = all;
  }
}

// Here and in a warp, a thread that has exited counts as one that has arrived.
void BlockOrder::pass_barrier() {
  barrier_ = ++now_;
  if (!has_new_clocks_) return;
  share_clocks(0, clocks_.size(), [](unsigned) { return true; });
  has_new_clocks_ = false;
  for (WarpTimes& warp : warps_) warp.has_new_clocks = false;
}

void BlockOrder::meet_in_warp(unsigned index, unsigned mask) {
  WarpTimes& warp = warps_[index];
  ++now_;
  if (warp.has_new_clocks) share_clocks(32 * index, 32, [&](unsigned lane) { return mask >> lane & 1; });
  if (mask == ~0u) {
    warp.all_met = now_, warp.has_new_clocks = false;
    return warp.met.clear();
  }
  warp.met.resize(32);
  std::array<uint32_t, 32> joined = {};
  for (unsigned rest = mask; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    for (int other = 0; other < 32; ++other) joined[other] = std::max(joined[other], warp.met[lane][other]);
    joined[lane] = now_;
  }
  for (unsigned rest = mask; rest; rest &= rest - 1) warp.met[__builtin_ctz(rest)] = joined;
}

BlockOrder::ThreadClocks& BlockOrder::clocks_to_change(unsigned rank) {
  clocks_.resize(32 * warp_count_);
  has_new_clocks_ = warps_[rank / 32].has_new_clocks = true;
  return clocks_[rank];
}

Clock BlockOrder::past(unsigned rank) {
  Clock past = clocks_.empty() ? Clock() : clocks_[rank].known;
  const WarpTimes& times = warps_[rank / 32];
  const uint32_t warp = first_warp_ + rank / 32;
  past.advance(clock_key(first_warp_, kWholeBlock), barrier_);
  if (times.all_met > barrier_) past.advance(clock_key(warp, kWholeWarp), times.all_met);
  for (unsigned lane = 0; lane < times.met.size(); ++lane)
    past.advance(clock_key(warp, lane), times.met[rank % 32][lane]);
  past.advance(clock_key(warp, rank % 32), ++now_);
  return past;
}

void BlockOrder::follow(unsigned rank, const Clock& past) { clocks_to_change(rank).known.join(past); }

void BlockOrder::fence(unsigned rank, bool is_block_scope) {
  ThreadClocks& own = clocks_to_change(rank);
  own.fenced_for_block = past(rank);
  if (!is_block_scope) own.fenced_for_grid = own.fenced_for_block;
}

void BlockOrder::release(unsigned rank, const void* address, Releases* grid) {
  if (clocks_.empty()) return;
  const ThreadClocks& own = clocks_[rank];
  if (own.fenced_for_block) releases_[address].join(own.fenced_for_block);
  if (grid && own.fenced_for_grid) (*grid)[address].join(own.fenced_for_grid);
}

// It asks for no fence after the read, since CUDA's own examples have none.
void BlockOrder::acquire(unsigned rank, const void* address, const Releases* grid) {
  for (const Releases* releases : {grid, static_cast<const Releases*>(&releases_)}) {
    if (!releases || releases->empty()) continue;
    if (const auto found = releases->find(address); found != releases->end()) follow(rank, found->second);
  }
}

}  // namespace emulator
