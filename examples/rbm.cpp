// An RBM learns "bars and stripes", the 4×4 images whose rows or whose columns are each of one
// colour, in a training loop of our own. It is small enough to know its likelihood exactly.
#include <liestack/nn/rbm_likelihood.h>
#include <torch/optim/adam.h>
#include <torch/utils.h>

#include <iostream>
#include <numbers>

int main() {
  torch::manual_seed(0);
  const torch::Tensor lines =
      torch::arange(16).unsqueeze(1).bitwise_right_shift(torch::arange(4)) % 2;
  const torch::Tensor bars = lines.unsqueeze(2).expand({16, 4, 4});
  const torch::Tensor images = torch::cat({bars, bars.mT()}).flatten(1).to(torch::kFloat);

  liestack::RBM rbm(liestack::RBMOptions(16, 16).rule(liestack::RBMRule::PCD).k(10));
  torch::optim::Adam optimizer(rbm->parameters(), 0.01);
  for (int step = 0; step < 3000; ++step) {
    optimizer.param_groups()[0].options().set_lr(0.01 * (1 - (step / 3000.0)));
    optimizer.zero_grad();
    rbm->loss(images).backward();
    optimizer.step();
  }

  const auto energy = liestack::free_energy(rbm, images).mean().item<double>();
  const liestack::Estimate log_z = liestack::estimate_log_partition(rbm);
  const torch::Tensor samples = rbm->gibbs(torch::rand({1000, 16}).round(), 500);
  const torch::Tensor valid = samples.unsqueeze(1).eq(images).all(2).any(1);
  std::cout << "log-likelihood of a coin per pixel " << -16 * std::numbers::ln2
            << "\nexact log-likelihood " << -energy - liestack::exact_log_partition(rbm)
            << "\nAIS log-likelihood " << -energy - log_z.value << " ± " << log_z.standard_error
            << "\nvalid samples " << valid.to(torch::kFloat).mean().item<double>() << '\n';
}
