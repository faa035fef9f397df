// NVRTC has size_t, malloc and free built in.
#pragma once
#include <sys/types.h>
#define RAND_MAX 2147483647
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
