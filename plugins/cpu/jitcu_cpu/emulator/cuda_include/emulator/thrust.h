// The common part of Thrust, which nearly every header under thrust/ gives whole. An algorithm runs on the
// thread that calls it, whatever its execution policy.
#pragma once

#include <emulator/thrust/algorithms.h>
#include <emulator/thrust/functional.h>
#include <emulator/thrust/iterators.h>
#include <emulator/thrust/memory.h>
#include <emulator/thrust/reductions.h>
#include <emulator/thrust/sorting.h>

// Sources rely on Thrust to bring these.
#include <iostream>
#include <memory>

#define THRUST_MAJOR_VERSION 3
#define THRUST_MINOR_VERSION 0
#define THRUST_VERSION 300000
