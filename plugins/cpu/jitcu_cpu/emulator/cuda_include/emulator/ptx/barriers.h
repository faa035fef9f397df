// PTX's barriers: those of a block, and mbarrier.
#pragma once

namespace jitcu_ptx {

inline void named_barrier_(u32_ number_, u32_ threads_, bool waits_, JITCU_HERE_) {
  if (number_ > 15) fail_(site_, "a barrier's number must be from 0 to 15.");
  runtime_->named_barrier_(site_, number_, threads_, waits_);
}
inline void barrier_(u32_ number_, JITCU_HERE_) {
  if (number_) named_barrier_(number_, (jitcu_detail::threads_() + 31) / 32 * 32, true, site_);
  else __syncthreads(site_);
}

// The word has the arrivals that this phase still needs, those that each phase expects, and the parity.
// A token is the word as it was before an arrival.
template <unsigned scope_ = cta_> struct Mbarrier_ {
  static constexpr u64_ most_ = (1 << 20) - 1, parity_ = 1ull << 63;
  u64_* word_;
  Site_ site_;

  static u32_ pending_in_(u64_ token_) { return token_ & most_; }

  void init_(u64_ count_) const {
    if (count_ < 1 || count_ > most_) fail_(site_, "a barrier must expect from 1 to 1048575 arrivals.");
    *word_ = count_ << 21 | count_;
  }
  void invalidate_() const { *word_ = ~0ull; }

  u64_ arrive_(u64_ count_ = 1, bool drops_ = false) const {
    fence_<scope_>();
    const u64_ token_ = change_([=](u64_ old_) {
      const u64_ new_ = old_ - count_ - (drops_ ? count_ << 21 : 0);
      return new_ & (2 * most_ + 1) ? new_ : (new_ ^ parity_) | (new_ >> 21 & most_);
    });
    if (count_ > (token_ & (2 * most_ + 1))) fail_(site_, "a barrier gets more arrivals than it expects.");
    return token_;
  }
  u64_ arrive_and_drop_(u64_ count_ = 1) const { return arrive_(count_, true); }

  // One more pending arrival keeps the phase from ending before it has the copies.
  void track_copies_(bool is_arrival_) const {
    if (!__isShared(word_)) return wait_for_all_copies_();  // other blocks could not land them
    runtime_->pass_copies_(word_, change_([](u64_ old_) { return old_ + 1; }) & parity_);
    arrive_(1 + is_arrival_);
  }

  // Returns whether the phase with this parity has ended.
  bool test_parity_(bool is_odd_) const {
    const auto keep_ = [](u64_ old_) { return old_; };
    if (bool(change_(keep_) & parity_) == is_odd_) return __nanosleep(0), false;
    fence_<scope_>();
    runtime_->land_copies_(word_, is_odd_);
    change_(keep_);  // orders this thread after the one that landed them
    fence_<scope_>();
    return true;
  }
  bool test_(u64_ token_) const { return test_parity_(token_ & parity_); }
  void wait_parity_(bool is_odd_) const {
    while (!test_parity_(is_odd_)) continue;
  }
  void wait_(u64_ token_) const { wait_parity_(token_ & parity_); }

  template <class Change_> u64_ change_(Change_ function_) const {
    const u64_ old_ = jitcu_detail::update_(word_, function_, jitcu_detail::Access_::atomic_update_);
    if ((old_ & ~parity_) >> 41) fail_(site_, "it uses a barrier that has not been initialized.");
    return old_;
  }
};

template <unsigned scope_ = cta_> inline Mbarrier_<scope_> mbarrier_(void* at_, JITCU_HERE_) {
  check_shared_(at_, 8, site_);
  return {(u64_*)at_, site_};
}

}  // namespace jitcu_ptx
