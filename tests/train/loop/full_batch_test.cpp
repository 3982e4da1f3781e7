#include "support/fixtures.h"

namespace {

TrainOptions by_lbfgs() {
  return TrainOptions().optimizer(OptimizerKind::LBFGS);
}

// 2,500 rows make three pieces.
TEST(FullBatch, InPiecesItTakesTheStepsOfStiefelLBFGSOnAllRowsAtOnce) {
  const at::Tensor data = Clusters(2500, 12, 3, at::kDouble).inputs;
  for (const AnyLayer& layer : std::vector<AnyLayer>{
           LieAutoencoder(12, 3), SparseAutoencoder(SparseAutoencoderOptions(12, 5).penalty(3))}) {
    layer.module().to(at::kDouble);
    layer->prepare(data);
    const std::vector<at::Tensor> parameters = layer.module().parameters();
    std::vector<at::Tensor> start;
    std::ranges::transform(parameters, std::back_inserter(start), copy_of);
    const History history = pretrain({layer}, data, by_lbfgs().epochs(6).weight_decay(0.01));

    for (size_t i = 0; i < start.size(); ++i) {
      parameters[i].detach().copy_(start[i]);
    }
    StiefelLBFGS optimizer(parameters, torch::optim::LBFGSOptions().max_iter(6).max_eval(100));
    optimizer.step([&] {
      optimizer.zero_grad();
      at::Tensor loss = layer->loss(data);
      for (const at::Tensor& parameter : parameters) {
        if (parameter.dim() == 2 && !is_tagged_orthonormal(parameter)) {
          loss = loss + 0.005 * parameter.square().sum();
        }
      }
      loss.backward();
      return loss;
    });
    ASSERT_EQ(history.epochs.size(), 6U);
    EXPECT_NEAR(history.epochs.back().loss, optimizer.status().loss, 1e-9) << layer.module();
  }
}

TEST(FullBatch, ALinearRegressorEndsEarlyAtTheLeastSquaresSolution) {
  const at::Tensor x = at::randn({1500, 4}, at::kDouble);
  const at::Tensor y = x.mm(at::randn({4, 2}, at::kDouble)) + at::randn({1500, 2});
  const Stack stack(StackOptions(
      {Dense(DenseOptions(at::zeros({2, 4}, at::kDouble), at::zeros({2})))}, StackKind::Regressor));
  EXPECT_LT(fine_tune(stack, x, y, by_lbfgs()).epochs.size(), 60U);
  const at::Tensor design = at::constant_pad_nd(x, {0, 1}, 1);
  EXPECT_THAT(predict(stack, x), IsNear(design.mm(at::linalg_pinv(design).mm(y)), 1e-10));
}

TEST(FullBatch, HeadDecayGivesRidgeRegressionAndSparesTheOtherLayers) {
  const at::Tensor x = at::randn({1500, 4}, at::kDouble);
  const at::Tensor y = x.mm(at::randn({4, 1}, at::kDouble)) + at::randn({1500, 1});
  const Dense hidden(DenseOptions(at::randn({3, 4}, at::kDouble), at::zeros({3})));
  const Stack stack(
      StackOptions({hidden, Dense(DenseOptions(at::zeros({1, 3}, at::kDouble), at::zeros({1})))},
                   StackKind::Regressor));
  const auto options = FineTuneOptions(by_lbfgs()).head_decay(0.6);
  train_head(stack, x, y, options);
  const at::Tensor codes = hidden->forward(x - x.mean(0));
  const at::Tensor ridge = at::linalg_solve(
      codes.t().mm(codes) / 1500 + 0.3 * at::eye(3, at::kDouble), codes.t().mm(y) / 1500);
  EXPECT_THAT(stack->layers().back()->weight, IsNear(ridge.t(), 1e-7));

  const double loss = fine_tune(stack, x, y, FineTuneOptions(by_lbfgs().epochs(3)).head_decay(0.6))
                          .epochs.back()
                          .loss;
  const at::Tensor penalty = 0.3 * stack->layers().back()->weight.square().sum();
  EXPECT_NEAR(loss, squared_error(stack, x, y) + penalty.item<double>(), 1e-9);
  EXPECT_ERROR(fine_tune(stack, x, y, FineTuneOptions().head_decay(-1)), "head_decay must be");
}

TEST(FullBatch, ResumesBitForBit) {
  const Clusters data;
  const TemporaryFolder folder;
  const Stack unbroken = make_classifier({LieAutoencoder(20, 6)}, 3);
  const Stack broken(std::dynamic_pointer_cast<StackImpl>(unbroken->clone()));
  fine_tune(unbroken, data.inputs, data.labels, by_lbfgs().epochs(8));
  const auto stopping = by_lbfgs()
                            .epochs(8)
                            .checkpoint(checkpoint_file(folder / "run.pt"))
                            .on_progress([](Progress& progress) { progress.stop = true; });
  while (fine_tune(broken, data.inputs, data.labels, stopping).stopped) {
  }
  expect_same_tensors(*broken, *unbroken);
}

TEST(FullBatch, WhatHasNoFixedObjectiveIsRefusedBeforeAnyTraining) {
  const Clusters data;
  const LieAutoencoder first(20, 6);
  const auto before = first->clone();
  EXPECT_ERROR(pretrain({first, RBM(6, 3)}, data.inputs, by_lbfgs()),
               "layer 2: liestack::RBM learns by a rule");
  expect_same_tensors(*first, *before);
  const Stack stack = make_classifier({first}, 3);
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels, FineTuneOptions(by_lbfgs()).dropout(0.1)),
               "one fixed objective");
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels, by_lbfgs().lr(0.1)),
               "finds its own rate");
}

} // namespace
