#include "stiefel/retraction/series.h"

#include "support/float_types.h"

#include <cmath>

namespace liestack::detail {

ExponentialSeries::ExponentialSeries(double rho, at::ScalarType type) : rho_(std::max(rho, 1e-9)) {
  // Miller's method: Bessel's recurrence from far above, then scaled by J₀ + 2 (J₂ + J₄ + …) = 1.
  const auto last = static_cast<size_t>(14 + (1.5 * rho_) + (14 * std::cbrt(rho_)));
  std::vector<double>& c = coefficients_;
  c.resize(last + 2);
  c[last] = 1;
  for (size_t k = last; k > 0; --k) {
    c[k - 1] = (2 * static_cast<double>(k) / rho_ * c[k]) - c[k + 1];
  }
  c[0] /= 2;
  double total = 0;
  for (size_t k = 0; k <= last; k += 2) {
    total += c[k];
  }
  size_t order = std::max<size_t>(2, std::llround(rho_));
  while (std::abs(c[order + 1] / total) > epsilon(type) / 2) {
    ++order;
  }
  c.resize(order + 1);
  for (double& each : c) {
    each /= total;
  }
}

std::vector<double> ExponentialSeries::polynomial(size_t k) const {
  // The factor of xᵏ⁻²ⁱ in Chebyshev's polynomial, without its sign, and with x = Ω/ρ.
  std::vector<double> factors(k + 1);
  factors[k] = k == 0 ? 1 : std::pow(2 / rho_, k) / 2;
  for (size_t power = k, i = 1; power >= 2; power -= 2, ++i) {
    factors[power - 2] = factors[power] * rho_ * rho_ * static_cast<double>(power * (power - 1)) /
                         static_cast<double>(4 * i * (k - i));
  }
  return factors;
}

std::vector<double> ExponentialSeries::change_in_powers(size_t last) const {
  std::vector<double> sums(last + 1);
  for (size_t k = 0; k <= last; ++k) {
    const std::vector<double> factors = polynomial(k);
    for (size_t power = 0; power <= k; ++power) {
      sums[power] += coefficients_[k] * factors[power];
    }
  }
  sums[0] = last == order() ? 0 : sums[0] - 1;
  return sums;
}

} // namespace liestack::detail
