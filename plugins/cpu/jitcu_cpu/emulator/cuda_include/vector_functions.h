#include <emulator/vectors.h>
#include <host_defines.h>
