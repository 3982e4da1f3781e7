#pragma once

#include "stiefel/algebra.h"

#include <span>

/// The geometry on tall matrices (m×n or batch×m×n) of float32 or better, inside an `ExactScope`.
/// docs/mathematics.md derives each formula.
namespace liestack::detail {

/// How a matrix D becomes the velocity of a geodesic.
enum class Velocity : uint8_t {
  Gradient,   ///< D − X·Dᴴ·X
  Projection, ///< D − X·sym(XᴴD)
};

/// A request to move `x`, in place, by the velocity of D = scale · direction.
struct Move {
  at::Tensor x;
  at::Tensor direction;
  double scale = 1;
  Velocity velocity = Velocity::Projection;
};

/// out = keep · out + the velocity of `move`
void add_velocity(Algebra& algebra, const at::Tensor& out, double keep, const Move& move);

/// Carries out all `moves`. Unless one is very large, it waits for a device once.
void follow_geodesics(Algebra& algebra, std::span<const Move> moves);

/// The same for one move of any size, by an eigendecomposition in double precision.
void follow_long_geodesic(const Move& move);

} // namespace liestack::detail
