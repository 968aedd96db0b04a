// Vec<float> and Vec<double>: one register of the instruction set being compiled for.
//
// A comparison gives a mask, a Vec whose lanes are all ones or all zeros. Min and Max return their
// second argument if that is NaN. AddBits and the shifts treat each lane as an unsigned integer.
#pragma once

#if defined(_MSC_VER)
#define TFENV_INLINE __forceinline
#else
#define TFENV_INLINE inline __attribute__((always_inline))
#endif

#if defined(TFENV_ISA_NEON)
#include "kernels/vec_neon.h"
#elif defined(__x86_64__) || defined(_M_X64)
#include "kernels/vec_x86.h"
#else
#include "kernels/vec_scalar.h"
#endif
