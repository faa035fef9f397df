// ScalarType, TypeMeta and Scalar.
#pragma once
#include <jitcu/lean/parts/errors.h>

#if defined(JITCU_MENTIONS_HALF) || defined(JITCU_MENTIONS_BFLOAT16)
#include <jitcu/lean/parts/half.h>
#endif
#ifdef JITCU_MENTIONS_COMPLEX
#include <jitcu/lean/parts/complex.h>
#endif

namespace c10 {

struct Half;
struct BFloat16;
template <class T> struct complex;

// The dtypes that have a C++ type here: the name, torch's number, the size, and the type as printed.
// clang-format off
#define JITCU_LEAN_TYPED_DTYPES(X)                                                                          \
  X(Byte, 0, 1, unsigned char) X(Char, 1, 1, signed char) X(Short, 2, 2, short int) X(Int, 3, 4, int)        \
  X(Long, 4, 8, long int) X(Half, 5, 2, c10::Half) X(Float, 6, 4, float) X(Double, 7, 8, double)             \
  X(ComplexFloat, 9, 8, c10::complex<float>) X(ComplexDouble, 10, 16, c10::complex<double>)                  \
  X(Bool, 11, 1, bool) X(BFloat16, 15, 2, c10::BFloat16) X(UInt16, 27, 2, short unsigned int)                \
  X(UInt32, 28, 4, unsigned int) X(UInt64, 29, 8, long unsigned int)
#define JITCU_LEAN_DTYPES(X)                                                                                \
  JITCU_LEAN_TYPED_DTYPES(X) X(ComplexHalf, 8, 4, c10::complex<c10::Half>) X(QInt8, 12, 1, c10::qint8)       \
  X(QUInt8, 13, 1, c10::quint8) X(QInt32, 14, 4, c10::qint32) X(Float8_e5m2, 23, 1, c10::Float8_e5m2)        \
  X(Float8_e4m3fn, 24, 1, c10::Float8_e4m3fn) X(Float8_e5m2fnuz, 25, 1, c10::Float8_e5m2fnuz)                \
  X(Float8_e4m3fnuz, 26, 1, c10::Float8_e4m3fnuz) X(Float8_e8m0fnu, 44, 1, c10::Float8_e8m0fnu)              \
  X(Float4_e2m1fn_x2, 45, 1, c10::Float4_e2m1fn_x2)

#define JITCU_LEAN_ROW(name, number, size, type) name = number,
enum class ScalarType : int8_t { JITCU_LEAN_DTYPES(JITCU_LEAN_ROW) Undefined = 127 };
#undef JITCU_LEAN_ROW

#define JITCU_LEAN_ROW(name, number, size, type) constexpr ScalarType k##name = ScalarType::name;
JITCU_LEAN_DTYPES(JITCU_LEAN_ROW)
#undef JITCU_LEAN_ROW

template <class T> struct CppTypeToScalarType;
namespace impl {
template <ScalarType> struct ScalarTypeToCPPType;
template <ScalarType Type> using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<Type>::type;
}
#define JITCU_LEAN_ROW(name, number, size, cxx)                                                         \
  template <> struct CppTypeToScalarType<cxx> { static constexpr ScalarType value = ScalarType::name; }; \
  template <> struct impl::ScalarTypeToCPPType<ScalarType::name> { using type = cxx; };
JITCU_LEAN_TYPED_DTYPES(JITCU_LEAN_ROW)
#undef JITCU_LEAN_ROW
// clang-format on

}  // namespace c10

namespace jitcu_lean {

struct DtypeFacts {
  const char *name, *cxx_name;
  size_t size;
};

inline DtypeFacts facts_of(c10::ScalarType type) {
#define JITCU_LEAN_ROW(name, number, size, cxx) \
  case number: return {#name, #cxx, size};
  switch (static_cast<int>(type)) {
    JITCU_LEAN_DTYPES(JITCU_LEAN_ROW)
    case 127: return {"UNKNOWN_SCALAR", "nullptr (uninitialized)", 0};
    default: return {"UNKNOWN_SCALAR", "unknown", 1};
  }
#undef JITCU_LEAN_ROW
}

template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<c10::complex<T>> = true;
template <class T> constexpr bool is_short_float = std::is_same_v<T, c10::Half> || std::is_same_v<T, c10::BFloat16>;

}  // namespace jitcu_lean

namespace c10 {

inline const char* toString(ScalarType type) { return jitcu_lean::facts_of(type).name; }
inline size_t elementSize(ScalarType type) { return jitcu_lean::facts_of(type).size; }
inline bool isComplexType(ScalarType type) { return type >= kComplexHalf && type <= kComplexDouble; }
inline bool isIntegralType(ScalarType type, bool includeBool) {
  return type <= kLong || (type >= kUInt16 && type <= kUInt64) || (includeBool && type == kBool);
}
inline bool isReducedFloatingType(ScalarType type) {
  return type == kHalf || type == kBFloat16 || (type >= kFloat8_e5m2 && type <= kFloat8_e4m3fnuz) ||
         type == kFloat8_e8m0fnu || type == kFloat4_e2m1fn_x2;
}
inline bool isFloatingType(ScalarType type) { return type == kFloat || type == kDouble || isReducedFloatingType(type); }

class TypeMeta {
 public:
  TypeMeta() = default;
  static TypeMeta fromScalarType(ScalarType type) {
    TypeMeta meta;
    meta.type_ = type;
    return meta;
  }
  template <class T> static TypeMeta Make() { return fromScalarType(CppTypeToScalarType<T>::value); }
  template <class T> bool Match() const { return type_ == CppTypeToScalarType<T>::value; }
  ScalarType toScalarType() const { return type_; }
  size_t itemsize() const { return elementSize(type_); }
#ifdef JITCU_MENTIONS_STRINGS
  std::string_view name() const { return jitcu_lean::facts_of(type_).cxx_name; }
#endif

 private:
  ScalarType type_ = ScalarType::Undefined;
};

inline ScalarType typeMetaToScalarType(TypeMeta meta) { return meta.toScalarType(); }
inline TypeMeta scalarTypeToTypeMeta(ScalarType type) { return TypeMeta::fromScalarType(type); }
inline bool operator==(TypeMeta a, ScalarType b) { return a.toScalarType() == b; }
inline bool operator!=(TypeMeta a, ScalarType b) { return a.toScalarType() != b; }
inline bool operator==(ScalarType a, TypeMeta b) { return a == b.toScalarType(); }
inline bool operator!=(ScalarType a, TypeMeta b) { return a != b.toScalarType(); }
inline bool operator==(TypeMeta a, TypeMeta b) { return a.toScalarType() == b.toScalarType(); }
inline bool operator!=(TypeMeta a, TypeMeta b) { return a.toScalarType() != b.toScalarType(); }

class Scalar {
 public:
  Scalar() : Scalar(0) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T> || jitcu_lean::is_short_float<T> ||
                                          (std::is_enum_v<T> && std::is_convertible_v<T, int64_t>),
                                      int> = 0>
  Scalar(T number) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value.int_ = static_cast<int64_t>(number);
      value.tag_ = std::is_same_v<T, bool>                   ? JITCU_IS_BOOL
                   : std::is_unsigned_v<T> && value.int_ < 0 ? JITCU_IS_UINT
                                                             : JITCU_IS_INT;
    } else {
      value.tag_ = JITCU_IS_FLOAT, value.float_ = static_cast<double>(number);
    }
  }
  template <class T> Scalar(complex<T> number) {
    value.tag_ = JITCU_IS_COMPLEX, value.float_ = number.real(), value.imaginary_ = number.imag();
  }

  bool isBoolean() const { return value.tag_ == JITCU_IS_BOOL; }
  bool isComplex() const { return value.tag_ == JITCU_IS_COMPLEX; }
  bool isFloatingPoint() const { return value.tag_ == JITCU_IS_FLOAT; }
  bool isIntegral(bool includeBool) const { return isBoolean() ? includeBool : !isComplex() && !isFloatingPoint(); }
  ScalarType type() const {
    if (isIntegral(false)) return value.tag_ == JITCU_IS_UINT ? kUInt64 : kLong;
    return isBoolean() ? kBool : isComplex() ? kComplexDouble : kDouble;
  }

  template <class T> T to() const {
    if constexpr (jitcu_lean::is_complex<T>) {
      using Part = typename T::value_type;
      if (!isComplex()) return T(to<Part>());
      return T(Scalar(value.float_).to<Part>(), Scalar(value.imaginary_).to<Part>());
    } else if constexpr (std::is_same_v<T, bool>) {
      return isIntegral(true) ? value.int_ != 0 : value.float_ != 0 || (isComplex() && value.imaginary_ != 0);
    } else {
      using Limits = std::numeric_limits<T>;
      check_range(CppTypeToScalarType<T>::value, static_cast<double>(Limits::lowest()),
                  static_cast<double>(Limits::max()));
      if (value.tag_ == JITCU_IS_UINT) return static_cast<T>(static_cast<uint64_t>(value.int_));
      return isIntegral(true) ? static_cast<T>(value.int_) : static_cast<T>(value.float_);
    }
  }
  uint8_t toByte() const { return to<uint8_t>(); }
  int8_t toChar() const { return to<int8_t>(); }
  int16_t toShort() const { return to<int16_t>(); }
  int toInt() const { return to<int>(); }
  int64_t toLong() const { return to<int64_t>(); }
  float toFloat() const { return to<float>(); }
  double toDouble() const { return to<double>(); }
  bool toBool() const { return to<bool>(); }

  jitcu_value value{};

 private:
  void check_range(ScalarType type, double lowest, double highest) const {
    double number = value.float_;
    bool fits = !isComplex() || value.imaginary_ == 0;
    if (value.tag_ == JITCU_IS_UINT) {
      number = static_cast<double>(static_cast<uint64_t>(value.int_));
      fits = type != kLong;
    } else if (isIntegral(true)) {
      number = static_cast<double>(value.int_);
      if (lowest == 0) lowest = -highest;  // a negative integer wraps around in an unsigned type
    }
    if (fits && (isFloatingType(type) && !__builtin_isfinite(number) ? true : number >= lowest && number <= highest))
      return;
    static const char* const INTEGERS[] = {"uint8_t", "int8_t", "int16_t", "int", "int64_t"};
    static const char* const UNSIGNED[] = {"uint16_t", "uint32_t", "uint64_t"};
    const char* name = type <= kLong     ? INTEGERS[static_cast<int>(type)]
                       : type >= kUInt16 ? UNSIGNED[static_cast<int>(type) - static_cast<int>(kUInt16)]
                                         : jitcu_lean::facts_of(type).cxx_name;
    jitcu_lean::fail(jitcu_lean::text_of("value cannot be converted to type ", name, " without overflow"));
  }
};

}  // namespace c10

namespace caffe2 {
using c10::TypeMeta;
}

namespace torch {
using Dtype = ScalarType;
constexpr Dtype kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong;
constexpr Dtype kU8 = kByte, kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong;
constexpr Dtype kU16 = kUInt16, kU32 = kUInt32, kU64 = kUInt64;
constexpr Dtype kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble, kF16 = kHalf, kF32 = kFloat, kF64 = kDouble;
}  // namespace torch

namespace jitcu_lean {
template <> struct Printer<c10::ScalarType> {
  static void print(Text& text, const c10::ScalarType& type) { text.add(facts_of(type).name); }
};
template <> struct Printer<c10::TypeMeta> {
  static void print(Text& text, const c10::TypeMeta& meta) { text.add(facts_of(meta.toScalarType()).cxx_name); }
};
}  // namespace jitcu_lean
