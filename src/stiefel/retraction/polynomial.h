#pragma once

#include "backend/backend.h"

namespace liestack::detail {

/// The powers of a batch of Hermitian matrices Z, each computed when it is first needed. They are
/// Hermitian too, so every product is a half one.
class HermitianPowers {
 public:
  HermitianPowers(Backend& backend, const at::Tensor& z) : backend_(&backend), powers_{{}, z} {}

  /// Zᵏ for k ≥ 1.
  at::Tensor operator[](size_t k);

  /// Z becomes Z − `centre` · I.
  void shift(double centre);

  /// Σ factors[k] · Zᵏ, by Paterson and Stockmeyer's method: about 2√degree products.
  at::Tensor polynomial(const std::vector<double>& factors);

 private:
  [[nodiscard]] bool has(size_t k) const { return k < powers_.size() && powers_[k].defined(); }
  [[nodiscard]] size_t cheapest_stride(size_t degree) const;

  Backend* backend_;
  c10::SmallVector<at::Tensor, 8> powers_;
};

/// (1 + e)^(−½) − 1 for `least` ≤ e ≤ `most`, to the rounding of `type`, as the factors of the
/// powers of e − (least + most) / 2. It is Chebyshev's series, and at least of degree 2.
std::vector<double> inverse_root_series(double least, double most, at::ScalarType type);

} // namespace liestack::detail
