#include "nn/robust_pca.h"

#include "backend/exact_scope.h"
#include "backend/products.h"
#include "liestack/stiefel/geometry.h"
#include "nn/scaling.h"
#include "support/float_types.h"
#include "support/interrupt.h"

#include <ATen/OpMathType.h>

namespace liestack::detail {

// Eq. 7 is least on the leading eigenvectors of Σ xxᵀ / ‖x − x̂‖. Each round takes one step of
// subspace iteration on that matrix, with the residuals of the round before.
double start_from_eigenvectors(LieAutoencoderImpl& layer, const at::Tensor& inputs) {
  constexpr int64_t kSpareAxes = 10; // They speed up the convergence of the others.
  const ExactScope scope;
  const at::ScalarType type = at::toOpMathType(inputs.scalar_type());
  const at::Tensor x = (to_scaled(inputs, layer.input_scaling) - layer.centre).to(type);
  const auto unit = x.abs().max().item<double>(); // So that squares fit the type.
  if (unit == 0) {
    return 0;
  }
  const at::Tensor lengths = x.div_(unit).norm(2, 1, true);
  const double floor = 16 * epsilon(type) * lengths.mean().item<double>();
  const at::Tensor drawn = layer.weight.to(type);
  // With all axes at hand, one round is exact, and with few columns that is also the cheaper.
  const int64_t others = x.size(1) - drawn.size(0);
  const bool takes_all = others <= 2 * (drawn.size(0) + kSpareAxes) || x.size(1) <= 64;
  const int64_t spare = takes_all ? others : kSpareAxes;
  at::Tensor axes = at::cat({Noise(0).normal_like(x.new_empty({spare, x.size(1)})), drawn}).t();
  // At first each row counts by its length and not its square, so that no outlier claims an axis.
  at::Tensor residuals = lengths;
  const int rounds = x.numel() <= 10'000 ? 8 : takes_all ? 3 : 5;
  for (int round = 0; round < rounds; ++round) {
    allow_interrupt();
    at::Tensor within = x * residuals.clamp_min(floor).rsqrt_();
    if (!takes_all) {
      axes = std::get<0>(at::linalg_qr(matrix_product(within.t(), matrix_product(within, axes))));
      within = matrix_product(within, axes);
    }
    const at::Tensor turn = std::get<1>(at::linalg_eigh(matrix_product(within.t(), within)));
    axes = takes_all ? turn : axes.mm(turn);
    const at::Tensor leading = axes.slice(1, spare).contiguous();
    residuals =
        add_product(x.clone(), 1, -1, matrix_product(x, leading), leading.t()).norm(2, 1, true);
  }
  const at::Tensor leading = axes.slice(1, spare);
  layer.weight.copy_(nearest_orthonormal(nearest_orthonormal(drawn.mm(leading)).mm(leading.t())));
  // The loss's curvature is about the squared length of the rows over that of their residuals.
  return 0.5 * (residuals.median() / lengths.square().mean()).item<double>() / unit;
}

} // namespace liestack::detail
