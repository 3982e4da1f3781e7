#include "stiefel/retraction/series.h"
#include "support/fixtures.h"

#include <complex>

namespace {

using liestack::detail::ExponentialSeries;

TEST(ExponentialSeries, GivesTheExponentialOfEveryImaginaryNumberWithinItsNorm) {
  for (const double rho : {0.0, 1e-9, 0.03, 1.0, 2.404825557695773, 16.0, 64.0}) {
    for (const auto& [type, rounding] : {std::pair(at::kFloat, 2e-7), {at::kDouble, 1e-13}}) {
      const ExponentialSeries series(rho, type);
      EXPECT_GE(series.rho(), rho);
      for (int eighths = -8; eighths <= 8; ++eighths) {
        const double share = eighths / 8.0;
        const std::complex x(0.0, share);
        std::complex<double> older = 1;
        std::complex<double> term = x;
        std::complex<double> sum = series.coefficient(0);
        for (size_t k = 1; k <= series.order(); ++k) {
          sum += series.coefficient(k) * term;
          older = std::exchange(term, (2.0 * x * term) + older);
        }
        EXPECT_LT(std::abs(sum - std::exp(series.rho() * x)), rounding) << rho << " " << share;
      }
    }
  }
}

TEST(ExponentialSeries, InPowersItIsTaylorsToRounding) {
  const ExponentialSeries series(0.5, at::kDouble);
  const std::vector<double> factors = series.change_in_powers(series.order());
  EXPECT_EQ(factors[0], 0);
  for (int k = 1; k <= 4; ++k) {
    EXPECT_NEAR(factors[k], 1 / std::tgamma(k + 1), 1e-10);
  }
  EXPECT_EQ(ExponentialSeries(1, at::kFloat).order(), 8U);
}

} // namespace
