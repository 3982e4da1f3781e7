#include "liestack/nn/activation.h"

#include "nn/dense_math.h"
#include "nn/lipschitz/max_min.h"
#include "support/float_types.h"

#include <array>

namespace liestack {
namespace {

constexpr std::array<std::string_view, 5> kActivationNames{"identity", "sigmoid", "tanh", "relu",
                                                           "maxmin"};

} // namespace

at::Tensor activate(Activation activation, const at::Tensor& input) {
  switch (activation) {
  case Activation::Sigmoid:
    return input.sigmoid();
  case Activation::Tanh:
    return input.tanh();
  case Activation::ReLU:
    return input.relu();
  case Activation::MaxMin:
    return detail::max_min(input);
  default:
    return input;
  }
}

at::Tensor detail::deactivate(Activation activation, const at::Tensor& output) {
  const double margin = detail::epsilon(output.scalar_type());
  switch (activation) {
  case Activation::Sigmoid:
    return output.clamp(margin, 1 - margin).logit();
  case Activation::Tanh:
    return output.clamp(margin - 1, 1 - margin).atanh();
  default:
    return output;
  }
}

std::string_view name_of(Activation activation) {
  return kActivationNames.at(static_cast<size_t>(activation));
}

Activation activation_named(std::string_view name) {
  const auto* const found = std::ranges::find(kActivationNames, name);
  TORCH_CHECK(found != kActivationNames.end(),
              "activation must be identity, sigmoid, tanh, relu or maxmin, got \"", name, "\"");
  return static_cast<Activation>(found - kActivationNames.begin());
}

} // namespace liestack
