#pragma once

#include <cstdint>
#include <string>

namespace liestack {

/// How a step returns to the manifold. Both hold the constraint to rounding, and have the same
/// optima.
enum class Retraction : uint8_t {
  /// Along the exact geodesic: the update of Yang et al.
  Geodesic,

  /// To the orthonormal matrix that is nearest to the free step's end. It takes about half the
  /// time.
  Polar,
};

/// "geodesic" or "polar".
std::string name_of(Retraction retraction);

/// The inverse of `name_of`. It throws for any other name.
Retraction retraction_named(const std::string& name);

} // namespace liestack
