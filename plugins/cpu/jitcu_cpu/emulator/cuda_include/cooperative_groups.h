// Cooperative groups on the CPU: the grid, the block, and groups within a warp.
#pragma once

namespace cooperative_groups {

struct thread_block {
  static void sync(JITCU_HERE_) { __syncthreads(site_); }
  static unsigned thread_rank() { return jitcu_detail::rank_(); }
  static unsigned num_threads() { return jitcu_detail::threads_(); }
  static unsigned size() { return num_threads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
};

struct grid_group {
  static void sync(JITCU_HERE_) {
    __syncthreads(site_);
    if (!jitcu_detail::rank_()) jitcu_detail::runtime_->grid_barrier_(site_);
    __syncthreads(site_);
  }
  static unsigned long long block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z);
  }
  static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
  static unsigned long long thread_rank() { return block_rank() * jitcu_detail::threads_() + jitcu_detail::rank_(); }
  static unsigned long long num_threads() { return num_blocks() * jitcu_detail::threads_(); }
  static unsigned long long size() { return num_threads(); }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
};

// Any set of a warp's lanes. Ranks, and the bits of its masks, count only its members.
class coalesced_group {
 public:
  explicit coalesced_group(unsigned lanes_, unsigned rank_ = 0, unsigned count_ = 1)
      : mask_(lanes_), meta_rank_(rank_), meta_size_(count_) {}

  unsigned num_threads() const { return __popc(mask_); }
  unsigned size() const { return num_threads(); }
  unsigned thread_rank() const { return __popc(mask_ & ((1u << jitcu_detail::lane_()) - 1)); }
  unsigned meta_group_rank() const { return meta_rank_; }
  unsigned meta_group_size() const { return meta_size_; }

  void sync(JITCU_HERE_) const { __syncwarp(mask_, site_); }
  int any(int vote_, JITCU_HERE_) const { return __any_sync(mask_, vote_, site_); }
  int all(int vote_, JITCU_HERE_) const { return __all_sync(mask_, vote_, site_); }
  unsigned ballot(int vote_, JITCU_HERE_) const { return packed_(__ballot_sync(mask_, vote_, site_)); }
  template <class Value_> unsigned match_any(Value_ value_, JITCU_HERE_) const {
    return packed_(__match_any_sync(mask_, value_, site_));
  }
  template <class Value_> unsigned match_all(Value_ value_, int& all_, JITCU_HERE_) const {
    return packed_(__match_all_sync(mask_, value_, &all_, site_));
  }

  template <class Value_> Value_ shfl(Value_ value_, unsigned from_, JITCU_HERE_) const {
    return from_rank_(site_, value_, from_ % size());
  }
  template <class Value_> Value_ shfl_up(Value_ value_, unsigned by_, JITCU_HERE_) const {
    return from_rank_(site_, value_, thread_rank() - by_);
  }
  template <class Value_> Value_ shfl_down(Value_ value_, unsigned by_, JITCU_HERE_) const {
    return from_rank_(site_, value_, thread_rank() + by_);
  }

  // Splits the group into runs of `size_` members, and returns the one with this thread.
  coalesced_group part_(unsigned size_) const {
    unsigned lanes_ = 0;
    for (unsigned rest_ = mask_, rank_ = 0; rest_; rest_ &= rest_ - 1, ++rank_)
      lanes_ |= rank_ / size_ == thread_rank() / size_ ? rest_ & -rest_ : 0;
    return coalesced_group(lanes_);
  }

  coalesced_group labelled_(unsigned long long label_, jitcu_detail::Site_ site_) const {
    return coalesced_group(__match_any_sync(mask_, label_, site_));
  }

 protected:
  // A rank outside the group gives the thread its own value.
  template <class Value_> Value_ from_rank_(jitcu_detail::Site_ site_, Value_ value_, unsigned rank_) const {
    unsigned rest_ = mask_;
    for (rank_ = rank_ < size() ? rank_ : thread_rank(); rank_; --rank_) rest_ &= rest_ - 1;
    jitcu_detail::Word_ words_[(sizeof value_ + 7) / 8] = {};
    __builtin_memcpy(words_, (const void*)&value_, sizeof value_);
    for (auto& word_ : words_) word_ = jitcu_detail::from_lane_(site_, mask_, word_, __builtin_ctz(rest_));
    __builtin_memcpy((void*)&value_, words_, sizeof value_);
    return value_;
  }

  unsigned packed_(unsigned lanes_) const {
    unsigned ranks_ = 0;
    for (unsigned rest_ = mask_, bit_ = 1; rest_; rest_ &= rest_ - 1, bit_ <<= 1)
      ranks_ |= lanes_ & rest_ & -rest_ ? bit_ : 0;
    return ranks_;
  }

  unsigned mask_, meta_rank_, meta_size_;
};

template <unsigned Size_, class Parent_ = void> struct thread_block_tile;
template <unsigned Size_> struct thread_block_tile<Size_, void> : coalesced_group {
  static_assert(Size_ && Size_ <= 32 && !(Size_ & (Size_ - 1)), "on the CPU, a tile has 1, 2, 4, 8, 16 or 32 threads");

  thread_block_tile(unsigned rank_, unsigned threads_)
      : coalesced_group(~0u >> (32 - Size_) << (jitcu_detail::lane_() & -Size_), rank_ / Size_,
                        (threads_ + Size_ - 1) / Size_) {}

  static constexpr unsigned num_threads() { return Size_; }
  static constexpr unsigned size() { return Size_; }
  template <class Value_> Value_ shfl_xor(Value_ value_, unsigned by_, JITCU_HERE_) const {
    return from_rank_(site_, value_, thread_rank() ^ by_);
  }
};
template <unsigned Size_, class Parent_> struct thread_block_tile : thread_block_tile<Size_, void> {
  using thread_block_tile<Size_, void>::thread_block_tile;
};

// A block or a part of a warp, as decided at run time.
class thread_group {
 public:
  thread_group(thread_block) : lanes_(0), is_block_(true) {}
  thread_group(const coalesced_group& group_) : lanes_(group_), is_block_(false) {}

  void sync(JITCU_HERE_) const { is_block_ ? __syncthreads(site_) : lanes_.sync(site_); }
  unsigned thread_rank() const { return is_block_ ? jitcu_detail::rank_() : lanes_.thread_rank(); }
  unsigned num_threads() const { return is_block_ ? jitcu_detail::threads_() : lanes_.size(); }
  unsigned size() const { return num_threads(); }

  friend thread_group tiled_partition(const thread_group&, unsigned);

 private:
  coalesced_group lanes_;
  bool is_block_;
};

inline thread_group tiled_partition(const thread_group& parent_, unsigned size_) {
  if (!size_ || size_ > 32 || size_ & (size_ - 1)) jitcu_detail::fail_({}, "a tile has 1, 2, 4, 8, 16 or 32 threads.");
  return (parent_.is_block_ ? coalesced_group(~0u) : parent_.lanes_).part_(size_);
}

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() { return {0, 1}; }
// A source that names this function is run in lockstep.
inline coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }

template <unsigned Size_, class Parent_> thread_block_tile<Size_, Parent_> tiled_partition(const Parent_& parent_) {
  static_assert(!__is_same(Parent_, coalesced_group) && !__is_same(Parent_, grid_group),
                "a tile is a part of a block or of a tile");
  return {parent_.thread_rank(), parent_.num_threads()};
}

inline coalesced_group labeled_partition(const coalesced_group& parent_, unsigned long long label_, JITCU_HERE_) {
  return parent_.labelled_(label_, site_);
}
inline coalesced_group binary_partition(const coalesced_group& parent_, bool label_, JITCU_HERE_) {
  return parent_.labelled_(label_, site_);
}

template <class Group_> void sync(const Group_& group_, JITCU_HERE_) { group_.sync(site_); }

#define JITCU_OPERATION_(name_, result_)                              \
  template <class Value_> struct name_ {                              \
    Value_ operator()(Value_ a_, Value_ b_) const { return result_; } \
  };
JITCU_OPERATION_(plus, a_ + b_)
JITCU_OPERATION_(less, b_ < a_ ? b_ : a_)
JITCU_OPERATION_(greater, a_ < b_ ? b_ : a_)
JITCU_OPERATION_(bit_and, (a_ & b_))
JITCU_OPERATION_(bit_or, a_ | b_)
JITCU_OPERATION_(bit_xor, a_ ^ b_)

template <class Value_, class Operation_ = plus<Value_>>
Value_ inclusive_scan(const coalesced_group& group_, Value_ value_, Operation_ operation_ = {}, JITCU_HERE_) {
  for (unsigned by_ = 1; by_ < group_.size(); by_ *= 2) {
    const Value_ before_ = group_.shfl_up(value_, by_, site_);
    if (group_.thread_rank() >= by_) value_ = operation_(value_, before_);
  }
  return value_;
}

template <class Value_, class Operation_ = plus<Value_>>
Value_ exclusive_scan(const coalesced_group& group_, Value_ value_, Operation_ operation_ = {}, JITCU_HERE_) {
  value_ = group_.shfl_up(inclusive_scan(group_, value_, operation_, site_), 1, site_);
  return group_.thread_rank() ? value_ : Value_{};
}

template <class Value_, class Operation_>
Value_ reduce(const coalesced_group& group_, Value_ value_, Operation_ operation_, JITCU_HERE_) {
  return group_.shfl(inclusive_scan(group_, value_, operation_, site_), group_.size() - 1, site_);
}

}  // namespace cooperative_groups
