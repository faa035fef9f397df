// Runs a library's first kernel on the runtime alone, without Python, and prints its array of ints.
#include <dlfcn.h>

#include <cstdio>

#include "runtime.h"

int main(int, char** words) {
  using namespace emulator;
  void* library = dlopen(words[1], RTLD_NOW);
  if (!library) return puts(dlerror());
  const auto kernel = make_kernel(static_cast<Module_*>(dlsym(library, "jitcu_emulated_module")),
                                  static_cast<Kernel_*>(dlsym(library, "jitcu_emulated_0")));
  int values[4 * 64] = {}, *pointer = values;
  void* args[] = {&pointer};
  long long bytes = sizeof values;
  const jitcu_launch shape = {{4, 1, 1}, {64, 1, 1}, {}, 0, 0, 0, &bytes};
  jitcu_call call = {nullptr, args};
  if (launch_kernel(kernel.get(), &shape, &call)) return puts(take_failure().text.c_str());
  for (int value : values) printf("%d ", value);
  pointer = nullptr, bytes = 0;
  if (launch_kernel(kernel.get(), &shape, &call)) printf("\n%s", take_failure().text.c_str());
}
