#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace liestack::detail {

inline double exponential(double x) {
  return std::exp(x);
}

/// Within 2e-7 of the exact value, for |x| ≤ 80. Unlike std::exp, it vectorises.
inline float exponential(float x) {
  constexpr float kLimit = 80;         // Keeps the result a normal number; NaN passes through.
  constexpr float kRounder = 12582912; // 1.5 · 2²³: adding it rounds to an integer
  const float above = x < -kLimit ? -kLimit : x;
  const float t = above > kLimit ? kLimit : above;

  // eᵗ = 2ᵏ · eʳ with |r| ≤ ln(2) / 2, and ln 2 in two parts so that k · ln 2 is exact.
  const float shifted = (t * 1.442695F) + kRounder; // NOLINT(modernize-use-std-numbers)
  const float k = shifted - kRounder;
  const float r =
      (t - (k * 0.693359375F)) + (k * 2.12194440e-4F); // NOLINT(modernize-use-std-numbers)
  float series = 1.F / 720;
  for (const float coefficient : {1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1.F, 1.F}) {
    series = (series * r) + coefficient;
  }
  const auto power = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23U);
  return series * power;
}

template <typename T> T sigmoid(T x) {
  return 1 / (1 + exponential(-x));
}

} // namespace liestack::detail
