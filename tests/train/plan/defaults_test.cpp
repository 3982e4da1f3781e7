#include "support/script_file.h"

#include <ATen/autocast_mode.h>
#include <torch/serialize.h>

namespace {

class RawTable : public ScriptFile {
 protected:
  static std::vector<AnyLayer> each_first_layer() {
    seed_torch(1);
    std::vector<AnyLayer> layers{LieAutoencoder(6, 4), RBM(6, 4), SparseAutoencoder(6, 4),
                                 RBM(RBMOptions(6, 4).visible_units(Units::Gaussian)),
                                 RBM(RBMOptions(6, 4).visible_units(Units::Tanh))};
    for (const AnyLayer& layer : layers) {
      layer.module().to(at::kDouble);
    }
    return layers;
  }

  [[nodiscard]] at::Tensor in_other_units(const at::Tensor& x) const {
    return (x + offsets) * units;
  }

  at::Tensor table = at::randn({120, 2}, at::kDouble).mm(at::randn({2, 6}, at::kDouble)) +
                     0.1 * at::randn({120, 6});
  at::Tensor labels = table.select(1, 0).gt(0).to(at::kLong);
  at::Tensor units = at::tensor({1e-4, 65535., 1., 1e9, 3., 1e-9}, at::kDouble);
  at::Tensor offsets = 1000 * at::randn({6}, at::kDouble);
  TrainOptions brief = TrainOptions().epochs(10);
};

TEST_F(RawTable, NeitherUnitsNorOffsetsChangeAResult) {
  const std::vector<AnyLayer> plain = each_first_layer();
  const std::vector<AnyLayer> other = each_first_layer();
  for (size_t i = 0; i < plain.size(); ++i) {
    const auto results = [&](const AnyLayer& layer, const at::Tensor& x) {
      pretrain({layer}, x, brief);
      seed_torch(2);
      const Stack classifier = make_classifier({layer}, 2);
      const Stack regressor = make_regressor({layer}, 6);
      const Stack autoencoder = make_autoencoder({layer});
      fine_tune(classifier, x, labels, FineTuneOptions(brief).input_dropout(0.1));
      fine_tune(regressor, x, x, brief);
      fine_tune(autoencoder, x, brief);
      return std::vector{predict(classifier, x), predict(regressor, x), predict(autoencoder, x)};
    };
    const auto expected = results(plain[i], table);
    const auto actual = results(other[i], in_other_units(table));
    EXPECT_THAT(actual[0], IsNear(expected[0], 1e-6)) << plain[i].module();
    EXPECT_THAT(actual[1] / units - offsets, IsNear(expected[1], 1e-6)) << plain[i].module();
    EXPECT_THAT(actual[2] / units - offsets, IsNear(expected[2], 1e-6)) << plain[i].module();
  }
}

TEST_F(RawTable, EveryLayerLearnsFromFewRowsAndGivesRawValuesBack) {
  // With fixed loadings, since random ones decide how much four sigmoid units can keep.
  table = at::randn({120, 1}, at::kDouble) + (0.3 * at::randn({120, 1}) * (at::arange(6) % 2)) +
          (0.1 * at::randn({120, 6}));
  const at::Tensor raw = in_other_units(table);
  for (const AnyLayer& layer : each_first_layer()) {
    pretrain({layer}, raw);
    const at::Tensor errors = predict(make_autoencoder({layer}), raw) / units - offsets - table;
    EXPECT_LT((errors.square().mean(0) / table.var(0)).mean().item<double>(), 0.35)
        << layer.module();
  }
}

TEST_F(RawTable, AStackThatWasNeverPretrainedIsScaledByFineTuning) {
  const Stack stack = make_classifier({each_first_layer()[1]}, 2);
  fine_tune(stack, in_other_units(table), labels);
  EXPECT_GT(accuracy(stack, in_other_units(table), labels), 0.9);
}

TEST_F(RawTable, ScalingsAreSavedExportedAndKeptByFurtherTraining) {
  const at::Tensor raw = in_other_units(table);
  const AnyLayer layer = each_first_layer()[1];
  pretrain({layer}, raw, brief);
  const at::Tensor scaling = layer->encoder()->input_scaling;
  pretrain({layer}, in_other_units(3 * table), brief);
  EXPECT_THAT(layer->encoder()->input_scaling, IsBitEqual(scaling));

  const Stack stack = make_regressor({layer}, 1);
  fine_tune(stack, raw, raw.select(1, 3), brief);
  const at::Tensor expected = predict(stack, raw);
  export_torchscript(stack, file);
  EXPECT_THAT(call({raw}).toTensor(), IsBitEqual(expected));
  save_stack(stack, file);
  EXPECT_THAT(load_stack(file)(raw), IsBitEqual(expected));
  Stack fresh = make_regressor({each_first_layer()[1]}, 1);
  load_weights(*fresh, file);
  EXPECT_THAT(fresh(raw), IsBitEqual(expected));
  EXPECT_NEAR(squared_error(stack, raw, raw.select(1, 3)) /
                  (expected - raw.slice(1, 3, 4)).square().mean().item<double>(),
              1, 1e-12);
}

TEST_F(RawTable, TorchLoadsALayerThatWasSavedWithoutAScaling) {
  struct AsInVersion1 : torch::nn::Module {
    at::Tensor weight = register_parameter("weight", at::eye(2, 3));
    at::Tensor centre = register_buffer("centre", at::ones({3}));
    at::Tensor gain = register_buffer("gain", at::ones({2}));
  };
  std::stringstream bytes;
  torch::save(std::make_shared<AsInVersion1>(), bytes);
  LieAutoencoder layer(3, 2);
  pretrain({layer}, 100 * at::randn({9, 3}), brief);
  torch::load(layer, bytes);
  EXPECT_THAT(layer(at::tensor({4.F, 5.F, 6.F})), IsBitEqual(at::tensor({4.F, 5.F, 1.F})));
}

TEST(Scaling, APixelThatIsRarelyInkedKeepsTheOthersUnit) {
  const at::Tensor pixels = at::randint(2, {200, 8}) * 65535;
  pixels.select(1, 0).zero_()[0] = 300;
  const LieAutoencoder layer(8, 2);
  pretrain({layer}, pixels, TrainOptions().epochs(0));
  EXPECT_THAT(layer->input_scaling[1], IsNear(at::full({8}, 65535), 0));
}

TEST_F(RawTable, FaintCodesAreNotMagnifiedAndFineTuningDoesNoHarm) {
  const at::Tensor x = table.to(at::kFloat);
  const Stack stack = make_classifier({RBM(6, 50), RBM(50, 50)}, 2);
  train_head(stack, x, labels, TrainOptions().epochs(0));
  EXPECT_LE(largest(stack->layers().back()->gain), 50);
  train_head(stack, x, labels);
  const auto loss = [&] {
    return at::cross_entropy_loss(predict(stack, x), labels).item<double>();
  };
  const double before = loss();
  // The head magnifies dropout's noise too, which must not spoil what it has learnt.
  fine_tune(stack, x, labels, FineTuneOptions(TrainOptions().epochs(25)).dropout(0.1));
  EXPECT_LE(loss(), before);
  fine_tune(stack, x, labels,
            FineTuneOptions(TrainOptions().epochs(100)).dropout(0).input_noise(0));
  EXPECT_LT(loss(), before);
  EXPECT_GT(accuracy(stack, x, labels), 0.9);
}

TEST_F(RawTable, UnlessHelpIsOffFineTuningNeverRaisesTheTrainingLoss) {
  const Stack stack = make_regressor({each_first_layer()[0]}, 1);
  const at::Tensor targets = table.select(1, 0);
  fine_tune(stack, table, targets, TrainOptions().optimizer(OptimizerKind::LBFGS));
  const auto converged = stack->clone();
  fine_tune(stack, table, targets, FineTuneOptions(brief.lr(1e-2)).dropout(0.5));
  expect_same_tensors(*stack, *converged);
  const double before = squared_error(stack, table, targets);
  fine_tune(stack, table, targets, FineTuneOptions(brief.automatic(false)).dropout(0.5));
  EXPECT_GT(squared_error(stack, table, targets), before);
}

TEST_F(RawTable, WithAValidationSplitTheBestEpochsWeightsAreReturned) {
  const Stack stack = make_regressor({each_first_layer()[0]}, 1);
  std::vector<std::shared_ptr<torch::nn::Module>> after_each;
  const auto options =
      TrainOptions().epochs(30).lr(0.1).batch_size(120).final_lr_share(1).on_progress(
          [&](Progress&) { after_each.push_back(stack->clone()); });
  const History history =
      fine_tune(stack, table, at::randn({120}), FineTuneOptions(options).validation_split(0.5));
  const auto best = std::ranges::min_element(history.epochs, {}, &History::Epoch::validation) -
                    history.epochs.begin();
  ASSERT_LT(best, 29);
  expect_same_tensors(*stack, *after_each.at(best));
}

TEST_F(RawTable, TheBestEpochDoesNotDependOnEachTargetsUnit) {
  const at::Tensor targets = at::stack({at::randn({120}, at::kDouble), table.select(1, 0)}, 1);
  const auto predicted = [&](double unit) {
    const at::Tensor each = at::tensor({unit, 1.}, at::kDouble);
    const Stack stack = make_regressor({each_first_layer()[0]}, 2);
    fine_tune(stack, table, targets * each,
              FineTuneOptions(TrainOptions().epochs(30).lr(0.1)).validation_split(0.5));
    return predict(stack, table) / each;
  };
  EXPECT_THAT(predicted(1e4), IsNear(predicted(1e-4), 1e-6));
}

TEST_F(RawTable, TheDifferenceOfTwoLikeColumnsIsLearnt) {
  const at::Tensor start = 100 * at::randn({400, 1});
  const at::Tensor length = at::randn({400, 1});
  const at::Tensor times = at::cat({start, start + 5 * length}, 1);
  const LieAutoencoder layer(2, 16);
  pretrain({layer}, times.slice(0, 200));
  const Stack stack = make_regressor({layer}, 1);
  fine_tune(stack, times.slice(0, 200), length.slice(0, 200));
  EXPECT_LT(squared_error(stack, times.slice(0, 0, 200), length.slice(0, 0, 200)), 0.02);
}

TEST_F(RawTable, AColumnThatFloat32WouldRoundAwayIsRefused) {
  table.select(1, 2).add_(1.7e9);
  EXPECT_ERROR(pretrain({LieAutoencoder(6, 4)}, table), "column 2 of the inputs varies too little");
}

TEST_F(RawTable, AfterDivergenceTheWeightsAreFinite) {
  const Stack stack = make_autoencoder(
      {RBM(RBMOptions(6, 4).visible_units(Units::Gaussian).hidden_units(Units::Gaussian))});
  EXPECT_THROW(fine_tune(stack, table, TrainOptions().optimizer(OptimizerKind::SGD).lr(1e30)),
               DivergenceError);
  for (const at::Tensor& parameter : stack->parameters()) {
    EXPECT_LT(largest(parameter), 10);
  }
}

TEST_F(RawTable, AFrozenLayerOnlyHandsItsCodesOn) {
  const RBM frozen(6, 5);
  const auto before = frozen->clone();
  for (at::Tensor& parameter : frozen->parameters()) {
    parameter.requires_grad_(false);
  }
  const History history = pretrain({frozen, LieAutoencoder(5, 2)}, table.sigmoid(), brief);
  expect_same_tensors(*frozen, *before);
  EXPECT_EQ(history.epochs.front().layer, 2);
}

TEST(Autocast, TrainingUnderItLearnsAsWithout) {
  const Clusters data(300, 20, 5);
  at::autocast::set_autocast_enabled(at::kCPU, true);
  at::autocast::increment_nesting();
  const std::vector<AnyLayer> layers{RBM(20, 12), LieAutoencoder(12, 8)};
  pretrain(layers, data.inputs, TrainOptions().epochs(1));
  const Stack stack = make_classifier(layers, 5, false);
  stack->layers()[2]->gain.requires_grad_(
      false); // Only weights, whose casts are cached, can learn.
  fine_tune(stack, data.inputs, data.labels, TrainOptions().epochs(30));
  at::autocast::decrement_nesting();
  at::autocast::set_autocast_enabled(at::kCPU, false);
  EXPECT_GT(accuracy(stack, data.inputs, data.labels), 0.95);
}

TEST_F(RawTable, BadTargetsAreRefused) {
  const Stack stack = make_regressor({LieAutoencoder(6, 3)}, 2);
  EXPECT_ERROR(fine_tune(stack, table, labels), "shape [120, 2]");
  EXPECT_ERROR(fine_tune(stack, table, table.slice(1, 0, 2) / 0), "of the targets holds NaN");
  EXPECT_ERROR(fine_tune(stack, table, table.slice(1, 0, 2), FineTuneOptions().margin(1)),
               "for classifiers");
}

} // namespace
