// jc::print_from(value, tid = 0, bid = 0): debug output from one thread. See docs/device-helpers.md.
#ifndef JITCU_PRINT_H
#define JITCU_PRINT_H

#include <jitcu/detail/kinds.h>
#include <jitcu/ops.h>

#ifndef __CUDACC_RTC__
#include <stdio.h>
#endif

#include <jitcu/detail/hide_macros.h>

namespace jitcu_detail::helpers_ {

// The GPU's buffer for printf is small and drops its oldest text, so a large array shows its edges.
constexpr int64_t most_items_ = 1024, edge_items_ = 4;

// With these in scope, a call of either name finds CuTe's through its argument, and no global one.
void print() = delete;
template <int Mode_> void size() = delete;

JITCU_DETECT_(is_cute_tensor_, void(some_<Type_>->layout()), void(some_<Type_>->data()), Type_::rank)
JITCU_DETECT_(is_string_, void(some_<Type_>->substr(0)), some_<Type_>->data())
JITCU_DETECT_(is_proxy_, some_<Type_>->get())
JITCU_DETECT_(has_print_, print(*some_<Type_>))

template <class Type_> constexpr bool is_pointer_ = false;
template <class Type_> constexpr bool is_pointer_<Type_*> = true;

// Prints one item, padded if it is in a table. It takes a reference: copying CuTe's subbyte_reference crashes.
template <bool Padded_, class Value_> JITCU_HOST_DEVICE void item_(const Value_& value_) {
  if constexpr (is_same_<Value_, bool>) {
    printf(Padded_ ? " %6s" : "%s", value_ ? "true" : "false");
  } else if constexpr (is_same_<Value_, const char*> || is_same_<Value_, char*>) {
    printf(Padded_ ? " %s" : "%s", value_ ? value_ : "(null)");
  } else if constexpr (is_pointer_<Value_> || is_same_<Value_, decltype(nullptr)>) {
    printf(Padded_ ? " %p" : "%p", (const void*)value_);
  } else if constexpr (has_y_<Value_>) {
    printf(Padded_ ? " (" : "(");
    item_<false>(value_.x), printf(", "), item_<false>(value_.y);
    if constexpr (has_z_<Value_>) printf(", "), item_<false>(value_.z);
    if constexpr (has_w_<Value_>) printf(", "), item_<false>(value_.w);
    printf(")");
  } else if constexpr (__is_enum(Value_)) {
    item_<Padded_>(static_cast<__underlying_type(Value_)>(value_));
  } else if constexpr (!__is_class(Value_)) {
    if constexpr (Value_(1) / Value_(2) == 0 && Value_(-1) < Value_(1))
      printf(Padded_ ? " %6lld" : "%lld", static_cast<long long>(value_));
    else if constexpr (Value_(1) / Value_(2) == 0)
      printf(Padded_ ? " %6llu" : "%llu", static_cast<unsigned long long>(value_));
    else printf(Padded_ ? " %10.5g" : sizeof(Value_) > 4 ? "%.16g" : "%.7g", double(value_));
  } else if constexpr (is_proxy_<Value_>) {  // for an item of fewer than 8 bits
    item_<Padded_>(value_.get());
  } else if constexpr (has_float_<Value_> && !__is_empty(Value_)) {  // half and similar types
    item_<Padded_>(static_cast<float>(value_));
  } else if constexpr (has_print_<Value_>) {  // CuTe's layouts, tuples and static integers
    if constexpr (Padded_) printf(" ");
    print(value_);
  } else {
    static_assert(sizeof(Value_) == 0,
                  "jc::print_from takes a number, a string, a pointer, a "
                  "small array, a View, or a value of CuTe's");
  }
}

// The index after this one, past the middle of a dimension that is cut short.
JITCU_HOST_DEVICE inline int64_t next_(int64_t index_, int64_t count_, bool cut_) {
  return cut_ && index_ + 1 == edge_items_ && count_ > 2 * edge_items_ ? count_ - edge_items_ : index_ + 1;
}

// The last dimension is a line, and the last two are a table. at_(offset) reads an item.
template <int Dim_, int Rank_, class At_>
JITCU_HOST_DEVICE void dims_(const At_& at_, const int64_t* shape_, const int64_t* strides_, int64_t* place_,
                             int64_t offset_, bool cut_) {
  if constexpr (Dim_ > 0 && Dim_ == Rank_ - 2) {
    printf("[");
    for (int dim_ = 0; dim_ < Dim_; ++dim_) printf("%lld, ", static_cast<long long>(place_[dim_]));
    printf(":, :]\n");
  }
  for (int64_t index_ = 0; index_ < shape_[Dim_];) {
    place_[Dim_] = index_;
    const int64_t here_ = offset_ + index_ * strides_[Dim_];
    if constexpr (Dim_ == Rank_ - 1) item_<true>(at_(here_));
    else dims_<Dim_ + 1, Rank_>(at_, shape_, strides_, place_, here_, cut_);
    index_ = next_(index_, shape_[Dim_], cut_);
    if (index_ != place_[Dim_] + 1) printf(Dim_ == Rank_ - 1 ? " ..." : " ...\n");
  }
  if constexpr (Dim_ == Rank_ - 1) printf("\n");
}

template <int Rank_, class At_>
JITCU_HOST_DEVICE void table_(const At_& at_, const int64_t* shape_, const int64_t* strides_) {
  int64_t count_ = 1, place_[Rank_];
  for (int dim_ = 0; dim_ < Rank_; ++dim_) count_ *= shape_[dim_];
  if (count_) dims_<0, Rank_>(at_, shape_, strides_, place_, 0, count_ > most_items_);
}

template <class Item_, class Items_> JITCU_HOST_DEVICE void line_(const Items_& items_, int64_t count_) {
  const int64_t stride_ = 1;
  table_<1>([&](int64_t index_) { return Item_(items_[index_]); }, &count_, &stride_);
}

JITCU_HOST_DEVICE inline void tuple_(const int64_t* items_, int count_) {
  printf("(");
  for (int index_ = 0; index_ < count_; ++index_)
    printf(index_ ? ",%lld" : "%lld", static_cast<long long>(items_[index_]));
  printf(")");
}

// CuTe's own print_tensor stops at rank 4, and would print a whole global tensor.
template <class Tensor_, int... Modes_> JITCU_HOST_DEVICE void cute_tensor_(const Tensor_& tensor_) {
  if constexpr (sizeof...(Modes_) < Tensor_::rank) {
    cute_tensor_<Tensor_, Modes_..., sizeof...(Modes_)>(tensor_);
  } else {
    const int64_t shape_[] = {int64_t(size<Modes_>(tensor_))...};
    int64_t steps_[Tensor_::rank], step_ = 1;  // of the linear index
    ((steps_[Modes_] = step_, step_ *= shape_[Modes_]), ...);
    printf("Tensor "), print(tensor_.layout()), printf("\n");
    table_<Tensor_::rank>(tensor_, shape_, steps_);
  }
}

// The GPU's printf has no %.*s.
JITCU_HOST_DEVICE inline void text_(const char* letters_, int64_t count_) {
  for (int64_t index_ = 0; index_ < count_; ++index_) printf("%c", letters_[index_]);
  printf("\n");
}

template <class Value_> JITCU_HOST_DEVICE void show_(const Value_& value_) {
  if constexpr (is_cute_tensor_<Value_>) cute_tensor_(value_);
  else if constexpr (is_string_<Value_>) text_(value_.data(), value_.size());
  else if constexpr (has_items_<Value_>) line_<typename Value_::value_type>(value_, value_.size());
  else item_<false>(value_), printf("\n");
}

// A built-in array of any rank, whose first dimension is the fastest in at_.
template <class Item_> struct Nested_ {
  static constexpr int rank_ = 0;
  static JITCU_HOST_DEVICE void measure_(int64_t*, int64_t*, int64_t) {}
  static JITCU_HOST_DEVICE auto read_(const Item_& one_, int64_t) { return one_; }
};
template <class Item_, int Count_> struct Nested_<Item_[Count_]> {
  static constexpr int rank_ = 1 + Nested_<Item_>::rank_;
  static JITCU_HOST_DEVICE void measure_(int64_t* shape_, int64_t* steps_, int64_t step_) {
    *shape_ = Count_, *steps_ = step_;
    Nested_<Item_>::measure_(shape_ + 1, steps_ + 1, step_ * Count_);
  }
  static JITCU_HOST_DEVICE auto read_(const Item_ (&items_)[Count_], int64_t at_) {
    return Nested_<Item_>::read_(items_[at_ % Count_], at_ / Count_);
  }
};

template <class Item_, int Count_> JITCU_HOST_DEVICE void show_(const Item_ (&items_)[Count_]) {
  if constexpr (is_same_<Item_, char>) {  // without a terminator, they are numbers
    for (const char letter_ : items_)
      if (!letter_) return void(printf("%s\n", items_));
  }
  using Array_ = Nested_<Item_[Count_]>;
  int64_t shape_[Array_::rank_], steps_[Array_::rank_];
  Array_::measure_(shape_, steps_, 1);
  table_<Array_::rank_>([&](int64_t at_) { return Array_::read_(items_, at_); }, shape_, steps_);
}

template <class Item_, int Rank_> JITCU_HOST_DEVICE void show_(const jc::View<Item_, Rank_>& view_) {
  printf("View "), tuple_(view_.shape, Rank_), printf(":"), tuple_(view_.strides, Rank_), printf("\n");
  if constexpr (Rank_ == 0) item_<true>(*view_.data), printf("\n");
  else table_<Rank_>([&](int64_t offset_) { return view_.data[offset_]; }, view_.shape, view_.strides);
}

}  // namespace jitcu_detail::helpers_

#include <jitcu/detail/restore_macros.h>

namespace jc {

// Threads and blocks are counted with x fastest. Host code has no such numbers, and always prints.
template <class Value_>
JITCU_HOST_DEVICE void print_from(const Value_& value_, [[maybe_unused]] int tid_ = 0,
                                  [[maybe_unused]] int64_t bid_ = 0) {
#ifdef __CUDA_ARCH__
  if (int(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) != tid_) return;
  if (blockIdx.x + gridDim.x * (blockIdx.y + int64_t(gridDim.y) * blockIdx.z) != bid_) return;
#endif
  ::jitcu_detail::helpers_::show_(value_);
#if !defined(__CUDA_ARCH__) || defined(JITCU_EMULATED)
  fflush(stdout);
#endif
}

}  // namespace jc

#endif
