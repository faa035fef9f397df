// Shared memory, and the checks of a debug build.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>

#include "runtime.h"

namespace emulator {

// The gap between shared variables, so that an overrun lands in none of them.
constexpr size_t kRedZone = 1024;
constexpr size_t kNear = 1 << 20;  // an error names an array if the bad access is within this distance

void* place_shared(void** slot, size_t* used, size_t size) {
  if (!*slot) {
    *slot = this_worker->arena + kMaxSharedBytes + kRedZone + *used;
    *used += (size + 2 * kRedZone - 1) / kRedZone * kRedZone;
  }
  return *slot;
}

// A variable is poisoned when the block's first thread passes its declaration.
void use_shared(const void* variable, size_t size, const char* name) {
  Worker& w = *this_worker;
  if (w.in_loop && !size) return;  // a launch with dynamic shared memory has no loop
  if (w.in_loop) w.leave_loop();
  const char* start = static_cast<const char*>(variable);
  for (Span& known : w.block->shared)
    if (known.start == start) return void(known.name = name);
  // Those at namespace scope may belong to other kernels.
  if (w.in_kernel && (w.block->shared_bytes += size) > kMaxSharedBytes)
    w.fail_here({}, "its static and dynamic shared memory come to %zu bytes, and a block's limit is %lld.",
                w.block->shared_bytes, kMaxSharedBytes);
  if (!Span{w.arena, kArenaBytes}.holds(start, size + 1))
    w.fail_here({}, "the source's shared variables exceed %zu MiB in all. Split it.", kArenaBytes >> 20);
  w.block->shared.push_back({start, size, -1, name});
  memset(const_cast<char*>(start), kPoison, size);
}

template <class Visit> static void visit_library(const Kernel& kernel, Visit visit) {
  auto each = [&](const dl_phdr_info& info) {
    const auto holds_kernel = [&](const ElfW(Phdr) & part) {
      return part.p_type == PT_LOAD && uintptr_t(kernel.code) - (info.dlpi_addr + part.p_vaddr) < part.p_memsz;
    };
    if (std::none_of(info.dlpi_phdr, info.dlpi_phdr + info.dlpi_phnum, holds_kernel)) return 0;
    for (int i = 0; i < info.dlpi_phnum; ++i) visit(info, info.dlpi_phdr[i]);
    return 1;
  };
  dl_iterate_phdr([](dl_phdr_info* info, size_t, void* f) { return (*static_cast<decltype(each)*>(f))(*info); }, &each);
}

bool Kernel::holds(uintptr_t address) const {
  const auto has_it = [&](const Span& span) { return span.holds(reinterpret_cast<char*>(address), 1); };
  return std::any_of(image.begin(), image.end(), has_it);
}

void find_image(Kernel& kernel) {
  visit_library(kernel, [&](const dl_phdr_info& info, const ElfW(Phdr) & part) {
    kernel.base = info.dlpi_addr;
    if (part.p_type == PT_LOAD)
      kernel.image.push_back({reinterpret_cast<char*>(kernel.base + part.p_vaddr), part.p_memsz});
  });
}

Span find_locals(const Kernel& kernel) {
  const char* one = static_cast<const char*>(kernel.module->any_local_());
  Span found = {};
  visit_library(kernel, [&](const dl_phdr_info& info, const ElfW(Phdr) & part) {
    if (part.p_type != PT_TLS) return;
    // glibc gives no start if the variables are in static TLS, so allow their size on each side of one.
    if (info.dlpi_tls_data) found = {static_cast<char*>(info.dlpi_tls_data), part.p_memsz};
    else found = {one - part.p_memsz, 2 * part.p_memsz};
  });
  return found;
}

std::vector<uintptr_t> find_calls(const Kernel& kernel) {
  std::vector<uintptr_t> calls;
  auto each = [&](_Unwind_Context* frame) {
    const uintptr_t call = _Unwind_GetIP(frame) - 1;
    if (kernel.holds(call)) calls.push_back(call - kernel.base);
    return calls.size() < 16 ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace([](_Unwind_Context* frame, void* f) { return (*static_cast<decltype(each)*>(f))(frame); }, &each);
  return calls;
}

static Span span_of_view(const jitcu_type& type, const void* view, int argument) {
  const char* low = *static_cast<const char* const*>(view);
  const int64_t* shape = static_cast<const int64_t*>(view) + 1;
  const int64_t* strides = shape + std::max(type.rank_, 1);
  size_t size = type.size_;
  for (int dim = 0; dim < type.rank_; ++dim) {
    if (!shape[dim]) return {low, 0, argument};
    const int64_t reach = (shape[dim] - 1) * strides[dim] * type.size_;
    low += std::min<int64_t>(reach, 0), size += std::abs(reach);
  }
  return {low, size, argument};
}

static bool is_mapped(const char* address) {
  unsigned char state;
  return mincore(reinterpret_cast<void*>(uintptr_t(address) & -uintptr_t(getpagesize())), 1, &state) == 0;
}

std::vector<Span> reachable_memory(const Launch& launch) {
  const Kernel_& code = *launch.kernel.code;
  std::vector<Span> spans;
  if (launch.kernel.closure_bytes) {
    spans = arrays_of_host_code();
    spans.push_back({static_cast<char*>(launch.args[0]), launch.kernel.closure_bytes});
    spans.push_back({reinterpret_cast<char*>(launch.args), sizeof(void*)});
    spans.push_back(host_table());
  }
  std::vector<const char*> addresses;
  const auto find_addresses = [&](const jitcu_type& type, Span within) {
    const bool is_word = type.category_ == JITCU_SIGNED || type.category_ == JITCU_UNSIGNED;
    if (type.align_ < 8 || !(is_word || type.category_ == JITCU_PLAIN || type.category_ == JITCU_POINTER)) return;
    const auto words = reinterpret_cast<const char* const*>(within.start);
    // An array of integers is seldom a table of addresses, so its first element decides.
    if (is_word && !(within.size && is_mapped(*words))) return;
    addresses.insert(addresses.end(), words, words + within.size / 8);
  };
  for (int i = 0; i < code.arity_; ++i) {
    const jitcu_type& type = code.types_[i];
    const char* bytes = static_cast<char*>(launch.args[i]);
    if (type.form_ == JITCU_BY_VIEW) {
      spans.push_back(span_of_view(type, bytes, i));
      spans.push_back({bytes, 8 + 16 * size_t(std::max(type.rank_, 1))});
    } else if (type.form_ == JITCU_BY_POINTER) {
      const char* start = *static_cast<char**>(launch.args[i]);
      const long long size = launch.shape.array_bytes_[i];
      if (size < 0) addresses.push_back(start);
      else spans.push_back({start, size_t(size), i}), find_addresses(type, spans.back());
      spans.push_back({bytes, 8});
    } else {
      spans.push_back({bytes, type.size_}), find_addresses(type, spans.back());
    }
  }
  spans.push_back({reinterpret_cast<char*>(launch.args), code.arity_ * sizeof(void*)});
  spans.push_back({reinterpret_cast<const char*>(&kRuntime), sizeof kRuntime});
  for (auto stream : {&stdout, &stderr}) spans.push_back({reinterpret_cast<const char*>(stream), sizeof *stream});
  spans.insert(spans.end(), launch.kernel.image.begin(), launch.kernel.image.end());

  // Nobody knows how much lies at a bare address, so all is allowed up to the next argument.
  std::sort(addresses.begin(), addresses.end());
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  const size_t known = spans.size();
  for (const char* address : addresses) {
    const auto touches = [&](const Span& span) { return uintptr_t(address) - uintptr_t(span.start) <= span.size; };
    if (std::any_of(spans.begin(), spans.end(), touches) || !is_mapped(address)) continue;
    uintptr_t limit = UINTPTR_MAX;
    for (size_t i = 0; i < known; ++i)
      if (spans[i].argument >= 0 && spans[i].start > address) limit = std::min(limit, uintptr_t(spans[i].start));
    spans.push_back({address, limit - uintptr_t(address)});
  }
  return spans;
}

// What kernels have allocated. It outlasts a launch.
static std::mutex heap_lock;
static auto& heap = *new std::map<const char*, size_t>;

void note_heap(const void* start, size_t size) {
  if (size && !on_device()) return;  // the host's own
  const std::lock_guard guard(heap_lock);
  if (size) heap[static_cast<const char*>(start)] = size;
  else heap.erase(static_cast<const char*>(start));
}

static bool is_on_heap(const char* address, size_t size) {
  const std::lock_guard guard(heap_lock);
  const auto after = heap.upper_bound(address);
  return after != heap.begin() && Span{std::prev(after)->first, std::prev(after)->second}.holds(address, size);
}

static void report(Worker& w, const char* address, size_t size, bool is_write) {
  const bool is_shared = Span{w.arena - kNear, kArenaBytes + kNear}.holds(address, 1);
  const Span* nearest = nullptr;
  const bool is_of_host_code = w.launch->kernel.closure_bytes && !is_shared;
  // Beside memory that the runtime has never seen, only a near miss is surely a bug.
  const bool may_be_unknown = is_of_host_code && !knows_all_memory(*w.launch);
  size_t least = is_of_host_code ? kHostRedZone : kNear;
  for (const Span& span : is_shared ? w.block->shared : w.launch->memory) {
    const size_t offset = uintptr_t(address) - uintptr_t(span.start);
    const size_t distance = address < span.start ? -offset : offset - std::min(offset, span.size);
    if ((is_shared || span.argument >= 0) && distance < least) nearest = &span, least = distance;
  }
  const char* access = is_write ? "write" : "read";
  if (!nearest && may_be_unknown) return;
  if (!nearest && is_of_host_code)
    w.fail_here({},
                "a %s of %zu bytes at %p is outside every tensor and allocation. The index is far out of range, or "
                "the memory is the host's or has been freed.",
                access, size, address);
  if (!nearest) w.fail_here({}, "a %s of %zu bytes at %p is outside every argument.", access, size, address);
  char name[256];
  if (is_of_host_code) strcpy(name, nearest->name);
  else if (!is_shared) snprintf(name, sizeof name, "argument %d", nearest->argument + 1);
  else if (nearest->start == w.arena) strcpy(name, "the dynamic shared memory");
  else if (nearest->name) snprintf(name, sizeof name, "the shared variable `%s`", nearest->name);
  else strcpy(name, "a shared variable");
  w.fail_here({}, "a %s of %zu bytes at offset %td is outside %s, which %s %zu bytes.", access, size,
              address - nearest->start, name, nearest->start ? "has" : "is null and has", nearest->size);
}

void check_access(const void* pointer, size_t size, bool is_write) {
  Worker* w = this_worker;
  if (!w || !w->in_kernel || !size) return;
  const char* address = static_cast<const char*>(pointer);
  if (Span{w->stack, kStackBytes}.holds(address, size) || w->locals.holds(address, size)) return;
  for (const Span& span : Span{w->arena, kArenaBytes}.holds(address, 1) ? w->block->shared : w->launch->memory)
    if (span.holds(address, size)) return;
  if (!is_on_heap(address, size)) report(*w, address, size, is_write);
}

}  // namespace emulator
