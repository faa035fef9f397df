// The common part of Thrust, which nearly every header under thrust/ gives whole.
#pragma once

#include <emulator/thrust/dispatch.h>

// Sources rely on Thrust to bring these.
#include <iostream>
#include <memory>

#define THRUST_MAJOR_VERSION 3
#define THRUST_MINOR_VERSION 0
#define THRUST_VERSION 300000
