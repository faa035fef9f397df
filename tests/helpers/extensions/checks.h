// The macros that raise, and how they word their messages.
#pragma once

#include <stdexcept>

#include "cases.h"
#include "message_parts.h"

struct Point {
  int x, y;
};

inline std::ostream& operator<<(std::ostream& stream, const Point& point) {
  return stream << "(" << point.x << ", " << point.y << ")";
}

template <class Error, class Action> std::string caught(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what_without_backtrace();
  }
  return "nothing was thrown";
}

inline int evaluations_of_a_message() {
  int evaluations = 0;
  TORCH_CHECK(true, "unused ", ++evaluations);
  TORCH_CHECK(++evaluations > 0);
  return evaluations;
}

inline void rethrow_with_cleanup(const Tensor& x) {
  try {
    x.select(0, 9);
  } catch (...) {
    x.add_(1);
    throw;
  }
}

#define CHECK_CUDA(x) TORCH_CHECK(x.is_cuda(), #x " must be a CUDA tensor")

inline void add_checks_cases() {
  RETURNS(c10::str(), c10::str("text"), c10::str(std::string("a"), 'b', std::string_view("c")));
  RETURNS(c10::str(MESSAGE_PARTS));
  RAISES(RuntimeError, TORCH_CHECK(false, MESSAGE_PARTS));
  RETURNS(c10::str(Point{1, 2}, c10::complex<float>(1, -2)));
  RETURNS(c10::str(std::hex, 255));

  RUNS(TORCH_CHECK(x.dim() == 2, "unused"));
  RETURNS(evaluations_of_a_message());
  RAISES(RuntimeError, TORCH_CHECK(x.dim() == 3));
  RAISES(RuntimeError, TORCH_CHECK(x.dim() == 3, "wrong rank"));
  RAISES(RuntimeError, TORCH_CHECK(false, std::string("a string")));
  RAISES(RuntimeError, TORCH_CHECK(false, 42));
  RAISES(RuntimeError, TORCH_CHECK(false, ""));
  RAISES(RuntimeError, TORCH_CHECK(false, "got ", x.sizes(), " of ", x.dtype(), " on ", x.device(), ", ", 0.5));
  RAISES(RuntimeError, TORCH_CHECK(false, "two\nlines, 100%s and größer"));
  RAISES(RuntimeError, TORCH_CHECK(false, std::string(5000, 'a'), "z"));
  RAISES(RuntimeError, TORCH_CHECK(false, "expected CPUFloatType or CUDAHalfType"));
  RAISES(RuntimeError, CHECK_CUDA(x));
  RAISES(IndexError, TORCH_CHECK_INDEX(false, "index ", 3));
  RAISES(ValueError, TORCH_CHECK_VALUE(false, "value ", 3));
  RAISES(TypeError, TORCH_CHECK_TYPE(false, "type ", x.scalar_type()));
  RAISES(NotImplementedError, TORCH_CHECK_NOT_IMPLEMENTED(false, "later"));
  RAISES(RuntimeError, AT_ERROR("failed with ", 3));
  RAISES(RuntimeError, AT_ASSERT(x.dim() == 3));
  RAISES(RuntimeError, AT_ASSERTM(x.dim() == 3, "rank ", x.dim()));
  RAISES(RuntimeError, TORCH_INTERNAL_ASSERT(x.dim() == 3));
  RAISES(RuntimeError, TORCH_INTERNAL_ASSERT(x.dim() == 3, "one literal"));
  RAISES(RuntimeError, TORCH_INTERNAL_ASSERT(x.dim() == 3, "rank ", x.dim()));

  RETURNS(caught<c10::Error>([&] { TORCH_CHECK(false, "mine ", 1); }));
  RETURNS(caught<c10::Error>([&] { TORCH_CHECK_VALUE(false, "a subclass"); }));
  RETURNS(caught<c10::IndexError>([&] { x.size(5); }));
  RETURNS(caught<c10::Error>([&] { x.mm(y); }), x + y);
  RETURNS(caught<c10::IndexError>([&] { x.select(0, 9); }));
  RAISES(RuntimeError, caught<c10::IndexError>([&] { x.mm(y); }));
  RAISES(IndexError, rethrow_with_cleanup(x));

  RAISES(RuntimeError, throw std::runtime_error("runtime"));
  RAISES(RuntimeError, throw std::logic_error("logic"));
  RAISES(RuntimeError, throw std::invalid_argument("argument"));
  RAISES(RuntimeError, throw std::out_of_range("range"));
  RAISES(RuntimeError, throw std::overflow_error("overflow"));
  RAISES(RuntimeError, throw std::bad_alloc());
  RAISES(RuntimeError, throw 3);
}
