// Cooperative groups on the CPU: the grid, the block, its tiles, and groups within a warp.
#pragma once
#include <emulator/collectives.h>

#define _CG_ASM_PTR_CONSTRAINT "l"

namespace cooperative_groups {

struct thread_block {
  struct arrival_token {};

  static void sync(JITCU_HERE_) { __syncthreads(site_); }
  static arrival_token barrier_arrive() { return {}; }
  static void barrier_wait(arrival_token&&, JITCU_HERE_) { sync(site_); }
  static unsigned thread_rank() { return jitcu_detail::rank_(); }
  static unsigned num_threads() { return jitcu_detail::threads_(); }
  static unsigned size() { return num_threads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
};

struct grid_group {
  using arrival_token = unsigned;

  static void sync(JITCU_HERE_) {
    __syncthreads(site_);
    if (!jitcu_detail::rank_()) jitcu_detail::runtime_->grid_barrier_(site_);
    __syncthreads(site_);
  }
  // A block only counts as arrived once it waits.
  static arrival_token barrier_arrive(JITCU_HERE_) { return __syncthreads(site_), 0; }
  static void barrier_wait(arrival_token&&, JITCU_HERE_) { sync(site_); }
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
  static dim3 dim_threads() { return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z}; }
  static dim3 thread_index() {
    return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
            blockIdx.z * blockDim.z + threadIdx.z};
  }
};

// Only declared, so that a cluster fails the build just where it is reached.
struct cluster_group {
  struct arrival_token {};

  static void sync(), barrier_wait(), barrier_wait(arrival_token&&);
  static arrival_token barrier_arrive();
  static unsigned thread_rank(), block_rank(), num_threads(), num_blocks(), size(), query_shared_rank(const void*);
  static dim3 thread_index(), block_index(), dim_threads(), dim_blocks();
  template <class Value_> static Value_* map_shared_rank(Value_*, int);
};
cluster_group this_cluster();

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
    return coalesced_group(lanes_, thread_rank() / size_, (size() + size_ - 1) / size_);
  }

  coalesced_group labelled_(unsigned long long label_, jitcu_detail::Site_ site_) const {
    return coalesced_group(__match_any_sync(mask_, label_, site_));
  }

 protected:
  // A rank outside the group gives the thread its own value.
  template <class Value_> Value_ from_rank_(jitcu_detail::Site_ site_, Value_ value_, unsigned rank_) const {
    unsigned rest_ = mask_;
    for (rank_ = rank_ < size() ? rank_ : thread_rank(); rank_; --rank_) rest_ &= rest_ - 1;
    return jitcu_detail::whole_from_lane_(site_, mask_, value_, __builtin_ctz(rest_));
  }

  unsigned packed_(unsigned lanes_) const {
    unsigned ranks_ = 0;
    for (unsigned rest_ = mask_, bit_ = 1; rest_; rest_ &= rest_ - 1, bit_ <<= 1)
      ranks_ |= lanes_ & rest_ & -rest_ ? bit_ : 0;
    return ranks_;
  }

  unsigned mask_, meta_rank_, meta_size_;
};

// A tile within a warp.
template <unsigned Size_, bool = (Size_ > 32)> struct Tile_ : coalesced_group {
  Tile_(unsigned rank_, unsigned threads_)
      : coalesced_group(~0u >> (32 - Size_) << (jitcu_detail::lane_() & -Size_), rank_ / Size_,
                        (threads_ + Size_ - 1) / Size_) {}

  static unsigned thread_rank() { return jitcu_detail::rank_() % Size_; }
  template <class Value_> Value_ shfl_xor(Value_ value_, unsigned by_, JITCU_HERE_) const {
    return from_rank_(site_, value_, thread_rank() ^ by_);
  }
};

// Each tile of several warps that a block can have gets a barrier of its own.
inline void sync_warps_(unsigned size_, jitcu_detail::Site_ site_) {
  jitcu_detail::runtime_->named_barrier_(site_, 16 + (1024 + jitcu_detail::rank_()) / size_, size_, true);
}

// A tile of several warps.
template <unsigned Size_> class Tile_<Size_, true> {
 public:
  Tile_(unsigned rank_, unsigned threads_) : meta_rank_(rank_ / Size_), meta_size_((threads_ + Size_ - 1) / Size_) {}

  static unsigned thread_rank() { return jitcu_detail::rank_() % Size_; }
  unsigned meta_group_rank() const { return meta_rank_; }
  unsigned meta_group_size() const { return meta_size_; }

  static void sync(JITCU_HERE_) { sync_warps_(Size_, site_); }
  static int any(int vote_, JITCU_HERE_) {
    return __any_sync(~0u, of_warps_(__any_sync(~0u, vote_, site_), 0, site_), site_);
  }
  static int all(int vote_, JITCU_HERE_) { return !any(!vote_, site_); }
  // As on a GPU, all the threads must name the same rank.
  template <class Value_> static Value_ shfl(Value_ value_, unsigned from_, JITCU_HERE_) {
    return jitcu_detail::whole_from_lane_(site_, ~0u, of_warps_(value_, from_ % 32, site_), from_ % Size_ / 32);
  }

  // Gives lane i of each warp the value that the tile's warp i has in lane `giver_`. The later lanes repeat these.
  template <class Value_> static Value_ of_warps_(Value_ value_, unsigned giver_, jitcu_detail::Site_ site_) {
    auto& slots_ = jitcu_detail::shared_variable_<jitcu_detail::Slots_<Value_, 32>>("the memory of a tile");
    const unsigned warp_ = jitcu_detail::rank_() / 32, lane_ = jitcu_detail::lane_(), warps_ = Size_ / 32;
    if (lane_ == giver_) slots_[warp_] = value_;
    sync(site_);
    value_ = slots_[warp_ / warps_ * warps_ + lane_ % warps_];
    sync(site_);
    return value_;
  }

 private:
  unsigned meta_rank_, meta_size_;
};

template <unsigned Size_, class Parent_ = void> struct thread_block_tile;
template <unsigned Size_> struct thread_block_tile<Size_, void> : Tile_<Size_> {
  static_assert(Size_ && Size_ <= 1024 && !(Size_ & (Size_ - 1)), "a tile's size is a power of two, up to 1024");
  using Tile_<Size_>::Tile_;

  static constexpr unsigned num_threads() { return Size_; }
  static constexpr unsigned size() { return Size_; }
};
template <unsigned Size_, class Parent_> struct thread_block_tile : thread_block_tile<Size_, void> {
  using thread_block_tile<Size_, void>::thread_block_tile;
};

// As on GPUs since Ampere, tiles do not need it.
template <unsigned = 1024> struct block_tile_memory {};

// A block, several warps or a part of a warp, as decided at run time.
class thread_group {
 public:
  thread_group(thread_block) : lanes_(~0u), wide_size_(jitcu_detail::threads_()), is_block_(true) {}
  thread_group(const coalesced_group& group_) : lanes_(group_) {}
  template <unsigned Size_> thread_group(const Tile_<Size_, true>&) : lanes_(~0u), wide_size_(Size_) {}

  void sync(JITCU_HERE_) const {
    if (is_block_) __syncthreads(site_);
    else if (wide_size_) sync_warps_(wide_size_, site_);
    else lanes_.sync(site_);
  }
  unsigned thread_rank() const { return wide_size_ ? jitcu_detail::rank_() % wide_size_ : lanes_.thread_rank(); }
  unsigned num_threads() const { return wide_size_ ? wide_size_ : lanes_.size(); }
  unsigned size() const { return num_threads(); }

  friend thread_group tiled_partition(const thread_group&, unsigned);

 private:
  coalesced_group lanes_;
  unsigned wide_size_ = 0;
  bool is_block_ = false;
};

inline coalesced_group tiled_partition(const coalesced_group& parent_, unsigned size_) {
  if (!size_ || size_ > 32 || size_ & (size_ - 1)) jitcu_detail::fail_({}, "a tile has 1, 2, 4, 8, 16 or 32 threads.");
  return parent_.part_(size_);
}
inline thread_group tiled_partition(const thread_group& parent_, unsigned size_) {
  return tiled_partition(parent_.lanes_, size_);
}

template <unsigned Size_> thread_block this_thread_block(block_tile_memory<Size_>&) { return {}; }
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
template <class Group_> void synchronize(const Group_& group_, JITCU_HERE_) { group_.sync(site_); }
template <class Group_> auto thread_rank(const Group_& group_) { return group_.thread_rank(); }
template <class Group_> auto group_size(const Group_& group_) { return group_.num_threads(); }

// Hand-written grid barriers borrow this from CUDA's own.
namespace details {
inline bool bar_has_flipped(unsigned before_, unsigned now_) { return (before_ ^ now_) >> 31; }
}  // namespace details

}  // namespace cooperative_groups

#include <emulator/group_algorithms.h>
