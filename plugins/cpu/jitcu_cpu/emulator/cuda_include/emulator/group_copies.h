// What cuda::memcpy_async and cooperative_groups::memcpy_async share.
#pragma once

namespace cuda {

template <size_t alignment_> struct aligned_size_t {
  static constexpr size_t align = alignment_;
  size_t value;
  explicit constexpr aligned_size_t(size_t bytes_) : value(bytes_) {}
  constexpr operator size_t() const { return value; }
};

}  // namespace cuda

namespace jitcu_ptx {

struct OneThread_ {
  static constexpr unsigned thread_rank() { return 0; }
  static constexpr unsigned size() { return 1; }
};

template <class Size_> constexpr size_t promised_alignment_ = 1;
template <size_t bytes_> constexpr size_t promised_alignment_<cuda::aligned_size_t<bytes_>> = bytes_ < 16 ? bytes_ : 16;

// The group's threads take pieces in turn. As on a GPU, only a copy from global to shared memory is put off.
template <class Group_>
inline void copy_as_group_(const Group_& group_, void* to_, const void* from_, size_t bytes_, size_t alignment_,
                           Site_ site_) {
  const size_t low_bits_ = uintptr_t(to_) | uintptr_t(from_) | bytes_ | 16, piece_ = low_bits_ & -low_bits_;
  if (piece_ < alignment_) fail_(site_, "an asynchronous copy is misaligned for its aligned_size_t.");
  const bool is_put_off_ = __isShared(to_) && __isGlobal(from_);
  for (size_t at_ = piece_ * group_.thread_rank(); at_ < bytes_; at_ += piece_ * group_.size()) {
    if (is_put_off_) runtime_->copy_async_(site_, (char*)to_ + at_, (const char*)from_ + at_, piece_, piece_);
    else __builtin_memcpy((char*)to_ + at_, (const char*)from_ + at_, piece_);
  }
}

}  // namespace jitcu_ptx
