// TensorArg, and the checks that name it in their messages.
#pragma once
#include <jitcu/lean/parts/tensor.h>

namespace at {

using CheckedFrom = const char*;

struct TensorArg {
  TensorArg(const Tensor& tensor, const char* name, int pos) : tensor(tensor), name(name), pos(pos) {}
  TensorArg(Tensor&&, const char*, int) = delete;
  const Tensor* operator->() const { return &tensor; }
  const Tensor& operator*() const { return tensor; }
  jitcu_lean::Text label() const {
    return pos ? jitcu_lean::text_of("argument #", pos, " '", name, "'") : jitcu_lean::text_of("'", name, "'");
  }

  const Tensor& tensor;
  const char* name;
  int pos;
};

#define JITCU_LEAN_CHECK_ARG(condition, ...) \
  if (!(condition)) jitcu_lean::fail(jitcu_lean::text_of(__VA_ARGS__, " (while checking arguments for ", from, ")"))

inline void checkDim(CheckedFrom from, const TensorArg& arg, int64_t dim) {
  JITCU_LEAN_CHECK_ARG(arg->dim() == dim, "Expected ", dim, "-dimensional tensor, but got ", arg->dim(),
                       "-dimensional tensor for ", arg.label());
}

inline void checkContiguous(CheckedFrom from, const TensorArg& arg) {
  JITCU_LEAN_CHECK_ARG(arg->is_contiguous(), "Expected contiguous tensor, but got non-contiguous tensor for ",
                       arg.label());
}

inline void checkSameGPU(CheckedFrom from, const TensorArg& a, const TensorArg& b) {
  const auto on_cpu = [](const TensorArg& arg) {
    return arg->is_cpu() ? jitcu_lean::text_of("Tensor for ", arg.label(), " is on CPU, ") : jitcu_lean::Text();
  };
  JITCU_LEAN_CHECK_ARG(!a->is_cpu() && !b->is_cpu(), on_cpu(a), on_cpu(b), "but expected it to be on GPU");
  JITCU_LEAN_CHECK_ARG(a->get_device() == b->get_device(), "Expected tensor for ", a.label(),
                       " to have the same device as tensor for ", b.label(), "; but device ", int(a->get_device()),
                       " does not equal ", int(b->get_device()));
}

inline void checkSameType(CheckedFrom from, const TensorArg& a, const TensorArg& b) {
  JITCU_LEAN_CHECK_ARG(a->type() == b->type(), "Expected tensor for ", a.label(),
                       " to have the same type as tensor for ", b.label(), "; but type ", a->type().name(),
                       " does not equal ", b->type().name());
}

#undef JITCU_LEAN_CHECK_ARG

// Checks each defined tensor against the first.
inline void checkAllSame(CheckedFrom from, ArrayRef<TensorArg> args,
                         void (*check)(CheckedFrom, const TensorArg&, const TensorArg&)) {
  const TensorArg* first = nullptr;
  for (const TensorArg& arg : args) {
    if (!arg->defined()) continue;
    if (first) check(from, *first, arg);
    else first = &arg;
  }
}

inline void checkAllSameGPU(CheckedFrom from, ArrayRef<TensorArg> args) { checkAllSame(from, args, checkSameGPU); }
inline void checkAllSameType(CheckedFrom from, ArrayRef<TensorArg> args) { checkAllSame(from, args, checkSameType); }
inline void checkAllContiguous(CheckedFrom from, ArrayRef<TensorArg> args) {
  for (const TensorArg& arg : args)
    if (arg->defined()) checkContiguous(from, arg);
}

}  // namespace at
