#pragma once

#include "stiefel/matrices.h"

/// How far matrices are from orthonormal, and how far rounding may take them.
namespace liestack::detail {

/// max |xᴴx − I| over tall matrices, in double precision. With `has_lengths`, each column is first
/// scaled to length 1.
double max_drift(const at::Tensor& x, bool has_lengths = false);

/// Whether that is at most `bound`. Most matrices are refused by their first columns alone.
bool drifts_at_most(const at::Tensor& x, double bound, bool has_lengths = false);

/// Drift up to this many epsilons is a step's own rounding, which the next step cancels.
constexpr double kRoundingEpsilons = 64;

/// Rounding to bfloat16, the coarsest type, drifts by at most 2⁻⁷.
constexpr double kLargestRounding = 0.01;

/// The drift that a weight of `type` may have and still be orthonormal to rounding.
double rounding_drift(at::ScalarType type);

/// Throws unless the drift of the tall matrices `x`, of `weight` in words, could be the rounding of
/// some float type.
void check_near_manifold(const at::Tensor& x, const std::string& weight, bool has_lengths = false);

} // namespace liestack::detail
