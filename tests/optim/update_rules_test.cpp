#include "support/fixtures.h"

namespace {

using torch::optim::AdamOptions;
using torch::optim::SGDOptions;

// exp by scaling and squaring a long Taylor series.
at::Tensor taylor_exp(const at::Tensor& matrix) {
  const int squarings = std::max(0, std::ilogb(matrix.norm().item<double>()) + 1);
  at::Tensor term = at::eye(matrix.size(0), matrix.options());
  at::Tensor sum = term.clone();
  for (int k = 1; k < 25; ++k) {
    term = term.mm(matrix) / (k * std::exp2(squarings));
    sum += term;
  }
  return at::linalg_matrix_power(sum, int64_t{1} << squarings);
}

// Yang et al., eq. 4, on the completed m×m matrix and with the missing transpose restored.
at::Tensor equation_4(const at::Tensor& point, const at::Tensor& gradient, double eta) {
  const int64_t m = point.size(0);
  const int64_t n = point.size(1);
  const at::Tensor complement = std::get<0>(at::linalg_qr(point, "complete")).slice(1, n);
  const at::Tensor completed = at::cat({point, complement}, 1);
  const at::Tensor padded = at::cat({gradient, at::zeros({m, m - n}, at::kDouble)}, 1);
  const at::Tensor v = (padded - completed.mm(padded.t()).mm(completed)) / 2;
  return completed.mm(taylor_exp(-eta * completed.t().mm(v))).mm(at::eye(m, n, at::kDouble));
}

TEST(StiefelSGD, EqualsEquation4OfThePaper) {
  for (const auto& [rows, columns] : {std::pair(25, 6), {6, 25}, {10, 10}, {11, 10}, {7, 1}}) {
    for (const double eta : {1e-9, 1e-4, 0.01, 0.1, 0.4, 1.0, 30.0}) {
      const at::Tensor weight = tagged_parameter(rows, columns);
      const at::Tensor gradient = at::randn_like(weight);
      const at::Tensor expected = equation_4(tall(weight).clone(), tall(gradient), eta);
      StiefelSGD optimizer({weight}, SGDOptions(eta / 2));
      step_with(optimizer, gradient);
      EXPECT_THAT(tall(weight), IsNear(expected, 1e-11)) << weight.sizes() << " eta " << eta;
    }
  }
}

// Torch's own optimizer turns the manifold's gradient into an update, on a stand-in parameter, and
// the dense geodesic follows that update's projection.
template <typename Ours, typename Torchs, typename Options>
void expect_torchs_rule_on_the_manifold(const Options& options, bool canonical_gradient) {
  for (const auto type : {at::kDouble, at::kComplexDouble}) {
    for (const auto& [rows, columns] : {std::pair(14, 5), {5, 14}, {6, 6}, {7, 6}}) {
      const at::Tensor weight = tagged_parameter(rows, columns, type);
      Ours ours({weight}, options);
      at::Tensor x = tall(weight).clone();
      const at::Tensor update = at::zeros_like(x);
      const auto real = [](const at::Tensor& t) {
        return t.is_complex() ? at::view_as_real(t) : t;
      };
      Torchs torchs({real(update)}, Options(options).weight_decay(0));
      for (int step = 0; step < 8; ++step) {
        const at::Tensor gradient = at::randn_like(weight) * (step % 3 == 0 ? 1 : 0.1);
        step_with(ours, gradient);
        const at::Tensor g = tall(gradient);
        update.zero_();
        step_with(torchs,
                  real(canonical_gradient ? g - x.mm(g.mH()).mm(x) : dense_projection(x, g)));
        x = dense_geodesic(x, dense_projection(x, update));
        ASSERT_THAT(tall(weight), IsNear(x, 1e-9)) << type << weight.sizes() << " step " << step;
      }
    }
  }
}

TEST(StiefelSGD, MomentumFollowsTorchsRules) {
  const auto options = SGDOptions(0.02).momentum(0.8).weight_decay(0.3);
  for (const auto& variant :
       {options, SGDOptions(options).dampening(0.4), SGDOptions(options).nesterov(true)}) {
    expect_torchs_rule_on_the_manifold<StiefelSGD, torch::optim::SGD>(variant, true);
  }
}

TEST(StiefelAdam, MomentsFollowTorchsRules) {
  for (const bool amsgrad : {false, true}) {
    expect_torchs_rule_on_the_manifold<StiefelAdam, torch::optim::Adam>(
        AdamOptions(0.02).betas({0.8, 0.7}).eps(1e-4).weight_decay(0.3).amsgrad(amsgrad), false);
    expect_torchs_rule_on_the_manifold<StiefelAdamW, torch::optim::AdamW>(
        torch::optim::AdamWOptions(0.02).eps(1e-4).weight_decay(0.3).amsgrad(amsgrad), false);
  }
}

TEST(StiefelRMSprop, FollowsTorchsRules) {
  for (const bool centered : {false, true}) {
    for (const double momentum : {0.0, 0.7}) {
      expect_torchs_rule_on_the_manifold<StiefelRMSprop, torch::optim::RMSprop>(
          torch::optim::RMSpropOptions(0.01)
              .alpha(0.8)
              .eps(1e-4)
              .weight_decay(0.3)
              .momentum(momentum)
              .centered(centered),
          false);
    }
  }
}

TEST(StiefelRMSprop, CentredOnASteadyGradientItStaysFinite) {
  const at::Tensor weight = tagged_parameter(30, 8, at::kFloat);
  const at::Tensor gradient = at::randn_like(weight);
  StiefelRMSprop optimizer({weight}, torch::optim::RMSpropOptions(0).alpha(0.3).centered(true));
  for (int step = 0; step < 40; ++step) {
    step_with(optimizer, gradient);
  }
  EXPECT_THAT(weight, IsOrthonormal(1e-6));
}

TEST(StiefelAdagrad, FollowsTorchsRules) {
  for (const double start : {0.0, 0.5}) {
    expect_torchs_rule_on_the_manifold<StiefelAdagrad, torch::optim::Adagrad>(
        torch::optim::AdagradOptions(0.05)
            .lr_decay(0.2)
            .eps(1e-4)
            .weight_decay(0.3)
            .initial_accumulator_value(start),
        false);
  }
}

template <typename Ours, typename Torchs, typename Options>
void expect_torchs_update_when_untagged(const Options& options) {
  const std::vector<at::Tensor> free{at::randn({5, 4}), at::randn({5})};
  const std::vector<at::Tensor> copies{free[0].clone(), free[1].clone()};
  const at::Tensor weight = tagged_parameter(5, 4, at::kFloat);
  Ours ours({weight, free[0], free[1]}, options);
  Torchs torchs(copies, options);
  for (int step = 0; step < 5; ++step) {
    for (size_t i = 0; i < free.size(); ++i) {
      copies[i].mutable_grad() = at::randn_like(free[i]);
      free[i].mutable_grad() = copies[i].grad().clone();
    }
    step_with(ours, at::randn_like(weight));
    torchs.step();
  }
  EXPECT_THAT(free[0], IsBitEqual(copies[0]));
  EXPECT_THAT(free[1], IsBitEqual(copies[1]));
}

TEST(UntaggedParameters, GetTorchsUpdateBitForBit) {
  expect_torchs_update_when_untagged<StiefelSGD, torch::optim::SGD>(
      SGDOptions(0.1).momentum(0.9).nesterov(true).weight_decay(0.01));
  expect_torchs_update_when_untagged<StiefelAdam, torch::optim::Adam>(
      AdamOptions(0.1).amsgrad(true).weight_decay(0.01));
  expect_torchs_update_when_untagged<StiefelAdamW, torch::optim::AdamW>(
      torch::optim::AdamWOptions(0.1));
  expect_torchs_update_when_untagged<StiefelRMSprop, torch::optim::RMSprop>(
      torch::optim::RMSpropOptions(0.1).momentum(0.5).centered(true).weight_decay(0.01));
  expect_torchs_update_when_untagged<StiefelAdagrad, torch::optim::Adagrad>(
      torch::optim::AdagradOptions(0.1).lr_decay(0.1).weight_decay(0.01));
}

TEST(StiefelSGD, ANormalOrZeroGradientMovesNothing) {
  for (const double momentum : {0.0, 0.9}) {
    for (const double size : {0.0, 0.1, 100.0}) {
      const at::Tensor weight = tagged_parameter(20, 6);
      const at::Tensor start = weight.detach().clone();
      const at::Tensor square = at::randn({6, 6}, at::kDouble);
      StiefelSGD optimizer({weight}, SGDOptions(0.1).momentum(momentum));
      for (int step = 0; step < 3; ++step) {
        step_with(optimizer, size * weight.detach().mm(square + square.t()));
        EXPECT_THAT(weight, IsNear(start, 1e-12)) << momentum << " " << size;
      }
    }
  }
}

} // namespace
