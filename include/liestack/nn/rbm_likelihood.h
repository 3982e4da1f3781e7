#pragma once

#include <liestack/nn/rbm.h>

/// How probable data is under an RBM with Bernoulli, categorical or Gaussian units, in nats:
/// log p(v) = −`free_energy(rbm, v)` − log Z.
namespace liestack {

/// −log Σₕ exp(−E(v, h)) for each row of `visible`. Autograd can differentiate it.
torch::Tensor free_energy(const RBM& rbm, const torch::Tensor& visible);

/// An unbiased estimate of Σᵢ log p(vᵢ | the other units) for each row, from one random unit per
/// row. It needs categorical visible units, or Bernoulli ones and binary rows.
torch::Tensor pseudo_log_likelihood(const RBM& rbm, const torch::Tensor& visible,
                                    const Noise& noise = Noise::from_torch());

/// log Z by enumerating a Bernoulli or categorical side, which must have at most 2²⁵ states.
double exact_log_partition(const RBM& rbm);

/// Options for `estimate_log_partition`.
struct AISOptions {
  /// Independent runs, at least 2.
  TORCH_ARG(int64_t, chains) = 100;

  /// Intermediate distributions. Raise it until the estimate stays put.
  TORCH_ARG(int64_t, steps) = 10000;

  /// Rows to whose means the starting distribution leans. The training data shortens the path much.
  /// By default, it takes those that `pretrain` saw.
  TORCH_ARG(torch::Tensor, data);

  TORCH_ARG(uint64_t, seed) = 0;
};

/// A Monte Carlo estimate.
struct Estimate {
  double value = 0;

  /// From the spread of the chains. It cannot see a mode that all of them missed.
  double standard_error = 0;
};

/// log Z by annealed importance sampling. Too short a run tends to underestimate it, and so to
/// flatter the likelihood.
Estimate estimate_log_partition(const RBM& rbm, const AISOptions& options = {});

} // namespace liestack
