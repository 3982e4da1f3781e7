// The claims of Golovko and Kroshchanka, against autograd and against enumeration.
#include "support/tiny_rbm.h"

namespace {

using Criterion = at::Tensor (*)(const at::Tensor& output, const at::Tensor& target);

at::Tensor squared_criterion(const at::Tensor& output, const at::Tensor& target) { // eqs. 13, 14
  return (output - target).square().sum() / 2;
}

at::Tensor entropy_criterion(const at::Tensor& output, const at::Tensor& target) { // eqs. 19, 20
  return -(target * output.log() + (1 - target) * (1 - output).log()).sum();
}

// Eq. 15 or 21 over the mean-field chain, with each half-step's input and target held fixed.
at::Tensor chain_error(const RBM& rbm, const at::Tensor& batch, Criterion criterion) {
  at::Tensor x = batch;
  at::Tensor y = rbm->encode(x);
  at::Tensor total = at::zeros({}, at::kDouble);
  for (int64_t p = 1; p <= rbm->options.k(); ++p) {
    const at::Tensor next_x = rbm->decode(y.detach());
    const at::Tensor next_y = rbm->encode(next_x.detach());
    total = total + criterion(next_x, x.detach()) + criterion(next_y, y.detach());
    x = next_x;
    y = next_y;
  }
  return total / batch.size(0);
}

class RBMTheorem : public testing::TestWithParam<int> {
 protected:
  static void expect_rule_to_descend(RBMRule rule, Units visible, Units hidden,
                                     Criterion criterion) {
    RBM rbm = random_rbm(RBMOptions(7, 4)
                             .rule(rule)
                             .k(GetParam())
                             .states(States::MeanField)
                             .visible_units(visible)
                             .hidden_units(hidden),
                         0.3);
    for (const int64_t rows : {1, 6}) {
      const at::Tensor batch = at::rand({rows, 7}, at::kDouble);
      expect_same_gradients(gradients_of(rbm->loss(batch), rbm),
                            gradients_of(chain_error(rbm, batch, criterion), rbm), 1e-9);
    }
  }
};

TEST_P(RBMTheorem, 1WithLinearUnitsTheSquaredErrorGivesCD) {
  expect_rule_to_descend(RBMRule::CD, Units::Gaussian, Units::Gaussian, squared_criterion);
}

TEST_P(RBMTheorem, Corollary1TheSquaredErrorGivesREBAForAllUnits) {
  const auto all = {Units::Bernoulli, Units::Gaussian, Units::Tanh, Units::ReLU};
  for (const Units visible : all) {
    for (const Units hidden : all) {
      expect_rule_to_descend(RBMRule::REBA, visible, hidden, squared_criterion);
    }
  }
}

TEST_P(RBMTheorem, 2TheCrossEntropyGivesCD) {
  expect_rule_to_descend(RBMRule::CD, Units::Bernoulli, Units::Bernoulli, entropy_criterion);
}

TEST_P(RBMTheorem, BothHoldForCategoricalUnits) {
  const Criterion entropy = [](const at::Tensor& output, const at::Tensor& target) {
    return output.size(1) == 4 ? entropy_criterion(output, target) : -(target * output.log()).sum();
  };
  const at::Tensor states = at::randint(5, {6, 3}, at::kLong);
  const at::Tensor one_hot = at::one_hot(states, 5).flatten(1).to(at::kDouble);
  for (const auto& [rule, criterion] :
       {std::pair(RBMRule::CD, entropy), {RBMRule::REBA, squared_criterion}}) {
    RBM rbm = random_rbm(RBMOptions(3, 4)
                             .visible_units(Units::Categorical)
                             .categories(5)
                             .rule(rule)
                             .k(GetParam())
                             .states(States::MeanField));
    const at::Tensor error = chain_error(rbm, one_hot, criterion);
    const ReconstructionErrors reported = rbm->reconstruction_errors(states);
    EXPECT_NEAR(rule == RBMRule::CD ? reported.cross_entropy.value_or(0) : reported.squared,
                error.item<double>(), 1e-10);
    expect_same_gradients(gradients_of(rbm->loss(states), rbm), gradients_of(error, rbm), 1e-9);
  }
}

TEST_P(RBMTheorem, ReportedErrorsAreEquations15And21) {
  RBM rbm = random_rbm(RBMOptions(7, 4).k(GetParam()));
  const at::Tensor batch = at::rand({6, 7}, at::kDouble);
  const ReconstructionErrors errors = rbm->reconstruction_errors(batch);
  EXPECT_NEAR(errors.squared, chain_error(rbm, batch, squared_criterion).item<double>(), 1e-12);
  EXPECT_NEAR(errors.cross_entropy.value_or(0),
              chain_error(rbm, batch, entropy_criterion).item<double>(), 1e-10);
}

INSTANTIATE_TEST_SUITE_P(K, RBMTheorem, testing::Values(1, 2, 5),
                         testing::PrintToStringParamName());

at::Tensor two_patterns(int64_t copies) {
  return at::tensor({1., 1., 1., 0., 0., 0., 0., 0., 1., 1.}).view({2, 5}).repeat({copies, 1});
}

TEST(TinyRBM, GibbsSamplingReachesTheModelsDistribution) {
  RBM rbm = random_rbm({5, 3}, 1);
  const at::Tensor samples = rbm->gibbs(at::zeros({40'000, 5}, at::kDouble), 40);
  const at::Tensor frequencies = state_numbers(samples).bincount({}, 32) / 40'000.0;
  EXPECT_LT((frequencies - enumerated_log_marginals(rbm).softmax(0)).abs().sum().item<double>(),
            0.03);
}

TEST(TinyRBM, LongChainCDApproachesTheLikelihoodGradient) {
  // One step is far off for the data's two patterns, which this weight makes into two modes.
  RBM rbm = random_rbm(RBMOptions(5, 3).states(States::Sampled), 0.2);
  rbm->weight.detach().add_(1.5 * two_patterns(1).diff(1, 0));
  const at::Tensor batch = two_patterns(20'000);
  const auto truth = gradients_of(-enumerated_log_likelihood(rbm, batch), rbm);
  EXPECT_THAT(gradients_of(rbm->loss(batch), rbm)[0], testing::Not(IsNear(truth[0], 0.04)));
  rbm->options.k(60);
  expect_same_gradients(gradients_of(rbm->loss(batch), rbm), truth, 0.01);
}

TEST(TinyRBM, PersistentChainsGiveTheLikelihoodGradientEvenForOneRow) {
  RBM rbm = random_rbm(RBMOptions(5, 3).rule(RBMRule::PCD).chains(40'000), 1);
  const at::Tensor row = two_patterns(1).slice(0, 0, 1);
  for (int step = 0; step < 40; ++step) {
    rbm->loss(row);
  }
  expect_same_gradients(gradients_of(rbm->loss(row), rbm),
                        gradients_of(-enumerated_log_likelihood(rbm, row), rbm), 0.01);
}

void expect_the_gradient_in_the_centred_parameters(const RBMOptions& options) {
  seed_torch(1);
  RBM plain = random_rbm(options);
  seed_torch(1);
  RBM centred = random_rbm(RBMOptions(options).centred(true));
  centred->visible_offset.uniform_();
  centred->hidden_offset.uniform_();
  const auto g = gradients_of(plain->objective(two_patterns(2), Noise(0)), plain);
  const auto actual = gradients_of(centred->objective(two_patterns(2), Noise(0)), centred);

  // With b = b' − Wᵀλ and c = c' − Wμ, the chain rule gives the gradient in W, and a step in
  // (W, b', c') moves b and c as below.
  const at::Tensor& mu = centred->visible_offset;
  const at::Tensor& lambda = centred->hidden_offset;
  const at::Tensor weight = g[0] - lambda.outer(g[1]) - g[2].outer(mu);
  expect_same_gradients(actual, {weight, g[1] - weight.t().mv(lambda), g[2] - weight.mv(mu)},
                        1e-12);
}

TEST(TinyRBM, CentringIsTheGradientInTheCentredParameters) {
  expect_the_gradient_in_the_centred_parameters(RBMOptions(5, 3).rule(RBMRule::PCD));
  expect_the_gradient_in_the_centred_parameters(RBMOptions(5, 3).k(2).states(States::Sampled));
}

TEST(TinyRBM, EveryRuleRaisesTheExactLikelihoodWithItsDefaults) {
  const at::Tensor data = two_patterns(500);
  for (const RBMOptions& options :
       {RBMOptions(5, 4), RBMOptions(5, 4).k(5).states(States::Sampled),
        RBMOptions(5, 4).k(5).states(States::Sampled).centred(true),
        RBMOptions(5, 4).rule(RBMRule::REBA),
        RBMOptions(5, 4).rule(RBMRule::REBA).states(States::Sampled),
        RBMOptions(5, 4).rule(RBMRule::PCD), RBMOptions(5, 4).rule(RBMRule::PCD).centred(true)}) {
    RBM rbm = random_rbm(options, 0.1);
    const auto before = enumerated_log_likelihood(rbm, data).item<double>();
    pretrain({rbm}, data, TrainOptions().epochs(40));
    EXPECT_GT(enumerated_log_likelihood(rbm, data).item<double>(), before + 1)
        << static_cast<int>(options.rule());
  }
}

} // namespace
