#include <emulator/thrust.h>
