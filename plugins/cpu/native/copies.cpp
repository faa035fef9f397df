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
  PendingCopy copy = {site, static_cast<char*>(to), size, pending.committed_groups, {}};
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

void wait_for_copies(unsigned newest_groups) {
  PendingCopies& pending = pending_of_running_thread();
  const unsigned due = pending.committed_groups - std::min(newest_groups, pending.committed_groups);
  auto copy = pending.copies.begin();
  for (; copy != pending.copies.end() && copy->group < due; ++copy) {
    if (Races* races = this_worker->races) races->land_copy(*copy);
    memcpy(copy->to, copy->bytes, copy->size);
  }
  pending.copies.erase(pending.copies.begin(), copy);
}

}  // namespace emulator
