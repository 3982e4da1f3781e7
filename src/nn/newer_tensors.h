#pragma once

#include "nn/scaling.h"
#include "support/named_tensors.h"

namespace liestack::detail {

/// `saved`, with a value that changes nothing for each of the `targets` that an earlier release
/// lacked: the scalings in format version 1, and an RBM's variance and base up to version 2.
inline NamedTensors with_newer_tensors(NamedTensors saved, const NamedTensors& targets) {
  for (const auto& [name, target] : targets) {
    const std::string layer = name.substr(0, name.rfind('.') + 1);
    const bool is_of_rbm = targets.contains(layer + "visible_bias");
    if (is_scaling(name, target)) {
      saved.emplace(name, identity_scaling(target.size(1)));
    } else if (is_of_rbm && (name == layer + "log_variance" || name == layer + "base_bias")) {
      saved.emplace(name, at::zeros_like(target));
    }
  }
  return saved;
}

} // namespace liestack::detail
