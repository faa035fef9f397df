// Decides which findings of the race check are reported and when, and puts them into words.
#include "races.h"

namespace emulator {

static uint32_t origin_of(const Record& record) { return record.origin / Record::kOriginStep; }

Step Races::describe(const Record& access) const {
  const unsigned warps = (launch_.threads + 31) / 32;
  const auto index_in = [](Triple_ size, unsigned number) {
    return spell({number % size.x_, number / size.x_ % size.y_, number / size.x_ / size.y_});
  };
  const char* verb = access.origin & Record::kWrites ? "writes it" : "reads it";
  const char* manner = access.origin & Record::kBlockScope ? " with an atomic of block scope"
                       : access.origin & Record::kAtomic   ? " with an atomic"
                       : access.origin & Record::kVolatile ? " as volatile"
                       : access.origin & Record::kCopies   ? " with an asynchronous copy"
                                                           : "";
  const Origins::Origin& origin = origins_[origin_of(access)];
  Step step = {format("block %s, thread %s %s%s:", index_in(launch_.grid_size, access.warp / warps).c_str(),
                      index_in(launch_.block_size, access.warp % warps * 32 + __builtin_ctz(access.lanes)).c_str(),
                      verb, manner),
               origin.site};
  for (const uintptr_t address : origin.returns)
    if (launch_.kernel.holds(address - 1)) step.calls.push_back(address - 1 - launch_.kernel.base);
  return step;
}

Failure Races::describe(const char* problem, const char* address, const char* advice) const {
  Failure failure;
  std::string where = format("%s memory at %p", is_shared(address) ? "shared" : "global", address);
  if (is_shared(address)) {
    for (const Span& span : worker_.block->shared) {
      if (!span.holds(address, 1)) continue;
      const char* kind = span.start == worker_.arena ? "dynamic shared memory" : "shared variable";
      where = format("offset %td of the %s", address - span.start, kind);
      if (span.name) where += format(" `%s`", span.name);
    }
  } else if (launch_.kernel.holds(uintptr_t(address))) {
    where = "{variable}", failure.variable = uintptr_t(address) - launch_.kernel.base;
  } else {
    std::string names;  // several, if the arguments overlap
    for (const Span& span : launch_.memory)
      if (span.argument >= 0 && span.holds(address, 1)) {
        const std::string name =
            span.name ? format("%s of %zu bytes", span.name, span.size) : format("argument %d", span.argument + 1);
        names +=
            format("%soffset %td of %s", names.empty() ? "" : ", which is also ", address - span.start, name.c_str());
      }
    if (!names.empty()) where = names;
  }
  failure.text = format("%s %s. %s", problem, where.c_str(), advice);
  return failure;
}

// A warning is given once, however often the kernel is launched.
bool Races::is_news(uint32_t first_origin, uint32_t second_origin) {
  if (launch_.race_check == RaceCheck_::fail_) return true;
  const std::lock_guard guard(launch_.kernel.lock);
  return launch_.kernel.warned.insert(origins_[first_origin].hash + origins_[second_origin].hash).second;
}

void Races::report(Failure&& failure) {
  if (launch_.race_check == RaceCheck_::warn_) return launch_.warnings.push_back(std::move(failure));
  failure.is_finding = true;
  worker_.fail(std::move(failure));
}

void Races::note_race(const char* address, const Record& earlier, const Record& later) {
  if (!seen_.emplace(std::minmax({origin_of(earlier), origin_of(later)})).second) return;
  racing_.insert({origin_of(earlier), origin_of(later)});
  const uint32_t flags = earlier.origin | later.origin;
  const char* advice = "No barrier lies between these two accesses.";
  if (!history_->order.has_warp(earlier.warp))
    advice = flags & Record::kBlockScope
                 ? "An atomic of block scope is not atomic for another block."
                 : "Between blocks, only a grid barrier or a __threadfence() before an atomic orders two accesses.";
  else if (earlier.origin & Record::kCopies && earlier.origin & Record::kWrites)
    advice = "A copy is complete only after its wait, and for other threads only after a barrier that follows.";
  else if (earlier.warp == later.warp)
    advice = "No barrier lies between these two accesses, and even the lanes of one warp need __syncwarp().";
  Failure failure = describe("a race on", address, advice);
  failure.steps = {describe(earlier), describe(later)};

  const auto& [read, write] = later.origin & Record::kWrites ? std::tie(earlier, later) : std::tie(later, earlier);
  if (write.origin & Record::kCompares && !(read.origin & (Record::kWrites | Record::kAtomic)))
    suspects_.push_back({origin_of(read), origin_of(write), std::move(failure)});
  else if (is_news(origin_of(earlier), origin_of(later))) report(std::move(failure));
}

void Races::note_unwritten_read(const char* address, size_t size, const Record& read) {
  // Other bytes show a write that has no hook, such as one by the C library.
  if (!size || std::any_of(address, address + size, [](char byte) { return byte != char(kPoison); })) return;
  if (!unwritten_.insert(origin_of(read)).second) return;
  Failure failure = describe("a read of", address, "Nothing in the block has written it.");
  failure.steps = {describe(read)};
  history_->unwritten_reads.emplace_back(origin_of(read), std::move(failure));
}

void Races::end_block() {
  auto& reads = worker_.block->history->unwritten_reads;
  for (auto& [origin, failure] : reads)
    if (!racing_.count(origin) && is_news(origin, origin)) report(std::move(failure));
  reads.clear();
}

void Races::end_launch() {
  for (Suspect& suspect : suspects_)
    if (!guesses_.count(suspect.read) && is_news(suspect.read, suspect.atomic)) report(std::move(suspect.failure));
}

void Races::explain(Failure& failure) {
  if (failure.is_finding || failure.is_refusal || !worker_.block) return;
  const BlockHistory* history = worker_.block->history;
  if (!history || history->unwritten_reads.empty()) return;
  const Failure& cause = history->unwritten_reads.front().second;
  failure.steps.push_back({"Before that came " + cause.text});
  failure.steps.push_back(cause.steps.front());
}

void Races::give_up() {
  report({false, "the race check ran out of memory; its limit is a quarter of the machine's. Use smaller arrays."});
  worker_.races = nullptr;
}

}  // namespace emulator
