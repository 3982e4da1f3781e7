#include "liestack/stiefel/geometry.h"

#include "backend/exact_scope.h"
#include "stiefel/drift.h"
#include "stiefel/polar.h"
#include "stiefel/retraction/move.h"

#include <ATen/OpMathType.h>

namespace liestack {
namespace {

void check_matrix(const at::Tensor& matrix) {
  TORCH_CHECK(matrix.dim() >= 2 && matrix.numel() > 0, "expected a matrix, got shape ",
              matrix.sizes());
  TORCH_CHECK(matrix.is_floating_point() || matrix.is_complex(),
              "expected a floating-point or complex matrix, got ", matrix.scalar_type());
  TORCH_CHECK(matrix.isfinite().all().item<bool>(), "the matrix of shape ", matrix.sizes(),
              " holds NaN or Inf: initialise it with finite values");
}

detail::MatrixForm form_of(const at::Tensor& matrices) {
  return {matrices.size(-2), matrices.size(-1)};
}

// A copy of `tensor` as tall matrices, in the type in which those of `like` are computed.
at::Tensor tall_copy(const at::Tensor& tensor, const at::Tensor& like) {
  const at::Tensor copy = tensor.to(at::toOpMathType(like.scalar_type()), false, /*copy=*/true,
                                    at::MemoryFormat::Contiguous);
  return detail::as_matrices(copy, form_of(like));
}

at::Tensor shaped_like(const at::Tensor& matrices, const at::Tensor& like) {
  return detail::from_matrices(matrices, form_of(like), like.sizes()).to(like.dtype());
}

// Runs `operation` on a move made of tall copies of x and v, and gives its result the form of x.
template <typename Operation>
at::Tensor on_tall_matrices(const at::Tensor& x, const at::Tensor& v, const Operation& operation) {
  const detail::ExactScope scope;
  check_matrix(x);
  check_matrix(v);
  TORCH_CHECK(x.sizes() == v.sizes() && x.is_complex() == v.is_complex(), "x is ", x.scalar_type(),
              x.sizes(), ", so its direction must be too, got ", v.scalar_type(), v.sizes());
  const at::Tensor point = tall_copy(x, x);
  detail::Backends backends;
  detail::Backend& backend = backends.choose(point);
  const detail::Move move{backend.arrange(point, point), backend.arrange(tall_copy(v, x), point)};
  backend.put_back(point, operation(backend, move));
  return shaped_like(point, x);
}

at::Tensor velocity_of(const at::Tensor& x, const at::Tensor& d, detail::Velocity velocity) {
  return on_tall_matrices(x, d, [&](detail::Backend& backend, detail::Move move) {
    move.velocity = velocity;
    at::Tensor out = backend.empty_like(move.x);
    detail::add_velocity(backend, out, 0, move);
    return out;
  });
}

} // namespace

at::Tensor project_tangent(const at::Tensor& x, const at::Tensor& v) {
  return velocity_of(x, v, detail::Velocity::Projection);
}

at::Tensor riemannian_gradient(const at::Tensor& x, const at::Tensor& g) {
  return velocity_of(x, g, detail::Velocity::Gradient);
}

at::Tensor geodesic(const at::Tensor& x, const at::Tensor& v) {
  return on_tall_matrices(x, v, [&](detail::Backend& backend, const detail::Move& move) {
    detail::check_near_manifold(move.x, c10::str("x of shape ", x.sizes()));
    detail::Motion::begin(backend, move, Retraction::Geodesic)->finish();
    return move.x;
  });
}

at::Tensor nearest_orthonormal(const at::Tensor& matrix) {
  const detail::ExactScope scope;
  check_matrix(matrix);
  return shaped_like(detail::polar_factor(tall_copy(matrix, matrix)), matrix);
}

} // namespace liestack
