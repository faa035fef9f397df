#pragma once
#include <ATen/ATen.h>
#include <jitcu/lean/parts/streams.h>
