#include "support/fixtures.h"
#include "support/processors.h"

namespace {

using torch::optim::AdamWOptions;

// Muon's quintic, applied five times to the singular values themselves.
at::Tensor dense_sign(const at::Tensor& v) {
  auto [u, s, vh] = at::linalg_svd(v, /*full_matrices=*/false);
  s = s / s.norm(2, -1, true);
  for (int round = 0; round < 5; ++round) {
    s = (3.4445 * s) - (4.7750 * s.pow(3)) + (2.0315 * s.pow(5));
  }
  return (u * s.unsqueeze(-2)).matmul(vh);
}

TEST(StiefelMuon, FollowsTheOrthogonalisedMomentumOfTheProjectedGradient) {
  for (const auto& [type, rounding] :
       {std::pair(at::kDouble, 1e-9), {at::kComplexDouble, 1e-9}, {at::kFloat, 1e-5}}) {
    for (const auto& [count, m, n] : {std::tuple(1, 14, 5), {1, 70, 70}, {3, 90, 50}, {20, 5, 3}}) {
      for (const Retraction retraction : {Retraction::Geodesic, Retraction::Polar}) {
        const at::Tensor weight = at::randn({count, m, n}, type).squeeze(0);
        make_orthonormal(weight, OrthonormalOptions().stack(count));
        StiefelMuon optimizer({weight}, AdamWOptions(0.01).betas({0.8, 0.9}).eps(0), retraction);
        at::Tensor x = exact(weight).clone();
        at::Tensor momentum = at::zeros_like(x);
        for (int step = 0; step < 3; ++step) {
          const at::Tensor gradient = at::randn_like(weight);
          step_with(optimizer, gradient);
          const at::Tensor tangent = dense_projection(x, exact(gradient));
          momentum = (0.8 * momentum) + (0.2 * tangent);
          const at::Tensor d =
              -0.2 * std::sqrt(m) * 0.01 * dense_sign((0.2 * tangent) + (0.8 * momentum));
          x = retraction == Retraction::Polar ? dense_polar(x + d)
                                              : dense_geodesic(x, dense_projection(x, d));
        }
        EXPECT_THAT(weight, IsNear(x, rounding)) << type << weight.sizes() << name_of(retraction);
      }
    }
  }
}

TEST(StiefelMuon, LengthsAndFreeParametersMoveAsUnderAdamW) {
  const std::vector ours{at::randn({12, 5}, at::kDouble), at::randn({4, 3})};
  make_orthogonal(ours[0]);
  const std::vector theirs{copy_of(ours[0]), ours[1].clone()};
  const auto options = AdamWOptions(0.01).weight_decay(0.3);
  for (size_t i = 0; i < ours.size(); ++i) {
    ours[i].mutable_grad() = theirs[i].mutable_grad() = at::randn_like(ours[i]);
  }
  StiefelMuon(ours, options).step();
  StiefelAdamW(theirs, options).step();
  EXPECT_THAT(ours[0].norm(2, 0), IsNear(theirs[0].norm(2, 0), 1e-12));
  EXPECT_THAT(ours[0], testing::Not(IsNear(theirs[0], 1e-3)));
  EXPECT_LT(orthogonality_error(ours[0]), 1e-14);
  EXPECT_THAT(ours[1], IsBitEqual(theirs[1]));
}

TEST(StiefelMuon, AZeroTinyOrNormalGradientMovesNothing) {
  for (const double size : {0.0, 1e-25, 1e3}) {
    const at::Tensor weight = tagged_parameter(20, 6, at::kFloat);
    const at::Tensor start = weight.detach().clone();
    const at::Tensor square = at::randn({6, 6});
    StiefelMuon optimizer({weight}, AdamWOptions(0.1).eps(0));
    step_with(optimizer, size * (size < 1 ? at::randn({20, 6}) : start.mm(square + square.t())));
    EXPECT_THAT(weight, IsNear(start, 1e-6)) << size;
  }
}

TEST(StiefelMuon, AGradientAlongTheVectorsTurnsNone) {
  const at::Tensor weight = at::randn({200, 64}) / 14;
  make_orthogonal(weight);
  const at::Tensor directions = weight / weight.norm(2, 0);
  StiefelMuon optimizer({weight});
  for (int step = 0; step < 10; ++step) {
    step_with(optimizer, weight.clone());
  }
  EXPECT_THAT(weight / weight.norm(2, 0), IsNear(directions, 1e-6));
}

TEST(StiefelMuon, ADirectionInBfloat16LeavesTheConstraintExact) {
  Processor& processor = liestack::detail::processor();
  const bool found = std::exchange(processor.multiplies_bfloat16, true);
  for (const int64_t rows : {128, 300}) {
    const at::Tensor weight = tagged_parameter(rows, 128, at::kFloat);
    const at::Tensor x = exact(weight);
    const at::Tensor gradient = at::randn_like(weight) / at::arange(1, 129);
    StiefelMuon optimizer({weight}, 1e-3, Retraction::Polar);
    step_with(optimizer, gradient);
    const at::Tensor d =
        -0.2e-3 * std::sqrt(rows) * dense_sign(dense_projection(x, exact(gradient)));
    const at::Tensor expected = dense_polar(x + d) - x;
    const auto error = ((exact(weight) - x - expected).norm() / expected.norm()).item<double>();
    EXPECT_THAT(error, testing::AllOf(testing::Gt(1e-3), testing::Lt(0.1))) << rows;
    EXPECT_THAT(weight, IsOrthonormal(1e-6));
  }
  processor.multiplies_bfloat16 = found;
}

} // namespace
