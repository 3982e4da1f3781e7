#pragma once

#include "stiefel/retraction/move.h"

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

/// Bounds on the Frobenius norms of one matrix's `RuleInput`.
struct InputNorms {
  /// Of the Riemannian gradient, and of each tensor of the state.
  double gradient, state;

  /// Of a matrix of ones.
  double ones;
};

/// How much further than the rule says an orthogonal weight moves.
struct Pace {
  double of_directions = 1;
  double of_lengths = 1;
};

/// In `for_each_option(visit)`, hands over a member with its name in Python and its getter in C++.
#define LIESTACK_OPTION(name) visit(#name, name, [](const auto& options) { return options.name(); })

/// What differs between the optimizers: how a gradient and the state become a move. A rule holds
/// the options of one parameter group, and lists them in `for_each_option`. Saved checksums depend
/// on the order of that list.
class Rule {
 public:
  virtual ~Rule() = default;

  /// The tensors, each like the weight, that it keeps from step to step, by torch's names for them.
  [[nodiscard]] virtual std::vector<std::string_view> state_names() const = 0;

  [[nodiscard]] virtual Move move(Backend& backend, const RuleInput& input) const = 0;

  /// A bound on the norm of the move's direction, on that of the move at a rate of 1, and on that
  /// of any momentum buffer after it. A loose one only costs time (headroom.h).
  [[nodiscard]] virtual double longest_direction(const InputNorms& norms) const = 0;

  [[nodiscard]] virtual Pace pace_with_lengths() const { return {}; }

  double lr = 0;

  /// It acts on lengths only: as part of the gradient, or else `decoupled` from it as in AdamW.
  double weight_decay = 0;
  bool decoupled = false;

  /// Whether to go up the gradient.
  bool maximize = false;

  Retraction retraction = Retraction::Geodesic;
};

/// A rule that divides by the gradient's size.
struct AdaptiveRule : Rule {
  /// The constraint takes up to half of the directions in which a free weight descends, and a free
  /// weight grows faster than its rows' lengths do. These make up for both on validation images.
  [[nodiscard]] Pace pace_with_lengths() const override { return {1.25, 3}; }
};

/// out = keep · out + share · the Riemannian gradient. The metric is the canonical one, but with
/// lengths the Euclidean.
void add_gradient(Backend& backend, const at::Tensor& out, double keep, double share,
                  const RuleInput& input);

/// The share of a gradient that a projection may leave of it by rounding alone.
double rounding_of_gradient(const RuleInput& input);

/// The gradient's projection on the tangent space, for rules that divide by its size. A matrix
/// whose projection is only the rounding of its normal part gets zeros, which they would otherwise
/// magnify.
at::Tensor tangent_gradient(Backend& backend, const RuleInput& input);

/// A rule's ε, raised so that a zero gradient never gives 0 / 0.
inline double safe_offset(double eps) {
  return std::max<double>(eps, std::numeric_limits<float>::min());
}

/// A bound on the norm of `Backend::divide_by_root` for values of that `norm`. The rule's own
/// squares keep each entry below `most_each`, which is far tighter than ε.
inline double longest_quotient(double norm, double eps, double most_each, double ones) {
  return -worse(-norm / safe_offset(eps), -most_each * ones);
}

} // namespace liestack::detail
