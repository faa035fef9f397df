#pragma once
#include <jitcu/lean/parts/context.h>
#include <jitcu/lean/parts/dispatch.h>
#include <jitcu/lean/parts/functions.h>
#include <jitcu/lean/parts/tensor_args.h>
