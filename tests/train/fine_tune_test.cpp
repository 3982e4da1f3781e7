#include "support/fixtures.h"

#include <set>

namespace {

class FineTune : public testing::Test {
 protected:
  void SetUp() override { pretrain(layers, data.inputs); }

  [[nodiscard]] Stack tuned(const FineTuneOptions& options) const {
    seed_torch(1);
    Stack stack = make_classifier(layers, 5);
    fine_tune(stack, data.inputs, data.labels, options);
    return stack;
  }

  Clusters data{300, 20, 5};
  std::vector<AnyLayer> layers{LieAutoencoder(20, 12), LieAutoencoder(12, 8)};
  TrainOptions brief = TrainOptions().epochs(8).batch_size(32).lr(0.01);
};

TEST_F(FineTune, LearnsOnTheManifoldAndLeavesThePretrainedLayersIntact) {
  const auto pretrained = layers[0].module().clone();
  const Stack stack = tuned(brief);
  EXPECT_GT(accuracy(stack, data.inputs, data.labels), 0.98);
  for (const Dense& layer : stack->layers()) {
    EXPECT_THAT(layer->weight, IsOrthonormal(5e-6));
  }
  EXPECT_THAT(stack->layers()[0]->weight, testing::Not(IsNear(pretrained->parameters()[0], 0.01)));
  expect_same_tensors(layers[0].module(), *pretrained);
}

TEST_F(FineTune, FreesTheWeightsOnRequest) {
  const Stack stack = tuned(FineTuneOptions(brief).keep_orthonormal(false));
  EXPECT_FALSE(is_tagged_orthonormal(stack->layers()[0]->weight));
  EXPECT_THAT(stack->layers()[0]->weight, testing::Not(IsOrthonormal(0.05)));
}

TEST_F(FineTune, TheSeedDecidesTheRunAndEveryOptionChangesIt) {
  const auto options = FineTuneOptions(brief.epochs(1)).dropout(0.2);
  const Stack stack = tuned(options);
  expect_same_tensors(*tuned(options), *stack);
  for (const FineTuneOptions& other :
       {FineTuneOptions(options).train(TrainOptions(brief).seed(1)),
        FineTuneOptions(options).train(TrainOptions(brief).final_lr_share(1)),
        FineTuneOptions(options).dropout(0), FineTuneOptions(options).input_dropout(0.1),
        FineTuneOptions(options).label_smoothing(0.1), FineTuneOptions(options).margin(0.1)}) {
    EXPECT_THAT(tuned(other)->layers()[0]->weight,
                testing::Not(IsNear(stack->layers()[0]->weight, 1e-4)));
  }
}

TEST_F(FineTune, OnFewRowsAClassifierDropsUnitsOfWideLayersUnlessDropoutIs0) {
  const FineTuneOptions unset(TrainOptions().max_steps(10));
  layers = {LieAutoencoder(20, 32)};
  expect_same_tensors(*tuned(unset), *tuned(FineTuneOptions(unset).dropout(0.15)));

  const auto first_weight = [&](std::optional<double> dropout) {
    return tuned(FineTuneOptions(unset).dropout(dropout))->layers()[0]->weight;
  };
  constexpr double kNextToNone = 1e-12;
  EXPECT_THAT(first_weight(0), IsNear(first_weight(kNextToNone), 1e-6));
  EXPECT_THAT(first_weight(0), testing::Not(IsNear(first_weight(std::nullopt), 1e-4)));
  layers = {LieAutoencoder(20, 31)};
  EXPECT_THAT(first_weight(0), IsBitEqual(first_weight(std::nullopt)));
}

TEST_F(FineTune, EqualsAHandWrittenLoopWithLinearDecay) {
  const Stack stack = make_autoencoder({SparseAutoencoder(20, 4)});
  Stack twin(std::dynamic_pointer_cast<StackImpl>(stack->clone()));
  fine_tune(stack, data.inputs,
            TrainOptions()
                .automatic(false)
                .epochs(4)
                .batch_size(300)
                .optimizer(OptimizerKind::SGD)
                .lr(0.2));
  torch::optim::SGD optimizer(twin->parameters(), torch::optim::SGDOptions(0).momentum(0.9));
  for (const double lr : {0.2, 0.15, 0.1, 0.05}) {
    optimizer.param_groups().front().options().set_lr(lr);
    optimizer.zero_grad();
    (20 * at::binary_cross_entropy(twin(data.inputs), data.inputs)).backward();
    optimizer.step();
  }
  expect_same_tensors(*stack, *twin, 1e-5);
}

TEST_F(FineTune, AMarginCostsALinearClassifierWhatTheWorstMoveWould) {
  const at::Tensor weight = at::randn({2, 20}).requires_grad_();
  const at::Tensor labels = data.labels % 2;
  const Stack stack(
      StackOptions({Dense(DenseOptions(weight, at::zeros({2})))}, StackKind::Classifier));
  const auto one_step =
      TrainOptions().automatic(false).epochs(1).batch_size(300).optimizer(OptimizerKind::SGD).lr(1);
  const History history =
      fine_tune(stack, data.inputs, labels, FineTuneOptions(one_step).margin(0.3));

  const at::Tensor normal = weight[1] - weight[0];
  const at::Tensor moved =
      data.inputs + 0.3 * (1 - 2 * labels).unsqueeze(1) * normal / normal.norm();
  const at::Tensor loss = at::cross_entropy_loss(moved.mm(weight.t()), labels);
  loss.backward();
  EXPECT_NEAR(history.epochs[0].loss, loss.item<double>(), 1e-5);
  EXPECT_THAT(stack->layers()[0]->weight, IsNear(weight - weight.grad(), 1e-5));
}

TEST_F(FineTune, AugmentChangesTheInputsOfTrainingButNotItsTargets) {
  Stack stack = make_autoencoder({SparseAutoencoder(20, 4)});
  const at::Tensor expected = 20 * at::binary_cross_entropy(stack(data.inputs / 2), data.inputs);
  const auto halve = [](const at::Tensor& rows, const Noise&) { return rows.div_(2); };
  const auto one_step = TrainOptions().epochs(1).batch_size(300).lr(0.01);
  const History history = fine_tune(stack, data.inputs, FineTuneOptions(one_step).augment(halve));
  EXPECT_NEAR(history.epochs[0].loss, expected.item<double>(), 1e-4);
}

TEST_F(FineTune, AugmentDrawsAnewInEachStepAndAlikeInEachRun) {
  std::vector<double> draws;
  const auto options =
      FineTuneOptions(brief.epochs(1)).augment([&](const at::Tensor& rows, const Noise& noise) {
        const at::Tensor change = noise.normal_like(rows);
        draws.push_back(change[0][0].item<double>());
        return rows + change;
      });
  const Stack stack = tuned(options);
  EXPECT_EQ(std::set(draws.begin(), draws.end()).size(), 10);
  expect_same_tensors(*tuned(options), *stack);
  train_head(stack, data.inputs, data.labels, options);
  EXPECT_EQ(draws.size(), 20);
  EXPECT_ERROR(
      tuned(FineTuneOptions(options).train(TrainOptions().optimizer(OptimizerKind::LBFGS))),
      "augment must be unset");
  EXPECT_ERROR(tuned(FineTuneOptions().augment(
                   [](const at::Tensor& rows, const Noise&) { return rows.t(); })),
               "augment must return the shape");
  EXPECT_ERROR(tuned(FineTuneOptions().augment(
                   [](const at::Tensor& rows, const Noise&) { return rows * NAN; })),
               "augment returned NaN");
}

TEST_F(FineTune, ValidationRowsAreNeverTrainedOn) {
  // Random labels can be learnt by heart, but not predicted.
  const at::Tensor inputs = at::rand({100, 60});
  const at::Tensor labels = at::randint(2, {100}, at::kLong);
  const Stack stack = make_classifier({LieAutoencoder(60, 50)}, 2);
  const History history =
      fine_tune(stack, inputs, labels,
                FineTuneOptions(brief.automatic(false).epochs(100).lr(0.03)).validation_split(0.5));
  for (const History::Epoch& epoch : history.epochs) {
    EXPECT_LT(epoch.validation.value_or(1), 0.75);
  }
  EXPECT_LT(history.epochs.back().loss, 0.01);
}

TEST_F(FineTune, TrainHeadMovesOnlyTheHead) {
  const Stack stack = make_classifier(layers, 5);
  const at::Tensor codes = stack->encode(data.inputs);
  train_head(stack, data.inputs, data.labels); // The default length, in which the head converges.
  EXPECT_THAT(stack->encode(data.inputs), IsBitEqual(codes));
  EXPECT_GT(accuracy(stack, data.inputs, data.labels), 0.95);
}

TEST_F(FineTune, AnUnrolledStackReconstructsBetterAfterwards) {
  const std::vector<AnyLayer> rbms{RBM(20, 12),
                                   RBM(RBMOptions(12, 3).hidden_units(Units::Gaussian))};
  pretrain(rbms, data.inputs, TrainOptions().batch_size(10));
  const Stack stack = make_autoencoder(rbms);
  const double before = squared_error(stack, data.inputs);
  fine_tune(stack, data.inputs, brief.epochs(40));
  EXPECT_LT(squared_error(stack, data.inputs), before);
  EXPECT_LT(squared_error(stack, data.inputs), 0.25); // The noise in the data alone gives 0.15.
}

TEST_F(FineTune, BadLabelsAndOptionsAreRefused) {
  const Stack stack = make_classifier(layers, 5);
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels + 1), "[0, 4] for 5 classes, got 5");
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels - 1), "got -1");
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels.slice(0, 1)), "one per row");
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels * 1.0), "integers");
  EXPECT_ERROR(fine_tune(stack, data.inputs), "make_autoencoder");
  EXPECT_ERROR(tuned(FineTuneOptions().dropout(1)), "dropout must lie in [0, 1), got 1");
  EXPECT_ERROR(tuned(FineTuneOptions().margin(-1)), "margin must be finite and not negative");
  EXPECT_ERROR(tuned(FineTuneOptions().validation_split(1e-6)), "none to validate");
}

TEST(Schedules, ABadOneIsRefusedBeforeAnythingChanges) {
  const Clusters data;
  const SparseAutoencoder first(20, 6);
  const auto untrained = first->clone();
  EXPECT_ERROR(
      pretrain({first, RBM(6, 3)}, data.inputs, TrainOptions().optimizer(OptimizerKind::Adam)),
      "layer 2: lr is unset");
  EXPECT_ERROR(pretrain({first}, 7 * data.inputs, TrainOptions().batch_size(0)), "batch_size");
  expect_same_tensors(*first, *untrained);

  const Stack stack = make_classifier({LieAutoencoder(20, 6)}, 3);
  const auto before = stack->clone();
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels,
                         FineTuneOptions(TrainOptions().lr(-1)).keep_orthonormal(false)),
               "lr must be");
  expect_same_tensors(*stack, *before);
  EXPECT_TRUE(is_tagged_orthonormal(stack->layers().front()->weight));
}

TEST(Schedules, OneWithoutStepsLeavesTheWeightsAsTheyWere) {
  const Clusters data;
  const RBM faint(20, 6);
  for (const TrainOptions& options : {TrainOptions().epochs(0), TrainOptions().max_steps(0)}) {
    const Stack stack = make_classifier({faint}, 3);
    fine_tune(stack, data.inputs, data.labels, options);
    EXPECT_THAT(stack->layers().front()->weight, IsBitEqual(faint->weight));
  }
}

} // namespace
