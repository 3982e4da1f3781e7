#pragma once

#include "step/lbfgs/factor.h"

#include <optional>

namespace liestack::detail {

/// A value of all variables, and what is known there.
struct Iterate {
  [[nodiscard]] bool is_finite() const { return std::isfinite(size + gradient_norm); }

  std::vector<Place> places;
  double loss = 0;

  /// The size of the terms that make up the loss, and how far it may be off.
  double size = 0;
  double rounding = 0;

  /// That of the loss as the closure gave it.
  at::ScalarType loss_type = at::kDouble;

  /// The tangent projection.
  at::Tensor gradient = {};
  double gradient_norm = 0;
};

/// The product of the variables' manifolds. A tangent vector is one flat real tensor.
class Manifold {
 public:
  Manifold(const std::vector<Weight>& variables, Backends& backends);

  /// The variables as they are, not yet measured.
  Iterate start();

  /// Takes `loss` and the variables' gradients to be those at `point`, or else their negatives.
  void measure(Iterate& point, const at::Tensor& loss, bool negated) const;

  /// The point after `time` along `tangent`, not yet measured. The variables take its values. There
  /// is none if they cannot hold them, and then they hold anything.
  [[nodiscard]] std::optional<Iterate> move(const Iterate& from, const at::Tensor& tangent,
                                            double time) const;

  /// Gives the variables the values of `point`.
  void write(const Iterate& point) const;

  /// Whether no entry of the Riemannian gradient is above `tolerance`, just after `measure`.
  [[nodiscard]] bool gradient_is_within(const Iterate& point, double tolerance) const;

  /// Whether any variable at `point`, or the loss, is far on its way to overflow.
  [[nodiscard]] bool is_vast(const Iterate& point) const;

  /// The others are for use inside an `ExactScope`.
  [[nodiscard]] at::Tensor project(const Iterate& point, const at::Tensor& vector) const;
  [[nodiscard]] Preconditioner preconditioner(const Iterate& point,
                                              const CurvaturePair& newest) const;

  /// A bound on the angle by which `tangent` turns any orthonormal weight. It is tight only if it
  /// is above `of_interest`.
  [[nodiscard]] double turn_of(const at::Tensor& tangent, double of_interest) const;

  /// That angle, or the length by which any other variable moves if that is greater.
  [[nodiscard]] double reach_of(const at::Tensor& tangent) const;

 private:
  /// The entries of variable `i`, shaped like its value.
  [[nodiscard]] at::Tensor part(const at::Tensor& vector, size_t i) const;

  /// The flat vector of `of(i)` for each variable.
  template <typename Of> [[nodiscard]] at::Tensor joined(const Of& of) const;

  std::vector<Factor> factors_;

  /// A value of each variable, for its shape, type and device, and where its entries begin.
  std::vector<at::Tensor> like_;
  std::vector<int64_t> offsets_{0};
  at::TensorOptions options_;
  double epsilon_ = 0;
};

} // namespace liestack::detail
