// Shadow memory: the latest accesses to each piece of memory that a checked launch has touched.
#pragma once
#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace emulator {

// What some lanes of one warp did at one place in the code. It is empty if there are no lanes.
struct Record {
  uint32_t lanes;
  uint32_t warp;  // counted over the grid
  uint32_t time;  // of its block
  uint32_t origin;  // an index into Origins times kOriginStep, plus these flags

  static constexpr uint32_t kWrites = 1, kAtomic = 2, kVolatile = 4, kCopies = 8;
  static constexpr uint32_t kBlockScope = 16;  // an atomic that is one only within its block
  static constexpr uint32_t kCompares = 32;  // atomicCAS, atomicMin or atomicMax
  static constexpr uint32_t kCurrent = 64;  // a read of the value that is still there
  static constexpr uint32_t kOriginStep = 128;
};

// Each kind of access has two planes: the latest, and at the next index an earlier one that nothing orders
// before it. Atomic and volatile accesses are "strong", as in PTX.
enum Plane { kWrite = 0, kRead = 2, kStrongWrite = 4, kStrongRead = 6, kCopyInFlight = 8, kPlanes };

// A page is cut into cells as large as its accesses allow, and gets a plane when it first needs it.
struct Page {
  static constexpr size_t kBytes = 1024;

  size_t cells() const { return kBytes >> cell_shift; }

  unsigned cell_shift = 4;
  bool is_plain = true;  // it has no plane from kStrongWrite on
  std::unique_ptr<Record[]> planes[kPlanes];
};

class Shadow {
 public:
  // Allocations count against `spare_bytes`, and throw std::bad_alloc when it has run out.
  explicit Shadow(long long& spare_bytes) : spare_bytes_(spare_bytes) {}

  Page& page_at(uintptr_t address) {
    const uintptr_t number = address / Page::kBytes;
    Recent& recent = recent_[(number ^ number / kRecent) % kRecent];
    if (__builtin_expect(recent.number != number, 0)) recent = {number, find_page(number)};
    return *recent.page;
  }

  Record& record(Page& page, int plane, size_t cell) {
    if (__builtin_expect(!page.planes[plane], 0)) add_plane(page, plane);
    return page.planes[plane][cell];
  }

  __attribute__((noinline)) void split_cells(Page& page, unsigned cell_shift) {
    const size_t cells = Page::kBytes >> cell_shift;
    for (auto& plane : page.planes) {
      if (!plane) continue;
      spend((cells - page.cells()) * sizeof(Record));
      std::unique_ptr<Record[]> finer(new Record[cells]);
      for (size_t i = 0; i < cells; ++i) finer[i] = plane[i >> (page.cell_shift - cell_shift)];
      plane = std::move(finer);
    }
    page.cell_shift = cell_shift;
  }

  void clear() {
    for (auto& [number, page] : pages_)
      for (auto& plane : page.planes)
        if (plane) std::fill_n(plane.get(), page.cells(), Record{});
  }

 private:
  static constexpr size_t kRecent = 256;
  struct Recent {
    uintptr_t number = UINTPTR_MAX;
    Page* page;
  };

  void spend(size_t bytes) {
    if ((spare_bytes_ -= bytes) < 0) throw std::bad_alloc();
  }

  __attribute__((noinline)) Page* find_page(uintptr_t number) {
    const auto [found, is_new] = pages_.try_emplace(number);
    if (is_new) spend(sizeof(Page));
    return &found->second;
  }

  __attribute__((noinline)) void add_plane(Page& page, int plane) {
    spend(page.cells() * sizeof(Record));
    page.planes[plane].reset(new Record[page.cells()]());
    page.is_plain &= plane < kStrongWrite;
  }

  long long& spare_bytes_;
  Recent recent_[kRecent];
  std::unordered_map<uintptr_t, Page> pages_;
};

}  // namespace emulator
