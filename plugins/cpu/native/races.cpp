// Checks each access against the earlier ones in shadow memory.
#include "races.h"

#include <unistd.h>

#include <cstring>
#include <utility>

namespace emulator {

#define ALWAYS_INLINE __attribute__((always_inline)) inline

constexpr unsigned kSpinningReads = 4096;

Races::Races(Worker& worker, Launch& launch)
    : worker_(worker),
      launch_(launch),
      spare_bytes_(sysconf(_SC_PHYS_PAGES) / 4 * getpagesize()),
      global_(spare_bytes_) {}

void Races::open_block() {
  Block& block = *worker_.block;
  BlockHistory& history = histories_.try_emplace(&block, spare_bytes_).first->second;
  history.order.reset(block.number * ((launch_.threads + 31) / 32), launch_.threads);
  history.shared.clear(), history.arriving.clear(), history.completed.clear();
  history.is_block_scope.assign(launch_.threads, false);
  block.history = &history;
}

template <class Visit> ALWAYS_INLINE void Races::visit_cells(const char* address, size_t size, Visit visit) {
  Shadow& shadow = is_shared(address) ? history_->shared : global_;
  const unsigned alignment = __builtin_ctzll(uintptr_t(address) | size);
  for (const char* end = address + size; address < end;) {
    Page& page = shadow.page_at(uintptr_t(address));
    if (alignment < page.cell_shift) shadow.split_cells(page, alignment);
    visit(Cell{shadow, page, uintptr_t(address) % Page::kBytes >> page.cell_shift, address});
    address += 1 << page.cell_shift;
  }
}

// The part of a cell's record that is not ordered before the running thread.
ALWAYS_INLINE Record Races::concurrent(const Cell& cell, int plane) const {
  const Record* record = cell.find(plane);
  if (!record) return {};
  return {history_->order.unordered(*record, rank_), record->warp, record->time, record->origin};
}

// Of two concurrent earlier accesses it keeps the more distant, which the fewest barriers can order. So
// with __syncthreads and whole warps, whatever races with one that was dropped races with one that was kept.
// Returns whether the thread has made this very access before.
ALWAYS_INLINE bool Races::remember(const Cell& cell, int plane, const Record& access) {
  Record& latest = cell[plane];
  if (latest.warp == access.warp && latest.time == access.time && latest.origin == access.origin)
    return std::exchange(latest.lanes, latest.lanes | access.lanes) & access.lanes;
  const BlockOrder& order = history_->order;
  if (order.unordered(latest, rank_)) {
    const auto distance = [&](const Record& to) { return (to.warp != access.warp) + !order.has_warp(to.warp); };
    Record& other = cell[plane + 1];
    if (distance(other) < distance(latest) || !order.unordered(other, rank_)) other = latest;
  }
  latest = access;
  return false;
}

// Whether the thread follows an atomic or volatile read of the cell's latest value. It may then reset the
// variable with a plain write, as the block that draws the last ticket does.
bool Races::has_seen_strong_writes(const Cell& cell) const {
  const auto follows = [&](int plane, uint32_t flag) {
    const Record* record = cell.find(plane);
    return record && record->origin & flag && history_->order.unordered(*record, rank_) != record->lanes;
  };
  return follows(kStrongWrite, Record::kAtomic) || follows(kStrongRead, Record::kCurrent);
}

// Checks any access against the atomic and volatile ones, and against an asynchronous copy.
void Races::check_against_strong(const Cell& cell, const Record& access) {
  const Record* copy = cell.find(kCopyInFlight);
  if (copy && copy->lanes && !(access.origin & Record::kCopies)) note_race(cell.address, *copy, access);
  const bool writes = access.origin & Record::kWrites;
  const bool is_strong = access.origin & (Record::kAtomic | Record::kVolatile);
  const int first = writes && !is_strong && has_seen_strong_writes(cell) ? kStrongRead : kStrongWrite;
  for (int plane = first; plane < (writes ? kCopyInFlight : kStrongRead); ++plane) {
    const Record* other = cell.find(plane);
    if (!other) continue;
    const bool is_out_of_scope =
        (other->origin | access.origin) & Record::kBlockScope && !history_->order.has_warp(other->warp);
    if (is_strong && !is_out_of_scope) continue;
    const Record earlier = concurrent(cell, plane);
    if (!earlier.lanes) continue;
    if (writes && earlier.origin & Record::kWrites && earlier.origin & Record::kVolatile) doubt(cell, earlier, access);
    else note_race(cell.address, earlier, access);
  }
}

// Returns whether anything has written the cell. Concurrent writes are equal, so it must follow only one.
ALWAYS_INLINE bool Races::check_read(const Cell& cell, const Record& access) {
  const Record* latest = cell.find(kWrite);
  const bool is_written = latest && latest->lanes;
  if (is_written && history_->order.unordered(*latest, rank_) == latest->lanes) {
    const Record* other = cell.find(kWrite + 1);
    if (!other || history_->order.unordered(*other, rank_) == other->lanes) note_race(cell.address, *latest, access);
  }
  if (cell.page.is_plain) return is_written;
  check_against_strong(cell, access);
  const auto has = [&](int plane) { return cell.find(plane) && cell.find(plane)->lanes; };
  return is_written || has(kStrongWrite) || has(kCopyInFlight);
}

// Returns whether the write is concurrent with a plain one, whose value it must then repeat.
ALWAYS_INLINE bool Races::check_write(const Cell& cell, const Record& access) {
  bool repeats = false;
  for (int plane : {kWrite + 0, kWrite + 1}) {
    const Record earlier = concurrent(cell, plane);
    if (!earlier.lanes) continue;
    repeats = true;
    doubt(cell, earlier, access);
  }
  for (int plane : {kRead + 0, kRead + 1}) {
    const Record earlier = concurrent(cell, plane);
    if (earlier.lanes && !(repeats && earlier.origin & Record::kCurrent)) note_race(cell.address, earlier, access);
    if (Record* read = cell.find(plane); read && !repeats) read->origin &= ~Record::kCurrent;
  }
  if (!cell.page.is_plain) check_against_strong(cell, access);
  return repeats;
}

void Races::doubt(const Cell& cell, const Record& earlier, const Record& later) {
  Doubt doubt = {earlier, later, cell.address, 1u << cell.page.cell_shift};
  memcpy(doubt.bytes, cell.address, doubt.size);
  doubts_.push_back(doubt);
}

// A hook runs before its store, and g++ puts the hook of a copy's source between them. So the store is
// only certain to have happened by the thread's next write, or once the thread has stopped.
void Races::settle_doubts() {
  for (const Doubt& doubt : doubts_)
    if (memcmp(doubt.bytes, doubt.address, doubt.size)) note_race(doubt.address, doubt.earlier, doubt.later);
  doubts_.clear();
}

void Races::write(const char* address, size_t size, const Record& access) {
  suspend_thread();
  visit_cells(address, size, [&](const Cell& cell) {
    if (check_write(cell, access)) return void(remember(cell, kWrite, access));
    cell[kWrite] = access;
    if (Record* other = cell.find(kWrite + 1)) *other = {};
  });
}

ALWAYS_INLINE void Races::access(const char* address, size_t size, Access_ kind, const void* code, const void* frame) {
  if (kind > Access_::write_) return access_rarely(address, size, kind, code, frame);
  const uint32_t origin = origins_.of_stack(code, frame, worker_.stack_top) * Record::kOriginStep;
  if (kind == Access_::write_) return write(address, size, history_->order.stamp(rank_, origin | Record::kWrites));
  const Record read = history_->order.stamp(rank_, origin | Record::kCurrent);
  bool is_written = false;  // in any part, since a struct's padding never is
  visit_cells(address, size, [&](const Cell& cell) __attribute__((always_inline)) {
    is_written |= check_read(cell, read);
    repeated_reads_ = remember(cell, kRead, read) ? repeated_reads_ + 1 : 0;
  });
  if (!is_written && is_shared(address)) note_unwritten_read(address, size, read);
  // It may be spinning on a plain variable, a race that shows only if the writer gets to run.
  if (repeated_reads_ > kSpinningReads) repeated_reads_ = 0, poll(patience_);
}

void Races::access_strongly(const char* address, size_t size, Access_ kind, uint32_t origin) {
  const bool is_volatile = kind == Access_::volatile_read_ || kind == Access_::volatile_write_;
  const bool compares = kind == Access_::compare_ || kind == Access_::compare_and_write_;
  const bool writes = kind == Access_::volatile_write_ || kind == Access_::atomic_write_ ||
                      kind == Access_::atomic_update_ || kind == Access_::compare_and_write_;
  const bool reads = kind != Access_::volatile_write_ && kind != Access_::atomic_write_;
  const bool is_block_scope = history_->is_block_scope[rank_];
  origin |= is_volatile ? Record::kVolatile : Record::kAtomic;
  if (writes) origin |= Record::kWrites, suspend_thread();
  else origin |= Record::kCurrent;
  if (compares) origin |= Record::kCompares;
  if (is_block_scope) origin |= Record::kBlockScope;

  BlockOrder& order = history_->order;
  Releases* grid = is_block_scope || is_shared(address) ? nullptr : &releases_;
  if (kind != Access_::volatile_write_) order.acquire(rank_, address, grid);
  const Record access = order.stamp(rank_, origin);
  bool is_written = false;
  visit_cells(address, size, [&](const Cell& cell) {
    const Record* read = compares ? cell.find(kRead) : nullptr;
    if (read && read->warp == access.warp && read->lanes & access.lanes && !order.is_before_barrier(*read))
      guesses_.insert(read->origin / Record::kOriginStep);
    if (reads) is_written |= check_read(cell, access);
    if (writes) check_write(cell, access);
    if (Record* stale = writes ? cell.find(kStrongRead) : nullptr) stale->origin &= ~Record::kCurrent;
    remember(cell, writes ? kStrongWrite : kStrongRead, access);
  });
  if (reads && !is_written && is_shared(address)) note_unwritten_read(address, size, access);
  if (writes) order.release(rank_, address, grid);
}

void Races::access_rarely(const char* address, size_t size, Access_ kind, const void* code, const void* frame) {
  switch (kind) {
    case Access_::fence_: return history_->order.fence(rank_, false);
    case Access_::block_fence_: return history_->order.fence(rank_, true);
    case Access_::enter_block_scope_: return void(history_->is_block_scope[rank_] = true);
    case Access_::leave_block_scope_: return void(history_->is_block_scope[rank_] = false);
    case Access_::free_: return suspend_thread();
    case Access_::allocate_:  // its last owner was another object
      return visit_cells(address, size, [](const Cell& cell) {
        for (int plane = 0; plane < kPlanes; ++plane)
          if (Record* record = cell.find(plane)) *record = {};
      });
    default:
      access_strongly(address, size, kind, origins_.of_stack(code, frame, worker_.stack_top) * Record::kOriginStep);
  }
}

// A copy may write at any time until it lands. Whether it repeats another copy's value shows only then.
void Races::start_copy(const PendingCopy& copy, const char* from, size_t from_size) {
  suspend_thread();
  const uint32_t origin = origins_.of_site(copy.site) * Record::kOriginStep | Record::kCopies;
  const Record read = history_->order.stamp(rank_, origin);
  visit_cells(from, from_size, [&](const Cell& cell) { check_read(cell, read), remember(cell, kRead, read); });
  const Record write = history_->order.stamp(rank_, origin | Record::kWrites);
  visit_cells(copy.to, copy.size, [&](const Cell& cell) { check_write(cell, write), cell[kCopyInFlight] = write; });
  for (const Doubt& doubt : doubts_)
    if (memcmp(doubt.bytes, copy.bytes + (doubt.address - copy.to), doubt.size))
      note_race(doubt.address, doubt.earlier, doubt.later);
  doubts_.clear();
}

void Races::land_copy(const PendingCopy& copy) {
  const uint32_t origin = origins_.of_site(copy.site) * Record::kOriginStep | Record::kCopies | Record::kWrites;
  visit_cells(copy.to, copy.size, [](const Cell& cell) { cell[kCopyInFlight] = {}; });
  write(copy.to, copy.size, history_->order.stamp(rank_, origin));
}

void Races::arrive(unsigned barrier, bool is_last) {
  Clock& arriving = history_->arriving[barrier];
  arriving.join(history_->order.past(rank_));
  if (is_last) history_->completed[barrier].join(std::exchange(arriving, {}));
}

void Races::leave(unsigned barrier) { history_->order.follow(rank_, history_->completed[barrier]); }

void Races::arrive_at_grid_barrier(bool is_last) {
  grid_arriving_.join(history_->order.past(rank_));
  if (is_last) grid_completed_ = grid_arriving_;
}

void Races::leave_grid_barrier() { history_->order.follow(rank_, grid_completed_); }

void watch(const void* pointer, size_t size, Access_ kind, const void* code, const void* frame) {
  Worker* w = this_worker;
  if (!w || !w->in_kernel || !w->races) return;
  const char* address = static_cast<const char*>(pointer);
  if (w->locals.holds(address, 1) || Span{w->stack, kStackBytes}.holds(address, 1)) return;
  try {
    return w->races->access(address, size, kind, code, frame);
  } catch (const std::bad_alloc&) {  // the kernel's code takes a hook for one that cannot throw
  }
  w->races->give_up();
}

#undef ALWAYS_INLINE

}  // namespace emulator
