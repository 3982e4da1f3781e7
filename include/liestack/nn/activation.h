#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string_view>

namespace liestack {

/// The elementwise function that ends a layer.
enum class Activation : uint8_t { Identity, Sigmoid, Tanh, ReLU };

/// `activation` of `input`.
at::Tensor activate(Activation activation, const at::Tensor& input);

/// The input that gives `output`. Saturated outputs are clamped so that it is finite, and ReLU's
/// zeros stay zeros.
at::Tensor deactivate(Activation activation, const at::Tensor& output);

/// "identity", "sigmoid", "tanh" or "relu".
std::string_view name_of(Activation activation);

/// The inverse of `name_of`.
Activation activation_named(std::string_view name);

} // namespace liestack
