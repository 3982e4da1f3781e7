#include "stiefel/retraction/polynomial.h"

#include "support/float_types.h"

#include <cmath>

namespace liestack::detail {

at::Tensor HermitianPowers::operator[](size_t k) {
  if (!has(k)) {
    const at::Tensor power =
        backend_->product({{1, (*this)[k / 2], (*this)[k - (k / 2)]}}, Symmetry::Hermitian);
    powers_.resize(std::max<size_t>(powers_.size(), k + 1));
    powers_[k] = power;
  }
  return powers_[k];
}

void HermitianPowers::shift(double centre) {
  if (centre == 0) {
    return;
  }
  const at::Tensor square = (*this)[2];
  backend_->assign(square, {{1, square}, {-2 * centre, powers_[1]}}, centre * centre);
  backend_->assign(powers_[1], {{1, powers_[1]}}, -centre);
  powers_.resize(3); // Shifting higher powers would lose too many digits.
}

size_t HermitianPowers::cheapest_stride(size_t degree) const {
  size_t best = 0;
  size_t fewest = SIZE_MAX;
  for (size_t stride = 1, missing = 0; stride <= degree && missing <= fewest; ++stride) {
    missing += has(stride) ? 0 : 1;
    if (const size_t products = missing + ((degree - 1) / stride); products <= fewest) {
      best = stride;
      fewest = products;
    }
  }
  return best;
}

// Horner's rule in Zˢ, whose coefficients are polynomials in the lower powers.
at::Tensor HermitianPowers::polynomial(const std::vector<double>& factors) {
  const size_t degree = factors.size() - 1;
  const size_t stride = cheapest_stride(degree);
  const auto part = [&](size_t first, size_t last) {
    c10::SmallVector<Term, 8> terms;
    for (size_t k = first + 1; k <= last; ++k) {
      terms.push_back({factors[k], (*this)[k - first]});
    }
    return backend_->sum(terms, factors[first]);
  };
  size_t first = (degree - 1) / stride * stride;
  at::Tensor result = part(first, degree);
  for (; first > 0; first -= stride) {
    const at::Tensor lower = part(first - stride, first - 1);
    backend_->multiply(lower, {1, lower}, {{1, (*this)[stride], result}}, Symmetry::Hermitian);
    result = lower;
  }
  return result;
}

// With e = centre + radius · cos θ, √(1 + e) is mean · |1 + rate · exp(iθ)|. So the series is the
// binomial one of (1 + rate · exp(iθ))^(−½), times its conjugate.
std::vector<double> inverse_root_series(double least, double most, at::ScalarType type) {
  const double radius = std::max((most - least) / 2, 1e-20);
  const double mean = (std::sqrt(1 + least) + std::sqrt(1 + most)) / 2;
  const double rate = radius / (2 * mean * mean);
  std::vector<double> binomial{1};
  while (binomial.size() < 4 || std::abs(binomial.back()) > epsilon(type) / 64) {
    const auto k = static_cast<double>(binomial.size());
    binomial.push_back(binomial.back() * -rate * (k - 0.5) / k);
  }
  // Chebyshev's polynomials Tₖ₋₁ and Tₖ of (e − centre) / radius.
  std::vector<double> older(binomial.size() + 1);
  std::vector<double> newer = older;
  older[1] = 1 / radius;
  newer[0] = 1;
  std::vector<double> factors;
  for (size_t k = 0; k < binomial.size(); ++k) {
    double weight = 0;
    for (size_t j = binomial.size() - k; j-- > 0;) {
      weight += binomial[j] * binomial[j + k];
    }
    weight *= (k == 0 ? 1 : 2) / mean;
    if (k > 2 && std::abs(weight) <= 2 * epsilon(type)) {
      break;
    }
    factors.push_back(0);
    for (size_t power = 0; power <= k; ++power) {
      factors[power] += weight * newer[power];
    }
    for (size_t power = 0; power <= k + 1; ++power) {
      older[power] = (power > 0 ? 2 / radius * newer[power - 1] : 0) - older[power];
    }
    std::swap(older, newer);
  }
  factors[0] -= 1;
  return factors;
}

} // namespace liestack::detail
