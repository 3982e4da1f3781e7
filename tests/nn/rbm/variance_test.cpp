// Gaussian units with a learnt variance.
#include "support/tiny_rbm.h"

#include <torch/serialize.h>

#include <numbers>

namespace {

RBMOptions gaussian_units(int64_t visible, int64_t hidden) {
  return RBMOptions(visible, hidden).visible_units(Units::Gaussian).rule(RBMRule::PCD);
}

TEST(LearntVariance, TheDensityIsTheMixtureOverAllHiddenStates) {
  const RBM rbm = random_rbm(gaussian_units(1, 3));
  rbm->input_scaling.copy_(at::tensor({5, 2}).unsqueeze(1));
  const at::Tensor h = all_states(3);
  const at::Tensor centres = h.mm(rbm->weight).squeeze(1) + rbm->visible_bias;
  const at::Tensor shares = (h.mv(rbm->hidden_bias) + centres.square() / 2).softmax(0);
  const at::Tensor spread = 2 * (rbm->log_variance / 2).exp();
  const at::Tensor points = at::linspace(0, 10, 30, at::kDouble).unsqueeze(1);
  const at::Tensor bumps = (((points - 5) / spread - centres).square() / -2).exp();
  const double log_z = exact_log_partition(rbm);
  EXPECT_THAT((-free_energy(rbm, points) - log_z).exp(),
              IsNear(bumps.mv(shares) / spread / std::sqrt(2 * std::numbers::pi), 1e-12));
  EXPECT_NEAR(estimate_log_partition(rbm, AISOptions().steps(2000)).value, log_z, 0.1);
}

TEST(LearntVariance, ItsGradientIsThatOfTheLikelihood) {
  RBM rbm = random_rbm(gaussian_units(4, 3));
  rbm->log_variance.detach().clamp_(-1, 1);
  const at::Tensor rows = at::randn({9, 4}, at::kDouble);
  const auto of = [&](const at::Tensor& loss) {
    return torch::autograd::grad({loss}, {rbm->log_variance})[0];
  };
  EXPECT_THAT(of(rbm->loss(rows)), IsNear(of(free_energy(rbm, rows).mean()), 2e-4));
}

TEST(LearntVariance, TheCopiesForAStackComputeWhatTheRbmDoes) {
  const RBM rbm = random_rbm(gaussian_units(4, 3));
  const at::Tensor rows = at::randn({9, 4}, at::kDouble);
  const at::Tensor codes = rbm->encoder()->forward(rows);
  EXPECT_THAT(codes, IsNear(rbm->encode(rows), 1e-12));
  EXPECT_THAT(rbm->decoder()->forward(codes), IsNear(rbm->forward(rows), 1e-12));
}

TEST(LearntVariance, PretrainingFindsTheNoiseOfEachColumn) {
  const at::Tensor noise = at::tensor({0.4F, 0.6F, 1.F, 0.F});
  const at::Tensor data =
      (at::arange(2000) % 2).unsqueeze(1) * at::tensor({2, 2, 2, 0}) + noise * at::randn({2000, 4});
  const RBM rbm(gaussian_units(4, 3).centred(true));
  pretrain({rbm}, data, TrainOptions().epochs(100));
  const at::Tensor spreads = rbm->input_scaling[1] * (rbm->log_variance / 2).exp();
  EXPECT_THAT((spreads / noise).slice(0, 0, 3), IsNear(at::ones({3}), 0.2));
  EXPECT_LT(spreads[3].item<double>(), 0.3);
}

TEST(LearntVariance, WhatWasStoredWithoutItLoadsAndResumesWithAVarianceOf1) {
  const at::Tensor data = Clusters(100).inputs;
  const auto made = [](bool learns) {
    seed_torch(1);
    return RBM(gaussian_units(20, 6).learns_variance(learns));
  };
  const auto options = TrainOptions().epochs(3).automatic(false);
  const RBM unbroken = made(false);
  pretrain({unbroken}, data, options);

  Snapshot stored;
  const auto keep = [&](const Snapshot& snapshot) {
    for (const auto& [name, tensor] : snapshot) { // Release 0.2.0 stored no plans.
      if (!name.starts_with("plan/") && !name.ends_with("base_bias")) {
        stored[name] = tensor.clone();
      }
    }
  };
  const auto saving = TrainOptions(options).checkpoint({[&] { return stored; }, keep});
  pretrain({made(false)}, data,
           TrainOptions(saving).on_progress([](Progress& at) { at.stop = at.epoch == 2; }));
  const RBM resumed = made(true);
  pretrain({resumed}, data, saving);

  const TemporaryFolder folder;
  save_weights(*unbroken, folder / "ours.pt");
  torch::save(unbroken, folder / "torchs.pt");
  RBM by_ours = made(true);
  RBM by_torch = made(true);
  by_ours->log_variance.detach().fill_(1);
  by_torch->log_variance.detach().fill_(1);
  load_weights(*by_ours, folder / "ours.pt");
  torch::load(by_torch, folder / "torchs.pt");
  for (const RBM& rbm : {resumed, by_ours, by_torch}) {
    EXPECT_THAT(free_energy(rbm, data), IsNear(free_energy(unbroken, data), 1e-4));
  }
}

} // namespace
