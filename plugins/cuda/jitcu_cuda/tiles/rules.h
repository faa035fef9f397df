// What a specialised kernel assumes of its arguments, and the check of it. Valid C and C++.
// rules.py writes the tables. Bundles store them, so add kinds and never change one.
#ifndef JITCU_TILES_RULES_H
#define JITCU_TILES_RULES_H

#include <string.h>

enum {
  JITCU_EQUALS,  // the word is the value
  JITCU_MULTIPLE,  // of the value
  JITCU_AT_MOST,  // from 0 to the value
  JITCU_SAME,  // as the other word; the value stands in for an unused stride
  JITCU_OFFSETS,  // along the dimensions in the value's bits, offsets fit in 32 bits
  JITCU_DISTINCT,  // no two elements share an address
  JITCU_APART  // the array and the other one span different addresses
};

// A 64-bit word of a View (its address, sizes, then strides), or with a rank of -1 a scalar.
typedef struct {
  long long arg, word, rank, itemsize;
} jitcu_place;
typedef struct {
  long long kind, value;
  jitcu_place at, other;
} jitcu_rule;

static inline long long jitcu_word(const jitcu_place* at, void* const* args) {
  long long word = 0;
  if (at->rank >= 0) return ((const long long*)args[at->arg])[at->word];
  if (at->itemsize == 1) return *(const unsigned char*)args[at->arg];
  memcpy(&word, args[at->arg], sizeof word);
  return word;
}

// The elements from the first to the last along those dimensions; 0 if the array is empty.
static inline long long jitcu_span(const jitcu_place* at, void* const* args, long long dims) {
  const long long *sizes = (const long long*)args[at->arg] + 1, *strides = sizes + at->rank;
  long long span = 1;
  for (int dim = 0; dim < at->rank; ++dim) {
    if (!sizes[dim]) return 0;
    if (dims >> dim & 1) span += (sizes[dim] - 1) * strides[dim];
  }
  return span;
}

// Whether no two elements share an address: each stride must step over all that the smaller ones reach.
static inline int jitcu_distinct(const jitcu_place* at, void* const* args) {
  const long long *sizes = (const long long*)args[at->arg] + 1, *strides = sizes + at->rank;
  for (int dim = 0; dim < at->rank; ++dim) {
    long long reach = 0;
    for (int inner = 0; inner < at->rank; ++inner)
      if (inner != dim && strides[inner] <= strides[dim]) reach += (sizes[inner] - 1) * strides[inner];
    if (sizes[dim] > 1 && strides[dim] <= reach) return !jitcu_span(at, args, 0);
  }
  return 1;
}

static inline int jitcu_apart(const jitcu_place* at, const jitcu_place* other, void* const* args) {
  const long long bytes = jitcu_span(at, args, -1) * at->itemsize;
  const long long other_bytes = jitcu_span(other, args, -1) * other->itemsize;
  const long long distance = jitcu_word(other, args) - jitcu_word(at, args);
  return distance >= bytes || -distance >= other_bytes || !bytes || !other_bytes;
}

// A stride that no element depends on is whatever its framework chose, so it is replaced with one
// that fits. The View is the call's own copy.
static inline int jitcu_mend_stride(const jitcu_rule* rule, void* const* args) {
  const jitcu_place* at = &rule->at;
  long long* words = (long long*)args[at->arg];
  if (at->rank < 1 || at->word <= at->rank) return 0;
  if (words[at->word - at->rank] != 1 && jitcu_span(at, args, 0)) return 0;
  words[at->word] = rule->kind == JITCU_AT_MOST ? 1 : rule->value;
  return 1;
}

// The index of the first rule that is broken, with the number that broke it in `seen`; or -1.
static inline int jitcu_broken_rule(const jitcu_rule* rules, int count, void* const* args, long long* seen) {
  for (int index = 0; index < count; ++index) {
    const jitcu_rule* rule = rules + index;
    const long long value = rule->value;
    long long word = jitcu_word(&rule->at, args);
    int holds;
    switch (rule->kind) {
      case JITCU_EQUALS: holds = word == value; break;
      case JITCU_MULTIPLE: holds = !(value & (value - 1) ? word % value : word & (value - 1)); break;
      case JITCU_AT_MOST: holds = word >= 0 && word <= value; break;
      case JITCU_SAME: holds = word == jitcu_word(&rule->other, args); break;
      case JITCU_OFFSETS: holds = (word = jitcu_span(&rule->at, args, value)) <= 0x7fffffff; break;
      case JITCU_DISTINCT: holds = jitcu_distinct(&rule->at, args); break;
      default: holds = jitcu_apart(&rule->at, &rule->other, args);
    }
    if (holds || jitcu_mend_stride(rule, args)) continue;
    *seen = word;
    return index;
  }
  return -1;
}

#endif
