#include "stiefel/retraction/move.h"

#include "stiefel/retraction/geodesic.h"
#include "stiefel/retraction/polar_motion.h"

namespace liestack {

std::string name_of(Retraction retraction) {
  return retraction == Retraction::Polar ? "polar" : "geodesic";
}

Retraction retraction_named(const std::string& name) {
  TORCH_CHECK(name == "geodesic" || name == "polar",
              R"(retraction must be "geodesic" or "polar", got ")", name, '"');
  return name == "polar" ? Retraction::Polar : Retraction::Geodesic;
}

} // namespace liestack

namespace liestack::detail {

void add_less_product(Backend& backend, const at::Tensor& out, double keep, const Move& move,
                      const Term& part) {
  if (keep != 0) {
    backend.assign(out, {{keep, out}, {move.scale, move.direction}});
  }
  backend.multiply(out, keep == 0 ? Term{move.scale, move.direction} : Term{1, out},
                   {{-part.weight, move.x, part.matrix}});
}

at::Tensor weighted_skew_part(Backend& backend, const Term& b, const at::Tensor& metric) {
  const at::Tensor weighted = backend.empty_like(b.matrix);
  backend.scale_columns(weighted, b.matrix, metric);
  at::Tensor a = backend.sum({{b.weight, weighted}, {-b.weight, backend.adjoint(weighted)}});
  backend.divide_by_pair_sums(a, metric);
  return a;
}

at::Tensor add_velocity(Backend& backend, const at::Tensor& out, double keep, const Move& move) {
  at::Tensor along_x = backend.product({{move.scale, move.direction.mH(), move.x}});
  if (move.metric.defined()) {
    const at::Tensor b = backend.adjoint(along_x);
    along_x = backend.sum({{2, b}, {-2, weighted_skew_part(backend, {1, b}, move.metric)}});
  } else if (move.velocity == Velocity::Projection) {
    along_x = backend.sum({{1, along_x}, {1, backend.adjoint(along_x)}});
  }
  add_less_product(backend, out, keep, move,
                   {move.velocity == Velocity::Projection ? 0.5 : 1, along_x});
  return along_x;
}

Move as_tangent(Backend& backend, const Move& move) {
  const at::Tensor tangent = backend.empty_like(move.direction);
  add_velocity(backend, tangent, 0, move);
  return {move.x, tangent};
}

std::unique_ptr<Motion> Motion::begin(Backend& backend, const Move& move, Retraction retraction) {
  if (retraction == Retraction::Polar) {
    return begin_polar_motion(backend, move);
  }
  // Up to here the m×m generator takes fewer products than the n×n series.
  const int64_t m = move.x.size(1);
  const int64_t n = move.x.size(2);
  const bool nearly_square = move.metric.defined() ? m == n : 3 * m <= 4 * n;
  return nearly_square ? begin_square_geodesic(backend, move) : begin_tall_geodesic(backend, move);
}

void add_change(Backend& backend, const at::Tensor& x, c10::ArrayRef<Product> products) {
  const at::Tensor change = backend.empty_like(x);
  backend.multiply(change, {}, products);
  backend.assign(x, {{1, x}, {1, change}});
}

void remove_drift(Backend& backend, const at::Tensor& x) {
  add_change(backend, x, {{-0.5, x, backend.gram_less_identity(x)}});
}

} // namespace liestack::detail
