// Shares a range of indices among threads: torch's if it is loaded, else ones started for the call.
#ifndef JITCU_DETAIL_THREADS_H
#define JITCU_DETAIL_THREADS_H

#include <jitcu/detail/error.h>
#include <stdint.h>

namespace jitcu_detail {

// Declared under other names: libc's headers would take words such as div and time from the user.
namespace libc_ {
void* dlopen_(const char*, int) __asm__("dlopen");
void* dlsym_(void*, const char*) __asm__("dlsym");
char* getenv_(const char*) __asm__("getenv");
void* fopen_(const char*, const char*) __asm__("fopen");
char* fgets_(char*, int, void*) __asm__("fgets");
int fclose_(void*) __asm__("fclose");
int sscanf_(const char*, const char*, ...) __asm__("sscanf");
int getaffinity_(int, unsigned long, void*) __asm__("sched_getaffinity");
int atfork_(void (*)(), void (*)(), void (*)()) __asm__("pthread_atfork");
int create_(unsigned long*, const void*, void* (*)(void*), void*) __asm__("pthread_create");
int join_(unsigned long, void**) __asm__("pthread_join");
constexpr int if_loaded_ = 1 | 4;  // RTLD_LAZY | RTLD_NOLOAD
}  // namespace libc_

// OpenMP's threads do not survive a fork, and a team that waits for them hangs. The kernel's flag
// tells of a fork before this library was loaded, and the handler of one after.
inline bool is_forked_() {
  static bool forked_ = [] {
    libc_::atfork_(nullptr, nullptr, [] { forked_ = true; });
    char line_[256] = {};
    if (void* file_ = libc_::fopen_("/proc/self/stat", "re")) {
      libc_::fgets_(line_, sizeof line_, file_);
      libc_::fclose_(file_);
    }
    unsigned flags_ = 0;
    if (const char* after_name_ = __builtin_strrchr(line_, ')'))
      libc_::sscanf_(after_name_, ") %*c %*d %*d %*d %*d %*d %u", &flags_);
    return (flags_ & 0x40) != 0;  // PF_FORKNOEXEC
  }();
  return forked_;
}
// This runs at load, so that the handler is in place before any later fork.
inline const bool forked_at_load_ = is_forked_();

// These are looked up through torch's library, so they are of its OpenMP runtime whatever built this.
// LLVM's and Intel's runtimes offer GNU's entry point too.
struct Torch_ {
  int (*thread_count_)();
  void (*parallel_)(void (*)(void*), void*, unsigned, unsigned);
  int (*member_)();
  int (*team_size_)();
};

// Null until torch is imported, which may happen between two calls.
inline const Torch_* find_torch_() {
  static void* library_;
  if (!__atomic_load_n(&library_, __ATOMIC_ACQUIRE)) {
    void* found_ = libc_::dlopen_("libtorch_cpu.so", libc_::if_loaded_);
    if (!found_) return nullptr;
    __atomic_store_n(&library_, found_, __ATOMIC_RELEASE);
  }
  static const Torch_ torch_ = {(int (*)())libc_::dlsym_(library_, "_ZN2at15get_num_threadsEv"),
                                (decltype(Torch_::parallel_))libc_::dlsym_(library_, "GOMP_parallel"),
                                (int (*)())libc_::dlsym_(library_, "omp_get_thread_num"),
                                (int (*)())libc_::dlsym_(library_, "omp_get_num_threads")};
  return torch_.thread_count_ ? &torch_ : nullptr;
}

inline int default_thread_count_() {
  int count_ = 0;
  if (const char* setting_ = libc_::getenv_("OMP_NUM_THREADS"))
    if (libc_::sscanf_(setting_, "%9d", &count_) == 1 && count_ > 0) return count_;
  uint64_t cpus_[64] = {};
  libc_::getaffinity_(0, sizeof cpus_, cpus_);
  count_ = 0;
  for (uint64_t word_ : cpus_) count_ += __builtin_popcountll(word_);
  return count_ ? count_ : 1;
}

using Range_ = void (*)(const void* body_, int64_t begin_, int64_t end_);

inline thread_local bool in_loop_;

class Loop_ {
 public:
  // The default grains: waking a thread takes about a microsecond, and starting one tens.
  static constexpr int64_t waking_grain_ = 1 << 15, starting_grain_ = 1 << 18;

  Loop_(Range_ run_, const void* of_, int64_t size_) : range_(run_), body_(of_), count_(size_) {}

  __attribute__((noinline)) void share_(int64_t grain_) {
    torch_ = find_torch_();
    const bool has_team_ = torch_ && torch_->parallel_ && !is_forked_();
    if (grain_ <= 0) grain_ = has_team_ ? waking_grain_ : starting_grain_;
    const int threads_ = in_loop_ ? 1 : torch_ ? torch_->thread_count_() : default_thread_count_();
    parts_ = count_ / grain_ < threads_ ? count_ / grain_ : threads_;
    if (parts_ < 2) return range_(body_, 0, count_);

    // Use the whole team, as torch does: GNU's runtime ends the threads that a region leaves out.
    if (has_team_) torch_->parallel_(as_member_, this, 0, 0);
    else on_new_threads_({this, 0, parts_});
    if (failed_) raise_("%s", message_);
  }

 private:
  struct Share_ {
    Loop_* loop_;
    int64_t first_, end_;  // a range of parts
  };

  static void as_member_(void* pointer_) {
    Loop_& loop_ = *static_cast<Loop_*>(pointer_);
    // The team may be smaller than torch's count: inside another region, or by OMP_THREAD_LIMIT.
    const int step_ = loop_.torch_->team_size_();
    for (int64_t part_ = loop_.torch_->member_(); part_ < loop_.parts_; part_ += step_) loop_.run_part_(part_);
  }

  // Hands half to a new thread, so that threads start in parallel. If none starts, does that half too.
  __attribute__((noinline)) static void on_new_threads_(Share_ share_) {
    if (share_.end_ - share_.first_ == 1) return share_.loop_->run_part_(share_.first_);
    Share_ upper_ = {share_.loop_, (share_.first_ + share_.end_) / 2, share_.end_};
    const auto start_ = [](void* pointer_) -> void* {
      return on_new_threads_(*static_cast<Share_*>(pointer_)), nullptr;
    };
    unsigned long thread_;
    const bool started_ = libc_::create_(&thread_, nullptr, start_, &upper_) == 0;
    on_new_threads_({share_.loop_, share_.first_, upper_.first_});
    if (started_) libc_::join_(thread_, nullptr);
    else on_new_threads_(upper_);
  }

  // Long parts meet at multiples of 64, so that vectors stay aligned and no cache line is shared.
  int64_t edge_(int64_t part_) const {
    const int64_t length_ = count_ / parts_, spare_ = count_ % parts_;
    const int64_t even_ = part_ * length_ + (part_ < spare_ ? part_ : spare_);
    return part_ < parts_ && length_ >= 4096 ? even_ & ~int64_t(63) : even_;
  }

  // An exception must not leave a thread, so its message is carried to the caller.
  __attribute__((noinline)) void run_part_(int64_t part_) {
    in_loop_ = true;
    try {
      range_(body_, edge_(part_), edge_(part_ + 1));
    } catch (const std::exception& thrown_) {
      fail_(thrown_.what());
    } catch (const char* text_) {
      fail_(text_);
    } catch (...) {
      fail_("threw a C++ exception that does not derive from std::exception");
    }
    in_loop_ = false;
  }

  void fail_(const char* text_) {
    if (!__atomic_exchange_n(&failed_, true, __ATOMIC_RELAXED))
      __builtin_snprintf(message_, sizeof message_, "%s", text_);
  }

  const Range_ range_;
  const void* const body_;
  const int64_t count_;
  const Torch_* torch_ = nullptr;
  int64_t parts_ = 1;
  bool failed_ = false;
  char message_[message_bytes_];
};

}  // namespace jitcu_detail

#endif
