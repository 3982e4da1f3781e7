#include "support/fixtures.h"
#include "support/largest_allocation.h"

namespace {

class AnyRows : public testing::Test {
 protected:
  [[nodiscard]] Stack trained_on(const at::Tensor& inputs, TrainOptions options = {},
                                 const at::Tensor& targets = {}) const {
    seed_torch(1);
    const std::vector<AnyLayer> layers{RBM(24, 10), LieAutoencoder(10, 5)};
    options.epochs(2);
    pretrain(layers, inputs, options);
    Stack stack = make_classifier(layers, 3);
    train_head(stack, inputs, targets.defined() ? targets : labels, options);
    fine_tune(stack, inputs, targets.defined() ? targets : labels, options);
    return stack;
  }

  at::Tensor bytes = at::randint(256, {90, 24}, at::kByte) * at::rand({90, 24}).lt(0.3);
  at::Tensor floats = bytes.to(at::kFloat);
  at::Tensor labels = at::arange(90) % 3;
  TemporaryFolder folder;
};

TEST_F(AnyRows, EveryTypeShapeAndLayoutGivesTheSameModel) {
  write_file(folder / "rows", {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()});
  const at::Tensor mapped =
      at::from_file((folder / "rows").string(), false, bytes.numel(), at::kByte);
  const at::Tensor halves = (floats / 2).to_sparse();
  const at::Tensor with_duplicates = at::sparse_coo_tensor(
      halves.indices().repeat({1, 2}), halves.values().repeat({2}), floats.sizes());
  const Stack expected = trained_on(floats);
  for (const at::Tensor& inputs :
       {bytes, bytes.to(at::kLong), floats.to(at::kDouble), floats.to(at::kBFloat16),
        floats.t().contiguous().t(),
        floats.view({90, 2, 3, 4}).contiguous(at::MemoryFormat::ChannelsLast),
        mapped.view({90, 24}), with_duplicates, floats.to_sparse_csr(), floats.to_sparse_csc()}) {
    const Stack stack = trained_on(inputs);
    expect_same_tensors(*stack, *expected);
    EXPECT_THAT(predict(stack, inputs), IsNear(expected->forward(floats), 1e-5))
        << inputs.options();
    EXPECT_EQ(accuracy(stack, inputs, labels), accuracy(expected, floats, labels));
  }
}

TEST(SparseInputs, PredictAsDenseOnesDoThroughScalingCentreAndGain) {
  // Several pieces, of which the last has no entry at all.
  const at::Tensor dense = at::randn({2100, 30}, at::kDouble) * at::rand({2100, 30}).lt(0.05);
  dense.slice(0, 2040).zero_();
  const Dense first(DenseOptions(at::randn({7, 30}, at::kDouble), at::randn({7}))
                        .centre(at::randn({30}))
                        .gain(at::randn({7}))
                        .input_scaling(at::rand({2, 30}) + 0.5)
                        .activation(Activation::Tanh));
  const Stack stack(StackOptions({first}, StackKind::Encoder));
  EXPECT_THAT(predict(stack, dense.to_sparse_csr()), IsNear(stack->forward(dense), 1e-12));
  dense[5][3] = NAN;
  EXPECT_ERROR(predict(stack, dense.to_sparse()), "NaN or Inf");
}

TEST(SparseInputs, AColumnFarFromZeroCostsNoDigitsAtAnyNumberOfRows) {
  const at::Tensor labels = at::arange(600) % 30;
  const at::Tensor dense =
      at::cat({at::one_hot(labels), at::full({600, 1}, 1.7e9), 2e6 + at::randn({600, 1})}, 1);
  for (const bool is_scaled : {true, false}) {
    const LieAutoencoder layer(LieAutoencoderOptions(32, 8).scaled(is_scaled));
    pretrain({layer}, dense.to_sparse_csr(), TrainOptions().epochs(1));
    const Stack stack = make_encoder({layer});
    for (const int64_t count : {1, 31, 32, 600}) {
      const at::Tensor some = dense.slice(0, 0, count).clone();
      some[0].zero_(); // There the far column has no entry.
      EXPECT_THAT(predict(stack, some.to_sparse_csr()), IsNear(stack->forward(some), 1e-5))
          << count;
    }
  }
}

TEST_F(AnyRows, CodesThatDoNotFitTheBudgetAreMadeAgain) {
  expect_same_tensors(*trained_on(bytes, TrainOptions().memory_budget(0)), *trained_on(bytes),
                      1e-4);
}

TEST_F(AnyRows, LargeDataIsNeverCopiedWhole) {
  const at::Tensor row = at::randint(256, {1, 600}, at::kByte);
  const at::Tensor places = at::stack({at::arange(4000), at::randint(20'000, {4000}, at::kLong)});
  for (const at::Tensor& inputs :
       {row.expand({150'000, -1}),
        at::sparse_coo_tensor(places, at::ones({4000}), {4000, 20'000})}) {
    const LargestAllocation allocation;
    const std::vector<AnyLayer> layers{LieAutoencoder(inputs.size(1), 2)};
    const auto options = TrainOptions().max_steps(2).lr(0.01).checkpoint(
        checkpoint_file(folder / c10::str(inputs.size(1))));
    pretrain(layers, inputs, options);
    fine_tune(make_classifier(layers, 2), inputs, at::arange(inputs.size(0)) % 2,
              TrainOptions(options).checkpoint({}));
    EXPECT_THAT(allocation.bytes(), testing::AllOf(testing::Gt(1 << 20), testing::Le(1 << 26)));
  }
}

TEST_F(AnyRows, SparseRowsResumeBitForBitAndOthersAreRefused) {
  const auto options = TrainOptions().epochs(3).checkpoint(checkpoint_file(folder / "run.pt"));
  const RBM unbroken(24, 6);
  const RBM broken(std::dynamic_pointer_cast<RBMImpl>(unbroken->clone()));
  pretrain({unbroken}, floats.to_sparse(), TrainOptions().epochs(3));
  while (pretrain({broken}, floats.to_sparse(), TrainOptions(options).on_progress([](Progress& p) {
           p.stop = true;
         })).stopped) {
  }
  expect_same_tensors(*broken, *unbroken);
  EXPECT_ERROR(pretrain({broken}, floats.flip(0).to_sparse(), options), "other data");
  EXPECT_ERROR(pretrain({broken}, floats.to_sparse(), TrainOptions(options).row_weights(labels)),
               "other data");
}

TEST_F(AnyRows, AWholeWeightIsThatManyCopiesOfItsRow) {
  const at::Tensor counts = at::randint(3, {90}, at::kLong);
  const at::Tensor spoilt = floats.masked_fill(counts.eq(0).unsqueeze(1), NAN);
  expect_same_tensors(
      *trained_on(spoilt, TrainOptions().row_weights(counts)),
      *trained_on(floats.repeat_interleave(counts, 0), {}, labels.repeat_interleave(counts)));
}

TEST_F(AnyRows, ACommonFactorOnTheWeightsChangesNothing) {
  for (const at::Tensor& weights :
       {at::ones({90}, at::kDouble), 2 + at::arange(90, at::kDouble) % 2,
        at::rand({90}, at::kDouble)}) {
    const Stack expected = trained_on(floats, TrainOptions().row_weights(weights));
    for (const double factor : {1e-3, 100.5, 3000.0}) {
      expect_same_tensors(*trained_on(floats, TrainOptions().row_weights(factor * weights)),
                          *expected, 1e-4);
    }
  }
}

TEST_F(AnyRows, AHeldOutRowLeavesNoCopyToLearnByHeart) {
  const Stack stack = make_classifier({LieAutoencoder(24, 64)}, 3);
  const auto options =
      TrainOptions().automatic(false).epochs(40).lr(0.03).row_weights(1 + at::arange(270) % 2);
  const History history = fine_tune(stack, floats.repeat({3, 1}), labels.repeat({3}),
                                    FineTuneOptions(options).validation_split(0.3));
  EXPECT_LT(history.epochs.back().loss, 0.1);
  EXPECT_LT(history.epochs.back().validation, 0.65);
}

TEST_F(AnyRows, ARowOfWeightZeroNeedsNoLabel) {
  const auto options = TrainOptions().row_weights(at::arange(90).gt(9));
  expect_same_tensors(*trained_on(floats, options, labels.masked_fill(at::arange(90).le(9), -1)),
                      *trained_on(floats, options));
}

TEST(RowWeights, ARowOfWeightZeroIsNotReadForTheLayersAbove) {
  const at::Tensor states = at::randint(3, {40, 5}, at::kLong);
  const auto trained_on = [&](const at::Tensor& rows) {
    seed_torch(0);
    const auto options = TrainOptions().epochs(2).row_weights(at::arange(40).gt(3));
    const std::vector<AnyLayer> layers{
        RBM(RBMOptions(5, 6).visible_units(Units::Categorical).categories(3)), RBM(6, 4)};
    pretrain(layers, rows, options);
    Stack stack = make_classifier(layers, 3);
    train_head(stack, rows, states.select(1, 0), options);
    return stack;
  };
  expect_same_tensors(*trained_on(states.masked_fill(at::arange(40).le(3).unsqueeze(1), -1)),
                      *trained_on(states));
}

TEST_F(AnyRows, OtherWeightsGiveTheWeightedMean) {
  const at::Tensor weights = at::rand({90}).pow(4);
  const at::Tensor targets = 10 * weights + at::randn({90});
  const auto mean = (weights.dot(targets) / weights.sum()).item<double>();
  for (const auto& [options, tolerance] :
       {std::pair(TrainOptions().optimizer(OptimizerKind::LBFGS), 1e-4),
        {TrainOptions().lr(0.1).epochs(200), 0.03}}) {
    const Stack constant(StackOptions({Dense(DenseOptions(at::zeros({1, 1}), at::zeros({1})))},
                                      StackKind::Regressor));
    fine_tune(constant, at::zeros({90, 1}), targets,
              TrainOptions(options).row_weights(weights).weight_decay(0));
    EXPECT_NEAR(constant->layers()[0]->bias.item<double>(), mean, tolerance * mean);
  }
}

TEST_F(AnyRows, BadDataIsNamedAndChangesNothing) {
  const RBM rbm(24, 4);
  const auto before = rbm->clone();
  const at::Tensor holed = floats.clone();
  holed[80][7] = NAN;
  EXPECT_ERROR(pretrain({rbm}, holed), "column 7 of the inputs holds NaN");
  EXPECT_ERROR(pretrain({rbm}, holed.to_sparse()), "column 7 of the inputs holds NaN");
  EXPECT_ERROR(pretrain({rbm}, exact(floats) * 1e300), "too large for float");
  EXPECT_ERROR(pretrain({rbm}, floats, TrainOptions().row_weights(at::ones({89}))),
               "each of the 90 rows");
  EXPECT_ERROR(pretrain({rbm}, floats, TrainOptions().row_weights(labels - 1)),
               "not negative, got -1");
  EXPECT_ERROR(pretrain({rbm}, floats, TrainOptions().row_weights(0 * labels)), "all zero");
  expect_same_tensors(*rbm, *before);
}

} // namespace
