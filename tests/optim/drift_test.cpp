#include "support/fixtures.h"

namespace {

constexpr double kFloat32Drift = 5e-6;

void expect_no_drift(torch::optim::Optimizer&& optimizer, int steps,
                     const std::function<at::Tensor(const at::Tensor&)>& gradient) {
  const at::Tensor weight = optimizer.param_groups().front().params().front().detach();
  for (int step = 0; step < steps; ++step) {
    step_with(optimizer, gradient(weight));
    ASSERT_THAT(weight, IsOrthonormal(kFloat32Drift)) << weight.sizes() << " step " << step;
  }
}

at::Tensor random_gradient(const at::Tensor& weight) {
  return at::randn_like(weight);
}

std::vector<at::Tensor> float_weight(int64_t rows, int64_t columns) {
  return {tagged_parameter(rows, columns, at::kFloat)};
}

TEST(Float32Drift, StaysAtRoundingOver20000Steps) {
  expect_no_drift(StiefelSGD(float_weight(16, 48), 0.005), 20000, random_gradient);
  expect_no_drift(StiefelAdam(float_weight(16, 16), 0.01), 20000, random_gradient);
}

TEST(Float32Drift, StaysAtRoundingAtEveryStepSize) {
  for (const auto& [rows, columns] : {std::pair(40, 12), {12, 12}, {13, 12}, {3, 2}}) {
    for (const double lr : {1e-7, 0.01, 0.02, 0.05, 0.2, 0.5, 1.0, 1e3, 1e8}) {
      expect_no_drift(StiefelSGD(float_weight(rows, columns), lr), 150, random_gradient);
    }
  }
}

TEST(Float32Drift, StaysAtRoundingUnderMostlyNormalGradients) {
  // Principal components of a matrix with a large shift, which only adds to the normal part.
  const at::Tensor factor = at::randn({50, 50}) / 10;
  for (const double shift : {0.0, 2.0, 8.0, 25.0, 1e3, 1e6}) {
    const at::Tensor matrix = factor.mm(factor.t()) + shift * at::eye(50);
    const auto gradient = [&](const at::Tensor& weight) { return -matrix.mm(weight); };
    for (const int columns : {1, 8, 45}) {
      expect_no_drift(StiefelSGD(float_weight(50, columns), 0.04), 400, gradient);
    }
    expect_no_drift(StiefelSGD(float_weight(50, 8), torch::optim::SGDOptions(0.04).momentum(0.9)),
                    400, gradient);
  }
}

TEST(Float32Drift, StaysAtRoundingForLargeWeights) {
  expect_no_drift(StiefelAdam(float_weight(256, 784), 2e-3), 10, random_gradient);
  // An m×m matrix of this height would take 360 GB.
  for (const double lr : {1e-4, 1e8}) {
    expect_no_drift(StiefelSGD(float_weight(300'000, 3), lr), 3, random_gradient);
    expect_no_drift(StiefelSGD(float_weight(3, 300'000), lr), 3, random_gradient);
  }
}

TEST(Float32Drift, StaysAtRoundingForConstantColumns) {
  // Equal terms round alike, so the errors of a long sum add up instead of cancelling.
  for (const int64_t rows : {60, 252, 780, 5000, 100'000}) {
    const at::Tensor signs = at::tensor({1.F, 1.F, 1.F, -1.F}).view({2, 2});
    const at::Tensor columns = signs.repeat_interleave(rows / 2, 0) / std::sqrt(rows);
    for (const at::Tensor& weight : {columns.clone(), columns.t().contiguous()}) {
      make_orthonormal(weight);
      expect_no_drift(StiefelSGD({weight}, 1e-3), 20,
                      [](const at::Tensor& x) { return x.flip({0}); });
    }
  }
}

TEST(HalfPrecision, StepsBelowItsRoundingStillAddUp) {
  for (const auto& [type, rounding] : {std::pair(at::kBFloat16, 0x1p-7), {at::kHalf, 0x1p-10}}) {
    const at::Tensor weight = tagged_parameter(20, 5, type);
    const at::Tensor reference = weight.detach().to(at::kFloat);
    make_orthonormal(reference);
    const at::Tensor start = reference.clone();
    const at::Tensor gradient = at::randn_like(weight);
    StiefelSGD optimizer({weight}, 2e-5);
    StiefelSGD reference_optimizer({reference}, 2e-5);
    for (int step = 0; step < 1000; ++step) {
      step_with(optimizer, gradient);
      step_with(reference_optimizer, gradient.to(at::kFloat));
    }
    EXPECT_THAT(weight, IsOrthonormal(rounding));
    EXPECT_THAT(weight, IsNear(reference, rounding / 2));
    EXPECT_THAT(weight, testing::Not(IsNear(start, 0.02)));
  }
}

} // namespace
