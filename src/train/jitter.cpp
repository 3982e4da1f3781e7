#include "train/jitter.h"

#include "backend/exact_scope.h"
#include "nn/dense_math.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/unique_dim.h>

#include <cmath>

namespace liestack::detail {
namespace {

// The share of noise of spread 1 on `x` that a linear model of `y` can bear. Noise is a ridge
// penalty there, whose leave-one-out error has a closed form. It is clearly worse than with less
// noise where the signal is faint, as in the difference of two columns that are nearly equal.
double bearable_share(const at::Tensor& x, const at::Tensor& y) {
  constexpr double kClearlyWorse = 1.25;
  const auto rows = static_cast<double>(x.size(0));
  const auto [u, singular, unused] = at::linalg_svd(x - x.mean(0), /*full_matrices=*/false);
  const at::Tensor centred = y - y.mean(0);
  const at::Tensor along = u.t().mm(centred);
  const auto log_error = [&, &u = u, squares = singular.square()](double share) {
    const at::Tensor kept = squares / (squares + (rows * share * share));
    const at::Tensor left_out = (1 - (1 / rows)) - u.square().mv(kept);
    const at::Tensor errors = (centred - u.mul(kept).mm(along)) / left_out.unsqueeze(1);
    // By logarithms, so that each target counts alike in any units.
    return errors.square().sum(0).clamp_min(1e-300).log().mean().item<double>();
  };
  double share = 1;
  double least = log_error(share);
  for (const double less : {0.3, 0.1, 0.03, 0.01, 0.001}) {
    if (const double error = log_error(less); error < least - std::log(kClearlyWorse)) {
      share = less;
      least = error;
    }
  }
  return share;
}

} // namespace

// For a linear model, noise of variance d / n on inputs of variance 1 is the ridge penalty that
// suits a signal as strong as the noise in the labels.
at::Tensor jitter_for(const Dense& first, const at::Tensor& sample, const at::Tensor& targets,
                      int64_t rows) {
  constexpr double kLargest = 0.4;
  constexpr double kDeviationsPerMedian = 1.48; // A long tail does not raise the median deviation.
  const ExactScope scope;
  const at::Tensor features = features_of(*first, sample);
  const at::Tensor x = features.to(at::kCPU, at::kDouble);
  const at::Tensor y =
      (targets.is_floating_point() ? targets.cpu() : at::one_hot(targets.cpu())).to(at::kDouble);
  const double usual = std::min(
      kLargest, std::sqrt(static_cast<double>(first->inputs()) / static_cast<double>(rows)));
  const at::Tensor deviations = x.sub(std::get<0>(x.median(0))).abs_();
  const at::Tensor spreads = std::get<0>(deviations.median(0)).mul(kDeviationsPerMedian);

  const at::Tensor units = spreads.where(spreads > 0, x.std(0, /*unbiased=*/false));
  // A row that is left out must leave no copy behind.
  const at::Tensor distinct = std::get<0>(
      at::unique_dim(at::cat({(x / (usual * units)).where(units > 0, 0), y}, 1), /*dim=*/0));
  const double share =
      bearable_share(distinct.slice(1, 0, x.size(1)), distinct.slice(1, x.size(1)));
  return spreads.mul(share * usual).to(features.options());
}

double dropout_for(int64_t rows) {
  constexpr double kLargest = 0.15;
  return std::min(kLargest, 3 / std::sqrt(static_cast<double>(rows)));
}

} // namespace liestack::detail
