// Follows the sources of load_kernels. For each kernel it puts the parameters' types in a device
// variable, which kernel_file.py reads from the PTX; so they are known without a GPU.
#ifndef JITCU_KERNEL_ENTRY_H
#define JITCU_KERNEL_ENTRY_H

#include <jitcu/detail/describe.h>

namespace jitcu_detail {

// A kernel gets the address of a reference, whatever it refers to.
template <class Type_> struct Argument_ : Param_<Type_> {};
template <class Type_> struct Argument_<Type_&> : Passed_<Type_, Type_, JITCU_BY_REFERENCE> {};

// An old NVRTC cannot read a type's name at compile time, so there a table points at the names.
#if defined(__CUDACC_RTC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1204
template <int Size_> struct Names_ {
  const char* names_[Size_ + 1];
};
template <class... Args_> constexpr Names_<sizeof...(Args_)> names_(void (*)(Args_...)) {
  return {{Argument_<Args_>::type_().name_...}};
}
#define JITCU_NAME_(type_) ""
#define JITCU_NAMES_(index_) \
  __device__ auto jitcu_names_##index_ = ::jitcu_detail::names_(decltype(jitcu_kernel_##index_::address_())());
#else
#define JITCU_NAME_(type_) type_->name_ + preamble_size_
#define JITCU_NAMES_(index_)
// The length of what comes before "Type_ = " in each type's name, which need not be copied.
constexpr int preamble_() {
  const char* const text_ = spell_<int>();
  int size_ = 0;
  while (text_[size_] != '=') ++size_;
  return size_ - int(sizeof("Type_"));
}
enum { preamble_size_ = preamble_() };
#endif

// Writes a line that says whether the kernel was found, then a line for each parameter. Without
// `out_` it only counts. It calls nothing, since NVRTC takes 10 us to evaluate each call.
constexpr int write_(char* out_, bool found_, const jitcu_type* types_, int count_) {
  int size_ = 2;
  if (out_) out_[0] = found_ ? 'y' : 'n', out_[1] = '\n';
  for (const jitcu_type* of_ = types_; count_--; ++of_) {
    const unsigned facts_[] = {
        of_->size_,           of_->align_,         unsigned(of_->category_), unsigned(of_->const_),
        unsigned(of_->form_), unsigned(of_->rank_)};
    for (int fact_ = 0; fact_ < 6; ++fact_, ++size_) {
      unsigned unit_ = 1;
      while (facts_[fact_] / unit_ > 9) unit_ *= 10;
      for (; unit_; unit_ /= 10, ++size_)
        if (out_) out_[size_] = char('0' + facts_[fact_] / unit_ % 10);
      if (out_) out_[size_] = ' ';
    }
    for (const char* at_ = JITCU_NAME_(of_); *at_; ++at_, ++size_)
      if (out_) out_[size_] = *at_;
    if (out_) out_[size_] = '\n';
    ++size_;
  }
  return size_;
}

template <int Size_> struct Letters_ {
  char letters_[Size_ + 1];
};

template <bool Found_, class... Args_> struct Written_ {
  static constexpr int write_to_(char* out_) {
    const jitcu_type types_[] = {Argument_<Args_>::type_()..., {}};
    return write_(out_, Found_, types_, sizeof...(Args_));
  }
  static constexpr auto value_() {
    Letters_<write_to_(nullptr)> text_ = {};
    write_to_(text_.letters_);
    return text_;
  }
};
template <class... Args_> Written_<true, Args_...> written_(void (*)(Args_...));
Written_<false> written_(void (*)(Absent_));

// Takes the place of a kernel that is missing or overloaded. It is compiled only then.
template <class> __global__ void no_kernel_(Absent_) {}
template <class Unused_> struct NoKernel_ {
  static constexpr auto address_() { return &no_kernel_<Unused_>; }
};

struct Finder_ {
  template <class... Args_> static void single_(void (*)(Args_...));
  template <class... Args_> static constexpr auto same_(void (*address_)(Args_...)) { return address_; }
};

}  // namespace jitcu_detail

// NVRTC is asked for the symbol behind jitcu_kernel_N::address_(). nvcc shows it in the PTX.
#ifdef __CUDACC_RTC__
#define JITCU_SYMBOL_(index_)
#else
#define JITCU_SYMBOL_(index_)                                                \
  extern "C" {                                                               \
  __device__ auto jitcu_symbol_##index_ = jitcu_kernel_##index_::address_(); \
  }
#endif

#define JITCU_DESCRIBE_(index_)                                                        \
  extern "C" {                                                                         \
  __device__ auto jitcu_types_##index_ =                                               \
      decltype(::jitcu_detail::written_(jitcu_kernel_##index_::address_()))::value_(); \
  JITCU_NAMES_(index_)                                                                 \
  }                                                                                    \
  JITCU_SYMBOL_(index_)

#define JITCU_KERNEL_(index_, ...)                           \
  struct jitcu_kernel_##index_ {                             \
    static constexpr auto address_() { return __VA_ARGS__; } \
  };                                                         \
  JITCU_DESCRIBE_(index_)

#define JITCU_KERNEL_IF_ANY_(index_, name_)                                                              \
  template <class Find_, class = void> struct jitcu_find_##index_ : ::jitcu_detail::NoKernel_<Find_> {}; \
  template <class Find_> struct jitcu_find_##index_<Find_, decltype(Find_::single_(&name_))> {           \
    static constexpr auto address_() { return Find_::same_(&name_); }                                    \
  };                                                                                                     \
  using jitcu_kernel_##index_ = jitcu_find_##index_<::jitcu_detail::Finder_>;                            \
  JITCU_DESCRIBE_(index_)

#endif
