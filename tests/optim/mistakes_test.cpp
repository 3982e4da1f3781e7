// Mistakes that would leave a weight unconstrained, or a parameter wrong, without a word.
#include "support/fixtures.h"

#include <torch/nn/modules/linear.h>
#include <torch/optim/lbfgs.h>
#include <torch/serialize.h>

namespace {

TEST(Mistakes, TaggingAnythingButTheParameterIsRefusedBeforeItMoves) {
  for (const bool frozen : {false, true}) {
    const at::Tensor w = at::randn({8, 5}).requires_grad_(!frozen);
    const at::Tensor before = w.detach().clone();
    const torch::NoGradGuard no_grad;
    EXPECT_ERROR(make_orthonormal(w.data()), "parameter itself");
    EXPECT_ERROR(make_orthonormal(w.detach()), "parameter itself");
    EXPECT_ERROR(make_orthonormal(w.t()), "parameter itself");
    EXPECT_ERROR(make_orthonormal(w.clone()), "parameter itself");
    for (const at::Tensor& named : {w.data(), w.detach()}) {
      EXPECT_ERROR(make_orthonormal(named), "parameter itself");
    }
    if (!frozen) {
      EXPECT_ERROR(make_orthonormal(w.chunk(4)[0]), "parameter itself");
    }
    EXPECT_THAT(w, IsBitEqual(before));
    make_orthonormal(w);
  }
}

TEST(Mistakes, TaggingAgainKeepsTheStack) {
  const at::Tensor weight = at::randn({12, 8});
  make_orthonormal(weight, OrthonormalOptions().stack(4));
  weight.normal_();
  make_orthonormal(weight);
  EXPECT_THAT(weight.view({4, 3, 8}), IsOrthonormal(1e-6));
  EXPECT_THAT(weight, testing::Not(IsOrthonormal(0.1)));
}

TEST(Mistakes, TheStateOfAnotherKindOfOptimizerIsRefusedAsSuch) {
  const at::Tensor weight = tagged_parameter(6, 2);
  StiefelAdam adam({weight});
  step_with(adam, at::ones_like(weight));
  std::stringstream file;
  torch::save(adam, file);
  StiefelSGD sgd({weight}, 0.1);
  EXPECT_ERROR(torch::load(sgd, file), "another kind of optimizer");
}

TEST(Mistakes, AStepThatOverflowsFloat32StaysOrthonormal) {
  for (const int64_t rows : {4, 9}) {
    const at::Tensor weight = tagged_parameter(rows, 4, at::kFloat);
    StiefelSGD optimizer({weight}, 1e30);
    step_with(optimizer, 1e10 * at::randn_like(weight));
    EXPECT_THAT(weight, IsOrthonormal(1e-6));
  }
}

TEST(Mistakes, AStockOptimizerIsAnErrorOnceTheWeightHasLeftTheManifold) {
  using Parameters = const std::vector<at::Tensor>&;
  using Made = std::unique_ptr<torch::optim::Optimizer>;
  for (const auto& make : std::vector<std::function<Made(Parameters)>>{
           [](Parameters p) { return std::make_unique<torch::optim::SGD>(p, 0.01); },
           [](Parameters p) { return std::make_unique<torch::optim::LBFGS>(p); },
           [](Parameters p) {
             return std::make_unique<torch::optim::Adam>(StiefelAdam(p, 0.01));
           }}) {
    torch::nn::Linear layer(8, 4);
    make_orthonormal(layer->weight);
    layer->to(at::kDouble);
    const Made optimizer = make(layer->parameters());
    const auto train = [&] {
      for (int step = 0; step < 20; ++step) {
        optimizer->step([&] {
          optimizer->zero_grad();
          at::Tensor loss = (layer->weight - 1).square().sum();
          loss.backward();
          return loss;
        });
      }
    };
    EXPECT_ERROR(train(), "has left the manifold");
    untag_orthonormal(layer->weight);
    train();
  }
}

TEST(Mistakes, TheWatchOnAWeightSparesItsHooksAndItsLife) {
  at::Tensor weight = tagged_parameter(6, 3);
  int calls = 0;
  weight.register_hook([&](const at::Tensor&) { ++calls; });
  StiefelSGD({weight}, 0.1).step();
  weight.sum().backward();
  StiefelSGD({weight}, 0.1).step();
  weight.sum().backward();
  EXPECT_EQ(calls, 2);
  const c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> held(
      weight.getIntrusivePtr());
  weight.reset();
  EXPECT_TRUE(held.expired());
}

TEST(Mistakes, AnErrorNamesTheWeightOrElseItsPlace) {
  const std::vector weights{tagged_parameter(6, 3), tagged_parameter(6, 3), tagged_parameter(6, 3)};
  StiefelAdam optimizer({torch::optim::OptimizerParamGroup({weights[0]}),
                         torch::optim::OptimizerParamGroup({weights[1], weights[2]})});
  for (const at::Tensor& weight : weights) {
    weight.mutable_grad() = at::ones_like(weight);
  }
  weights[2].grad()[0][0] = NAN;
  EXPECT_ERROR(optimizer.step(), "[6, 3] (group 1, index 1)");
  weights[2].grad().zero_();
  weights[1].detach().mul_(2);
  EXPECT_ERROR(optimizer.step(), "(group 1, index 0) is not orthonormal");

  const Clusters data;
  const Stack stack = make_classifier({LieAutoencoder(20, 9), LieAutoencoder(9, 9)}, 3);
  stack->layers()[1]->weight.detach().mul_(2);
  EXPECT_ERROR(fine_tune(stack, data.inputs, data.labels), "\"1.weight\"");
}

// Torch's Adam on real float64 numbers is the oracle. Halfway, the state goes through a file.
void expect_adam_on_real_numbers(at::ScalarType type, double tolerance) {
  const auto real = [](const at::Tensor& t) { return t.is_complex() ? at::view_as_real(t) : t; };
  const std::vector parameters{at::randn({7}).to(type), tagged_parameter(3, 2)};
  const at::Tensor expected = exact(real(parameters[0])).clone();
  const auto options = torch::optim::AdamWOptions(1e-3).amsgrad(true);
  auto ours = std::make_unique<StiefelAdamW>(parameters, options);
  torch::optim::AdamW torchs({expected}, options);
  for (int step = 0; step < 60; ++step) {
    const at::Tensor gradient =
        (1e-4 * (at::randn_like(parameters[0]) + 1)).index_fill(0, at::tensor({int64_t{0}}), 0);
    step_with(*ours, gradient);
    step_with(torchs, exact(real(gradient)));
    if (step == 30) {
      std::stringstream file;
      torch::save(*ours, file);
      ours = std::make_unique<StiefelAdamW>(parameters, options);
      torch::load(*ours, file);
    }
  }
  EXPECT_THAT(real(parameters[0]), IsNear(expected, tolerance));
  EXPECT_EQ(ours->state().size(), 1U);
}

TEST(UntaggedParameters, AComplexOneIsSteppedAsRealPairs) {
  expect_adam_on_real_numbers(at::kComplexDouble, 1e-12);
}

TEST(UntaggedParameters, AFloat16OneStaysFiniteAndAddsUpSmallSteps) {
  expect_adam_on_real_numbers(at::kHalf, 1e-3);
}

TEST(UntaggedParameters, TorchsOwnComplexStateLoadsAndStaysFinite) {
  const std::vector parameters{at::randn({7}, at::kComplexFloat), tagged_parameter(3, 2)};
  torch::optim::Adam torchs(parameters);
  step_with(torchs, at::randn_like(parameters[0]));
  std::stringstream file;
  torch::save(torchs, file);
  StiefelAdam ours(parameters);
  torch::load(ours, file);
  const at::Tensor before = parameters[0].clone();
  ours.step();
  EXPECT_THAT(parameters[0],
              testing::AllOf(IsNear(before, 0.003), testing::Not(IsNear(before, 1e-4))));
}

TEST(UntaggedParameters, AFloat16StackFineTunes) {
  const Clusters data;
  for (const AnyLayer& layer :
       std::vector<AnyLayer>{LieAutoencoder(20, 8), SparseAutoencoder(20, 8)}) {
    pretrain({layer}, data.inputs);
    Stack stack = make_classifier({layer}, 3);
    stack->to(at::kHalf);
    fine_tune(stack, data.inputs, data.labels, TrainOptions().epochs(60));
    EXPECT_GT(accuracy(stack, data.inputs, data.labels), 0.95);
  }
}

} // namespace
