// The memory of cudaMalloc and its kin, and the tensors that a call has handed to its host code.
#include <unistd.h>

#include <cstring>
#include <map>

#include "host.h"

namespace emulator {

static std::mutex allocations_lock;
static auto& allocations = *new std::map<const char*, Allocation_>;
static thread_local std::vector<Span> arrays;

void* allocate(size_t size, Memory_ kind, void* given) {
  char* start = static_cast<char*>(given);
  if (kind != Memory_::registered_) {
    // Filling more than the machine has would get the process killed.
    if (size >= size_t(sysconf(_SC_PHYS_PAGES)) * getpagesize()) return nullptr;
    void* block;
    if (posix_memalign(&block, kHostRedZone, size + 2 * kHostRedZone)) return nullptr;
    start = static_cast<char*>(memset(block, kPoison, size + 2 * kHostRedZone)) + kHostRedZone;
  }
  const std::lock_guard guard(allocations_lock);
  allocations[start] = {start, size, kind};
  return start;
}

void release(void* start) {
  const std::lock_guard guard(allocations_lock);
  const auto found = allocations.extract(static_cast<char*>(start));
  if (found && found.mapped().kind_ != Memory_::registered_) free(found.mapped().start_ - kHostRedZone);
}

Allocation_ find_allocation(const void* pointer) {
  const char* inside = static_cast<const char*>(pointer);
  const std::lock_guard guard(allocations_lock);
  const auto after = allocations.upper_bound(inside);
  if (after == allocations.begin()) return {};
  const Allocation_& before = std::prev(after)->second;
  return inside == before.start_ || size_t(inside - before.start_) < before.size_ ? before : Allocation_{};
}

void note_array(const void* start, size_t size) {
  for (const Span& known : arrays)
    if (known.start == start && known.size == size) return;
  arrays.push_back({static_cast<const char*>(start), size, 0, "a tensor"});
}

bool has_tensors() { return !arrays.empty(); }

void forget_arrays() { arrays.clear(); }

std::vector<Span> arrays_of_host_code() {
  std::vector<Span> spans = arrays;
  const std::lock_guard guard(allocations_lock);
  for (const auto& [start, each] : allocations)
    spans.push_back({start, each.size_, each.kind_ == Memory_::registered_ ? -1 : 0, "an allocation"});
  return spans;
}

}  // namespace emulator
