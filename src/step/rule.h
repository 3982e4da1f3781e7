#pragma once

#include "stiefel/geodesic.h"

#include <algorithm>
#include <limits>
#include <span>
#include <string_view>

namespace liestack::detail {

/// Some tagged matrices in a step, as a backend has arranged them.
struct RuleInput {
  at::Tensor x;

  /// It may be the user's own, so it is only read.
  at::Tensor gradient;

  /// As `Rule::state_names` lists it, and zeros at first. The rule updates it in place.
  std::span<const at::Tensor> state;

  /// How many steps have updated that state.
  int64_t age;

  /// The type of the weight itself, whose rounding the gradient has.
  at::ScalarType weight_type;

  /// Whether the columns of `x` have lengths of their own.
  bool has_lengths;
};

/// What differs between the optimizers: how a gradient and the state become a move. A rule holds
/// the numbers of one parameter group.
class Rule {
 public:
  virtual ~Rule() = default;

  /// The tensors, each like the weight, that it keeps from step to step, by torch's names for them.
  [[nodiscard]] virtual std::vector<std::string_view> state_names() const = 0;

  [[nodiscard]] virtual Move move(Backend& backend, const RuleInput& input) const = 0;

  /// How much faster than in a free weight the rule moves a length.
  [[nodiscard]] virtual double pace_of_lengths() const { return 1; }

  double lr = 0;

  /// It acts on lengths only: as part of the gradient, or else `decoupled` from it as in AdamW.
  double weight_decay = 0;
  bool decoupled = false;

  /// Whether to go up the gradient.
  bool maximize = false;
};

/// A rule that divides by the gradient's size.
struct AdaptiveRule : Rule {
  /// Each entry moves by about lr, but a vector's entries mostly cancel along it. A free weight
  /// makes up for that by growing a few directions, which orthogonal vectors cannot.
  [[nodiscard]] double pace_of_lengths() const override { static double p = getenv("PACE") ? atof(getenv("PACE")) : 1; return p; }
};

/// out = keep · out + share · the Riemannian gradient. The metric is the canonical one, but with
/// lengths the Euclidean.
void add_gradient(Backend& backend, const at::Tensor& out, double keep, double share,
                  const RuleInput& input);

/// The gradient's projection on the tangent space, for rules that divide by its size. A matrix
/// whose projection is only the rounding of its normal part gets zeros, which they would otherwise
/// magnify.
at::Tensor tangent_gradient(Backend& backend, const RuleInput& input);

/// A rule's ε, raised so that a zero gradient never gives 0 / 0.
inline double safe_offset(double eps) {
  return std::max<double>(eps, std::numeric_limits<float>::min());
}

} // namespace liestack::detail
