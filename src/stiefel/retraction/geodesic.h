#pragma once

#include "stiefel/retraction/move.h"

namespace liestack::detail {

/// The first halves by the n×n series, and by the m×m one.
std::unique_ptr<Motion> begin_tall_geodesic(Backend& backend, const Move& move);
std::unique_ptr<Motion> begin_square_geodesic(Backend& backend, const Move& move);

/// Past this norm the series loses too many digits, and `follow_long_geodesic` takes over.
constexpr double kLongestSeries = 64;

/// A step multiplies the drift that it inherits by at most ‖B + Bᴴ‖ + 2‖step‖. Up to this factor,
/// drift dies out by itself.
constexpr double kSelfCorrecting = 0.9;

/// A whole move of any size, by an eigendecomposition in double precision. It throws a
/// `DivergenceError` for one that has overflowed.
void follow_long_geodesic(Backend& backend, Move move);

} // namespace liestack::detail
