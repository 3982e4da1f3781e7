#pragma once

#include "step/lbfgs/pairs.h"
#include "step/weight.h"

namespace liestack::detail {

/// One variable at one point, in float32 or better. A tagged weight is a batch of tall matrices.
struct Place {
  at::Tensor value;

  /// Undefined if the loss does not depend on the variable.
  at::Tensor gradient = {};

  /// XᴴG + GᴴX, where that preconditions.
  at::Tensor normal = {};
};

/// The manifold of one variable, inside an `ExactScope`. Its tangent vectors are shaped like the
/// value. Those of a square orthonormal X are held as XᴴV, which stays tangent when X moves.
class Factor {
 public:
  Factor(Weight variable, Backends& backends);

  /// The variable's value. It throws if that is far from the manifold, and mends rounding.
  [[nodiscard]] at::Tensor read() const;
  void write(const at::Tensor& value) const;

  /// Fills in `place` from the variable's `grad()`, and returns the tangent part.
  at::Tensor measure(Place& place, bool negated) const;

  /// The gradient that tolerances apply to: that of `riemannian_gradient` for unit lengths.
  [[nodiscard]] at::Tensor riemannian_gradient(const Place& place) const;

  [[nodiscard]] at::Tensor project(const Place& place, const at::Tensor& vector) const;
  [[nodiscard]] at::Tensor move(const Place& from, const at::Tensor& tangent, double time) const;

  /// Whether a move is a rotation, whose size is an angle.
  [[nodiscard]] bool turns() const { return is_unit_; }

  /// n×n matrices to multiply tangent vectors by, as a guess at the inverse Hessian up to a factor;
  /// undefined if there is no better one than I.
  [[nodiscard]] static at::Tensor preconditioner(const Place& place, const CurvaturePair& newest);

  [[nodiscard]] const Weight& variable() const { return variable_; }

 private:
  [[nodiscard]] at::Tensor arranged(const at::Tensor& tensor) const;
  std::pair<at::Tensor, at::Tensor> split(const at::Tensor& x, const at::Tensor& vector,
                                          Velocity velocity = Velocity::Projection) const;

  Weight variable_;
  Backends& backends_;
  bool is_unit_, is_rotation_ = false;
};

} // namespace liestack::detail
