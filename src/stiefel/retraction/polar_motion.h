#pragma once

#include "stiefel/retraction/move.h"

namespace liestack::detail {

/// The first half of a move to the polar factor of X + D. A long D is projected first.
std::unique_ptr<Motion> begin_polar_motion(Backend& backend, const Move& move);

/// Double precision cannot tell X from the rounding of a D that is this many times as long. If the
/// result depends on that, the move throws a `DivergenceError`.
constexpr double kLongestPolarMove = 1e9;

} // namespace liestack::detail
