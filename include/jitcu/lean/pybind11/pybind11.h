#pragma once
#include <jitcu/lean/parts/pybind.h>
// Python.h includes this, which puts the float overloads of its functions in the global namespace.
#include <math.h>
