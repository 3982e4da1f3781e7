#pragma once

#include <torch/nn/module.h>

#include <algorithm>
#include <map>
#include <string>

namespace liestack::detail {

using NamedTensors = std::map<std::string, at::Tensor>;

/// The parameters and buffers of `module`, each name after `prefix`.
inline NamedTensors tensors_of(const torch::nn::Module& module, const std::string& prefix = "") {
  NamedTensors tensors;
  for (const auto& dictionary : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& item : dictionary) {
      if (item.value().defined()) {
        tensors[prefix + item.key()] = item.value();
      }
    }
  }
  return tensors;
}

/// Throws unless `saved` has the names and shapes of `targets`, in types that they can take.
inline void check_fit(const NamedTensors& targets, const NamedTensors& saved,
                      std::string_view source) {
  for (const auto& [name, tensor] : saved) {
    TORCH_CHECK(targets.contains(name), source, " has a tensor \"", name,
                "\" that this model lacks: it belongs to another model");
  }
  // A parameter's shape tells the user more than a buffer's.
  std::vector<std::pair<std::string, at::Tensor>> ordered(targets.begin(), targets.end());
  // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile the subrange that it returns.
  std::stable_partition(ordered.begin(), ordered.end(),
                        [](const auto& each) { return each.second.requires_grad(); });
  for (const auto& [name, target] : ordered) {
    const auto found = saved.find(name);
    TORCH_CHECK(found != saved.end(), source, " has no tensor \"", name,
                "\": it belongs to another model");
    TORCH_CHECK(found->second.sizes() == target.sizes() &&
                    at::canCast(found->second.scalar_type(), target.scalar_type()),
                source, " holds \"", name, "\" as ", found->second.scalar_type(),
                found->second.sizes(), ", but the model has ", target.scalar_type(),
                target.sizes());
  }
}

/// Copies into each of `targets` the tensor of its name in `saved`, which must fit.
inline void restore(const NamedTensors& targets, const NamedTensors& saved) {
  for (const auto& [name, target] : targets) {
    target.detach().copy_(saved.at(name));
  }
}

inline NamedTensors copy_of(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) {
    tensor = tensor.detach().clone();
  }
  return tensors;
}

} // namespace liestack::detail
