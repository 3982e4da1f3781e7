#pragma once

#include "backend/backend.h"
#include "liestack/stiefel/retraction.h"

/// The geometry on batches of tall matrices of float32 or better, as a backend has arranged them,
/// and inside an `ExactScope`. docs/mathematics.md derives each formula.
namespace liestack::detail {

/// How a matrix D becomes the velocity of a geodesic. The polar retraction always projects.
enum class Velocity : uint8_t {
  Gradient,   ///< D − X·Dᴴ·X
  Projection, ///< D − X·sym(XᴴD)
};

/// A momentum buffer that has gathered gradients whole, with their normal parts.
struct RawMomentum {
  at::Tensor buffer;

  /// What a step keeps of it.
  double factor = 0;

  /// The buffer's normal part over that of the move's direction.
  double share = 1;
};

/// A request to move `x`, in place, by the velocity of D = scale · direction.
struct Move {
  at::Tensor x;
  at::Tensor direction;
  double scale = 1;
  Velocity velocity = Velocity::Projection;

  /// Optional, for a projection: what each column weighs in the metric, as count×1×n.
  at::Tensor metric = {};

  /// Optional, for the polar retraction, which takes the normal part out of it.
  RawMomentum momentum = {};
};

/// out = keep · out + D − X·`part`
void add_less_product(Backend& backend, const at::Tensor& out, double keep, const Move& move,
                      const Term& part);

/// A = XᴴV for the velocity V of a move with a `metric` w, given `b` = XᴴD:
/// Aᵢⱼ = (Bᵢⱼ wⱼ − B̄ⱼᵢ wᵢ) / (wᵢ + wⱼ).
at::Tensor weighted_skew_part(Backend& backend, const Term& b, const at::Tensor& metric);

/// out = keep · out + the velocity of `move`. It returns the n×n matrices that X was multiplied by,
/// up to a factor of 2 for a projection.
at::Tensor add_velocity(Backend& backend, const at::Tensor& out, double keep, const Move& move);

/// The same move by a tangent direction, which needs no metric.
Move as_tangent(Backend& backend, const Move& move);

/// A move under way. It has two halves, so that the norms of many moves can be read with one wait
/// in between.
class Motion {
 public:
  /// Does the first half.
  static std::unique_ptr<Motion> begin(Backend& backend, const Move& move, Retraction retraction);
  virtual ~Motion() = default;

  virtual void list_measurements(std::vector<Measurement*>& list) = 0;

  /// Unless the move is large, it waits for nothing but those measurements.
  virtual void finish() = 0;
};

/// x += Σ products, which is rounded to the size of the sum before it is to that of `x`.
void add_change(Backend& backend, const at::Tensor& x, c10::ArrayRef<Product> products);

/// A Newton–Schulz step towards the nearest orthonormal matrices.
void remove_drift(Backend& backend, const at::Tensor& x);

} // namespace liestack::detail
