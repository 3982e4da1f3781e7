#pragma once

#include "stiefel/retraction/move.h"

/// Orthogonal columns with lengths of their own: W = X·diag(ℓ). The metric is the Euclidean one of
/// W, so that a rate means what it means on a free weight. docs/mathematics.md has the formulas.
namespace liestack::detail {

/// A vector of `entries` numbers of `type` that is shorter than this has no direction.
double shortest_length(at::ScalarType type, int64_t entries);

/// What can be found of a weight in O(mn).
struct WeightProbe {
  /// `Backend::probe_drift` of X.
  Measurement drift;

  /// Bounds on each ℓ², and on each 1/ℓ.
  Measurement squared_length{1}, inverse_length{1};
};

WeightProbe probe_weight(Backend& backend, const at::Tensor& w, bool has_lengths);

/// out = keep · out + the projection of the move's D on the tangent space at its W. It returns n×n
/// matrices with the norm of the part that it removed.
at::Tensor add_projection_with_lengths(Backend& backend, const at::Tensor& out, double keep,
                                       const Move& move);

/// What a move does to ℓ: it becomes keep · ℓ + pace · (the part of D along each vector).
struct LengthChange {
  double shortest;
  double keep = 1;
  double pace = 1;
};

/// The first half of a move of W along the projection of D. X moves by `retraction`.
std::unique_ptr<Motion> begin_with_lengths(Backend& backend, const Move& move,
                                           const LengthChange& change, Retraction retraction);

} // namespace liestack::detail
