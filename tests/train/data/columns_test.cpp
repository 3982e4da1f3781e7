#include "support/fixtures.h"

namespace {

// The scaling that a new layer takes from `table`, and the columns that were mended for it.
std::pair<at::Tensor, int64_t> scaling_for(const at::Tensor& table) {
  const LieAutoencoder layer(table.size(1), 1);
  layer.ptr()->to(table.scalar_type());
  const History history = pretrain({layer}, table, TrainOptions().epochs(0));
  return {layer->input_scaling, history.plans.at(0).mended_columns};
}

TEST(Outliers, LeaveAScalingAsItIsAtAnyNumberOfRows) {
  for (const int64_t rows : {40, 1000, 50'000}) {
    const at::Tensor clean = 365 * at::rand({rows, 3}, at::kDouble);
    const at::Tensor dirty = clean.clone();
    dirty[3][0] = 99'999;
    dirty[7][0] = 1e9;
    dirty[rows - 1][2] = -99'999;
    const auto [scaling, mended] = scaling_for(dirty);
    EXPECT_EQ(mended, 2);
    EXPECT_THAT(scaling, IsNear(scaling_for(clean).first, 0.4 * 365)) << rows;
  }
}

TEST(Outliers, MayBeACodeInManyRows) {
  const at::Tensor clean = 365 * at::rand({1000, 2}, at::kDouble);
  for (const int64_t coded : {20, 30, 100, 400}) {
    const at::Tensor dirty = clean.clone();
    dirty.select(1, 0).slice(0, 0, coded).fill_(-99'999);
    dirty.select(1, 1).slice(0, -coded).fill_(9999);
    const auto [scaling, mended] = scaling_for(dirty);
    EXPECT_EQ(mended, 2);
    EXPECT_THAT(scaling, IsNear(scaling_for(clean).first, 0.05 * 365)) << coded;
  }
}

TEST(Outliers, AreNeitherALongTailNorTheEntriesOfASparseColumn) {
  const at::Tensor quantiles = at::linspace(0.001, 0.999, 500, at::kDouble).unsqueeze(1);
  const at::Tensor sparse =
      at::rand({500, 300}, at::kDouble) * at::rand({500, 300}).lt(at::linspace(0.002, 0.1, 300));
  EXPECT_EQ(scaling_for(at::cat({1 / quantiles, (3 * quantiles.logit()).mul(0.3).exp(), sparse}, 1))
                .second,
            0);
}

TEST(Outliers, OfOneCellLeaveARegressorAndALieLayerAsGood) {
  const at::Tensor x =
      100 *
      at::rand({800, 3}).mm(
          at::tensor({1.F, 0.F, 0.F, 1.F, 0.F, 1.F, 0.F, 1.F, 0.F, 0.F, 0.2F, 0.F}).view({3, 4}));
  const at::Tensor y = (x.select(1, 0) / 30).sin() + (x.select(1, 1) / 50).square();
  const at::Tensor new_x = x.slice(0, 400);
  for (const Activation activation : {Activation::Sigmoid, Activation::ReLU}) {
    for (const bool in_targets : {false, true}) {
      const at::Tensor inputs = x.slice(0, 0, 400).clone();
      const at::Tensor targets = y.slice(0, 0, 400).clone();
      (in_targets ? targets[5] : inputs[5][1]).fill_(99'999);
      const std::vector<AnyLayer> layers{
          LieAutoencoder(LieAutoencoderOptions(4, 32).activation(activation))};
      pretrain(layers, inputs);
      const Stack stack = make_regressor(layers, 1);
      fine_tune(stack, inputs, targets, TrainOptions().epochs(60));
      EXPECT_LT(squared_error(stack, new_x, y.slice(0, 400)), 0.04 * y.var().item<double>())
          << name_of(activation) << in_targets;
    }
  }
  const auto residual = [&](const at::Tensor& rows) {
    LieAutoencoder layer(4, 3);
    pretrain({layer}, rows);
    return (layer(new_x) - new_x).norm(2, 1).mean().item<double>();
  };
  const at::Tensor dirty = x.clone();
  dirty[5][1] = 99'999;
  EXPECT_LT(residual(dirty), 0.5); // The clean rows lie in the subspace, and are about 100 long.
}

TEST(Rounding, AloneMakesNoColumnVaryButSmallUnitsAndDatesDo) {
  const at::Tensor parts = at::rand({200, 5}, at::kDouble);
  const auto total = [](const at::Tensor& x) {
    return (x / x.sum(1, true)).sum(1).to(at::kDouble);
  };
  const at::Tensor a = parts.select(1, 0);
  const at::Tensor b = parts.select(1, 1);
  const at::Tensor table =
      at::stack({total(parts), 1e12 * total(parts), total(parts.to(at::kFloat)), (a + b) - a - b,
                 1e-19 * a, 20'240'100 + 2 * (4 * a).floor(), 1e9 + a},
                1);
  const auto [scaling, mended] = scaling_for(table);
  const at::Tensor ranges = (table.amax(0) - table.amin(0)) / scaling[1];
  EXPECT_EQ(mended, 4);
  EXPECT_LT(largest(ranges.slice(0, 0, 4)), 1e-6);
  EXPECT_THAT(ranges.slice(0, 4), IsNear(at::ones({3}), 1e-6));
}

} // namespace
