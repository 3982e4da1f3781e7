#include "support/fixtures.h"

namespace {

std::pair<at::Tensor, at::Tensor> codes_and_residuals(const at::Tensor& weight, int64_t rows) {
  const at::Tensor batch = at::randn({rows, weight.size(1)}, weight.options());
  const at::Tensor codes = batch.mm(weight.t());
  const at::Tensor errors = codes.mm(weight) - batch;
  return {codes, errors / (rows * errors.norm(2, 1, true))};
}

TEST(LowRankStep, EqualsTheDenseGeodesic) {
  for (const int64_t rows : {1, 5, 20}) {
    for (const double lr : {1e-4, 0.05, 0.4, 50.0}) {
      const at::Tensor weight = random_point(16, 40);
      const auto [codes, residuals] = codes_and_residuals(weight, rows);
      const at::Tensor expected = dense_geodesic(weight.t(), -lr * residuals.t().mm(codes)).t();
      low_rank_step(weight, codes, residuals, lr, 3);
      EXPECT_THAT(weight, IsNear(expected, 1e-12)) << rows << " rows, lr " << lr;
    }
  }
}

TEST(LowRankStep, DoesNotDriftInFloat32) {
  const at::Tensor weight = random_point(30, 80, at::kFloat);
  for (int64_t step = 0; step < 5000; ++step) {
    const auto [codes, residuals] = codes_and_residuals(weight, 4);
    low_rank_step(weight, codes, residuals, 0.1, step);
    ASSERT_THAT(weight, IsOrthonormal(5e-6)) << step;
  }
}

TEST(LowRankStep, RefusesWhatTheOptimizerRefuses) {
  const at::Tensor weight = random_point(8, 20);
  const at::Tensor before = weight.clone();
  const auto factors = codes_and_residuals(weight, 2);
  EXPECT_ERROR(low_rank_step(weight, factors.first * NAN, factors.second, 0.1, 0), "NaN");
  EXPECT_ERROR(low_rank_step(weight * 2, factors.first, factors.second, 0.1, 0), "not orthonormal");
  EXPECT_ERROR(low_rank_step(weight, factors.second, factors.first, 0.1, 0), "b×n codes");
  EXPECT_THAT(weight, IsBitEqual(before));
}

} // namespace
