// Sources often include this and use only the streams that it brings.
#pragma once
#include <c10/cuda/CUDAStream.h>
