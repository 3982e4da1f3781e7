#include "support/fixtures.h"

namespace {

double reconstruction_error(RBM rbm, const at::Tensor& data) {
  return (rbm(data) - data).square().sum(1).mean().item<double>();
}

TEST(RBM, CombinationsWithoutMeaningAreRefused) {
  const RBMOptions options(4, 3);
  EXPECT_ERROR(RBM(RBMOptions(options).hidden_units(Units::Tanh).states(States::SampledHidden)),
               "cannot be sampled");
  EXPECT_ERROR(RBM(RBMOptions(options).visible_units(Units::ReLU).rule(RBMRule::PCD)),
               "no distribution");
  EXPECT_ERROR(RBM(RBMOptions(options).rule(RBMRule::PCD).states(States::MeanField)),
               "must sample");
  EXPECT_ERROR(RBM(RBMOptions(options).rule(RBMRule::REBA).centred(true)),
               "needs another rule than REBA");
  EXPECT_ERROR(RBM(RBMOptions(options)
                       .rule(RBMRule::PCD)
                       .visible_units(Units::Gaussian)
                       .hidden_units(Units::Gaussian)),
               "without bound");
  EXPECT_ERROR(RBM(RBMOptions(options).k(0)), "k must be at least 1");
  EXPECT_ERROR(RBM(RBMOptions(options).visible_units(Units::Gaussian).binarize(true)),
               "needs Bernoulli");
}

TEST(RBM, BinarizingDrawsEachEntryWithItsProbability) {
  // Without weights, every reconstruction is ½: a quarter from any binary state, once squared.
  RBM rbm(RBMOptions(3, 2).binarize(true));
  rbm->weight.detach().zero_();
  const at::Tensor grey = at::tensor({0.1F, 0.5F, 1.F});
  const at::Tensor loss = rbm->loss(grey.repeat({20000, 1}));
  loss.backward();
  EXPECT_NEAR(loss.item<double>(), 0.75, 1e-5);
  EXPECT_THAT(rbm->visible_bias.grad(), IsNear(0.5 - grey, 0.015));
}

TEST(RBM, BernoulliUnitsNameTheRangeOfBadData) {
  const at::Tensor pixels = at::tensor({0.F, 17.F, 255.F}).view({1, 3});
  EXPECT_ERROR(RBM(3, 2)->loss(pixels), "in [0, 1], got [0, 255]");
  EXPECT_ERROR(RBM(3, 2)->encode(pixels), "in [0, 1], got [0, 255]");
  EXPECT_ERROR(RBM(3, 2)->loss(pixels * NAN), "in [0, 1], got NaN");
  EXPECT_ERROR(pretrain({RBM(RBMOptions(3, 2).scaled(false))}, pixels),
               "layer 1: an RBM with Bernoulli");
}

TEST(RBM, EveryRuleAndUnitLearnsWithItsDefaults) {
  const at::Tensor pixels = Clusters(3000).inputs;
  const at::Tensor standardised = (pixels - pixels.mean(0)) / pixels.std(0);
  for (const RBMRule rule : {RBMRule::CD, RBMRule::REBA, RBMRule::PCD}) {
    for (const auto& [visible, hidden] : {std::pair(Units::Bernoulli, Units::Bernoulli),
                                          {Units::Gaussian, Units::Bernoulli},
                                          {Units::Bernoulli, Units::Gaussian},
                                          {Units::Gaussian, Units::Gaussian},
                                          {Units::Tanh, Units::Tanh},
                                          {Units::Bernoulli, Units::ReLU},
                                          {Units::ReLU, Units::ReLU}}) {
      const bool can_persist =
          std::min(visible, hidden) == Units::Bernoulli && hidden != Units::ReLU;
      if (rule == RBMRule::PCD && !can_persist) {
        continue;
      }
      const at::Tensor data = visible == Units::Gaussian ? standardised
                              : visible == Units::Tanh   ? 2 * pixels - 1
                                                         : pixels;
      const RBM rbm(RBMOptions(20, 12).rule(rule).visible_units(visible).hidden_units(hidden));
      pretrain({rbm}, data);
      EXPECT_LT(reconstruction_error(rbm, data), 0.7 * data.var(0).sum().item<double>())
          << "rule " << static_cast<int>(rule) << ", units " << static_cast<int>(visible) << " and "
          << static_cast<int>(hidden);
    }
  }
}

TEST(RBM, PersistentChainsOverGaussianDataOfOneStrongDirectionKeepItsUnitsAlive) {
  const at::Tensor data = (at::arange(3000) % 3 == 0).unsqueeze(1) + (0.15 * at::randn({3000, 20}));
  for (int trial = 0; trial < 4; ++trial) {
    const RBM rbm(RBMOptions(20, 12).rule(RBMRule::PCD).visible_units(Units::Gaussian));
    pretrain({rbm}, data);
    EXPECT_LT(reconstruction_error(rbm, data), 0.5 * data.var(0).sum().item<double>());
  }
}

RBM trained_in_a_users_loop(uint64_t seed, bool orthonormal) {
  seed_torch(0);
  const at::Tensor data = Clusters().inputs;
  RBM rbm(20, 8);
  std::unique_ptr<torch::optim::Optimizer> optimizer =
      std::make_unique<torch::optim::Adam>(rbm->parameters(), 0.02);
  if (orthonormal) {
    make_orthonormal(rbm->weight);
    optimizer = std::make_unique<StiefelAdam>(rbm->parameters(), 0.02);
  }
  seed_torch(seed);
  for (int step = 0; step < 100; ++step) {
    optimizer->zero_grad();
    rbm->loss(data).backward();
    optimizer->step();
  }
  // The control is the best that biases alone can do. Rows of length 1 pass on at most a sixteenth
  // of the signal through two sigmoids, and so can gain at most 12% on it.
  EXPECT_LT(reconstruction_error(rbm, data),
            (orthonormal ? 0.95 : 0.5) * data.var(0).sum().item<double>());
  return rbm;
}

TEST(RBM, TrainsUnderAnyOptimizerAndRepeatsWithASeed) {
  const RBM first = trained_in_a_users_loop(1, false);
  expect_same_tensors(*trained_in_a_users_loop(1, false), *first);
  EXPECT_THAT(trained_in_a_users_loop(2, false)->weight, testing::Not(IsBitEqual(first->weight)));
}

TEST(RBM, TrainsWithAnOrthonormalWeight) {
  const RBM rbm = trained_in_a_users_loop(1, true);
  EXPECT_THAT(rbm->weight, IsOrthonormal(5e-6));
  EXPECT_TRUE(is_tagged_orthonormal(rbm->encoder()->weight));
}

} // namespace
