// Names std::exception for the entry code. It follows the user's source, which may configure the
// standard library, or use none of it and have other uses for its names.
#pragma GCC system_header

#undef char
#undef default
#undef exception
#undef noexcept
#undef operator
#undef public
#undef std
#undef virtual
#undef what

#if defined(__GLIBCXX__)
#include <bits/exception.h>
#elif defined(_LIBCPP_VERSION)
#include <exception>
#else
// No header of the library has been read. libstdc++ and libc++ both define the class like this.
namespace std {
class __attribute__((__visibility__("default"))) exception {
 public:
  virtual ~exception() noexcept;
  virtual const char* what() const noexcept;
};
}  // namespace std
#endif

using jitcu_exception = std::exception;
