#pragma once

#include "liestack/nn/dense.h"

namespace liestack::detail {

/// The bound on an inverted sigmoid or tanh. In an unrolled stack the code is itself reconstructed,
/// and may stray past the activation's range; unbounded, one such unit would swamp the rest.
constexpr double kLargestInverse = 4.5;

/// `layer.preactivation(input)` by the backends' products. The public one keeps LibTorch's, with
/// which an exported file gives the same bits.
at::Tensor training_preactivation(const DenseImpl& layer, const at::Tensor& input);

inline at::Tensor training_forward(const DenseImpl& layer, const at::Tensor& input) {
  return activate(layer.activation, training_preactivation(layer, input));
}

} // namespace liestack::detail
