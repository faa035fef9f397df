// Shuffles, votes and reductions among the lanes of a warp.
#include <algorithm>

#include "races.h"

namespace emulator {

template <class Visit> static void for_lanes(unsigned set, Visit visit) {
  for (; set; set &= set - 1) visit(__builtin_ctz(set));
}

static Word_ combine(Exchange_ kind, Word_ a, Word_ b) {
  switch (kind) {
    case Exchange_::add_: return a + b;
    case Exchange_::min_: return std::min<long long>(a, b);
    case Exchange_::max_: return std::max<long long>(a, b);
    case Exchange_::and_: return a & b;
    case Exchange_::or_: return a | b;
    default: return a ^ b;
  }
}

static void complete(Exchange_ kind, unsigned present, Thread* lanes) {
  if (kind == Exchange_::sync_) return;
  if (const Thread& first = lanes[__builtin_ctz(present)]; kind == Exchange_::collect_)
    return Combine_(first.value)(first.slots, present);
  Word_ given[32];
  for_lanes(present, [&](int i) { given[i] = lanes[i].value; });
  if (kind == Exchange_::shuffle_) {
    // CUDA leaves the value of an absent lane undefined, and correct code may read and drop it.
    return for_lanes(
        present, [&](int i) { lanes[i].value = present >> lanes[i].source & 1 ? given[lanes[i].source] : ~Word_(0); });
  }
  if (kind == Exchange_::match_) {
    return for_lanes(present, [&](int i) {
      lanes[i].value = 0;
      for_lanes(present, [&](int j) { lanes[i].value |= Word_(given[i] == given[j]) << j; });
    });
  }
  Word_ result;
  if (kind == Exchange_::ballot_) {
    result = Word_(present) << 32;
    for_lanes(present, [&](int i) { result |= Word_(given[i] != 0) << i; });
  } else {
    result = given[__builtin_ctz(present)];
    for_lanes(present & (present - 1), [&](int i) { result = combine(kind, result, given[i]); });
  }
  for_lanes(present, [&](int i) { lanes[i].value = result; });
}

bool is_same_operation(const Thread& a, const Thread& b) {
  return a.mask == b.mask && a.exchange == b.exchange && (a.exchange != Exchange_::collect_ || a.value == b.value);
}

// As on a GPU since Volta: lanes meet if they run the same operation with the same mask, wherever
// in the code, and nobody waits for a lane that has ended.
void settle(Worker& w, unsigned first_thread) {
  Warp& warp = w.block->warps[first_thread / 32];
  Thread* lanes = &w.block->threads[first_thread];
  for (unsigned unseen = warp.exchanging; unseen;) {
    const Thread& first = lanes[__builtin_ctz(unseen)];
    unsigned alike = 0;
    for_lanes(unseen & first.mask, [&](int i) { alike |= unsigned(is_same_operation(lanes[i], first)) << i; });
    unseen &= ~alike;
    if (alike != (first.mask & warp.alive)) continue;
    complete(first.exchange, alike, lanes);
    if (w.races) w.races->order().meet_in_warp(first_thread / 32, first.mask);
    warp.exchanging &= ~alike;
    warp.ready |= alike;
  }
}

}  // namespace emulator
