#include "stiefel/geodesic.h"

namespace liestack::detail {

at::Tensor add_velocity(Backend& backend, const at::Tensor& out, double keep, const Move& move) {
  const auto& [x, direction, scale, velocity] = move;
  at::Tensor along_x = backend.product({{scale, direction.mH(), x}});
  if (velocity == Velocity::Projection) {
    along_x = backend.sum({{1, along_x}, {1, backend.adjoint(along_x)}});
  }
  if (keep != 0) {
    backend.assign(out, {{keep, out}, {scale, direction}});
  }
  backend.multiply(out, keep == 0 ? Term{scale, direction} : Term{1, out},
                   {{velocity == Velocity::Projection ? -0.5 : -1, x, along_x}});
  return along_x;
}

std::unique_ptr<Geodesic> Geodesic::begin(Backend& backend, const Move& move) {
  // Up to here the m×m generator takes fewer products than the n×n series.
  const bool nearly_square = 3 * move.x.size(1) <= 4 * move.x.size(2);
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
