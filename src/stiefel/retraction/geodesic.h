#pragma once

#include "backend/backend.h"

/// The geometry on batches of tall matrices of float32 or better, as a backend has arranged them,
/// and inside an `ExactScope`. docs/mathematics.md derives each formula.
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

  /// Optional, for a projection: what each column weighs in the metric, as count×1×n.
  at::Tensor metric = {};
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

/// One move in two halves, so that the norms of many moves can be read with one wait in between.
class Geodesic {
 public:
  /// Does the first half.
  static std::unique_ptr<Geodesic> begin(Backend& backend, const Move& move);
  virtual ~Geodesic() = default;

  virtual void list_measurements(std::vector<Measurement*>& list) = 0;

  /// Unless the move is very large, it waits for nothing but those measurements.
  virtual void finish() = 0;
};

/// The first halves by the n×n series, and by the m×m one.
std::unique_ptr<Geodesic> begin_tall_geodesic(Backend& backend, const Move& move);
std::unique_ptr<Geodesic> begin_square_geodesic(Backend& backend, const Move& move);

/// Past this norm the series loses too many digits, and `follow_long_geodesic` takes over.
constexpr double kLongestSeries = 64;

/// A step multiplies the drift that it inherits by at most ‖B + Bᴴ‖ + 2‖step‖. Up to this factor,
/// drift dies out by itself.
constexpr double kSelfCorrecting = 0.9;

/// A whole move of any size, by an eigendecomposition in double precision. It throws a
/// `DivergenceError` for one that has overflowed.
void follow_long_geodesic(Backend& backend, Move move);

/// x += Σ products, which is rounded to the size of the sum before it is to that of `x`.
void add_change(Backend& backend, const at::Tensor& x, c10::ArrayRef<Product> products);

/// A Newton–Schulz step towards the nearest orthonormal matrices.
void remove_drift(Backend& backend, const at::Tensor& x);

} // namespace liestack::detail
