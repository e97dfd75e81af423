// The instruction sets that kernels are compiled for. Include it before any Highway header.
#pragma once

// On x86: AVX3, AVX2 and the baseline. Others would cost build time and gain next to nothing.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1))

#include <hwy/targets.h>
