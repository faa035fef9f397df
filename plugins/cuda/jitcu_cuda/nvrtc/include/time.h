// NVRTC has clock built in.
#pragma once
#define CLOCKS_PER_SEC 1000000L
