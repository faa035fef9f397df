#pragma once
#include <ATen/ATen.h>
#include <jitcu/lean/parts/library.h>
