// A vector clock: for each key, a time. Copies share their nodes, so that a lock which a million threads
// take in turn costs each of them only the entries that it adds.
#pragma once
#include <cstdint>
#include <memory>

namespace emulator {

class Clock {
 public:
  explicit operator bool() const { return bool(root_); }

  bool is_copy_of(const Clock& other) const { return root_ == other.root_; }

  // 0 for a key that it lacks.
  uint32_t operator[](uint64_t key) const {
    const Node* node = root_.get();
    while (node && node->bit) node = (key & node->bit ? node->high : node->low).get();
    return node && node->key == key ? node->time : 0;
  }

  void advance(uint64_t key, uint32_t time) {
    if ((*this)[key] < time) root_ = join(root_, std::make_shared<Node>(Node{key, 0, time}));
  }

  // Takes the later time for each key.
  void join(const Clock& other) {
    if (other.root_ && other.root_ != root_) root_ = join(root_, other.root_);
  }

 private:
  // A Patricia tree. The keys under a branch agree with `key` above `bit`, and a leaf's `bit` is 0.
  struct Node;
  using Tree = std::shared_ptr<const Node>;
  struct Node {
    uint64_t key, bit;
    uint32_t time;
    Tree low, high;
  };

  static Tree join(const Tree& a, const Tree& b) {
    if (!a || !b || a == b) return a ? a : b;
    if (a->bit < b->bit) return join(b, a);
    const uint64_t differing = a->key ^ b->key;
    if (const uint64_t top = differing ? 1ull << (63 - __builtin_clzll(differing)) : 0; top > a->bit)
      return std::make_shared<Node>(Node{a->key, top, 0, a->key & top ? b : a, a->key & top ? a : b});
    if (!a->bit) return a->time > b->time ? a : b;
    Tree low = a->low, high = a->high;
    if (a->bit == b->bit) low = join(low, b->low), high = join(high, b->high);
    else if (b->key & a->bit) high = join(high, b);
    else low = join(low, b);
    if (low == b->low && high == b->high) return b;
    if (low == a->low && high == a->high) return a;
    return std::make_shared<Node>(Node{a->key, a->bit, 0, low, high});
  }

  Tree root_;
};

}  // namespace emulator
