// The exception behind JITCU_CHECK, built without the standard library's strings and streams,
// which would multiply the time of a small build.
#ifndef JITCU_DETAIL_ERROR_H
#define JITCU_DETAIL_ERROR_H

// Ascend C's device pass parses host functions and drops them. Its target may lack exceptions
// and variadic calls.
#if !defined(__NPU_HOST__) && (defined(__NPU_DEVICE__) || defined(__CCE_AICORE__))

namespace jitcu_detail {
template <class... Parts_> [[noreturn]] void throw_(const Parts_&...) { __builtin_unreachable(); }
}  // namespace jitcu_detail

#elif defined(__CUDACC_RTC__)  // all code is device code, which cannot throw

namespace jitcu_detail {
template <class... Parts_> [[noreturn]] __device__ void throw_(const Parts_&...) {
  __trap();
  __builtin_unreachable();
}
}  // namespace jitcu_detail

#else

// libstdc++ has these in small headers; <stdexcept> would treble the time of a small build.
#if __has_include(<bits/exception.h>) && !__has_include(<__config>)
#include <bits/exception.h>
#endif
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE <= 15  // later ones may move it
#include <bits/functexcept.h>
#define JITCU_THROW_ std::__throw_runtime_error
#else
#include <stdexcept>
#define JITCU_THROW_ throw std::runtime_error
#endif

#include <jitcu/detail/hide_macros.h>

namespace jitcu_detail {

constexpr int message_bytes_ = 1024;

// A check's parts become one printf call with a constant format, which is the least code to compile.
// A variadic function is never inlined.
[[noreturn]] __attribute__((__cold__)) inline void raise_(const char* format_, ...) {
  __builtin_va_list values_;
  __builtin_va_start(values_, format_);
  char message_[message_bytes_];
  __builtin_vsnprintf(message_, sizeof message_, format_, values_);
  __builtin_va_end(values_);
  JITCU_THROW_(message_);
}

template <char... Letters_> struct Format_ {
  static constexpr char text_[] = {Letters_..., 0};
  template <char... More_> Format_<Letters_..., More_...> operator+(Format_<More_...>) const;
};

// One part of a message: its value, and its printf format.
template <class Value_, char... Letters_> struct Piece_ {
  using format_ = Format_<'%', Letters_...>;
  Value_ value_;
};
using Text_ = Piece_<const char*, 's'>;
using Integer_ = Piece_<long long, 'l', 'l', 'd'>;
struct Copied_ {
  using format_ = Text_::format_;
  char value_[256];
};

#define JITCU_PIECE_(type_, value_, ...) \
  inline Piece_<__VA_ARGS__> piece_(type_ part_) { return {value_}; }
JITCU_PIECE_(const char*, part_ ? part_ : "(null)", const char*, 's')
JITCU_PIECE_(char*, part_ ? part_ : "(null)", const char*, 's')
JITCU_PIECE_(bool, part_ ? "true" : "false", const char*, 's')
JITCU_PIECE_(char, part_, int, 'c')
JITCU_PIECE_(float, part_, double, 'g')
JITCU_PIECE_(double, part_, double, 'g')
JITCU_PIECE_(unsigned long, part_, unsigned long, 'l', 'u')
JITCU_PIECE_(unsigned long long, part_, unsigned long long, 'l', 'l', 'u')

template <class Part_> Piece_<const void*, 'p'> piece_(Part_* part_) { return {(const void*)part_}; }

template <class Part_>  // std::string, and std::string_view, which has no terminator
auto other_piece_(const Part_& part_, int) -> decltype(part_.substr(0), Copied_{}) {
  Copied_ copy_{};
  part_.copy(copy_.value_, sizeof copy_.value_ - 1);
  return copy_;
}
template <class Part_>  // an enum that can name its values, as DataType does
auto other_piece_(const Part_& part_, int) -> decltype(void(jitcu_name_(part_)), Text_()) {
  return piece_(jitcu_name_(part_));
}
template <class Part_> auto other_piece_(const Part_& part_, long) {
  if constexpr (__is_class(Part_)) return piece_(float(part_));  // half and similar types
  else if constexpr (__is_enum(Part_)) return Integer_{static_cast<long long>(part_)};
  else if constexpr (Part_(1) / Part_(2) != 0) return piece_(double(part_));
  else return Integer_{static_cast<long long>(part_)};
}
template <class Part_> auto piece_(const Part_& part_) { return other_piece_(part_, 0); }

template <class... Parts_> [[noreturn]] __attribute__((__always_inline__)) inline void throw_(Parts_... parts_) {
  using Whole_ = decltype((Format_<>{} + ... + typename decltype(piece_(parts_))::format_{}));
  raise_(Whole_::text_, piece_(parts_).value_...);
}

}  // namespace jitcu_detail

#include <jitcu/detail/restore_macros.h>

#endif
#endif
