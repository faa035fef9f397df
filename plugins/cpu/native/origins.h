// Numbers the places in the code that access memory. A place is a whole call stack, since the access
// itself is often in a header, and its report must quote the user's line.
#pragma once
#include <unordered_map>
#include <vector>

#include "runtime.h"

namespace emulator {

class Origins {
 public:
  struct Origin {
    uint64_t hash;  // the same at every launch
    Site_ site;
    std::vector<uintptr_t> returns;  // without a site: return addresses, innermost first
  };

  const Origin& operator[](uint32_t index) const { return origins_[index]; }

  // Instrumented code keeps frame pointers. `code` is null, or an address in the function that owns `frame`.
  __attribute__((always_inline)) uint32_t of_stack(const void* code, const void* frame, const char* stack_top) {
    uint64_t hash = 0;
    walk(code, frame, stack_top, [&](uintptr_t address) { hash = (hash + address) * kMultiplier; });
    Recent& recent = recent_[hash >> 56];
    if (__builtin_expect(recent.hash != hash, 0)) recent = {hash, find_stack(hash, code, frame, stack_top)};
    return recent.index;
  }

  uint32_t of_site(Site_ site) {
    const uint64_t hash = uintptr_t(site.file_) * kMultiplier + site.line_;
    const auto [found, is_new] = indices_.try_emplace(hash, origins_.size());
    if (is_new) origins_.push_back({hash, site});
    return found->second;
  }

 private:
  static constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
  static constexpr int kMostCalls = 12;
  struct Recent {
    uint64_t hash;
    uint32_t index;
  };

  // The runtime's frame at the top of the stack has no frame pointer, so each one is checked.
  template <class Visit> static void walk(const void* code, const void* start, const char* stack_top, Visit visit) {
    visit(uintptr_t(code));
    auto frame = static_cast<const uintptr_t*>(start);
    uintptr_t below = uintptr_t(stack_top) - kStackBytes;
    for (int i = 0; i < kMostCalls && uintptr_t(frame) > below && uintptr_t(frame) <= uintptr_t(stack_top) - 16; ++i) {
      visit(frame[1]);
      below = uintptr_t(frame), frame = reinterpret_cast<const uintptr_t*>(frame[0]);
    }
  }

  __attribute__((noinline)) uint32_t find_stack(uint64_t hash, const void* code, const void* frame, const char* top) {
    const auto [found, is_new] = indices_.try_emplace(hash, origins_.size());
    if (!is_new) return found->second;
    origins_.push_back({hash});
    walk(code, frame, top, [&](uintptr_t address) { origins_.back().returns.push_back(address); });
    return found->second;
  }

  Recent recent_[256] = {};
  std::unordered_map<uint64_t, uint32_t> indices_;
  std::vector<Origin> origins_;
};

}  // namespace emulator
