#include "liestack/stiefel/geometry.h"

#include "stiefel/exact_scope.h"
#include "stiefel/geodesic.h"
#include "stiefel/matrices.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linalg_svd.h>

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

// Runs `operation` on tall copies of x and v, and gives its result the shape and type of x.
template <typename Operation>
at::Tensor on_tall_matrices(const at::Tensor& x, const at::Tensor& v, const Operation& operation) {
  const detail::ExactScope scope;
  check_matrix(x);
  check_matrix(v);
  TORCH_CHECK(x.sizes() == v.sizes() && x.is_complex() == v.is_complex(), "x is ", x.scalar_type(),
              x.sizes(), ", so its direction must be too, got ", v.scalar_type(), v.sizes());
  const int64_t rows = x.size(-2);
  const auto tall = [&](const at::Tensor& tensor) {
    const at::Tensor copy = tensor.to(at::toOpMathType(x.scalar_type()), false, /*copy=*/true,
                                      at::MemoryFormat::Contiguous);
    return detail::as_matrices(copy, x.numel() / (rows * x.size(-1)), rows);
  };
  detail::Algebra algebra;
  const at::Tensor result = operation(algebra, tall(x), tall(v));
  return detail::from_matrices(result, rows, x.sizes()).to(x.dtype());
}

at::Tensor velocity_of(const at::Tensor& x, const at::Tensor& d, detail::Velocity velocity) {
  return on_tall_matrices(x, d, [&](auto& algebra, const auto& point, const auto& direction) {
    at::Tensor out = at::empty_like(direction);
    detail::add_velocity(algebra, out, 0, {point, direction, 1, velocity});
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
  return on_tall_matrices(x, v, [&](auto& algebra, const auto& point, const auto& direction) {
    detail::check_near_manifold(point, x.sizes());
    const detail::Move move{point, direction};
    detail::follow_geodesics(algebra, {&move, 1});
    return point;
  });
}

at::Tensor nearest_orthonormal(const at::Tensor& matrix) {
  const detail::ExactScope scope;
  check_matrix(matrix);
  const auto [u, singular_values, vh] =
      at::linalg_svd(matrix.to(detail::double_type(matrix)), /*full_matrices=*/false);
  return u.matmul(vh).to(matrix.dtype());
}

} // namespace liestack
