// c10::Error, the macros that throw it, and the text of their messages.
#pragma once
#include <jitcu/detail/host.h>
#include <jitcu/lean/parts/macros.h>

namespace jitcu_lean {

// A counted reference to a Python object, or to none.
class Object {
 public:
  Object() = default;
  explicit Object(jitcu_object* owned) : handle(owned) {}
  Object(const Object& other) : handle(share(other.handle)) {}
  Object(Object&& other) noexcept : handle(other.handle) { other.handle = nullptr; }
  Object& operator=(Object other) noexcept {
    jitcu_object* old = handle;
    handle = other.handle;
    other.handle = old;
    return *this;
  }
  ~Object() {
    if (handle && !__atomic_sub_fetch(&handle->references_, 1, __ATOMIC_ACQ_REL)) jitcu_host_2.destroy_(handle);
  }

  static jitcu_object* share(const void* borrowed) {
    auto* object = static_cast<jitcu_object*>(const_cast<void*>(borrowed));
    if (object) __atomic_add_fetch(&object->references_, 1, __ATOMIC_RELAXED);
    return object;
  }

  jitcu_object* handle = nullptr;
};

// T, as a type that is looked at only when a template is used. So <string> need not be included.
template <class T, class> struct Deferred {
  using type = T;
};

// Specialized for each type that torch can print, with `static void print(Text&, const T&)`.
template <class T> struct Printer {};

template <class T, class = void> constexpr bool is_printable = false;
template <class T> constexpr bool is_printable<T, decltype(void(&Printer<T>::print))> = true;
template <class T, class = void> constexpr bool is_string = false;
template <class T> constexpr bool is_string<T, decltype(void(std::declval<T>().find_first_not_of('x')))> = true;

// A string that prints values as a stream would, without the headers that streams need.
class Text {
 public:
  Text() = default;
  Text(const Text& other) { append(other.c_str(), other.size_); }
  Text& operator=(const Text&) = delete;
  ~Text() { ::free(data_); }

  const char* c_str() const { return data_ ? data_ : ""; }
  size_t size() const { return size_; }

  void append(const char* text, size_t count) {
    char* larger = static_cast<char*>(::realloc(data_, size_ + count + 1));
    if (!larger) throw std::bad_alloc();
    ::memcpy(larger + size_, text, count);
    data_ = larger;
    data_[size_ += count] = 0;
  }

  template <class T> void add(const T& value) {
    if constexpr (std::is_same_v<T, Text>) {
      append(value.c_str(), value.size());
    } else if constexpr (is_printable<T>) {
      Printer<T>::print(*this, value);
    } else if constexpr (std::is_convertible_v<const T&, const char*>) {
      if (const char* text = value) append(text, ::strlen(text));
    } else if constexpr (std::is_integral_v<T> && sizeof(T) == 1 && !std::is_same_v<T, bool>) {
      append(reinterpret_cast<const char*>(&value), 1);
    } else if constexpr (std::is_unsigned_v<T>) {
      format("%llu", static_cast<unsigned long long>(value));
    } else if constexpr (std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, long long>)) {
      format("%lld", static_cast<long long>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      format("%Lg", static_cast<long double>(value));
    } else if constexpr (std::is_convertible_v<T, const void*>) {
      format("%#llx", reinterpret_cast<unsigned long long>(static_cast<const void*>(value)));
    } else if constexpr (is_string<T>) {
      append(value.data(), value.size());
    } else {
      typename Deferred<std::ostringstream, T>::type stream;
      stream << value;
      add(stream.str());
    }
  }

  template <class Items> void join(const Items& items, const char* separator) {
    const char* before = "";
    for (const auto& item : items) add(before), add(item), before = separator;
  }

 private:
  template <class T> void format(const char* how, T value) {
    char digits[48];
    append(digits, ::snprintf(digits, sizeof digits, how, value));
  }

  char* data_ = nullptr;
  size_t size_ = 0;
};

template <class... Parts> Text text_of(const Parts&... parts) {
  Text text;
  (text.add(parts), ...);
  return text;
}

template <class T> struct Printer<std::vector<T>> {
  static void print(Text& text, const std::vector<T>& items) {
    const size_t shown = items.size() < 100 ? items.size() : 100;
    for (size_t i = 0; i < shown; ++i) text.add(i ? " " : ""), text.add(items[i]);
    if (shown < items.size()) text.add(" ...");
  }
};

}  // namespace jitcu_lean

namespace c10 {

template <class Traits, class T, std::enable_if_t<jitcu_lean::is_printable<T>, int> = 0>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, const T& value) {
  return stream << jitcu_lean::text_of(value).c_str();
}

class Error : public std::exception {
 public:
  // `cause` is the Python exception that this stands for, and `kind` names the one to raise otherwise.
  Error(const char* kind, const jitcu_lean::Text& message, jitcu_lean::Object cause = {})
      : kind(kind), cause(cause), message_(message) {}
  const char* what() const noexcept override { return message_.c_str(); }
  const char* what_without_backtrace() const noexcept { return what(); }
  template <class String = std::string> String msg() const { return what(); }

  const char* kind;
  jitcu_lean::Object cause;

 private:
  jitcu_lean::Text message_;
};

struct IndexError : Error {
  using Error::Error;
};
struct ValueError : Error {
  using Error::Error;
};
struct TypeError : Error {
  using Error::Error;
};
struct NotImplementedError : Error {
  using Error::Error;
};

}  // namespace c10

namespace jitcu_lean {

// The text of a user's message. With streams at hand it uses one, for manipulators and the user's own <<.
template <class... Parts> Text message_of(const Parts&... parts) {
#if defined(JITCU_MENTIONS_STREAMS) || defined(JITCU_MENTIONS_LIBRARY)
  using c10::operator<<;
  std::ostringstream stream;
  (void)(stream << ... << parts);
  return text_of(stream.str());
#else
  return text_of(parts...);
#endif
}

template <class... Parts> Text message_or(const char* usual, const Parts&... parts) {
  if constexpr (sizeof...(parts) == 0) return text_of(usual);
  else return message_of(parts...);
}

[[noreturn]] inline void throw_python_error(jitcu_object* owned) {
  const Object cause(owned);
  const Text message = text_of(static_cast<const char*>(owned->data_));
  switch (owned->dtype_) {
    case 1: throw c10::IndexError("", message, cause);
    case 2: throw c10::ValueError("", message, cause);
    case 3: throw c10::TypeError("", message, cause);
    case 4: throw c10::NotImplementedError("", message, cause);
    default: throw c10::Error("", message, cause);
  }
}

[[noreturn]] inline void fail(const Text& message) { throw c10::Error("Error", message); }
[[noreturn]] inline void fail(const char* message) { fail(text_of(message)); }

inline void warn(const Text& message, const char* file, int line) {
  const Text whole = text_of(message, " (Triggered internally at ", file, ":", line, ".)");
  jitcu_value text{};
  text.tag_ = JITCU_IS_TEXT, text.pointer_ = whole.c_str(), text.count_ = whole.size();
  if (jitcu_object* error = jitcu_host_2.call_("warn", &text, 1, nullptr, nullptr)) throw_python_error(error);
}

}  // namespace jitcu_lean

namespace c10 {
template <class... Parts> auto str(const Parts&... parts) {
  const jitcu_lean::Text text = jitcu_lean::message_of(parts...);
  return typename jitcu_lean::Deferred<std::string, void(Parts * ...)>::type(text.c_str(), text.size());
}
}  // namespace c10

// As torch's, these are bare if statements, so a source may leave out the semicolon.
#define JITCU_LEAN_CHECK(Kind, condition, ...)                                                                  \
  if (C10_UNLIKELY(!(condition))) {                                                                             \
    throw ::c10::Kind(#Kind, ::jitcu_lean::message_or(                                                        \
                                 "Expected " #condition " to be true, but got false.  "                       \
                                 "(Could this error message be improved?  If so, please report an enhancement " \
                                 "request to PyTorch.)",                                                      \
                                 ##__VA_ARGS__)); \
  }
#define TORCH_CHECK(condition, ...)                                                                              \
  if (C10_UNLIKELY(!(condition))) {                                                                              \
    ::jitcu_lean::fail(::jitcu_lean::message_or("Expected " #condition " to be true, but got false.  "         \
                                                "(Could this error message be improved?  If so, please report " \
                                                "an enhancement request to PyTorch.)",                         \
                                                ##__VA_ARGS__)); \
  }
#define TORCH_CHECK_INDEX(condition, ...) JITCU_LEAN_CHECK(IndexError, condition, ##__VA_ARGS__)
#define TORCH_CHECK_VALUE(condition, ...) JITCU_LEAN_CHECK(ValueError, condition, ##__VA_ARGS__)
#define TORCH_CHECK_TYPE(condition, ...) JITCU_LEAN_CHECK(TypeError, condition, ##__VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(condition, ...) JITCU_LEAN_CHECK(NotImplementedError, condition, ##__VA_ARGS__)
#define TORCH_INTERNAL_ASSERT(condition, ...)                                                                                                               \
  if (C10_UNLIKELY(!(condition))) {                                                                                                                         \
    ::jitcu_lean::fail(::jitcu_lean::message_of(                                                                                                            \
        #condition " INTERNAL ASSERT FAILED at " C10_STRINGIZE(__FILE__) ":" C10_STRINGIZE(__LINE__) ", please report a bug to PyTorch. ", ##__VA_ARGS__)); \
  }
#define AT_ASSERT(...)                  \
  do {                                  \
    TORCH_INTERNAL_ASSERT(__VA_ARGS__); \
  } while (false)
#define AT_ASSERTM(condition, ...)                   \
  do {                                               \
    TORCH_INTERNAL_ASSERT(condition, ##__VA_ARGS__); \
  } while (false)
#define AT_ERROR(...)                                          \
  do {                                                         \
    ::jitcu_lean::fail(::jitcu_lean::message_of(__VA_ARGS__)); \
  } while (false)
#define TORCH_WARN(...) ::jitcu_lean::warn(::jitcu_lean::message_of(__VA_ARGS__), __FILE__, __LINE__);
#define TORCH_WARN_ONCE(...)                                                                          \
  {                                                                                                   \
    [[maybe_unused]] static const bool jitcu_warned = [&] { TORCH_WARN(__VA_ARGS__) return true; }(); \
  }
