#pragma once
#include <torch/types.h>
#include <torch/version.h>

#ifdef JITCU_MENTIONS_AUTOGRAD
#include <jitcu/lean/parts/autograd.h>
#endif
