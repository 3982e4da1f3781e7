#include "stiefel/polar.h"

#include "stiefel/matrices.h"
#include "stiefel/retraction/move.h"
#include "support/float_types.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_slogdet.h>
#include <ATen/ops/linalg_svd.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <cmath>
#include <utility>

namespace liestack::detail {
namespace {

// These reach a condition of about 1e7.
constexpr int kMostIterations = 36;

// For a tall X, several steps are taken on XᴴX alone, and then applied to X as one. They magnify
// the rounding in XᴴX by the square of what they magnify the least singular value by.
constexpr int64_t kNarrowestDeferred = 64;
constexpr double kMostDeferredGrowth = 5.5;

// XᴴX − I after X ← X · `step`, which is a polynomial in that `excess`.
at::Tensor excess_after(Backend& backend, const at::Tensor& excess, const at::Tensor& step) {
  const at::Tensor half = backend.product({{1, excess, step}}, Symmetry::Hermitian, {1, step});
  at::Tensor gram = backend.product({{1, step, half}}, Symmetry::Hermitian);
  backend.assign(gram, {{1, gram}}, -1);
  return gram;
}

// A guess at the least singular value of a random m×n matrix whose columns have length 1.
double likely_least_singular_value(int64_t m, int64_t n) {
  const double edge = 1 - std::sqrt(static_cast<double>(n - 1) / static_cast<double>(m));
  return edge * (m > n + 2 ? 0.8 : 0.3);
}

// Newton–Schulz steps X ← αX (3I − α²XᴴX) / 2, where α sends the two ends of the singular values'
// range [least, 1] to one place. A wrong `least` only costs steps.
class StepPlan {
 public:
  // `scale` brings the singular values to at most 1, and is applied with the first step.
  StepPlan(double scale, double least) : scale_(scale), least_(scale * least) {}

  // The matrix to multiply X by, where `drift` bounds the norm of `excess` = XᴴX − I.
  at::Tensor next(Backend& backend, const at::Tensor& excess, double drift) {
    if (drift < 1) {
      least_ = std::max(least_, scale_ * std::sqrt(1 - drift));
    } else if (least_ > 0.99) {
      least_ = 0.1; // The guess was too high.
    }
    // A larger α would send the largest singular value so near 0 that its direction is lost.
    alpha_ = std::min(1.68, std::sqrt(3 / (1 + least_ + (least_ * least_))));
    least_ = std::min(after_step(least_), after_step(1));
    const double factor = alpha_ * std::exchange(scale_, 1);
    const double cubed = factor * factor * factor;
    return backend.sum({{-cubed / 2, excess}}, (3 * factor - cubed) / 2);
  }

  // What the last step multiplied the smallest singular values by.
  [[nodiscard]] double growth() const { return 1.5 * alpha_; }

 private:
  [[nodiscard]] double after_step(double value) const {
    return alpha_ * value * (3 - (alpha_ * alpha_ * value * value)) / 2;
  }

  double scale_;
  double least_;
  double alpha_ = 1;
};

// Returns whether the steps converged.
bool iterate(Backend& backend, at::Tensor& x) {
  at::Tensor excess = backend.gram_less_identity(x);
  double drift = backend.norm_bound(excess).value();
  double bound = drift;
  if (drift > 1) { // The square's bound is tighter by more than a step's worth.
    const at::Tensor square = backend.product({{1, excess, excess}}, Symmetry::Hermitian);
    bound = std::sqrt(backend.norm_bound(square).value());
  }
  StepPlan plan(1 / std::sqrt(1 + bound), likely_least_singular_value(x.size(1), x.size(2)));
  const bool is_tall = x.size(1) >= 2 * x.size(2) && x.size(2) >= kNarrowestDeferred;
  const auto has_converged = [&] { return drift < 2 * std::sqrt(epsilon(x.scalar_type())); };
  for (int steps = 0; steps < kMostIterations; ++steps) {
    if (has_converged()) { // The last step squares the drift.
      add_change(backend, x, {{-0.5, x, excess}});
      return true;
    }
    at::Tensor step = plan.next(backend, excess, drift);
    at::Tensor deferred = step;
    for (double growth = plan.growth(); is_tall && growth < kMostDeferredGrowth; ++steps) {
      excess = excess_after(backend, excess, step);
      drift = backend.norm_bound(excess).value();
      if (has_converged()) {
        break;
      }
      step = plan.next(backend, excess, drift);
      deferred = backend.product({{1, deferred, step}}, Symmetry::Hermitian);
      growth *= plan.growth();
    }
    const at::Tensor moved = backend.empty_like(x);
    backend.multiply(moved, {}, {{1, x, deferred}});
    x = moved;
    excess = backend.gram_less_identity(x);
    drift = backend.norm_bound(excess).value();
  }
  return false;
}

} // namespace

at::Tensor polar_factor_by_svd(const at::Tensor& matrices) {
  const auto [u, singular_values, vh] =
      at::linalg_svd(matrices.to(double_type(matrices)), /*full_matrices=*/false);
  return u.matmul(vh).to(matrices.dtype());
}

at::Tensor polar_factor(const at::Tensor& matrices) {
  const at::Tensor lengths =
      at::linalg_vector_norm(matrices, 2, at::IntArrayRef{1, 2}, /*keepdim=*/true) /
      std::sqrt(matrices.size(2));
  at::Tensor scaled = matrices / lengths;
  if (scaled.sum().isfinite().item<bool>()) {
    Backends backends;
    Backend& backend = backends.choose(scaled);
    at::Tensor x = backend.arrange(scaled, scaled);
    if (iterate(backend, x)) {
      backend.put_back(scaled, x);
      return scaled;
    }
  }
  return polar_factor_by_svd(matrices);
}

at::Tensor determinant_signs(const at::Tensor& matrices) {
  return std::get<0>(at::linalg_slogdet(matrices.to(at::kDouble)));
}

at::Tensor nearest_point(const at::Tensor& matrices, bool has_lengths,
                         std::optional<int64_t> determinant) {
  if (has_lengths) {
    const at::Tensor lengths = lengths_of(matrices);
    return nearest_point(matrices / lengths, false, determinant).mul_(lengths);
  }
  if (!determinant) {
    return polar_factor(matrices);
  }
  // Turning the weakest direction round costs the least.
  const auto [u, singular_values, vh] = at::linalg_svd(matrices.to(at::kDouble));
  u.select(2, -1).mul_(determinant_signs(u.matmul(vh)).unsqueeze(1) * *determinant);
  return u.matmul(vh).to(matrices.dtype());
}

} // namespace liestack::detail
