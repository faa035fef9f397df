// PTX's loads, stores, atomics and asynchronous copies.
#pragma once

namespace jitcu_ptx {

inline char* shared_(u64_ address_) {
  // Lanes may hand ldmatrix addresses that it never uses, so a bad one only fails at the access.
  return address_ < jitcu_detail::arena_bytes_ ? runtime_->dynamic_shared_() + address_ : (char*)-1;
}

inline void check_address_(const void* at_, u64_ alignment_, Site_ site_) {
  if (__builtin_expect(!(uintptr_t(at_) & (alignment_ - 1)) && at_ != (char*)-1, 1)) return;
  if (at_ != (char*)-1) fail_(site_, "a misaligned access, which a GPU refuses.");
  fail_(site_, "a .shared address is outside shared memory. Convert a pointer with __cvta_generic_to_shared.");
}
inline void check_shared_(const void* at_, u64_ alignment_, Site_ site_) {
  check_address_(at_, alignment_, site_);
  if (!__isShared(at_)) fail_(site_, "this address must be in shared memory, and is not.");
}
template <class Type_> inline Type_* at_(char* address_, JITCU_HERE_) {
  check_address_(address_, sizeof(Type_), site_);
  return (Type_*)address_;
}

template <unsigned how_> inline void fence_() { how_& cta_ ? __threadfence_block() : __threadfence(); }

// Lives for the length of an atomic operation.
template <unsigned how_> struct Scoped_ {};
template <> struct Scoped_<cta_> : jitcu_detail::BlockScope_ {};
template <unsigned how_> struct Ordered_ : Scoped_<how_ & cta_> {
  Ordered_() {
    if constexpr (has_(how_, release_)) fence_<how_>();
  }
  ~Ordered_() {
    if constexpr (has_(how_, acquire_)) fence_<how_>();
  }
};

// A vector moves as a whole, since sources count on a flag arriving with the data beside it.
template <class Type_, int count_> inline auto load_(char* address_, JITCU_HERE_) {
  using Data_ = Vector_<Type_, count_>;
  static_assert(sizeof(Data_) <= 16, "PTX's ld and st move at most 16 bytes on the CPU");
  const Bits_<Data_> bits_ = *at_<Bits_<Data_>>(address_, site_);
  return cast_<Data_>(bits_);
}
template <class Data_> inline void store_(char* address_, Data_ data_, JITCU_HERE_) {
  static_assert(sizeof data_ <= 16, "PTX's ld and st move at most 16 bytes on the CPU");
  *at_<Bits_<Data_>>(address_, site_) = cast_<Bits_<Data_>>(data_);
}
template <class Type_, int count_> inline auto load_fresh_(char* address_, JITCU_HERE_) {
  using Data_ = Vector_<Type_, count_>;
  return cast_<Data_>(__ldcg(at_<Bits_<Data_>>(address_, site_)));
}
template <class Type_, int count_> inline auto load_volatile_(char* address_, JITCU_HERE_) {
  using Data_ = Vector_<Type_, count_>;
  if (!::jitcu_lockstep_) jitcu_detail::poll_(jitcu_detail::idle_);
  const Bits_<Data_> bits_ = *at_<volatile Bits_<Data_>>(address_, site_);
  return cast_<Data_>(bits_);
}
template <class Data_> inline void store_volatile_(char* address_, Data_ data_, JITCU_HERE_) {
  *at_<volatile Bits_<Data_>>(address_, site_) = cast_<Bits_<Data_>>(data_);
}

// There are no atomics of sixteen bytes, and volatile accesses are as good.
template <class Data_> constexpr bool has_atomics_ = sizeof(Data_) <= 8;
template <class Type_, int count_, unsigned how_> inline auto load_atomic_(char* address_, JITCU_HERE_) {
  using Data_ = Vector_<Type_, count_>;
  const Ordered_<how_> ordered_;
  if constexpr (!has_atomics_<Data_>) return load_volatile_<Type_, count_>(address_, site_);
  else return cast_<Data_>(jitcu_detail::update_(at_<Bits_<Data_>>(address_, site_), [](auto old_) { return old_; }));
}
template <unsigned how_, class Data_> inline void store_atomic_(char* address_, Data_ data_, JITCU_HERE_) {
  const Ordered_<how_> ordered_;
  if constexpr (!has_atomics_<Data_>) store_volatile_(address_, data_, site_);
  else
    jitcu_detail::update_(
        at_<Bits_<Data_>>(address_, site_), [=](auto) { return cast_<Bits_<Data_>>(data_); },
        jitcu_detail::Access_::atomic_write_);
}
template <class Type_> inline Type_ atomic_add_(Type_* sum_, Type_ value_) {
  if constexpr (!__is_class(Type_)) return atomicAdd(sum_, value_);
  else
    return jitcu_detail::update_(
        sum_, [=](Type_ old_) { return each_<0, plus_>(old_, value_); }, jitcu_detail::Access_::atomic_update_);
}

__attribute__((noinline)) inline void copy_(void* to_, const void* from_, u32_ size_, u32_ from_size_, JITCU_HERE_) {
  if (size_ != 4 && size_ != 8 && size_ != 16) fail_(site_, "an asynchronous copy must be of 4, 8 or 16 bytes.");
  check_shared_(to_, 1, site_);
  if (from_size_ && !__isGlobal(from_)) fail_(site_, "an asynchronous copy must be from global memory.");
  runtime_->copy_async_(site_, to_, from_, size_, from_size_);
}
inline void wait_for_all_copies_() {
  runtime_->commit_copies_();
  runtime_->wait_for_copies_(0);
}

}  // namespace jitcu_ptx
