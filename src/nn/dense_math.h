#pragma once

#include "liestack/nn/dense.h"
#include "nn/scaling.h"

#include <span>

namespace liestack::detail {

/// The bound on an inverted sigmoid or tanh. In an unrolled stack the code is itself reconstructed,
/// and may stray past the activation's range; unbounded, one such unit would swamp the rest.
constexpr double kLargestInverse = 4.5;

inline bool is_bounded(Activation activation) {
  return activation == Activation::Sigmoid || activation == Activation::Tanh;
}

/// The input that gives `output`. Saturated outputs are clamped so that it is finite, and what ReLU
/// and MaxMin have lost stays lost.
at::Tensor deactivate(Activation activation, const at::Tensor& output);

/// A run of `categories` entries for each of `states`, which it checks, as `weight` takes them.
at::Tensor one_hot_states(std::string_view owner, const at::Tensor& states, int64_t categories,
                          const at::Tensor& weight);

/// What the layer's weight is applied to: `input` scaled, inverted or one-hot, but not yet centred.
at::Tensor features_of(const DenseImpl& layer, const at::Tensor& input);

/// The pre-activation, given the `product` of the centred features and the weight.
inline at::Tensor with_gain_and_bias(const DenseImpl& layer, const at::Tensor& product) {
  return layer.gain.defined() ? layer.bias.addcmul(product, layer.gain) : product + layer.bias;
}

/// The pre-activation for those `features`, by the backends' products. The public one keeps
/// LibTorch's, with which an exported file gives the same bits.
at::Tensor training_preactivation(const DenseImpl& layer, const at::Tensor& features);

/// The output for a `preactivation`.
inline at::Tensor output_of(const DenseImpl& layer, const at::Tensor& preactivation) {
  return to_raw(activate(layer.activation, preactivation), layer.output_scaling);
}

inline at::Tensor training_forward(const DenseImpl& layer, const at::Tensor& input) {
  return output_of(layer, training_preactivation(layer, features_of(layer, input)));
}

/// Takes `x` through `layers` as training does, and returns the last pre-activation. On the way,
/// `visit(layer, features)` returns what each layer gets in place of its features. It may also
/// change that layer.
template <typename Visit>
at::Tensor walk(std::span<const Dense> layers, at::Tensor x, const Visit& visit) {
  for (const Dense& layer : layers) {
    x = training_preactivation(*layer, visit(layer, features_of(*layer, x)));
    x = &layer == &layers.back() ? x : output_of(*layer, x);
  }
  return x;
}

} // namespace liestack::detail
