// Pieces of error messages.
#include <cstdarg>
#include <cstdio>

#include "runtime.h"

namespace emulator {

std::string format(const char* format, ...) {
  char text[2048];
  va_list values;
  va_start(values, format);
  vsnprintf(text, sizeof text, format, values);
  va_end(values);
  return text;
}

std::string spell(Triple_ index) { return format("(%u, %u, %u)", index.x_, index.y_, index.z_); }

std::string spell_thread(const Block& block, const Thread& thread) {
  return "block " + spell(block.index) + ", thread " + spell(thread.index);
}

}  // namespace emulator
