#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

/// Loops for `vectorized` to inline.
namespace liestack::detail {

template <typename T> T dot(const T* a, const T* b, int64_t size) {
  using Vector [[gnu::vector_size(32)]] = T;
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  const auto add_product = [&](Vector& sum, int64_t i) {
    Vector left;
    Vector right;
    std::memcpy(&left, a + i, sizeof(Vector));
    std::memcpy(&right, b + i, sizeof(Vector));
    sum += left * right;
  };
  // Several running sums, because one would wait for each addition in turn.
  Vector sums[4] = {};
  int64_t i = 0;
  for (; i + (4 * kLanes) <= size; i += 4 * kLanes) {
    for (int64_t k = 0; k < 4; ++k) {
      add_product(sums[k], i + (k * kLanes));
    }
  }
  for (; i + kLanes <= size; i += kLanes) {
    add_product(sums[0], i);
  }
  const Vector lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  T total = 0;
  for (int64_t k = 0; k < kLanes; k += 4) {
    total += (lanes[k] + lanes[k + 1]) + (lanes[k + 2] + lanes[k + 3]);
  }
  for (; i < size; ++i) {
    total += a[i] * b[i];
  }
  return total;
}

/// The same for a long sum, whose pieces add up in double precision.
template <typename T> double long_dot(const T* a, const T* b, int64_t size) {
  constexpr int64_t kPiece = 1024;
  double total = 0;
  for (int64_t i = 0; i < size; i += kPiece) {
    total += dot(a + i, b + i, std::min(kPiece, size - i));
  }
  return total;
}

/// out += weight · in
template <typename Sum, typename T> void add_scaled(Sum* out, T weight, const T* in, int64_t size) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    out[i] += weight * in[i];
  }
}

/// out += a ⊙ b
template <typename Sum, typename T>
void add_products(Sum* out, const T* a, const T* b, int64_t size) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    out[i] += a[i] * b[i];
  }
}

} // namespace liestack::detail
