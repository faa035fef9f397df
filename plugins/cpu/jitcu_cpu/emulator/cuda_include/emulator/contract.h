// What a library of emulated kernels and the runtime (plugins/cpu/native) agree on.
// Bundles store this layout, so members are only ever added at the end, under a new version.
// Padding is spelled out, so that -fpack-struct does not remove it.
#pragma once

#include <jitcu/detail/abi.h>

#define JITCU_EMULATOR_VERSION 2

namespace jitcu_detail {

using Word_ = unsigned long long;
using Size_ = decltype(sizeof 0);

struct Triple_ {
  unsigned x_, y_, z_;
};
struct Place_ {
  Triple_ thread_, block_, block_size_, grid_size_;
};
struct Site_ {
  const char* file_;
  int line_;
  int : 32;
};

// What the lanes of a warp do with their values. A ballot has the lanes present in its upper half.
enum class Exchange_ : int { sync_, shuffle_, ballot_, match_, add_, min_, max_, and_, or_, xor_, collect_ };

// The weights of polls; one that saw no change is `idle_`. When they add up to `patience_`, others run.
enum : unsigned { busy_ = 1, idle_ = 256, patience_ = 32 * idle_ };

// What the race check is told of. An update that changes nothing is a read. A comparison is atomicCAS,
// atomicMin or atomicMax. An update uses the old value, and a write may not.
enum class Access_ : int {
  read_,
  write_,
  volatile_read_,
  volatile_write_,
  atomic_read_,
  atomic_write_,
  atomic_update_,
  compare_,
  compare_and_write_,
  fence_,
  block_fence_,
  enter_block_scope_,  // until it leaves, the thread's atomics are those of its block alone
  leave_block_scope_,
  allocate_,
  free_,
};

enum class RaceCheck_ : int { off_, warn_, fail_ };

using Combine_ = void (*)(void* slots_, unsigned present_lanes_);

struct Runtime_ {
  unsigned (*barrier_)(Site_, bool vote_);  // returns the number of votes
  void (*grid_barrier_)(Site_);  // for one thread of each block
  Word_ (*exchange_)(Site_, Exchange_, unsigned mask_, Word_ value_, unsigned source_);
  void (*poll_)(unsigned weight_);

  char* (*dynamic_shared_)();
  // Gives a static variable its address once per OS thread. `used_` is the library's total so far.
  void* (*place_shared_)(void** slot_, Size_* used_, Size_ size_);
  void (*use_shared_)(const void*, Size_ size_);

  void (*fail_)(Site_, const char* text_);  // this and the next never return
  void (*refuse_block_)(long long limit_);

  // Lockstep only: before each basic block, and each volatile access (`read_` is null for a write).
  void (*step_)(const void* frame_, const void* code_, bool is_access_, const void* read_);
  unsigned (*active_lanes_)();

  // Debug only. A size of 0 frees.
  void (*check_)(const void*, Size_ size_, bool is_write_);
  void (*note_heap_)(const void*, Size_ size_);

  // From version 2 on.

  // Each lane of the mask hands in `size_` bytes. Once all have, `combine_` runs on an array of 32 such
  // slots, and each lane gets its own slot back. `combine_` must touch no other memory.
  void (*collect_)(Site_, unsigned mask_, void* bytes_, Size_ size_, Combine_ combine_);
  // PTX's bar.sync and bar.arrive with a count. Numbers from 16 to 63 are for the emulator's own headers.
  void (*named_barrier_)(Site_, unsigned number_, unsigned threads_, bool waits_);

  // A thread's asynchronous copies. One writes `size_` bytes, the first `from_size_` of them from
  // `from_` and the rest zero, when its group is waited for. A wait leaves the newest groups pending.
  void (*copy_async_)(Site_, void* to_, const void* from_, unsigned size_, unsigned from_size_);
  void (*commit_copies_)();
  void (*wait_for_copies_)(unsigned newest_groups_);

  // Like use_shared_, with the variable's name for error messages. A size of 0 is the dynamic memory.
  void (*use_named_shared_)(const void*, Size_ size_, const char* name_);

  // Race check only: before an access. `frame_` is that of the function which makes it, and `code_` is
  // null or an address in that function.
  void (*watch_)(const void*, Size_ size_, Access_, const void* code_, const void* frame_);

  // An mbarrier's phase takes charge of the thread's pending copies. Whoever waits for it lands them all.
  void (*pass_copies_)(const Word_* barrier_, bool parity_);
  void (*land_copies_)(const Word_* barrier_, bool parity_);
  Combine_ multiply_;  // of the slots in ptx/product.h
  Size_ (*dynamic_shared_bytes_)();
  void (*exit_)();  // ends the thread
};

// Exported as jitcu_emulated_module.
struct Module_ {
  int version_;
  bool lockstep_, debug_, strict_barriers_;
  int : 8;
  long long seed_;  // negative for the natural order
  const Runtime_** runtime_;
  void (*enter_)(const Place_*);  // sets the built-in indices and sizes; a loop ends after its thread
  void (*switch_thread_)(unsigned x_, unsigned y_, unsigned z_);  // within a block
  void (*locate_)(Place_*);
  bool (*use_outer_shared_)(bool touch_);  // returns whether there is a __shared__ at namespace scope
  const void* (*any_local_)();  // the address of one of its thread-local variables

  // From version 2 on.
  RaceCheck_ race_check_;
  int : 32;
};

// Exported as jitcu_emulated_<index>. `thread_` is null if the name led to no single kernel.
struct Kernel_ {
  int arity_;
  int : 32;
  const jitcu_type* types_;
  void (*thread_)(void** args_);
  // Runs every thread of `blocks_` blocks along x. Null in a build that must see each thread.
  void (*loop_)(void** args_, const Place_* first_, unsigned blocks_);
  void (*wide_loop_)(void** args_, const Place_* first_, unsigned blocks_);  // needs AVX2 and FMA
};

}  // namespace jitcu_detail
