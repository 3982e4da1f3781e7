#include "stiefel/polar.h"
#include "stiefel/retraction/geodesic.h"
#include "support/fail.h"
#include "support/float_types.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/real.h>

namespace liestack::detail {

namespace {

// LAPACK would fail on it, with a message that says nothing of the cause.
void refuse_overflow_in(const at::Tensor& part_of_move) {
  if (!is_finite(part_of_move)) {
    fail<DivergenceError>("a move along a geodesic is so long that it overflows: shorten it");
  }
}

} // namespace

void follow_long_geodesic(Backend& backend, Move move) {
  if (move.metric.defined()) {
    move = as_tangent(backend, move);
  }
  const at::ScalarType exact = double_type(move.x);
  const int64_t n = move.x.size(-1);

  // The geodesic never leaves the span of X and D, so work in a basis of it: at most 2n wide.
  const auto [basis, coordinates] =
      at::linalg_qr(at::cat({move.x.to(exact), move.direction.to(exact)}, -1));
  refuse_overflow_in(coordinates);
  const at::Tensor x = polar_factor_by_svd(coordinates.slice(-1, 0, n));
  at::Tensor d = move.scale * coordinates.slice(-1, n);
  if (move.velocity == Velocity::Projection) {
    d = d - 0.5 * x.matmul(x.mH().matmul(d));
  }
  const at::Tensor generator = d.matmul(x.mH()) - x.matmul(d.mH());
  refuse_overflow_in(generator.abs().sum());

  // i · generator is Hermitian, so its exponential is unitary at any norm.
  const c10::complex<double> i(0, 1);
  const auto [angles, axes] = at::linalg_eigh(generator * i);
  const at::Tensor phases = (angles * -i).exp().unsqueeze(-1);
  const at::Tensor end = axes.matmul(phases * axes.mH().matmul(x.to(at::kComplexDouble)));
  move.x.copy_(basis.matmul(polar_factor_by_svd(move.x.is_complex() ? end : at::real(end))));
}

} // namespace liestack::detail
