// Asynchronous copies. One lands only at its wait, so that a missing wait shows.
#include <algorithm>
#include <cstring>

#include "races.h"

namespace emulator {

static PendingCopies& pending_of_running_thread() {
  Worker& w = *this_worker;
  if (w.in_loop) w.leave_loop();
  w.block->pending.resize(w.launch->threads);
  return w.block->pending[w.thread - w.block->threads.data()];
}

void copy_async(Site_ site, void* to, const void* from, unsigned size, unsigned from_size) {
  PendingCopies& pending = pending_of_running_thread();
  Worker& w = *this_worker;
  PendingCopy copy = {site, static_cast<char*>(to), size, pending.committed_groups, {}, pending.started++};
  if (!size || size > sizeof copy.bytes || from_size > size)
    w.fail_here(site, "an asynchronous copy of %u bytes cannot take %u from its source.", size, from_size);
  if (uintptr_t(to) % size || (from_size && uintptr_t(from) % size))
    w.fail_here(site, "an asynchronous copy of %u bytes has a misaligned address, which a GPU refuses.", size);
  if (w.launch->module.debug_) check_access(from, from_size, false), check_access(to, size, true);
  if (from_size) memcpy(copy.bytes, from, from_size);
  if (w.races) w.races->start_copy(copy, static_cast<const char*>(from), from_size);
  pending.copies.push_back(copy);
}

void commit_copies() { ++pending_of_running_thread().committed_groups; }

template <class IsDue> static void land(PendingCopies& pending, IsDue is_due) {
  auto copy = pending.copies.begin();
  for (; copy != pending.copies.end() && is_due(*copy); ++copy) {
    if (Races* races = this_worker->races) races->land_copy(*copy);
    memcpy(copy->to, copy->bytes, copy->size);
  }
  pending.copies.erase(pending.copies.begin(), copy);
}

void wait_for_copies(unsigned newest_groups) {
  PendingCopies& pending = pending_of_running_thread();
  const unsigned due = pending.committed_groups - std::min(newest_groups, pending.committed_groups);
  land(pending, [&](const PendingCopy& copy) { return copy.group < due; });
}

void pass_copies(const Word_* barrier, bool parity) {
  PendingCopies& pending = pending_of_running_thread();
  if (pending.copies.empty()) return;
  this_worker->block->tracked[uintptr_t(barrier) + parity].push_back({&pending, pending.started});
}

void land_copies(const Word_* barrier, bool parity) {
  Worker& w = *this_worker;
  if (w.in_loop) return;
  const auto phase = w.block->tracked.extract(uintptr_t(barrier) + parity);
  if (!phase) return;
  for (const TrackedCopies& tracked : phase.mapped())
    land(*tracked.pending, [&](const PendingCopy& copy) { return copy.number < tracked.end; });
  if (!w.races) return;
  // The writes count as this thread's, so others that wait for the phase must come after it.
  watch(nullptr, 0, Access_::block_fence_, nullptr, nullptr);
  watch(barrier, sizeof *barrier, Access_::atomic_update_, nullptr, nullptr);
}

}  // namespace emulator
