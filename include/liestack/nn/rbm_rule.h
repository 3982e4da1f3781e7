#pragma once

#include <cstdint>

namespace liestack {

/// An RBM's learning rule. Equation numbers are those of Golovko and Kroshchanka.
enum class RBMRule : uint8_t {
  CD,   ///< Contrastive divergence (eq. 4): the cross-entropy criterion.
  REBA, ///< The reconstruction error-based approach (eqs. 16 to 18): the squared-error criterion.
  PCD,  ///< Persistent CD: the chains go on from step to step.

  /// Parallel tempering: persistent chains that swap with hotter ones, and so pass between modes.
  Tempered,
};

} // namespace liestack
