// The jitcu_launcher: checks a launch against a GPU's limits, and shares its blocks among cores.
#include <dlfcn.h>
#include <jitcu/detail/threads.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

#include "host.h"

namespace emulator {

// Below this, waking other cores costs more than it saves.
constexpr float kSharedFromNs = 50'000;
constexpr int kRefused = 1;

const Runtime_ kRuntime = {
    barrier,
    grid_barrier,
    exchange,
    poll,
    [] { return this_worker->arena; },
    place_shared,
    [](const void* variable, size_t size) { use_shared(variable, size, nullptr); },
    [](Site_ site, const char* text) { this_worker->fail_here(site, "%s", text); },
    [](long long limit) {
      this_worker->fail({true, format("the block has %u threads, and this kernel's __launch_bounds__ set a "
                                      "limit of %lld.",
                                      this_worker->launch->threads, limit)});
    },
    step,
    active_lanes,
    check_access,
    note_heap,
    collect,
    named_barrier,
    copy_async,
    commit_copies,
    wait_for_copies,
    use_shared,
    watch,
    pass_copies,
    land_copies,
    multiply,
    [] { return size_t(this_worker->launch->shape.shared_bytes_); },
    exit_thread};

static thread_local Failure last_failure;
static thread_local std::vector<Failure> warnings;

const Failure& peek_failure() { return last_failure; }
Failure take_failure() { return std::move(last_failure); }
std::vector<Failure> take_warnings() { return std::exchange(warnings, {}); }

std::unique_ptr<Kernel> make_kernel(const Module_* module, const Kernel_* code) {
  std::unique_ptr<Kernel> kernel(new Kernel{module, code});
  *module->runtime_ = &kRuntime;
  find_image(*kernel);
  return kernel;
}

static Triple_ triple(const long long* sizes) { return {unsigned(sizes[0]), unsigned(sizes[1]), unsigned(sizes[2])}; }

Launch::Launch(Kernel& kernel, const jitcu_launch& shape, void** args)
    : kernel(kernel),
      module(*kernel.module),
      shape(shape),
      args(args),
      ctrl_c_count(count_ctrl_c()),
      block_size(triple(shape.block_)),
      grid_size(triple(shape.grid_)),
      threads(block_size.x_ * block_size.y_ * block_size.z_),
      blocks(shape.grid_[0] * shape.grid_[1] * shape.grid_[2]),
      max_resident(kProcessors * std::min<int>(kBlocksPerProcessor, kThreadsPerProcessor / 32 / ((threads + 31) / 32))),
      race_check(module.version_ >= 2 ? module.race_check_ : RaceCheck_::off_) {
  // The loop counts in an int, and has no Block whose shared memory it could poison or whose end it could count.
  if (shape.grid_[0] * shape.block_[0] > INT_MAX || shape.shared_bytes_ || shape.cooperative_ ||
      module.use_outer_shared_(false))
    return;
  loop = kernel.code->loop_;
#ifdef __x86_64__
  if (kernel.code->wide_loop_ && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    loop = kernel.code->wide_loop_;
#endif
}

static std::string exceeded_limit(const jitcu_launch& shape) {
  const long long grid_limits[] = {INT_MAX, 65535, 65535}, block_limits[] = {kMaxThreads, kMaxThreads, 64};
  const char* too_long = "the %s is %lld in %c, and a GPU's limit is %lld. Let each thread do more of the work.";
  for (int i = 0; i < 3; ++i) {
    if (shape.grid_[i] > grid_limits[i]) return format(too_long, "grid", shape.grid_[i], "xyz"[i], grid_limits[i]);
    if (shape.block_[i] > block_limits[i]) return format(too_long, "block", shape.block_[i], "xyz"[i], block_limits[i]);
  }
  if (const long long threads = shape.block_[0] * shape.block_[1] * shape.block_[2]; threads > kMaxThreads)
    return format("the block has %lld threads, and a GPU has a limit of %d.", threads, kMaxThreads);
  if (shape.shared_bytes_ > kMaxSharedBytes)
    return format("shared_bytes is %lld and the limit is %lld, as on an H100.", shape.shared_bytes_, kMaxSharedBytes);
  if (const long long* cluster = shape.cluster_; cluster[0]) {
    if (double(cluster[0]) * cluster[1] * cluster[2] > kMaxCluster)
      return format("a cluster has a limit of %d blocks.", kMaxCluster);
    if (shape.grid_[0] % cluster[0] || shape.grid_[1] % cluster[1] || shape.grid_[2] % cluster[2])
      return "the grid " + spell(triple(shape.grid_)) + " must be a multiple of the cluster " + spell(triple(cluster)) +
             ".";
  }
  return {};
}

// Workers claim their blocks as they go, so the range only says how many there may be.
static void work(const void* pointer, int64_t begin, int64_t end) {
  Launch& launch = *static_cast<Launch*>(const_cast<void*>(pointer));
  if (end - begin == launch.blocks) launch.chunk = launch.blocks;  // this is the only worker
  Worker* worker = Worker::of_this_thread();
  if (!worker) return;
  const Interruptible interruptible;
  if (count_ctrl_c() != launch.ctrl_c_count) return worker->give_up(launch);
  const auto started = std::chrono::steady_clock::now();
  worker->work(launch);
  launch.spent_ns += std::chrono::nanoseconds(std::chrono::steady_clock::now() - started).count();
}

// A warning that Python's filters make an error fails the launch. After Ctrl-C, Python must not run.
static void give_warnings(Launch& launch) {
  Dl_info library;
  if (launch.warnings.empty() || launch.failed_block < 0 || !python.warn || !dladdr(launch.kernel.code, &library))
    return;
  warnings = std::move(launch.warnings);
  const std::string error = python.warn(library.dli_fname);
  if (!error.empty() && launch.failed_block == LLONG_MAX) launch.failed_block = 0, launch.failure = {false, error};
}

static int run(Kernel& kernel, const jitcu_launch& shape, void** args) {
  if (std::string limit = exceeded_limit(shape); !limit.empty()) {
    last_failure = {true, limit};
    return kRefused;
  }
  Launch launch(kernel, shape, args);
  if (shape.cooperative_ && launch.blocks > launch.max_resident) {
    last_failure = {false, format("all blocks of a cooperative launch must be resident at once, and an H100 "
                                  "holds at most %lld of this size. Use a smaller grid.",
                                  launch.max_resident)};
    return kRefused;
  }
  catch_faults(), catch_ctrl_c();
  const bool checks_races = launch.race_check != RaceCheck_::off_;
  if (launch.module.debug_ || checks_races) launch.memory = reachable_memory(launch);

  const float threads = float(launch.blocks) * launch.threads;
  const float expected_ns = threads * kernel.ns_per_thread.load(std::memory_order_relaxed);
  // With a seed, one core runs all blocks, so that a run can be repeated exactly. The race check needs that too.
  if (launch.blocks == 1 || expected_ns < kSharedFromNs || launch.module.seed_ >= 0 || checks_races) {
    work(&launch, 0, launch.blocks);
  } else {
    // Long enough to make a claim cheap, and short enough to balance the cores.
    launch.chunk = std::max<long long>(1, launch.blocks * std::min(kSharedFromNs / 2 / expected_ns, 1.f / 64));
    Loop_(work, &launch, launch.blocks).share_(1);
  }
  fflush(stdout);
  give_warnings(launch);

  if (!launch.unclaimed && launch.failed_block == LLONG_MAX) throw std::bad_alloc();  // no worker got its memory
  if (launch.failed_block == LLONG_MAX) {
    kernel.ns_per_thread.store(std::max(launch.spent_ns / threads, 1e-3f), std::memory_order_relaxed);
    return 0;
  }
  last_failure = std::move(launch.failure);
  return last_failure.is_refusal ? kRefused : JITCU_RAN_AND_FAILED;
}

int launch_kernel(void* kernel, const jitcu_launch* shape, jitcu_call* call) {
  try {
    return run(*static_cast<Kernel*>(kernel), *shape, call->args_);
  } catch (const std::exception&) {
    last_failure = {false, "out of memory."};
    return JITCU_RAN_AND_FAILED;
  }
}

}  // namespace emulator
