#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string_view>

namespace liestack {

/// The function that ends a layer. `MaxMin` turns each pair of neighbouring units into the larger
/// and then the smaller one. It only permutes them, and so keeps lengths.
enum class Activation : uint8_t { Identity, Sigmoid, Tanh, ReLU, MaxMin };

/// `activation` of `input`.
at::Tensor activate(Activation activation, const at::Tensor& input);

/// "identity", "sigmoid", "tanh", "relu" or "maxmin".
std::string_view name_of(Activation activation);

/// The inverse of `name_of`.
Activation activation_named(std::string_view name);

} // namespace liestack
