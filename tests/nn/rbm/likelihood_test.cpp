#include "support/tiny_rbm.h"

namespace {

TEST(RBMLikelihood, FreeEnergyAndPartitionFunctionEqualEnumeration) {
  for (const auto& [visible, hidden] : {std::pair(6, 4), {3, 7}}) {
    const RBM rbm = random_rbm({visible, hidden}, 2);
    const at::Tensor marginals = enumerated_log_marginals(rbm);
    EXPECT_THAT(-free_energy(rbm, all_states(visible)), IsNear(marginals, 1e-12));
    EXPECT_NEAR(exact_log_partition(rbm), marginals.logsumexp(0).item<double>(), 1e-12);
  }
}

TEST(RBMLikelihood, GaussianDensitiesIntegrateToOne) {
  const RBM gaussian_visible = random_rbm(RBMOptions(1, 3).visible_units(Units::Gaussian));
  const at::Tensor grid = at::linspace(-20, 20, 4001, at::kDouble).unsqueeze(1);
  const at::Tensor density =
      (-free_energy(gaussian_visible, grid) - exact_log_partition(gaussian_visible)).exp();
  EXPECT_NEAR(0.01 * density.sum().item<double>(), 1, 1e-9);

  const RBM gaussian_hidden = random_rbm(RBMOptions(3, 1).hidden_units(Units::Gaussian));
  const at::Tensor v = all_states(3);
  const at::Tensor input = at::linear(v, gaussian_hidden->weight, gaussian_hidden->hidden_bias);
  const at::Tensor integral = 0.01 * (input * grid.t() - grid.t().square() / 2).exp().sum(1);
  EXPECT_THAT(-free_energy(gaussian_hidden, v),
              IsNear(integral.log() + v.mv(gaussian_hidden->visible_bias), 1e-9));
}

TEST(RBMLikelihood, PseudoLikelihoodAveragesToTheSumOfConditionals) {
  const RBM rbm = random_rbm({4, 3});
  const at::Tensor marginals = enumerated_log_marginals(rbm);
  double expected = 0;
  for (const int unit : {1, 2, 4, 8}) {
    expected += (marginals[5] - marginals[5].logaddexp(marginals[5 ^ unit])).item<double>();
  }
  const at::Tensor rows = all_states(4)[5].expand({500'000, 4});
  EXPECT_NEAR(pseudo_log_likelihood(rbm, rows).mean().item<double>(), expected, 0.04);
}

TEST(RBMLikelihood, PreactivationsOf100StayFinite) {
  const RBM rbm(4, 3);
  rbm->weight.detach().fill_(100).select(0, 1).neg_();
  const at::Tensor rows = all_states(4).to(at::kFloat);
  EXPECT_NEAR(free_energy(rbm, rows)[15].item<double>(), -800, 1e-3);
  EXPECT_TRUE(pseudo_log_likelihood(rbm, rows).isfinite().all().item<bool>());
}

TEST(AIS, IsWithinATenthOfANatWith20HiddenUnits) {
  const at::Tensor data = Clusters(1000, 30, 8).inputs.bernoulli();
  const RBM rbm(30, 20);
  pretrain({rbm}, data, TrainOptions().epochs(30));
  const double exact_value = exact_log_partition(rbm);
  const Estimate estimate = estimate_log_partition(rbm, AISOptions().steps(3000).data(data));
  EXPECT_NEAR(estimate.value, exact_value, 0.1);
  EXPECT_NEAR(estimate.value, exact_value, 4 * estimate.standard_error);
  EXPECT_LT(estimate.standard_error, 0.1);
}

TEST(AIS, HandlesGaussianUnitsOnEitherSide) {
  const auto options = AISOptions().steps(2000);
  for (const RBM& rbm : {random_rbm(RBMOptions(6, 5).visible_units(Units::Gaussian), 0.5),
                         random_rbm(RBMOptions(6, 5).hidden_units(Units::Gaussian), 0.5)}) {
    EXPECT_NEAR(estimate_log_partition(rbm, options).value, exact_log_partition(rbm), 0.1);
  }
}

TEST(RBMLikelihood, WhatCannotBeComputedIsRefused) {
  EXPECT_ERROR(exact_log_partition(RBM(40, 26)), "use estimate_log_partition");
  EXPECT_ERROR(free_energy(RBM(RBMOptions(3, 2).hidden_units(Units::ReLU)), at::ones({1, 3})),
               "no distribution");
  EXPECT_ERROR(pseudo_log_likelihood(RBM(3, 2), at::full({1, 3}, 0.5)), "binarise");
  EXPECT_ERROR(
      estimate_log_partition(random_rbm(
          RBMOptions(3, 3).visible_units(Units::Gaussian).hidden_units(Units::Gaussian), 5)),
      "spectral norm below 1");
}

} // namespace
