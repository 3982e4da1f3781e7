#pragma once

#include <cstdint>
#include <string_view>

namespace liestack {

/// Why a step of `StiefelLBFGS` ended. The two tolerances end it only once the minimum is near.
enum class LBFGSStop : uint8_t {
  Iterations,  ///< `max_iter` was reached. Another step goes on from there.
  Evaluations, ///< `max_eval` was reached. Likewise.
  Gradient,    ///< No entry of the Riemannian gradient is above `tolerance_grad`.
  Change,      ///< Neither the loss nor any entry changed by more than `tolerance_change`.
  Rounding,    ///< The parameters' type cannot resolve a better point.
  NoDescent,   ///< No lower loss was found: it is not finite, not smooth or not repeatable here.
};

/// "max_iter", "max_eval", "tolerance_grad", "tolerance_change", "rounding" or "no descent".
std::string_view name_of(LBFGSStop stop);

/// Where `StiefelLBFGS` stands after a step.
struct LBFGSStatus {
  LBFGSStop stop = LBFGSStop::Iterations;

  /// In all steps so far.
  int64_t iterations = 0;
  int64_t evaluations = 0;

  /// At the parameters as they are now. The norm is that of the gradient's tangent projection.
  double loss = 0;
  double gradient_norm = 0;

  /// Whether another step on the same loss would gain nothing.
  [[nodiscard]] bool is_finished() const { return stop >= LBFGSStop::Gradient; }
};

} // namespace liestack
