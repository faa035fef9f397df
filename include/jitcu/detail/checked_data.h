// The check of the dtype that Tensor::data_ptr<T>() makes in a debug build.
#ifndef JITCU_DETAIL_CHECKED_DATA_H
#define JITCU_DETAIL_CHECKED_DATA_H

#include <jitcu/detail/blame.h>

#include <jitcu/detail/hide_macros.h>

namespace jitcu_detail {

// Whether a correct program may read this dtype as a number of this category and size.
constexpr bool can_read_(jc::DataType type_, int category_, unsigned size_) {
  const bool is_integer_ = category_ == JITCU_SIGNED || category_ == JITCU_UNSIGNED;
  const bool is_float_ = category_ == JITCU_FLOAT, is_bits_ = category_ == JITCU_UNSIGNED;
  if (!(is_integer_ || is_float_) || size_ == 1) return true;  // bytes, or a type of the user's own
  switch (type_) {
    case jc::kUint8:
    case jc::kInt8: return true;  // memory with no type, such as a workspace
    case jc::kUint16:
    case jc::kInt16: return is_integer_ && size_ == 2;
    case jc::kUint32:
    case jc::kInt32: return is_integer_ && size_ == 4;
    case jc::kUint64:
    case jc::kInt64: return is_integer_ && size_ == 8;
    case jc::kFloat32: return (is_float_ || is_bits_) && size_ == 4;
    case jc::kFloat64:
    case jc::kComplex128: return (is_float_ || is_bits_) && size_ == 8;
    case jc::kComplex64: return is_bits_ || (is_float_ && size_ == 4);
    default: return is_bits_ || (is_integer_ && size_ == 2);  // C++ has no such type, so its bits are read
  }
}

template <class Type_> void check_data_(const jc::Tensor& tensor_) {
  constexpr jitcu_type read_ = Element_<Type_>::as_(0, 0, 0);
  if (!tensor_.data || can_read_(tensor_.dtype, read_.category_, read_.size_)) return;
  blame_(tensor_);
  const char* const kind_ = read_.category_ == JITCU_FLOAT ? "f" : read_.category_ == JITCU_SIGNED ? "i" : "u";
  throw_("a tensor has dtype ", tensor_.dtype, ", and data_ptr reads it as ", kind_, 8 * read_.size_,
         ". Convert it, or cast its `data` if you mean to reinterpret the bytes.");
}

}  // namespace jitcu_detail

#include <jitcu/detail/restore_macros.h>

#endif
