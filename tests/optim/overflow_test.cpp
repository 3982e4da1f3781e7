// A step is either taken, and leaves sound weights, or refused with nothing changed.
#include "support/fixtures.h"

#include <torch/serialize.h>

#include <random>

namespace {

using MakeOptimizer = std::function<std::unique_ptr<torch::optim::Optimizer>(
    const std::vector<at::Tensor>&, double lr, double weight_decay)>;

template <typename Stiefel, typename Options> MakeOptimizer maker(const Options& options) {
  return [=](const std::vector<at::Tensor>& parameters, double lr, double weight_decay) {
    return std::make_unique<Stiefel>(parameters,
                                     Options(options).lr(lr).weight_decay(weight_decay));
  };
}

std::vector<MakeOptimizer> each_rule() {
  using namespace torch::optim;
  return {maker<StiefelSGD>(SGDOptions(1)),
          maker<StiefelSGD>(SGDOptions(1).momentum(0.9).nesterov(true)),
          maker<StiefelAdam>(AdamOptions().amsgrad(true)),
          maker<StiefelAdamW>(AdamWOptions().betas({0.9, 0}).eps(0)),
          maker<StiefelRMSprop>(RMSpropOptions().centered(true).momentum(0.9)),
          maker<StiefelAdagrad>(AdagradOptions())};
}

// The parameters, and the checksum that the optimizer saves of its whole state.
std::vector<at::Tensor> everything_in(const torch::optim::Optimizer& optimizer) {
  torch::serialize::OutputArchive written;
  optimizer.save(written);
  std::stringstream file;
  written.save_to(file);
  torch::serialize::InputArchive read;
  read.load_from(file);
  c10::IValue sum;
  read.read("liestack_checksum", sum);
  std::vector all{at::tensor({sum.toInt()})};
  for (const at::Tensor& parameter : optimizer.param_groups().front().params()) {
    all.push_back(exact(parameter).nan_to_num(0, 1, -1));
  }
  return all;
}

// Whether the step was refused.
bool expect_taken_or_nothing_changed(torch::optim::Optimizer& optimizer,
                                     const torch::optim::Optimizer::LossClosure& closure = {}) {
  const std::vector<at::Tensor> before = everything_in(optimizer);
  try {
    optimizer.step(closure);
    return false;
  } catch (const NonFiniteGradientError& error) {
    EXPECT_THAT(error.msg(), testing::HasSubstr("Nothing was changed"));
  }
  const std::vector<at::Tensor> after = everything_in(optimizer);
  for (size_t i = 0; i < before.size(); ++i) {
    EXPECT_THAT(after[i], IsBitEqual(before[i])) << i;
  }
  return true;
}

at::Tensor with_lengths(int64_t rows, int64_t columns, at::ScalarType type = at::kFloat) {
  at::Tensor weight = at::randn({rows, columns}, type).requires_grad_();
  make_orthogonal(weight);
  return weight;
}

TEST(Overflow, AHugeStepOfLengthsIsRefusedBeforeAnyParameterMoves) {
  const std::vector parameters{at::randn({20}), tagged_parameter(5, 3), with_lengths(20, 6)};
  StiefelSGD optimizer(parameters, 1e3);
  for (const at::Tensor& parameter : parameters) {
    parameter.mutable_grad() = 1e17 * at::randn_like(parameter);
  }
  EXPECT_TRUE(expect_taken_or_nothing_changed(optimizer));
  EXPECT_ERROR(optimizer.step(), "[20, 6] (group 0, index 2) overflows Float, with lr 1000");
}

TEST(Overflow, AtAnySizeAStepIsSoundOrChangesNothing) {
  std::mt19937 random(at::randint(1 << 30, {}).item<int>());
  const auto pick = [&](const auto& all) { return all[random() % all.size()]; };
  const std::vector types{at::kFloat, at::kDouble, at::kHalf, at::kBFloat16, at::kComplexFloat};
  const std::vector<std::pair<int64_t, int64_t>> shapes{{20, 6}, {5, 5}, {3, 9}, {1, 4}};
  int refused = 0;
  constexpr int kTrials = 120;
  for (int trial = 0; trial < kTrials; ++trial) {
    const at::ScalarType type = pick(types);
    const double range = type == at::kDouble ? 160 : type == at::kHalf ? 4 : 20;
    const auto size = [&] { return std::pow(10, range * static_cast<double>(random() % 12) / 10); };
    const auto [rows, columns] = pick(shapes);
    const std::vector parameters{random() % 4 > 0 ? with_lengths(rows, columns, type)
                                                  : tagged_parameter(rows, columns, type),
                                 at::randn({3}, at::kDouble)};
    const auto optimizer =
        pick(each_rule())(parameters, 0.01 * size(), random() % 3 == 0 ? 0.01 * size() : 0);
    bool was_refused = false;
    for (int step = 0; step < 3 && !was_refused; ++step) {
      for (const at::Tensor& parameter : parameters) {
        parameter.mutable_grad() =
            at::randn_like(parameter) * (step == 0 ? pick(std::vector{1., 1., 0.}) : size());
      }
      SCOPED_TRACE(c10::str("trial ", trial, ", step ", step));
      was_refused = expect_taken_or_nothing_changed(*optimizer);
      ASSERT_LT(orthogonality_error(parameters[0]), 0.01);
    }
    refused += was_refused ? 1 : 0;
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(kTrials / 6), testing::Lt(kTrials * 5 / 6)));
}

TEST(Overflow, AHugeRateIsSoundOrRefusedAlsoWithoutAGradient) {
  for (const MakeOptimizer& make : each_rule()) {
    const at::Tensor weight = with_lengths(8, 6);
    weight.mutable_grad() = at::zeros_like(weight);
    expect_taken_or_nothing_changed(*make({weight}, 1e25, 0));
    EXPECT_LT(orthogonality_error(weight), 1e-6);
  }
}

TEST(Overflow, AVectorWhoseSquaresUnderflowIsRefused) {
  for (const double factor : {1e-25, 3e-22}) {
    const std::vector parameters{with_lengths(4, 6), at::ones({3})};
    parameters[0].detach()[1].mul_(factor);
    StiefelRMSprop optimizer(parameters);
    parameters[1].mutable_grad() = at::ones({3});
    EXPECT_ERROR(step_with(optimizer, at::ones({4, 6})), "too short to have a direction");
    EXPECT_THAT(parameters[1], IsBitEqual(at::ones({3})));
  }
}

TEST(Overflow, AStateThatHoldsNaNIsNamed) {
  const at::Tensor weight = tagged_parameter(7, 3, at::kFloat);
  StiefelAdam optimizer({weight});
  step_with(optimizer, at::randn_like(weight));
  auto& state = *optimizer.state().at(weight.unsafeGetTensorImpl());
  static_cast<torch::optim::AdamParamState&>(state).exp_avg()[2][1] = NAN;
  EXPECT_TRUE(expect_taken_or_nothing_changed(optimizer));
  EXPECT_ERROR(optimizer.step(), "the optimizer's state for the tagged weight");
}

TEST(Overflow, MomentumThatHasGrownOverManyStepsIsCounted) {
  const at::Tensor weight = with_lengths(5, 3);
  StiefelSGD optimizer({weight}, torch::optim::SGDOptions(1e-30).momentum(4));
  const at::Tensor gradient = at::randn_like(weight);
  for (int step = 0; step < 28; ++step) {
    step_with(optimizer, gradient);
  }
  optimizer.param_groups().front().options().set_lr(1e4);
  EXPECT_TRUE(expect_taken_or_nothing_changed(optimizer));
}

TEST(Overflow, AtARateOfZeroTheStateMovesButNoBitOfAWeight) {
  for (const MakeOptimizer& make : each_rule()) {
    const std::vector parameters{with_lengths(9, 4), tagged_parameter(4, 4, at::kBFloat16)};
    const auto optimizer = make(parameters, 0, 0.1);
    for (const at::Tensor& parameter : parameters) {
      parameter.mutable_grad() = at::randn_like(parameter);
    }
    const std::vector<at::Tensor> before = everything_in(*optimizer);
    optimizer->step();
    const std::vector<at::Tensor> after = everything_in(*optimizer);
    EXPECT_FALSE(after[0].equal(before[0]));
    EXPECT_TRUE(after[1].equal(before[1]) && after[2].equal(before[2]));
  }
}

TEST(Overflow, LBFGSRefusesALossWithoutAMinimumAndKeepsItsHistory) {
  using Loss = std::function<at::Tensor(const at::Tensor&)>;
  for (const at::ScalarType type : {at::kFloat, at::kDouble}) {
    for (const bool is_tagged : {true, false}) {
      for (const Loss& unbounded :
           std::vector<Loss>{[](const at::Tensor& w) { return -w.square().sum(); },
                             [](const at::Tensor& w) { return -w.abs().sum(); },
                             [](const at::Tensor& w) { return -w.norm().exp(); }}) {
        const at::Tensor w =
            is_tagged ? with_lengths(20, 6, type) : at::randn({20, 6}, type).requires_grad_();
        StiefelLBFGS optimizer(
            {w, tagged_parameter(2, 1, type)},
            torch::optim::LBFGSOptions().history_size(3).max_iter(5).max_eval(60));
        const at::Tensor target = at::randn_like(w);
        Loss loss = [&](const at::Tensor& x) { return (x - target).pow(4).sum(); };
        const auto closure = [&] {
          optimizer.zero_grad();
          at::Tensor value = loss(w);
          value.backward();
          return value;
        };
        optimizer.step(closure);
        loss = unbounded;
        bool was_refused = false;
        for (int step = 0; step < 3 && !was_refused; ++step) {
          was_refused = expect_taken_or_nothing_changed(optimizer, closure);
        }
        EXPECT_TRUE(was_refused) << type << is_tagged << " " << optimizer.status().loss;
      }
    }
  }
}

TEST(Overflow, LBFGSUndoesItsIterationsWhenALaterLossIsNoNumber) {
  const at::Tensor w = with_lengths(9, 4, at::kDouble);
  const at::Tensor target = at::randn_like(w);
  StiefelLBFGS optimizer({w}, torch::optim::LBFGSOptions().history_size(2).max_iter(4));
  int calls_left = 100;
  const auto closure = [&] {
    optimizer.zero_grad();
    at::Tensor loss = (w - target).pow(4).sum();
    loss.backward();
    return --calls_left > 0 ? loss : w.detach();
  };
  optimizer.step(closure);
  const std::vector<at::Tensor> before = everything_in(optimizer);
  calls_left = 5;
  EXPECT_ERROR(optimizer.step(closure), "one real number");
  const std::vector<at::Tensor> after = everything_in(optimizer);
  EXPECT_TRUE(after[0].equal(before[0]) && after[1].equal(before[1]));
}

} // namespace
