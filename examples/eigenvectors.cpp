// The leading eigenvectors of a symmetric matrix A maximise tr(XᵀAXN) over orthonormal X, where the
// falling diagonal N puts them in order. No penalty, and no re-orthogonalisation.
#include <liestack/optim/sgd.h>
#include <liestack/stiefel/tag.h>
#include <torch/utils.h>

#include <iostream>

int main() {
  constexpr int64_t kSize = 200;
  constexpr int64_t kWanted = 5;
  torch::manual_seed(0);
  const torch::Tensor data =
      torch::randn({1000, kSize}, torch::kDouble) / torch::arange(1, kSize + 1).sqrt();
  const torch::Tensor a = data.t().cov();
  const torch::Tensor order = torch::arange(kWanted, 0, -1, torch::kDouble) / kWanted;

  const torch::Tensor x = torch::randn({kSize, kWanted}, torch::kDouble).requires_grad_();
  liestack::make_orthonormal(x);
  liestack::StiefelSGD optimizer({x}, torch::optim::SGDOptions(0.3).momentum(0.9));
  // The closer two eigenvalues lie, the more steps it takes to tell their vectors apart.
  for (int step = 0; step < 4000; ++step) {
    optimizer.zero_grad();
    (-(x * a.mm(x) * order).sum()).backward();
    optimizer.step();
  }

  const auto [values, vectors] = torch::linalg_eigh(a);
  const torch::Tensor leading = vectors.flip(1).slice(1, 0, kWanted);
  const torch::Tensor signs = (x * leading).sum(0).sign();
  std::cout
      << "eigenvalue error against linalg_eigh "
      << ((x * a.mm(x)).sum(0) - values.flip(0).slice(0, 0, kWanted)).abs().max().item<double>()
      << "\neigenvector error against linalg_eigh "
      << (x * signs - leading).abs().max().item<double>() << '\n';
}
