#include "support/fixtures.h"

#include <torch/nn/modules/linear.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/schedulers/step_lr.h>

namespace {

using torch::optim::OptimizerParamGroup;

// Where plain geodesic descent at `lr` leads.
at::Tensor descended(const at::Tensor& weight, const at::Tensor& gradient, double lr) {
  const at::Tensor x = exact(weight);
  return dense_geodesic(x, -lr * (gradient - x.mm(gradient.t()).mm(x)));
}

TEST(StiefelAdagrad, AGroupThatIsAddedLaterStepsAsTorchsWould) {
  const at::Tensor added = at::randn({3}).requires_grad_();
  const at::Tensor twin = added.detach().clone().requires_grad_();
  const auto options = torch::optim::AdagradOptions(0.1).initial_accumulator_value(2);
  StiefelAdagrad ours({tagged_parameter(5, 2)}, options);
  ours.add_param_group(torch::optim::OptimizerParamGroup({added}));
  torch::optim::Adagrad theirs({twin}, options);
  (added.square() + twin.square()).sum().backward();
  ours.step();
  theirs.step();
  EXPECT_THAT(added, IsBitEqual(twin));
}

TEST(AnyLoop, GroupsKeepTheirOptionsAlsoWhenAddedLater) {
  const at::Tensor first = tagged_parameter(8, 3);
  const at::Tensor second = tagged_parameter(8, 3);
  const at::Tensor gradient = at::randn_like(first);
  const at::Tensor first_end = descended(first, gradient, 0.01);
  const at::Tensor second_end = descended(second, gradient, 0.07);
  StiefelSGD stiefel(
      {OptimizerParamGroup({first}, std::make_unique<torch::optim::SGDOptions>(0.01))}, 0.5);
  torch::optim::Optimizer& optimizer = stiefel;
  optimizer.add_param_group({{second}, std::make_unique<torch::optim::SGDOptions>(0.07)});
  second.mutable_grad() = gradient;
  step_with(optimizer, gradient);
  EXPECT_THAT(first, IsNear(first_end, 1e-12));
  EXPECT_THAT(second, IsNear(second_end, 1e-12));
}

TEST(AnyLoop, AClosureRunsOnceWithGradientsOnAndItsLossIsReturned) {
  const at::Tensor weight = tagged_parameter(8, 3);
  const at::Tensor expected = descended(weight, at::ones_like(weight), 0.1);
  const at::Tensor sum = weight.sum();
  StiefelSGD optimizer({weight}, 0.1);
  const torch::NoGradGuard no_grad;
  const at::Tensor loss = optimizer.step([&] {
    at::Tensor value = weight.sum();
    value.backward();
    return value;
  });
  EXPECT_THAT(loss, IsBitEqual(sum));
  EXPECT_THAT(weight, IsNear(expected, 1e-12));
}

TEST(AnyLoop, SchedulersClippingAndAccumulationApply) {
  const at::Tensor weight = tagged_parameter(8, 3);
  StiefelSGD optimizer({weight}, 0.4);
  torch::optim::StepLR scheduler(optimizer, 1, 0.5);
  scheduler.step();
  scheduler.step();
  const double lr = optimizer.param_groups().front().options().get_lr();
  ASSERT_LT(lr, 0.4);
  const at::Tensor parts = at::randn({2, 8, 3}, at::kDouble);
  (weight * parts[0]).sum().backward();
  (weight * parts[1]).sum().backward();
  torch::nn::utils::clip_grad_norm_(weight, 1);
  const at::Tensor expected = descended(weight, parts.sum(0) / parts.sum(0).norm(), lr);
  optimizer.step();
  EXPECT_THAT(weight, IsNear(expected, 1e-6));
}

TEST(AnyLoop, GradientsAreLeftAloneAndFrozenWeightsAreSkipped) {
  const at::Tensor weight = tagged_parameter(8, 3);
  const at::Tensor frozen = tagged_parameter(8, 3).requires_grad_(false);
  const at::Tensor before = frozen.clone();
  const at::Tensor gradient = at::randn_like(weight);
  StiefelAdam adam({weight, frozen}, torch::optim::AdamOptions(0.1).weight_decay(1));
  StiefelSGD sgd({weight, frozen}, torch::optim::SGDOptions(0.1).momentum(0.9).nesterov(true));
  step_with(adam, gradient.clone());
  sgd.step();
  sgd.step();
  EXPECT_THAT(weight.grad(), IsBitEqual(gradient));
  EXPECT_THAT(frozen, IsBitEqual(before));
  EXPECT_EQ(adam.state().size(), 1U);
}

TEST(AnyLoop, AutogradSeesThatAStepChangedTheWeight) {
  const at::Tensor weight = tagged_parameter(8, 3);
  const at::Tensor stale = weight.square().sum();
  StiefelSGD optimizer({weight}, 0.1);
  step_with(optimizer, at::randn_like(weight));
  EXPECT_ERROR(stale.backward(), "modified by an inplace operation");
}

TEST(AnyLoop, ANonFiniteGradientChangesNoParameterAndNoState) {
  for (const auto type : {at::kFloat, at::kComplexDouble, at::kHalf}) {
    for (const double bad : {double{NAN}, HUGE_VAL}) {
      const std::vector parameters{at::randn({4}), tagged_parameter(9, 2),
                                   tagged_parameter(8, 3, type)};
      const std::vector twins{copy_of(parameters[0]), copy_of(parameters[1]),
                              copy_of(parameters[2])};
      StiefelAdam optimizer(parameters, 0.1);
      StiefelAdam undisturbed(twins, 0.1);
      for (int step = 0; step < 3; ++step) {
        for (size_t i = 0; i < twins.size(); ++i) {
          twins[i].mutable_grad() = at::randn_like(twins[i]);
          parameters[i].mutable_grad() = twins[i].grad().clone();
        }
        parameters[2].grad()[5][1] = bad;
        EXPECT_ERROR(optimizer.step(), "NaN or Inf");
        EXPECT_THROW(optimizer.step(), NonFiniteGradientError);
        parameters[2].grad().copy_(twins[2].grad());
        optimizer.step();
        undisturbed.step();
      }
      for (size_t i = 0; i < twins.size(); ++i) {
        EXPECT_THAT(parameters[i], IsBitEqual(twins[i]));
      }
    }
  }
}

TEST(AnyLoop, RoundingFromACastIsAbsorbed) {
  torch::nn::Linear layer(12, 5);
  make_orthonormal(layer->weight);
  StiefelAdam optimizer(layer->parameters(), 0.01);
  for (const auto& [type, rounding] : {std::pair(at::kFloat, 5e-6),
                                       {at::kDouble, 1e-14},
                                       {at::kBFloat16, 0x1p-7},
                                       {at::kFloat, 5e-6}}) {
    layer->to(type);
    optimizer.zero_grad();
    layer(at::randn({3, 12}, type)).sum().backward();
    optimizer.step();
    EXPECT_THAT(layer->weight, IsOrthonormal(rounding)) << type;
  }
}

TEST(AnyLoop, AnOverwrittenWeightIsUsedIfOrthonormalAndRefusedIfNot) {
  for (const auto type : {at::kFloat, at::kBFloat16}) {
    const at::Tensor weight = tagged_parameter(12, 5, type);
    StiefelSGD optimizer({weight}, 1e-4);
    step_with(optimizer, at::randn_like(weight));
    const at::Tensor other = random_point(12, 5, type);
    weight.data().copy_(other);
    optimizer.step();
    EXPECT_THAT(weight, IsNear(other, 0.01));

    for (const double damage : {0.0, 1.1, double{NAN}}) {
      weight.data().copy_(other).select(1, 3).mul_(damage);
      EXPECT_ERROR(optimizer.step(), "call make_orthonormal again");
    }
  }
}

TEST(AnyLoop, AParameterListedTwiceIsSteppedOnce) {
  const at::Tensor weight = tagged_parameter(8, 3);
  const at::Tensor bias = at::zeros({2});
  const at::Tensor gradient = at::randn_like(weight);
  const at::Tensor expected = descended(weight, gradient, 0.5);
  StiefelSGD optimizer({weight, bias, weight, bias}, 0.5);
  bias.mutable_grad() = at::ones({2});
  step_with(optimizer, gradient);
  EXPECT_THAT(weight, IsNear(expected, 1e-12));
  EXPECT_THAT(bias, IsBitEqual(at::full({2}, -0.5F)));
  optimizer.add_param_group(OptimizerParamGroup({weight}));
  EXPECT_ERROR(optimizer.step(), "is in groups 0 and 1");
}

TEST(AnyLoop, AnOptimizerWithoutTagsWarnsOnce) {
  struct Counter : c10::WarningHandler {
    void process(const c10::Warning& warning) override { messages.push_back(warning.msg()); }
    std::vector<std::string> messages;
  } counter;
  const c10::WarningUtils::WarningHandlerGuard guard(&counter);
  StiefelSGD tagged({tagged_parameter(3, 2)}, 0.1);
  StiefelSGD untagged({at::ones({3, 2})}, 0.1);
  for (int step = 0; step < 2; ++step) {
    tagged.step();
    untagged.step();
  }
  EXPECT_THAT(counter.messages, testing::ElementsAre(testing::HasSubstr("make_orthonormal")));
}

} // namespace
