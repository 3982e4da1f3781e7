#include "support/fixtures.h"

#include <torch/serialize.h>

namespace {

class Plans : public testing::Test {
 protected:
  [[nodiscard]] std::pair<Stack, History> tuned(const FineTuneOptions& options,
                                                const at::Tensor& x = {},
                                                const at::Tensor& y = {}) const {
    seed_torch(1);
    const std::vector<AnyLayer> layers{LieAutoencoder(8, 32)};
    pretrain(layers, x.defined() ? x : inputs);
    const Stack stack = make_classifier(layers, 2);
    return {stack, fine_tune(stack, x.defined() ? x : inputs, y.defined() ? y : labels, options)};
  }

  [[nodiscard]] Plan plan_of(const FineTuneOptions& options) const {
    return tuned(options).second.plans.at(0);
  }

  at::Tensor inputs = at::randn({160, 8});
  at::Tensor labels = (inputs.select(1, 0) + at::randn({160})).gt(0).to(at::kLong);
  TemporaryFolder folder;
};

TEST_F(Plans, EachOptionSetsItselfAlone) {
  const TrainOptions brief = TrainOptions().epochs(3);
  const Plan usual = plan_of(brief);
  ASSERT_TRUE(usual.centring && usual.keeps_better && usual.dropout > 0 && usual.input_noise > 0);
  const auto expect_only = [&](const FineTuneOptions& options, double Plan::* field, double value) {
    Plan expected = usual;
    expected.*field = value;
    EXPECT_EQ(c10::str(plan_of(options)), c10::str(expected));
  };
  expect_only(TrainOptions(brief).lr(2e-3), &Plan::lr, 2e-3);
  expect_only(TrainOptions(brief).momentum(0.5), &Plan::momentum, 0.5);
  expect_only(TrainOptions(brief).weight_decay(0.1), &Plan::weight_decay, 0.1);
  expect_only(FineTuneOptions(brief).dropout(0), &Plan::dropout, 0);
  expect_only(FineTuneOptions(brief).input_dropout(0.2), &Plan::input_dropout, 0.2);
  expect_only(FineTuneOptions(brief).input_noise(0), &Plan::input_noise, 0);
  EXPECT_GT(plan_of(TrainOptions().lr(2e-3).max_steps(5000)).pilots, 0);
}

TEST_F(Plans, OneSwitchTurnsAllHelpOff) {
  EXPECT_EQ(
      c10::str(plan_of(TrainOptions().automatic(false))),
      "fine-tuning: Adam, rows 160, epochs 15, steps 15, batch_size 256, lr 0.002, momentum 0.9");
}

TEST_F(Plans, TheLoopTakesThePlansStepsWhichPilotRunsHaveShortened) {
  int64_t steps = 0;
  const History history = tuned(TrainOptions().on_progress([&](Progress&) { ++steps; })).second;
  const Plan& plan = history.plans.at(0);
  EXPECT_EQ(steps, plan.steps);
  EXPECT_EQ(std::ssize(history.epochs), plan.epochs);
  EXPECT_GT(plan.pilots, 0);
  EXPECT_LT(plan.steps, 1000);
}

TEST_F(Plans, ARunResumesUnderThePlanInItsSnapshot) {
  Snapshot stored;
  const auto saving = TrainOptions().checkpoint({[&] { return stored; },
                                                 [&](const Snapshot& snapshot) {
                                                   for (const auto& [name, tensor] : snapshot) {
                                                     stored[name] = tensor.clone();
                                                   }
                                                 }});
  static_cast<void>(
      tuned(TrainOptions(saving).on_progress([](Progress& now) { now.stop = now.step == 2; })));
  const Snapshot stopped = stored;
  const auto [resumed, history] = tuned(saving);
  const auto [unbroken, whole] = tuned({});
  expect_same_tensors(*resumed, *unbroken);
  EXPECT_EQ(c10::str(history.plans.at(0)), c10::str(whole.plans.at(0)));

  stored = stopped; // As a release with other defaults might have left it.
  stored["plan/0/steps"] = at::tensor(int64_t{4});
  EXPECT_EQ(tuned(saving).second.epochs.size(), 1U);
}

TEST_F(Plans, RepeatingEveryRowChangesNothing) {
  const auto [repeated, history] =
      tuned({}, inputs.repeat_interleave(50, 0), labels.repeat_interleave(50));
  EXPECT_EQ(history.plans.at(0).rows, 160);
  expect_same_tensors(*repeated, *tuned({}).first, 1e-4);
}

TEST_F(Plans, RowsCountByHowEvenlyTheyAreWeighted) {
  const auto noise_under = [&](const at::Tensor& weights) {
    return plan_of(TrainOptions().epochs(1).row_weights(weights)).input_noise;
  };
  const double even = noise_under(at::ones({160}));
  EXPECT_LT(noise_under(1 + (70.3 * at::arange(160).eq(0))), 1.25 * even);
  EXPECT_GT(noise_under(1e-3 + at::arange(160).lt(60)), 1.5 * even);
}

TEST_F(Plans, RowsThatRecurWithOtherLabelsAreEachAnObservation) {
  const at::Tensor flags = at::randint(2, {2000, 8}) * at::arange(8).lt(5);
  const at::Tensor noisy = (flags.select(1, 0) + at::randn({2000})).gt(0.5).to(at::kLong);
  EXPECT_EQ(tuned(TrainOptions().max_steps(1), flags, noisy).second.plans.at(0).rows, 2000);
}

TEST_F(Plans, RowsThatRecurManyTimesWithOneLabelAreLearntWithConfidence) {
  const at::Tensor cases = at::randn({30, 8});
  const at::Tensor answers = at::arange(30) % 2;
  const at::Tensor drawn = at::randint(30, {900});
  Stack stack = tuned({}, cases.index_select(0, drawn), answers.index_select(0, drawn)).first;
  EXPECT_GT(stack(cases).softmax(1).gather(1, answers.unsqueeze(1)).mean().item<double>(), 0.8);
}

TEST_F(Plans, ATableOfFrequenciesGivesItsProbabilities) {
  const at::Tensor cases = at::randn({100, 8}).sign();
  const at::Tensor chances = (1.5 * cases.slice(1, 0, 2).sum(1)).sigmoid();
  const at::Tensor x = std::get<0>(at::unique_dim(cases, 0));
  const at::Tensor p = (1.5 * x.slice(1, 0, 2).sum(1)).sigmoid();
  const auto options = TrainOptions().row_weights(at::cat({1 - p, p}).mul(1000).round());
  Stack stack = tuned(options, x.repeat({2, 1}), at::arange(2).repeat_interleave(x.size(0))).first;
  EXPECT_LT((stack(cases).softmax(1).select(1, 1) - chances).abs().mean().item<double>(), 0.07);
}

TEST(LinearTargets, DoNotKeepAStackFromLearningACurveLater) {
  const at::Tensor x = at::randn({1200, 3}, at::kFloat);
  const at::Tensor line = x.mv(at::tensor({1.F, 2.F, 3.F}));
  const at::Tensor curve = line + 5 * x.select(1, 0).abs();
  const std::vector<AnyLayer> layers{LieAutoencoder(3, 32), LieAutoencoder(32, 16)};
  pretrain(layers, x);
  const Stack stack = make_regressor(layers, 1);
  ASSERT_TRUE(fine_tune(stack, x.slice(0, 0, 100), line.slice(0, 0, 100)).plans.at(0).linear);
  fine_tune(stack, x, curve, TrainOptions().epochs(100));
  EXPECT_LT(squared_error(stack, x, curve), 2); // The best line leaves 9.
}

TEST(Splits, KeepARowOfEveryClass) {
  const at::Tensor labels = at::cat({at::arange(100) % 2, at::full({2}, 2, at::kLong)});
  const at::Tensor inputs = at::cat({labels.unsqueeze(1), at::rand({102, 1})}, 1);
  for (uint64_t seed = 0; seed < 40; ++seed) {
    at::Tensor counts = at::zeros({3}, at::kLong);
    const auto count = [&](const at::Tensor& rows, const Noise&) {
      counts += rows.select(1, 0).to(at::kLong).bincount({}, 3);
      return rows;
    };
    fine_tune(
        make_classifier({LieAutoencoder(2, 2)}, 3), inputs, labels,
        FineTuneOptions(TrainOptions().epochs(1).seed(seed)).validation_split(0.6).augment(count));
    EXPECT_GT(counts.min().item<int64_t>(), 0) << seed;
    EXPECT_EQ(counts.sum().item<int64_t>(), 41) << seed;
  }
}

TEST(Splits, OfPilotRunsSpareClassesOfOneRow) {
  const at::Tensor inputs = at::randn({300, 20});
  const std::vector<AnyLayer> layers{LieAutoencoder(20, 64)};
  pretrain(layers, inputs);
  const Stack stack = make_classifier(layers, 300);
  EXPECT_EQ(fine_tune(stack, inputs, at::arange(300)).plans.at(0).pilots, 0);
  EXPECT_EQ(accuracy(stack, inputs, at::arange(300)), 1);
}

TEST(LinearTargets, AreFittedExactlyAndFarPastTheirRowsByEveryKindOfStack) {
  const at::Tensor slopes = at::randn({9, 2});
  const at::Tensor x = at::randn({120, 9}).exp();
  const at::Tensor far = 10 * at::randn({50, 9}).exp();
  const auto lie = [](int64_t inputs, int64_t hidden, Activation activation) {
    return LieAutoencoder(LieAutoencoderOptions(inputs, hidden).activation(activation));
  };
  for (const std::vector<AnyLayer>& layers :
       {std::vector<AnyLayer>{lie(9, 16, Activation::Sigmoid), lie(16, 5, Activation::MaxMin)},
        {lie(9, 4, Activation::ReLU), lie(4, 4, Activation::Tanh)},
        {RBM(9, 6)}}) {
    pretrain(layers, x, TrainOptions().epochs(2));
    const Stack stack = make_regressor(layers, 2);
    EXPECT_TRUE(
        fine_tune(stack, x, x.mm(slopes) + 7, TrainOptions().max_steps(200)).plans.at(0).linear);
    EXPECT_LT(squared_error(stack, far, far.mm(slopes) + 7),
              1e-4 * far.mm(slopes).var().item<double>())
        << *stack;
    for (const Dense& layer : stack->layers()) {
      EXPECT_TRUE(!is_tagged_orthonormal(layer->weight) ||
                  orthogonality_error(layer->weight) < 5e-6);
    }
  }
}

TEST(Untrained, IsStoredAndNotReadFromTheValues) {
  const TemporaryFolder folder;
  // Nothing but its weight shows that this layer was trained.
  const auto options = LieAutoencoderOptions(5, 2).centred(false).gain(false).scaled(true);
  const at::Tensor prepared = at::rand({50, 5});
  const LieAutoencoder trained(options);
  ASSERT_TRUE(trained->is_untrained());
  pretrain({trained}, prepared, TrainOptions().epochs(1));

  LieAutoencoder from_file(options);
  save_weights(*trained, folder / "layer.pt");
  load_weights(*from_file, folder / "layer.pt");
  LieAutoencoder from_torch(options);
  torch::save(trained, (folder / "torch.pt").string());
  torch::load(from_torch, (folder / "torch.pt").string());
  for (const LieAutoencoder& layer :
       {from_file, from_torch,
        LieAutoencoder(std::dynamic_pointer_cast<LieAutoencoderImpl>(trained->clone()))}) {
    EXPECT_FALSE(layer->is_untrained());
    pretrain({layer}, 100 * prepared, TrainOptions().epochs(1));
    EXPECT_THAT(layer->input_scaling, IsBitEqual(trained->input_scaling));
  }
  save_stack(make_classifier({trained}, 2), folder / "stack.pt");
  const Stack stack = load_stack(folder / "stack.pt");
  EXPECT_TRUE(!stack->layers()[0]->is_untrained() && stack->layers()[1]->is_untrained());
}

TEST(Untrained, EndsWithAStepInALoopOfOnesOwn) {
  const Clusters data;
  Stack stack = make_classifier({LieAutoencoder(20, 6)}, 3);
  StiefelAdam optimizer(stack->parameters());
  at::cross_entropy_loss(stack(data.inputs), data.labels).backward();
  optimizer.step();
  const auto before = stack->clone();
  fine_tune(stack, 50 * data.inputs, data.labels, TrainOptions().epochs(0));
  expect_same_tensors(*stack, *before);
}

} // namespace
