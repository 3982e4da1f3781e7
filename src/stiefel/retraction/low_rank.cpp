#include "liestack/stiefel/low_rank.h"

#include "backend/exact_scope.h"
#include "backend/measurement.h"
#include "backend/products.h"
#include "liestack/stiefel/geometry.h"
#include "stiefel/drift.h"
#include "stiefel/tag/tag_storage.h"
#include "support/fail.h"
#include "support/float_types.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <torch/csrc/autograd/variable.h>

#include <cmath>

namespace liestack {
namespace {

// Σ (−T)ᵏ / (2k + first)! by Horner's rule, for a T whose eigenvalues are at most `norm`.
at::Tensor alternating_series(const at::Tensor& t, int first, double norm) {
  const auto coefficient = [&](int k) { return 1 / std::tgamma((2 * k) + first + 1); };
  int last = 1;
  while (std::pow(norm, last + 1) * coefficient(last + 1) > detail::epsilon(t.scalar_type()) / 2) {
    ++last;
  }
  const at::Tensor identity = at::eye(t.size(0), t.options());
  at::Tensor series = identity * coefficient(last);
  for (int k = last - 1; k >= 0; --k) {
    series = at::addmm(identity, t, series, coefficient(k), -1);
  }
  return series;
}

void general_step(const at::Tensor& weight, const at::Tensor& gradient, double lr) {
  detail::check_near_manifold(weight.t(), detail::in_words(weight));
  weight.copy_(geodesic(nearest_orthonormal(weight), -lr * riemannian_gradient(weight, gradient)));
}

} // namespace

void low_rank_step(const at::Tensor& weight, const at::Tensor& codes, const at::Tensor& residuals,
                   double lr, int64_t step) {
  TORCH_CHECK(weight.dim() == 2 && codes.dim() == 2 && residuals.dim() == 2 &&
                  weight.size(0) <= weight.size(1) && codes.size(1) == weight.size(0) &&
                  residuals.size(1) == weight.size(1) && codes.size(0) == residuals.size(0) &&
                  codes.numel() > 0,
              "expected an n×m weight with n ≤ m, b×n codes and b×m residuals, got ",
              weight.sizes(), ", ", codes.sizes(), " and ", residuals.sizes());
  TORCH_CHECK(weight.scalar_type() == at::kFloat || weight.scalar_type() == at::kDouble,
              "weight must be float32 or float64, got ", weight.scalar_type());
  TORCH_CHECK(step >= 0, "step must not be negative, got ", step);
  const detail::ExactScope scope;
  const int64_t n = weight.size(0);
  const int64_t b = codes.size(0);
  const int64_t begin = step % ((n + b - 1) / b) * b;
  const int64_t end = std::min(n, begin + b);

  // One pass over the weight finds both what rounding left of RX and the drift of b rows.
  const at::Tensor window = weight.slice(0, begin, end);
  const at::Tensor overlaps = detail::matrix_product(at::cat({residuals, window}), weight.t());
  const at::Tensor drift = overlaps.slice(0, b);
  drift.diagonal(begin).sub_(1);

  // Past a turn of about two radians, or with more than rounding to mend, the general step is due.
  const at::Tensor code_gram = codes.mm(codes.t());
  detail::Measurement squared_turn(residuals.mm(residuals.t()).mul_(code_gram).sum());
  detail::Measurement largest_drift(drift.abs().max());
  detail::Measurement::read({&squared_turn, &largest_drift});
  const double norm = lr * lr * squared_turn.value();
  const double rounding = detail::kRoundingEpsilons * detail::epsilon(weight.scalar_type());
  if (!std::isfinite(norm)) {
    detail::fail<NonFiniteGradientError>("the gradient or lr is NaN or Inf: nothing was changed");
  }
  torch::autograd::impl::bump_version(weight);
  if (norm > 4 || !(largest_drift.value() <= rounding)) {
    general_step(weight, codes.t().mm(residuals), lr);
    return;
  }

  // A pair of rows inside the window shares its correction; any other pair leaves it to the window.
  drift.slice(1, begin, end).mul_(0.5);
  const at::Tensor images = detail::matrix_product(at::cat({overlaps, codes}), weight);
  const at::Tensor r = residuals - images.slice(0, 0, b);
  const at::Tensor residual_gram = r.mm(r.t()).mul_(lr * lr);
  const at::Tensor t = residual_gram.mm(code_gram);

  // X' = X − (lr² X Cᵀ c(T) RRᵀ + lr Rᵀ s(T)ᵀ) C, transposed.
  const at::Tensor cosine_part = alternating_series(t, 2, norm).mm(residual_gram);
  const at::Tensor turn = cosine_part.mm(images.slice(0, overlaps.size(0)))
                              .addmm_(alternating_series(t, 1, norm), r, 1, lr);
  window.sub_(images.slice(0, b, overlaps.size(0)));
  detail::add_product(weight, 1, -1, codes.t(), turn);
}

} // namespace liestack
