// The race check of one launch, all of which runs on one worker. Its methods concern the running thread.
#pragma once
#include <map>
#include <set>

#include "order.h"
#include "origins.h"
#include "runtime.h"

namespace emulator {

// What the check knows about a resident block.
struct BlockHistory {
  explicit BlockHistory(long long& spare_bytes) : shared(spare_bytes) {}

  BlockOrder order;
  Shadow shared;
  std::map<unsigned, Clock> arriving, completed;  // by named barrier
  std::vector<bool> is_block_scope;  // by thread: it is in an atomic whose name ends in _block
  // Reads of unwritten shared memory, by origin. They wait for the block's end, as a later write makes a race.
  std::vector<std::pair<uint32_t, Failure>> unwritten_reads;
};

class Races {
 public:
  Races(Worker& worker, Launch& launch);

  // races.cpp
  BlockOrder& order() { return worker_.block->history->order; }
  void open_block();
  void resume_thread(unsigned rank) { history_ = worker_.block->history, rank_ = rank; }
  void suspend_thread() {
    if (!doubts_.empty()) settle_doubts();
  }
  void access(const char* address, size_t size, Access_ kind, const void* code, const void* frame);
  void start_copy(const PendingCopy& copy, const char* from, size_t from_size);
  void land_copy(const PendingCopy& copy);
  void arrive(unsigned barrier, bool is_last);
  void leave(unsigned barrier);
  void arrive_at_grid_barrier(bool is_last);
  void leave_grid_barrier();

  // race_reports.cpp
  void end_block();
  void end_launch();
  void explain(Failure& failure);  // adds what may have caused another kind of failure
  void give_up();  // for lack of memory

 private:
  struct Cell {
    Shadow& shadow;
    Page& page;
    size_t index;
    const char* address;

    Record* find(int plane) const { return page.planes[plane] ? &page.planes[plane][index] : nullptr; }
    Record& operator[](int plane) const { return shadow.record(page, plane, index); }
  };
  // A race, unless the write that is about to happen leaves these bytes as they are.
  struct Doubt {
    Record earlier, later;
    const char* address;
    unsigned size;
    char bytes[16];
  };

  // races.cpp
  bool is_shared(const char* address) const { return Span{worker_.arena, kArenaBytes}.holds(address, 1); }
  Record concurrent(const Cell& cell, int plane) const;
  template <class Visit> void visit_cells(const char* address, size_t size, Visit visit);
  bool remember(const Cell& cell, int plane, const Record& access);
  bool check_read(const Cell& cell, const Record& access);
  bool check_write(const Cell& cell, const Record& access);
  bool has_seen_strong_writes(const Cell& cell) const;
  void check_against_strong(const Cell& cell, const Record& access);
  void write(const char* address, size_t size, const Record& access);
  void access_strongly(const char* address, size_t size, Access_ kind, uint32_t origin);
  void access_rarely(const char* address, size_t size, Access_ kind, const void* code, const void* frame);
  void doubt(const Cell& cell, const Record& earlier, const Record& later);
  void settle_doubts();

  // race_reports.cpp
  void note_race(const char* address, const Record& earlier, const Record& later);
  void note_unwritten_read(const char* address, size_t size, const Record& read);
  Failure describe(const char* problem, const char* address, const char* advice) const;
  Step describe(const Record& access) const;
  bool is_news(uint32_t first_origin, uint32_t second_origin);
  void report(Failure&& failure);

  Worker& worker_;
  Launch& launch_;
  BlockHistory* history_ = nullptr;
  unsigned rank_ = 0;
  unsigned repeated_reads_ = 0;  // in a row
  long long spare_bytes_;
  Shadow global_;
  Origins origins_;
  Releases releases_;
  Clock grid_arriving_, grid_completed_;
  std::map<const Block*, BlockHistory> histories_;
  std::vector<Doubt> doubts_;
  std::set<std::pair<uint32_t, uint32_t>> seen_;  // pairs of origins
  std::set<uint32_t> racing_, unwritten_;  // origins

  // A loop around atomicCAS starts from a plain read, and is right whatever that returns. So a race between
  // a read and such an atomic waits for the launch's end, and is dropped if the read proved to be a guess.
  struct Suspect {
    uint32_t read, atomic;
    Failure failure;
  };
  std::vector<Suspect> suspects_;
  std::set<uint32_t> guesses_;
};

}  // namespace emulator
