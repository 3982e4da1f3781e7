#pragma once

#include "liestack/nn/stack.h"
#include "nn/lipschitz/enclosure.h"

#include <functional>

namespace liestack::detail {

/// A classifier in float64: the steps that lead up to its head, and that head.
struct Certifier {
  /// Its logits are (weight · x) · gains + bias.
  struct Head {
    at::Tensor weight, gains, bias;

    /// As in `ProductBounds`.
    double at_zero = 0;
  };

  /// The certified radii of float64 `rows`.
  [[nodiscard]] at::Tensor radii(const at::Tensor& rows) const;

  Arithmetic rounding;

  /// It may be undefined.
  at::Tensor input_scaling;
  std::vector<std::function<void(Enclosure&)>> steps;
  Head head;
};

/// For a `classifier` that `check_is_certifiable` accepts.
Certifier certifier_of(const Stack& classifier);

} // namespace liestack::detail
