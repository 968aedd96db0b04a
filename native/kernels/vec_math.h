// The elementary functions, written once over Vec. A lane's result never depends on its neighbours:
// where a whole vector takes a short cut, the long way gives the same bits.
#pragma once

#include <math.h>

#include "kernels/constants.h"
#include "kernels/vec.h"

namespace tfenv_core::kernels::TFENV_ISA {

// Adding this rounds a small value to a whole one, and leaves it in the low bits of the sum.
template <typename T>
inline constexpr T kRounder = Constants<T>::kFirstWithoutFraction * T(1.5);

template <typename T>
TFENV_INLINE Vec<T> SignBit(Vec<T> x) {
  return x & -T(0);
}

template <typename T, int kCount>
TFENV_INLINE Vec<T> Polynomial(Vec<T> x, const T (&coefficients)[kCount]) {
  Vec<T> sum = coefficients[0];
  for (int i = 1; i < kCount; ++i) sum = MulAdd(sum, x, coefficients[i]);
  return sum;
}

#if !defined(TFENV_VEC_HAS_FLOOR)
template <typename T>
TFENV_INLINE Vec<T> Floor(Vec<T> x) {
  constexpr T kWhole = Constants<T>::kFirstWithoutFraction;
  Vec<T> nearest = ((Abs(x) + kWhole) - kWhole) | SignBit(x);
  return Select(Abs(x) < kWhole, nearest - ((x < nearest) & T(1)), x);
}
#endif

template <typename T>
TFENV_INLINE Vec<T> Ceil(Vec<T> x) {
  return Floor(x ^ -T(0)) ^ -T(0);
}

// x * 2^n, where `rounded` is n + kRounder and the result is normal.
template <typename T>
TFENV_INLINE Vec<T> ScaleByPowerOfTwo(Vec<T> x, Vec<T> rounded) {
  return AddBits(x, ShiftLeft(rounded, Constants<T>::kMantissaBits));
}

// Splits x into n ln 2 + r. Returns exp(r) - 1, and n + kRounder in `rounded`.
template <typename T>
TFENV_INLINE Vec<T> ReducedExpm1(Vec<T> x, Vec<T>* rounded) {
  using C = Constants<T>;
  *rounded = MulAdd(x, C::kLog2E, kRounder<T>);
  Vec<T> n = *rounded - kRounder<T>;
  Vec<T> r = MulAdd(n, -C::kLn2[1], MulAdd(n, -C::kLn2[0], x));
  return MulAdd(Polynomial(r, C::kExp), r * r, r);
}

template <typename T>
TFENV_INLINE Vec<T> Exp(Vec<T> x) {
  using C = Constants<T>;
  Vec<T> rounded;
  if (All(Abs(x) < C::kExpNormalLimit)) {
    Vec<T> fraction = ReducedExpm1(x, &rounded) + T(1);
    return ScaleByPowerOfTwo(fraction, rounded);
  }
  Vec<T> fraction = ReducedExpm1(Min(C::kExpLimit, Max(-C::kExpLimit, x)), &rounded) + T(1);
  // 2^n may not exist, so multiply by two halves of it; the second rounds, overflows or underflows.
  Vec<T> half = MulAdd(rounded - kRounder<T>, T(0.5), kRounder<T>);
  Vec<T> rest = rounded - (half - kRounder<T>);
  return fraction * ScaleByPowerOfTwo<T>(T(1), half) * ScaleByPowerOfTwo<T>(T(1), rest);
}

// tanh x = t / (t + 2) with t = exp(2x) - 1, which cancels nothing for positive x.
template <typename T>
TFENV_INLINE Vec<T> Tanh(Vec<T> x) {
  Vec<T> magnitude = Min(Constants<T>::kTanhLimit, Abs(x));
  Vec<T> rounded;
  Vec<T> reduced = ReducedExpm1(magnitude + magnitude, &rounded);
  Vec<T> power = ScaleByPowerOfTwo<T>(T(1), rounded);
  Vec<T> t = MulAdd(reduced, power, power - T(1));
  return (t / (t + T(2))) | SignBit(x);
}

// log(x) - shift * ln 2, for positive normal x. With x = 2^n (1 + f) and s = f / (2 + f),
// log(1 + f) = 2 atanh s = f - s (f - z P(z)), where z = s^2.
template <typename T>
TFENV_INLINE Vec<T> LogOfNormal(Vec<T> x, Vec<T> shift) {
  using C = Constants<T>;
  constexpr T kWhole = C::kFirstWithoutFraction;
  // The offset makes the exponent step at sqrt 2, so that f is centred on 0.
  Vec<T> biased =
      ShiftRight(AddBits(x, SubtractBits(Vec<T>(T(1)), C::kSqrtHalf)), C::kMantissaBits);
  Vec<T> n = (biased | kWhole) - (shift + (kWhole + C::kExponentBias));
  Vec<T> f = AddBits(SubtractBits(x, ShiftLeft(biased, C::kMantissaBits)), T(1)) - T(1);
  Vec<T> s = f / (f + T(2));
  Vec<T> z = s * s;
  Vec<T> correction = MulAdd(s, z * Polynomial(z, C::kLog) - f, n * C::kLn2[1]);
  return MulAdd(n, C::kLn2[0], f + correction);
}

template <typename T>
TFENV_INLINE Vec<T> Log(Vec<T> x) {
  using C = Constants<T>;
  const T infinity = static_cast<T>(INFINITY);
  Vec<T> is_finite = x < infinity;
  if (All((C::kSmallestNormal < x) & is_finite)) return LogOfNormal<T>(x, T(0));
  Vec<T> is_tiny = x < C::kSmallestNormal;
  Vec<T> result =
      LogOfNormal(Select(is_tiny, x * C::kFirstWithoutFraction, x), is_tiny & T(C::kMantissaBits));
  result = Select(x == T(0), -infinity, Select(is_finite, result, x));
  return Select(x < T(0), static_cast<T>(NAN), result);
}

template <typename T, int kCount>
TFENV_INLINE Vec<T> SubtractMultiple(Vec<T> x, Vec<T> n, const T (&parts)[kCount]) {
  for (int i = 0; i < kCount; ++i) x = MulAdd(n, -parts[i], x);
  return x;
}

// Redoes the lanes that are too large for SubtractMultiple.
template <bool kCosine, typename T>
void FixLargeAngles(const T* angles, T* results) {
  for (int lane = 0; lane < Vec<T>::kLanes; ++lane) {
    double angle = angles[lane];
    if (fabs(angle) < Constants<T>::kAngleLimit) continue;
    results[lane] = static_cast<T>(kCosine ? cos(angle) : sin(angle));
  }
}

// With |x| = n pi/2 + r, the low bit of n chooses sin r or cos r, and the next bit the sign.
template <bool kCosine, typename T>
TFENV_INLINE Vec<T> SinOrCos(Vec<T> x) {
  using C = Constants<T>;
  constexpr int kSignPosition = 8 * sizeof(T) - 1;
  Vec<T> magnitude = Abs(x);
  Vec<T> rounded = MulAdd(magnitude, C::kTwoOverPi, kRounder<T>);
  Vec<T> n = rounded - kRounder<T>;
  Vec<T> r = kHasFma ? SubtractMultiple(magnitude, n, C::kHalfPiFused)
                     : SubtractMultiple(magnitude, n, C::kHalfPiUnfused);
  Vec<T> z = r * r;
  Vec<T> quadrant = kCosine ? rounded + T(1) : rounded;
  Vec<T> is_odd = (ShiftLeft(quadrant, kSignPosition) | T(1)) < T(0);
  Vec<T> result = Select(is_odd, MulAdd(Polynomial(z, C::kCos), z, T(1)),
                         MulAdd(Polynomial(z, C::kSin), z * r, r));
  Vec<T> sign = ShiftLeft(quadrant, kSignPosition - 1);
  result = result ^ SignBit(kCosine ? sign : sign ^ x);
  if (All(magnitude < C::kAngleLimit)) return result;

  T angles[Vec<T>::kLanes], results[Vec<T>::kLanes];
  x.Store(angles);
  result.Store(results);
  FixLargeAngles<kCosine>(angles, results);
  return Vec<T>::Load(results);
}

}  // namespace tfenv_core::kernels::TFENV_ISA
