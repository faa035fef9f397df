// For builds against torch's own headers: leaves out the modules, optimizers and data loaders, which
// take a fifth of the time and which few extensions use. A build that fails so is tried again whole.
#pragma once
#ifdef JITCU_TRIM_TORCH
#include <torch/csrc/python_headers.h>
#include <torch/autograd.h>
#include <torch/cuda.h>
#include <torch/enum.h>
#include <torch/fft.h>
#include <torch/special.h>
#include <torch/types.h>
#include <torch/utils.h>
#include <torch/version.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/csrc/utils/python_numbers.h>
#include <torch/csrc/utils/python_tuples.h>
#else
#include_next <torch/extension.h>
#endif
