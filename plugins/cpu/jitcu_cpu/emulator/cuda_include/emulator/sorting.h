// The stable sort behind all of CUB's sorts, and the order of its radix sorts.
#pragma once
#include <emulator/arrangements.h>

namespace jitcu_detail {

// Sorts the indices below `count_`. Returns whichever of the two buffers has the result.
template <class Index_, class Less_> Index_* sorted_indices_(Size_ count_, Less_ less_, Index_* from_, Index_* to_) {
  for (Size_ i_ = 0; i_ < count_; ++i_) from_[i_] = i_;
  for (Size_ run_ = 1; run_ < count_; run_ *= 2, std::swap(from_, to_))
    for (Size_ out_ = 0; out_ < count_;) {
      const Size_ middle_ = CUB_MIN(out_ + run_, count_), end_ = CUB_MIN(middle_ + run_, count_);
      for (Size_ left_ = out_, right_ = middle_; out_ < end_; ++out_) {
        const bool takes_right_ = left_ == middle_ || (right_ < end_ && less_(from_[right_], from_[left_]));
        to_[out_] = from_[takes_right_ ? right_++ : left_++];
      }
    }
  return from_;
}

// Compares a range of the keys' bits, once those are changed so that they order as unsigned integers do.
template <class Key_> struct RadixOrder_ {
  static_assert(::cuda::std::numeric_limits<Key_>::is_specialized && sizeof(Key_) <= 8,
                "on the CPU, a radix sort takes numbers of at most 8 bytes");
  int begin_, end_;
  bool descends_;

  Word_ digits_(Key_ key_) const {
    using Limits_ = ::cuda::std::numeric_limits<Key_>;
    constexpr Word_ sign_ = 1ull << (8 * sizeof key_ - 1);
    Word_ bits_ = word_of_(key_);
    // Floats are sign and size. The two zeros are equal.
    if (!Limits_::is_integer) bits_ = bits_ > sign_ ? bits_ ^ (2 * sign_ - 1) : bits_ | sign_;
    else if (Limits_::is_signed) bits_ ^= sign_;
    return end_ > begin_ ? bits_ << (64 - end_) >> (64 - end_ + begin_) : 0;
  }
  bool operator()(Key_ a_, Key_ b_) const { return descends_ ? digits_(b_) < digits_(a_) : digits_(a_) < digits_(b_); }
};

// Sorts a tile in the blocked arrangement. One thread ranks all the keys, and each then moves its own.
template <class Key_, class Value_, int Threads_, int Items_> struct TileSort_ {
  static constexpr int size_ = Threads_ * Items_;
  static_assert(size_ <= 65536, "the tile is too large");
  union {
    Slots_<Key_, size_> keys_;
    Slots_<Value_, size_> values_;
    unsigned short ranks_[size_];
  };

  // The keys are handed in backwards, so that reuse without a barrier is a race, as it is in CUB.
  Key_& reversed_(int index_) { return keys_[size_ - 1 - index_]; }

  // The result is arranged with the given width. Keys from `valid_` on keep their places.
  template <int Width_, class Less_, class Wait_>
  JITCU_WAITS_ void sort_(int rank_, Key_ (&own_keys_)[Items_], Value_ (*own_values_)[Items_], int valid_, Less_ less_,
                          Wait_ wait_) {
    const Arrangement_<Width_, Items_> places_{rank_};
    int own_ranks_[Items_];
    for (int i_ = 0; i_ < Items_; ++i_) reversed_(rank_ * Items_ + i_) = own_keys_[i_];
    wait_();
    if (!rank_) rank_all_(CUB_MAX(0, CUB_MIN(valid_, size_)), less_);
    wait_();
    cub::LoadDirectBlocked(rank_, ranks_, own_ranks_);
    wait_();
    rearrange_(keys_, own_keys_, own_keys_, own_ranks_, places_, wait_);
    if (!own_values_) return;
    wait_();
    rearrange_(values_, *own_values_, *own_values_, own_ranks_, places_, wait_);
  }

  // Not inlined, or each thread's stack would have these arrays while it waits.
  template <class Less_> __attribute__((noinline)) void rank_all_(int valid_, Less_& less_) {
    unsigned short first_[size_], second_[size_];
    const auto by_key_ = [&](int a_, int b_) { return less_(reversed_(a_), reversed_(b_)); };
    const unsigned short* order_ = sorted_indices_(valid_, by_key_, first_, second_);
    for (int i_ = 0; i_ < size_; ++i_) ranks_[i_ < valid_ ? order_[i_] : i_] = i_;
  }
};

// The interface of BlockMergeSort and WarpMergeSort.
template <class Key_, class Value_, int Threads_, int Items_, bool InWarp_> class MergeSort_ {
 public:
  struct TempStorage : TileSort_<Key_, Value_, Threads_, Items_> {};

#define JITCU_MERGE_SORT_(name_, values_, ...)                                                       \
  template <class Less_> void name_(__VA_ARGS__, Less_ less_, JITCU_HERE_) {                         \
    sort_(keys_, values_, less_, Threads_ * Items_, site_);                                          \
  }                                                                                                  \
  template <class Less_> void name_(__VA_ARGS__, Less_ less_, int valid_, Key_ rest_, JITCU_HERE_) { \
    for (int i_ = 0; i_ < Items_; ++i_)                                                              \
      if (rank_ * Items_ + i_ >= valid_) keys_[i_] = rest_;                                          \
    sort_(keys_, values_, less_, valid_, site_);                                                     \
  }
  JITCU_MERGE_SORT_(Sort, nullptr, Key_ (&keys_)[Items_])
  JITCU_MERGE_SORT_(Sort, &values_, Key_ (&keys_)[Items_], Value_ (&values_)[Items_])
  JITCU_MERGE_SORT_(StableSort, nullptr, Key_ (&keys_)[Items_])
  JITCU_MERGE_SORT_(StableSort, &values_, Key_ (&keys_)[Items_], Value_ (&values_)[Items_])

  unsigned get_linear_tid() const { return rank_; }

 protected:
  MergeSort_(TempStorage& given_, int thread_) : storage_(given_), rank_(thread_) {}

 private:
  template <class Less_>
  void sort_(Key_ (&keys_)[Items_], Value_ (*values_)[Items_], Less_& less_, int valid_, Site_ site_) {
    const auto wait_ = [&] {
      if constexpr (InWarp_) __syncwarp(cub::WarpMask<Threads_>(lane_() / Threads_), site_);
      else __syncthreads(site_);
    };
    wait_();  // unlike CUB's other collectives, this one waits before it writes
    storage_.template sort_<1>(rank_, keys_, values_, valid_, less_, wait_);
  }

  TempStorage& storage_;
  const int rank_;
};

}  // namespace jitcu_detail
