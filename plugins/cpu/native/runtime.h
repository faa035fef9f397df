// The runtime behind load_kernels on the CPU: the types that its files share.
// A Launch is shared among Workers, one per OS thread. A Worker runs Blocks, whose Threads are fibers.
#pragma once
#include <emulator/contract.h>
#include <jitcu/detail/launch.h>
#include <setjmp.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

namespace emulator {

using namespace jitcu_detail;

// An H100's limits.
constexpr int kMaxThreads = 1024, kMaxCluster = 16;
constexpr long long kMaxSharedBytes = 227 << 10;
constexpr int kProcessors = 132, kBlocksPerProcessor = 32, kThreadsPerProcessor = 2048;

constexpr size_t kStackBytes = 8 << 20, kGuardBytes = 16 << 20;
constexpr size_t kArenaBytes = 64 << 20;  // for all the shared variables of one library
constexpr size_t kSlotBytes = 512;  // the most that a lane hands to collect
constexpr size_t kHostRedZone = 256;  // the gap around what cudaMalloc gives, and its alignment
constexpr int kPoison = 0xff;  // fills new shared memory: it reads as NaN, or as -1

struct Span {
  const char* start;
  size_t size;
  int argument = -1;
  const char* name = nullptr;  // of a shared variable

  bool holds(const char* address, size_t bytes) const {
    const size_t offset = uintptr_t(address) - uintptr_t(start);
    return offset < size && bytes <= size - offset;
  }
};

// A further line of a failure's message, with its place in the source.
struct Step {
  std::string text;
  Site_ site = {};
  std::vector<uintptr_t> calls;
};

// An error, or a warning.
struct Failure {
  bool is_refusal = false;  // the launch's sizes were refused before anything ran
  std::string text;
  Site_ site = {};
  std::vector<uintptr_t> calls;  // without a site: offsets into the library, innermost first
  std::vector<Step> steps;
  uintptr_t variable = 0;  // the offset into the library that "{variable}" in the text stands for
  bool is_finding = false;  // of the race check
};

// The state of a jitcu_launcher.
struct Kernel {
  bool holds(uintptr_t address) const;  // in its library

  const Module_* module;
  const Kernel_* code;
  uintptr_t base;
  std::vector<Span> image;
  size_t closure_bytes = 0;  // if emulated host code launches it: then that closure is its one argument
  std::atomic<float> ns_per_thread{1e9f};  // at its last launch
  std::mutex lock;  // guards `warned`
  std::unordered_set<uint64_t> warned;  // hashes of the races that a warning has named
};

struct Launch {
  Launch(Kernel& kernel, const jitcu_launch& shape, void** args);

  Kernel& kernel;
  const Module_& module;
  const jitcu_launch& shape;
  void** const args;
  const unsigned ctrl_c_count;  // when it began
  const Triple_ block_size, grid_size;
  const unsigned threads;
  const long long blocks, max_resident;
  const RaceCheck_ race_check;
  decltype(Kernel_::loop_) loop = nullptr;
  long long chunk = 1;
  std::vector<Span> memory;  // in debug or a race check, what the kernel may touch
  std::vector<Failure> warnings;

  std::atomic<long long> unclaimed{0}, failed_block{LLONG_MAX}, spent_ns{0};
  std::atomic<long long> grid_arrivals{0}, ended_blocks{0};
  std::mutex lock;  // guards the members below
  Failure failure;
  int workers = 0, stuck_workers = 0;
  uint64_t progress = 0;
};

struct Thread {
  void* fiber;
  std::unique_ptr<char[]> frames;
  size_t capacity = 0;
  Triple_ index;
  Site_ site;  // the barrier or exchange in which it waits
  // An exchange's operands. Its result replaces the value.
  Exchange_ exchange;
  unsigned mask, source;
  Word_ value;
  char* slots;  // of its warp, in a collect
  // Lockstep: where it is, and the volatile word that it read last.
  uintptr_t frame, code;
  const void* polled;
};

// Bit masks of lanes. A lane that is alive and not running is in exactly one of the last four.
struct Warp {
  unsigned alive, unstarted, ready, polling, exchanging, at_barrier;
  unsigned starved;  // lockstep: how long lanes have polled while others waited for them
};

// An asynchronous copy that has not landed.
struct PendingCopy {
  Site_ site;
  char* to;
  unsigned size, group;
  char bytes[16];
  size_t number;  // among its thread's
};

struct PendingCopies {
  std::vector<PendingCopy> copies;
  unsigned committed_groups = 0;
  size_t started = 0;
};

// The copies that a thread had started when it passed them to an mbarrier.
struct TrackedCopies {
  PendingCopies* pending;
  size_t end;
};

struct NamedBarrier {
  unsigned arrived, completions;
};

struct BlockHistory;
class Races;

struct Block {
  long long number;
  Triple_ index;
  std::vector<Thread> threads;
  Warp warps[kMaxThreads / 32];
  unsigned alive, arrived, votes, last_votes;
  uint64_t random;
  std::vector<Span> shared;  // the dynamic part first
  size_t shared_bytes;
  std::vector<char> parked;  // their contents, while another block runs
  // These three stay empty in a block that does not use them.
  std::vector<char> slots;  // kSlotBytes for each thread, for collect
  std::vector<PendingCopies> pending;  // by thread
  std::map<uintptr_t, std::vector<TrackedCopies>> tracked;  // by an mbarrier's address plus a parity
  std::vector<NamedBarrier> named_barriers;
  BlockHistory* history;  // in a race check
};

// One worker's part in finding that a launch will never end.
class Watchdog {
 public:
  explicit Watchdog(Launch& launch);
  ~Watchdog();
  void note_ended_block() { stuck_at_ = 0; }
  bool is_endless(const std::vector<std::unique_ptr<Block>>& blocks, const char* stack_top);

 private:
  void note_progress(int more_workers);

  Launch& launch_;
  std::unordered_set<size_t> states_;
  double stuck_at_ = 0, quiet_at_ = 0;
  uint64_t progress_ = 0;
  size_t memory_ = 0;  // a hash of memory, from when it was last quiet
  bool has_voted_ = false;
};

class Worker {
 public:
  // Null if there is no memory for one.
  static Worker* of_this_thread();
  static Worker* existing();  // safe in a signal handler
  ~Worker();

  // blocks.cpp
  void work(Launch& launch);
  void give_up(Launch& launch);  // after Ctrl-C
  void open_block(long long number, unsigned first_thread);
  void leave_loop();
  [[noreturn]] void fail(Failure&& failure);
  // Names the running thread and its block before the text.
  [[noreturn]] void fail_here(Site_ site, const char* format, ...) __attribute__((format(printf, 3, 4)));

  // threads.cpp
  bool give_turn();
  void run_loop(unsigned blocks);

  Launch* launch = nullptr;
  Block* block = nullptr;
  Races* races = nullptr;  // null unless the launch is checked for them
  Place_ place;
  Thread* thread;
  Warp* warp;
  unsigned lane;  // as a bit
  bool in_kernel = false, in_loop = false;
  unsigned loop_blocks;
  unsigned group, poll_weight;  // lockstep: the lanes of this step, and how much they polled
  void* scheduler;
  char *stack, *stack_top, *arena;
  Span locals = {};  // in debug or a race check, the library's thread-local variables
  long long next, end;  // the blocks that it has claimed
  int signal;
  const char* fault_address;
  sigjmp_buf escape;

 private:
  // blocks.cpp
  void run_blocks(Watchdog& watchdog);
  bool claim();
  void start_block();
  void load(Block* other);
  void retire();
  void record(Failure&& failure);

  // threads.cpp
  void resume(unsigned rank);
  void keep_frames();
  void run_lanes(unsigned first, unsigned lanes);
  bool run_warp(unsigned first);
  bool run_warp_in_lockstep(unsigned first);
  void release_barrier();
  [[noreturn]] void report_deadlock();

  // watchdog.cpp
  [[noreturn]] void report_endless_wait();

  char* mapping_;
  std::vector<std::unique_ptr<Block>> resident_, spare_;
};

extern thread_local Worker* this_worker;
inline bool on_device() { return this_worker && this_worker->in_kernel; }
extern const Runtime_ kRuntime;

// text.cpp
std::string format(const char* format, ...) __attribute__((format(printf, 1, 2)));
std::string spell(Triple_ index);
std::string spell_thread(const Block& block, const Thread& thread);

// threads.cpp
const Thread* first_in(const Block& block, unsigned threads, unsigned Warp::* set, bool is_in = true);
unsigned barrier(Site_ site, bool vote);
void grid_barrier(Site_ site);
Word_ exchange(Site_ site, Exchange_ kind, unsigned mask, Word_ value, unsigned source);
void collect(Site_ site, unsigned mask, void* bytes, size_t size, Combine_ combine);
void named_barrier(Site_ site, unsigned number, unsigned threads, bool waits);
void exit_thread();
void poll(unsigned weight);
unsigned active_lanes();
void step(const void* frame, const void* code, bool is_access, const void* read);

// warps.cpp
bool is_same_operation(const Thread& a, const Thread& b);
void settle(Worker& worker, unsigned first);  // completes each exchange of a warp whose lanes have all arrived

// copies.cpp
void copy_async(Site_ site, void* to, const void* from, unsigned size, unsigned from_size);
void commit_copies();
void wait_for_copies(unsigned newest_groups);
void pass_copies(const Word_* barrier, bool parity);
void land_copies(const Word_* barrier, bool parity);

// products.cpp
void multiply(void* slots, unsigned present_lanes);

// memory.cpp
void* place_shared(void** slot, size_t* used, size_t size);
void use_shared(const void* start, size_t size, const char* name);
void find_image(Kernel& kernel);
Span find_locals(const Kernel& kernel);
std::vector<uintptr_t> find_calls(const Kernel& kernel);
std::vector<Span> reachable_memory(const Launch& launch);
void check_access(const void* address, size_t size, bool is_write);
void note_heap(const void* start, size_t size);

// allocations.cpp: those that are known. Each has a name, and one with a red zone has 0 for its argument.
std::vector<Span> arrays_of_host_code();
bool has_tensors();  // whether this thread's call has noted any

// host.cpp
bool knows_all_memory(const Launch& launch);  // of a launch from host code
Span host_table();

// races.cpp
void watch(const void* address, size_t size, Access_ kind, const void* code, const void* frame);

// signals.cpp
void catch_faults();
std::string describe_fault(const Worker& worker);

// launch.cpp
std::unique_ptr<Kernel> make_kernel(const Module_* module, const Kernel_* code);
int launch_kernel(void* kernel, const jitcu_launch* shape, jitcu_call* call);
const Failure& peek_failure();
Failure take_failure();  // this thread's last
std::vector<Failure> take_warnings();  // of this thread's last launch

}  // namespace emulator
