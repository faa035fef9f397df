// Conversions between address spaces. Part of prelude.h.
#pragma once
