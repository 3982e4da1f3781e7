#include "step/lbfgs/factor.h"

#include "step/refusals.h"
#include "stiefel/drift.h"
#include "stiefel/lengths.h"
#include "stiefel/polar.h"
#include "stiefel/tag/drift_watch.h"
#include "stiefel/tag/tag_storage.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/real.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/variable.h>

namespace liestack::detail {
namespace {

at::Tensor skew_part(const at::Tensor& square) {
  return square.sub(square.mH()).mul_(0.5);
}

// Of each matrix, as count×1.
at::Tensor inner_products(const at::Tensor& a, const at::Tensor& b) {
  return at::real(a.conj().mul(b).sum({1, 2})).unsqueeze(1);
}

} // namespace

Factor::Factor(Weight variable, Backends& backends)
    : variable_(std::move(variable)), backends_(backends),
      is_unit_(variable_.constraint && !variable_.constraint.has_lengths) {
  if (is_unit_) {
    const MatrixForm form(variable_.value, variable_.constraint);
    is_rotation_ = form.rows == form.columns;
  }
}

at::Tensor Factor::arranged(const at::Tensor& tensor) const {
  const at::Tensor wide = tensor.to(at::toOpMathType(variable_.value.scalar_type())).resolve_conj();
  return (variable_.constraint ? as_matrices(wide, variable_.constraint) : wide).contiguous();
}

at::Tensor Factor::read() const {
  const Constraint& constraint = variable_.constraint;
  at::Tensor x = arranged(variable_.value.detach()).clone();
  if (constraint && !drifts_at_most(x, rounding_drift(x.scalar_type()), constraint.has_lengths)) {
    check_near_manifold(
        x, in_words(variable_.parameter(), place_in_words(variable_.group, variable_.index)),
        constraint.has_lengths);
    x = nearest_point(x, constraint.has_lengths).contiguous();
    if (x.dtype() == variable_.value.dtype()) { // Half precision would only round it again.
      write(x);
    }
  }
  return x;
}

void Factor::write(const at::Tensor& value) const {
  const at::Tensor& target = variable_.value;
  const Constraint& constraint = variable_.constraint;
  target.copy_(constraint ? from_matrices(value, MatrixForm(target, constraint), target.sizes())
                          : value);
  torch::autograd::impl::bump_version(variable_.parameter());
  record_as_on_manifold(variable_.parameter());
}

// The velocity of `vector`, and the n×n matrices of its normal part.
std::pair<at::Tensor, at::Tensor> Factor::split(const at::Tensor& x, const at::Tensor& vector,
                                                Velocity velocity) const {
  Backend& backend = backends_.choose(x);
  const Move move{backend.arrange(x, x), backend.arrange(vector, x), 1, velocity};
  at::Tensor tangent = backend.empty_like(move.x);
  return {tangent,
          (is_unit_ ? add_velocity : add_projection_with_lengths)(backend, tangent, 0, move)};
}

at::Tensor Factor::measure(Place& place, bool negated) const {
  const at::Tensor& x = place.value;
  const at::Tensor& gradient = variable_.parameter().grad();
  if (!gradient.defined()) {
    return at::zeros_like(x);
  }
  place.gradient = arranged(variable_.part.of(gradient.to_dense()));
  if (negated) {
    place.gradient = place.gradient.neg();
  }
  if (!variable_.constraint) {
    return place.gradient;
  }
  if (is_rotation_) {
    return skew_part(x.mH().bmm(place.gradient));
  }
  const auto [tangent, normal] = split(x, place.gradient);
  // In a wider X most directions are rotations of its columns, whose curvature is another.
  if (is_unit_ && x.size(2) > 1 && x.size(1) >= 2 * x.size(2)) {
    place.normal = normal;
  }
  return tangent;
}

at::Tensor Factor::riemannian_gradient(const Place& place) const {
  return variable_.constraint ? split(place.value, place.gradient, Velocity::Gradient).first
                              : place.gradient;
}

at::Tensor Factor::project(const Place& place, const at::Tensor& vector) const {
  if (!place.gradient.defined()) {
    return at::zeros_like(vector);
  }
  return variable_.constraint && !is_rotation_ ? split(place.value, vector).first : vector;
}

at::Tensor Factor::move(const Place& from, const at::Tensor& tangent, double time) const {
  if (!variable_.constraint) {
    // Unlike a product, `add` throws for a factor that the type cannot hold.
    return time <= largest_number(tangent.scalar_type()) ? from.value.add(tangent, time)
                                                         : tangent.mul(time);
  }
  at::Tensor x = from.value.clone();
  Backend& backend = backends_.choose(x);
  const Move move{backend.arrange(x, x),
                  backend.arrange(is_rotation_ ? x.bmm(tangent) : tangent, x), time};
  const LengthChange change{shortest_length(variable_.value.scalar_type(), x.size(1))};
  (is_unit_ ? Motion::begin(backend, move, Retraction::Geodesic)
            : begin_with_lengths(backend, move, change, Retraction::Geodesic))
      ->finish();
  backend.put_back(x, move.x);
  return x;
}

// The Hessian takes V to ∇²f·V − V·sym(XᴴG), of which the second term is known. With a number that
// fits the newest pair in place of ∇²f, it is a product by n×n matrices.
at::Tensor Factor::preconditioner(const Place& place, const CurvaturePair& newest) {
  constexpr double kFloor = 0.1; // Of the eigenvalues' spread. It bounds the harm of a bad fit.
  if (!place.normal.defined()) {
    return {};
  }
  const auto& [step, change] = newest;
  const auto [values, vectors] = at::linalg_eigh(place.normal.mul(-0.5));
  const at::Tensor squares = step.bmm(vectors).abs().square_().sum(1);
  const at::Tensor total = squares.sum(1, true);
  const auto mean = [&](const at::Tensor& each) { return (each * squares).sum(1, true) / total; };
  const at::Tensor above = values - values.slice(1, 0, 1);
  const at::Tensor fitted = inner_products(step, change) / total - mean(above);
  const at::Tensor curvatures = above + fitted.maximum(kFloor * above.slice(1, -1));
  const at::Tensor factors = (mean(curvatures) / curvatures).nan_to_num_(1, 1, 1);
  return vectors.mul(factors.unsqueeze(1)).bmm(vectors.mH());
}

} // namespace liestack::detail
