// The C library's types and functions under their names in std.
#pragma once

namespace std {
using ::size_t, ::ptrdiff_t, ::clock_t, ::clock, ::printf, ::malloc, ::free, ::memcpy, ::memset;
using nullptr_t = decltype(nullptr);
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using intptr_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using uintptr_t = unsigned long long;
}  // namespace std
