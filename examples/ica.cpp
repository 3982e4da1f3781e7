// Independent component analysis. Once mixed signals are whitened, what is left to find is a
// rotation: the one that makes each output as unlike a Gaussian as it can.
#include <liestack/optim/lbfgs.h>
#include <liestack/stiefel/geometry.h>
#include <liestack/stiefel/tag.h>
#include <torch/utils.h>

#include <iostream>

int main() {
  constexpr int64_t kSamples = 5000;
  torch::manual_seed(0);
  const torch::Tensor time = torch::arange(kSamples, torch::kDouble);
  const torch::Tensor sources = torch::stack({(time / 17).sin(), (time / 41).sin().sign(),
                                              time.remainder(89), torch::randn_like(time).pow(3)},
                                             1);
  const torch::Tensor mixed = sources.mm(torch::randn({4, 4}, torch::kDouble));
  const torch::Tensor white =
      liestack::nearest_orthonormal(mixed - mixed.mean(0)) * std::sqrt(kSamples);

  // No step can turn a reflection into a rotation, so ask for the kind that is wanted.
  const torch::Tensor rotation = torch::randn({4, 4}, torch::kDouble).requires_grad_();
  liestack::make_orthonormal(rotation, liestack::OrthonormalOptions().determinant(1));
  liestack::StiefelLBFGS optimizer({rotation});
  while (!optimizer.status().is_finished()) {
    optimizer.step([&] {
      constexpr double kOfAGaussian = 0.3746; // The mean of log cosh over a standard normal.
      optimizer.zero_grad();
      torch::Tensor loss = -(white.mm(rotation).cosh().log().mean(0) - kOfAGaussian).square().sum();
      loss.backward();
      return loss;
    });
  }

  const torch::Tensor both = torch::cat({sources, white.mm(rotation)}, 1);
  const torch::Tensor correlations = both.t().corrcoef().slice(0, 0, 4).slice(1, 4).abs();
  std::cout << "stopped by " << name_of(optimizer.status().stop) << " after "
            << optimizer.status().evaluations << " evaluations\ndeterminant "
            << rotation.det().item<double>() << "\nworst correlation of a source with its output "
            << correlations.amax(1).min().item<double>() << '\n';
}
