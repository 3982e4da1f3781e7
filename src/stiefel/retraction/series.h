#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace liestack::detail {

/// exp(Ω) = Σ cₖ Pₖ for a matrix Ω with an imaginary spectrum within ±iρ, where P₀ = I, P₁ = Ω/ρ
/// and Pₖ₊₁ = (2/ρ) Ω Pₖ + Pₖ₋₁. It is Chebyshev's series, which needs fewer terms than Taylor's
/// and has no cancellation. c₀ = J₀(ρ) and cₖ = 2 Jₖ(ρ), with the Bessel functions Jₖ.
class ExponentialSeries {
 public:
  /// With all terms that matter at the rounding of `type`, and at least up to P₂.
  ExponentialSeries(double rho, at::ScalarType type);

  [[nodiscard]] double rho() const { return rho_; }
  [[nodiscard]] size_t order() const { return coefficients_.size() - 1; }
  [[nodiscard]] double coefficient(size_t k) const { return coefficients_[k]; }

  /// Pₖ, as the factors of Ω⁰ to Ωᵏ.
  [[nodiscard]] std::vector<double> polynomial(size_t k) const;

  /// The series up to `last`, less I, likewise. For the whole series, the factor of Ω⁰ is 0.
  [[nodiscard]] std::vector<double> change_in_powers(size_t last) const;

 private:
  double rho_;
  std::vector<double> coefficients_;
};

} // namespace liestack::detail
