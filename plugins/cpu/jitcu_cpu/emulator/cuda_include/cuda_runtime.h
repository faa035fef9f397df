// What kernels use of this header is built in, but for the C headers that it brings.
#include <limits.h>
#include <string.h>
