// Tempering, sampling and imputing against enumeration, on models whose modes lie far apart.
#include "nn/rbm/state_product.h"
#include "support/processors.h"
#include "support/tiny_rbm.h"

namespace {

// One hidden unit chooses between rows near all zeros and rows near all ones, which are thrice as
// likely. A Gibbs step passes between them about once in a million times.
RBM two_binary_modes(RBMRule rule, int64_t sites = 10) {
  const RBM rbm = random_rbm(RBMOptions(sites, 1).rule(rule));
  rbm->weight.detach().fill_(7);
  rbm->visible_bias.detach().fill_(-3.5);
  rbm->hidden_bias.detach().fill_(std::log(3) - (3.5 * static_cast<double>(sites)));
  return rbm;
}

// The same between the first and the last of three categories.
RBM two_categorical_modes(RBMRule rule) {
  const RBM rbm =
      random_rbm(RBMOptions(10, 1).visible_units(Units::Categorical).categories(3).rule(rule));
  rbm->weight.detach().copy_(at::tensor({-4, 0, 4}).repeat({10}));
  rbm->visible_bias.detach().copy_(at::tensor({4, 0, 0}).repeat({10}));
  rbm->hidden_bias.detach().fill_(std::log(3));
  return rbm;
}

// The same between the raw points (90, 0.9) and (110, 1.1), with spreads of 2 and 0.02.
RBM two_gaussian_modes(RBMRule rule) {
  const RBM rbm = random_rbm(RBMOptions(2, 1).visible_units(Units::Gaussian).rule(rule));
  rbm->input_scaling.copy_(at::tensor({100.0, 1.0, 10.0, 0.1}).view({2, 2}));
  rbm->log_variance.detach().fill_(std::log(0.04));
  rbm->weight.detach().fill_(10);
  rbm->visible_bias.detach().fill_(-5);
  rbm->hidden_bias.detach().fill_(std::log(3));
  return rbm;
}

// How often the rule's chains have the hidden unit on, from its gradient for a row that has it off.
double share_seen_by_rule(RBM rbm, const at::Tensor& row) {
  constexpr int kWarmUp = 200;
  constexpr int kSteps = 600;
  for (int step = 0; step < kWarmUp + kSteps; ++step) {
    const at::Tensor loss = rbm->loss(row);
    if (step >= kWarmUp) {
      loss.backward();
    }
  }
  return rbm->hidden_bias.grad().item<double>() / kSteps;
}

TEST(Tempering, ItsChainsShareTheModesRightlyWherePCDsAreStuck) {
  const std::vector<std::pair<std::function<RBM(RBMRule)>, at::Tensor>> cases{
      {[](RBMRule rule) { return two_binary_modes(rule); }, at::zeros({1, 10}, at::kDouble)},
      {two_categorical_modes, at::zeros({1, 10})},
      {two_gaussian_modes, at::tensor({90.0, 0.9}).view({1, 2})}};
  for (const auto& [make, row] : cases) {
    const RBM tempered = make(RBMRule::Tempered);
    EXPECT_NEAR(share_seen_by_rule(tempered, row), 0.75, 0.06) << *tempered;
    EXPECT_LT(share_seen_by_rule(make(RBMRule::PCD), row), 0.1) << *tempered;
    EXPECT_GT(tempered->swap_rates.min().item<double>(), 0.1);
    EXPECT_LT(tempered->swap_rates.mean().item<double>(), 0.95);
  }
}

class Sampling : public OnEachProcessor {};

TEST_P(Sampling, RowsHaveTheEnumeratedDistribution) {
  for (const RBM& rbm : {two_binary_modes(RBMRule::CD, 8), random_rbm({5, 4}, 2)}) {
    const at::Tensor chances = enumerated_log_marginals(rbm).softmax(0);
    const at::Tensor counts = state_numbers(rbm->sample(8000, 200)).bincount({}, chances.size(0));
    EXPECT_LT((counts / 8000.0 - chances).abs().sum().item<double>(), 0.1);
  }
}

TEST_P(Sampling, TheProductOfStatesIsTheDenseOne) {
  for (const auto& [depth, width] : {std::pair(70, 64), {33, 150}, {300, 40}}) {
    for (const at::Tensor& matrix : {at::randn({depth, width}), at::randn({width, depth}).t()}) {
      const at::Tensor few = at::rand({200, depth}).lt(0.1) * at::randn({200, depth}).abs();
      for (const at::Tensor& states : {few, at::rand({200, depth}).round()}) {
        states[7].zero_();
        states[8].fill_(1);
        EXPECT_THAT(liestack::detail::StateProduct(matrix, 1000)(states),
                    IsNear(states.mm(matrix), 1e-4));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Sampling, OnEachProcessor::all(), OnEachProcessor::name);

TEST(Samples, AreInRawUnitsWithTheModesInTheirShares) {
  const at::Tensor points = two_gaussian_modes(RBMRule::PCD)->sample(4000, 300);
  const at::Tensor is_high = points.select(1, 0).gt(100);
  EXPECT_NEAR(is_high.to(at::kDouble).mean().item<double>(), 0.75, 0.05);
  const at::Tensor standard = (points.index({is_high}) / at::tensor({2.0, 0.02})) - 55;
  EXPECT_THAT(standard.mean(0), IsNear(at::zeros({2}, at::kDouble), 0.1));
  EXPECT_THAT(standard.std(0), IsNear(at::ones({2}, at::kDouble), 0.1));

  const at::Tensor sequences = two_categorical_modes(RBMRule::CD)->sample(4000, 300);
  EXPECT_NEAR(sequences.sum(1).gt(10).to(at::kDouble).mean().item<double>(), 0.75, 0.05);
}

TEST(Imputing, GivesTheExactConditionalsOfBinaryColumns) {
  for (const RBM& rbm : {two_binary_modes(RBMRule::CD), random_rbm({10, 6}, 1.5)}) {
    const at::Tensor states = all_states(10);
    const at::Tensor gaps = at::rand({12, 10}).lt(at::linspace(0, 1, 12).unsqueeze(1));
    const at::Tensor rows = at::rand({12, 10}, at::kDouble).round().masked_fill(gaps, NAN);
    const at::Tensor agree = (rows.unsqueeze(1).eq(states) | gaps.unsqueeze(1)).all(2);
    const at::Tensor exact =
        enumerated_log_marginals(rbm).where(agree, -HUGE_VAL).softmax(1).mm(states);
    const at::Tensor filled = rbm->impute(rows, 3000);
    EXPECT_THAT(filled, IsNear(exact, 0.12));
    EXPECT_LT((filled - exact).abs().mean().item<double>(), 0.012);
    EXPECT_THAT(filled.masked_fill(gaps, 0), IsBitEqual(rows.masked_fill(gaps, 0)));
  }
}

TEST(Imputing, GivesTheMeansOfRealColumnsAndTheLikeliestCategories) {
  // Halfway between the modes, each keeps its share.
  const at::Tensor points = at::tensor({91.0, double{NAN}, 100.0, double{NAN}}).view({2, 2});
  EXPECT_THAT(two_gaussian_modes(RBMRule::PCD)->impute(points, 3000),
              IsNear(at::tensor({91.0, 0.9, 100.0, 1.05}).view({2, 2}), 0.015));

  const RBM rbm = two_categorical_modes(RBMRule::CD);
  const at::Tensor states = at::tensor({0.F, 2.F}).unsqueeze(1).repeat({1, 10});
  EXPECT_THAT(rbm->impute(states.masked_fill(at::arange(10).gt(1), NAN)), IsBitEqual(states));
  const at::Tensor profile = rbm->impute(at::full({1, 30}, NAN, at::kDouble), 3000);
  const at::Tensor first = at::tensor({4.0, 0.0, 0.0}).softmax(0);
  EXPECT_THAT(profile[0], IsNear((0.25 * first + 0.75 * first.flip(0)).repeat({10}), 0.12));
}

TEST(Imputing, WhatHasNoMeaningIsRefused) {
  const at::Tensor row = at::tensor({2.F, NAN, 0.F}).view({1, 3});
  EXPECT_ERROR(RBM(3, 2)->impute(row), "in [0, 1]");
  EXPECT_ERROR(RBM(4, 2)->impute(row), "4");
  EXPECT_ERROR(RBM(RBMOptions(3, 2).hidden_units(Units::ReLU))->impute(row), "no distribution");
  EXPECT_ERROR(RBM(3, 2)->sample(0), "at least 1");
  EXPECT_ERROR(RBM(RBMOptions(3, 2).rule(RBMRule::Tempered).temperatures(1)), "at least 2");
}

TEST(Tempering, ARunThatIsStoppedResumesBitForBit) {
  const at::Tensor data = Clusters(100).inputs;
  const TemporaryFolder folder;
  for (const Units units : {Units::Bernoulli, Units::Gaussian}) {
    const auto attempt = [&](const char* name, bool stops) {
      seed_torch(1);
      const RBM rbm(RBMOptions(20, 6).visible_units(units).rule(RBMRule::Tempered));
      const auto file = folder / c10::str(name, static_cast<int>(units));
      pretrain(
          {rbm}, data,
          TrainOptions().epochs(3).checkpoint(checkpoint_file(file)).on_progress([=](Progress& at) {
            at.stop = stops && at.epoch == 2;
          }));
      return rbm;
    };
    const RBM unbroken = attempt("whole", false);
    EXPECT_THAT(attempt("parts", true)->chains, testing::Not(IsBitEqual(unbroken->chains)));
    expect_same_tensors(*attempt("parts", false), *unbroken);
  }
}

} // namespace
