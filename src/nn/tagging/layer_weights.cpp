#include "nn/tagging/layer_weights.h"

#include "stiefel/tag/tag_storage.h"

#include <span>
#include <unordered_set>

namespace liestack::detail {
namespace {

/// The parameters that one layer holds directly.
using Layer = std::span<const LayerParameter>;

std::string_view own_name(const LayerParameter& parameter) {
  return std::string_view(parameter.name).substr(parameter.name.rfind('.') + 1);
}

std::string_view path_of(const LayerParameter& parameter) {
  return std::string_view(parameter.name).substr(0, parameter.name.rfind('.') + 1);
}

int64_t long_dimensions(const at::Tensor& value) {
  return std::ranges::count_if(value.sizes(), [](int64_t size) { return size > 1; });
}

// A `weight` is a linear layer's if a `bias` has the size of one side, which is that of the
// outputs.
Constraint constraint_by_bias(const LayerParameter& weight, Layer layer) {
  const auto bias = std::ranges::find(layer, "bias", own_name);
  const auto is_outputs = [&](int64_t side) {
    return bias != layer.end() && bias->value.sizes() == weight.value.sizes().slice(side, 1);
  };
  if (weight.kind == LayerKind::UnknownTransposed || (is_outputs(1) && !is_outputs(0))) {
    return {1, Arrangement::Columns};
  }
  return {is_outputs(0) ? 1 : 0};
}

// Experts hold stacks of one count. A lone one could as well be a table of positions.
Constraint constraint_by_stacks(const LayerParameter& stack, Layer layer) {
  const int64_t count = stack.value.size(0);
  int64_t stacks = 0;
  bool names_its_weights = false;
  for (const LayerParameter& each : layer) {
    if (each.value.dim() == 3 && each.value.size(0) != count) {
      return {};
    }
    if (each.value.dim() == 3 && long_dimensions(each.value) == 3) {
      ++stacks;
      names_its_weights = names_its_weights || each.name.ends_with("weight");
    }
  }
  const bool is_of_experts = names_its_weights
                                 ? stack.name.ends_with("weight")
                                 : stacks > 1 || stack.name.find("expert") != std::string::npos;
  return {is_of_experts ? count : 0,
          stack.kind == LayerKind::UnknownTransposed ? Arrangement::Columns : Arrangement::Slices};
}

Constraint constraint_by_layer(const LayerParameter& parameter, Layer layer, bool has_lengths) {
  const auto& [path, value, kind, blocks] = parameter;
  const std::string_view name = own_name(parameter);
  switch (kind) {
  case LayerKind::Unknown:
  case LayerKind::UnknownTransposed:
    if (value.dim() == 2 && name == "weight") {
      return constraint_by_bias(parameter, layer);
    }
    if (value.dim() == 2) { // Experts may also lie one below the other.
      const bool is_of_experts = path_of(parameter).find("expert") != std::string::npos &&
                                 blocks > 1 && value.size(0) > blocks &&
                                 value.size(0) % blocks == 0;
      return {is_of_experts ? blocks : 0};
    }
    return value.dim() == 3 && long_dimensions(value) == 3 ? constraint_by_stacks(parameter, layer)
                                                           : Constraint();
  case LayerKind::OrthonormalFactors:
    return {blocks};
  case LayerKind::Linear:
    return {name == "weight" ? 1 : 0};
  case LayerKind::Convolution:
    return {name == "weight" ? blocks : 0, blocks > 1 ? Arrangement::Filters : Arrangement::Slices};
  case LayerKind::TransposedConvolution:
    return {name == "weight" ? blocks : 0, Arrangement::TransposedFilters};
  case LayerKind::Recurrent: // weight_hr is an LSTM's projection, which has no gates.
    return {name.starts_with("weight_hr") ? 1 : name.starts_with("weight_") ? blocks : 0};
  case LayerKind::Attention:
    // With lengths, a head's query and key can form any score, unless other heads keep them out of
    // their subspaces. Without, the point is that a whole projection keeps distances.
    return {(name == "in_proj_weight"         ? 3
             : name.ends_with("_proj_weight") ? 1
                                              : 0) *
            (has_lengths ? blocks : 1)};
  default:
    return {};
  }
}

// The same for weights that are tied, whether they are one tensor or two on one memory.
const void* place_of(const at::Tensor& value) {
  return value.has_storage() && !value.is_meta() && !is_wrapper(value)
             ? value.const_data_ptr()
             : value.unsafeGetTensorImpl();
}

std::vector<Layer> layers_in(Layer rest) {
  std::vector<Layer> layers;
  while (!rest.empty()) {
    const auto end = std::ranges::find_if(
        rest, [&](const LayerParameter& each) { return path_of(each) != path_of(rest.front()); });
    rest = rest.subspan(layers.emplace_back(rest.first(end - rest.begin())).size());
  }
  return layers;
}

// A stack that the user chose stays. That of the other kind of tag does not.
Constraint constraint_for(const LayerParameter& parameter, Layer layer, bool has_lengths) {
  Constraint constraint = constraint_of(parameter.value);
  const Constraint usual = constraint_by_layer(parameter, layer, constraint.has_lengths);
  const bool is_users = constraint.matrices != usual.matrices || !constraint.blocks.empty() ||
                        constraint.arrangement == Arrangement::Columns;
  if (!constraint || !is_users) {
    constraint = constraint_by_layer(parameter, layer, has_lengths);
  }
  constraint.has_lengths = has_lengths && parameter.kind != LayerKind::OrthonormalFactors;
  return constraint;
}

bool is_worth_a_warning(const LayerParameter& parameter) {
  const at::Tensor& value = parameter.value;
  return parameter.kind != LayerKind::LeftAlone && long_dimensions(value) >= 2 &&
         !constraint_of(value) && !is_marked_free(value) && !own_name(parameter).ends_with("bias");
}

} // namespace

ModuleTagging choose_taggings(const std::vector<LayerParameter>& parameters, bool has_lengths,
                              const WeightFilter& filter) {
  const std::vector<Layer> layers = layers_in(parameters);
  // A weight that is tied to an embedding is an embedding.
  std::unordered_set<const void*> taken;
  for (const Layer layer : layers) {
    for (const LayerParameter& parameter : layer) {
      if (!constraint_by_layer(parameter, layer, has_lengths)) {
        taken.insert(place_of(parameter.value));
      }
    }
  }
  std::unordered_set<const void*> seen;
  std::vector<std::string> offered;
  std::vector<std::string> unknown;
  ModuleTagging result;
  for (const Layer layer : layers) {
    for (const LayerParameter& parameter : layer) {
      const auto& [name, value, kind, blocks] = parameter;
      if (value.numel() == 0 || !value.requires_grad() ||
          seen.contains(value.unsafeGetTensorImpl())) {
        continue;
      }
      if (!constraint_by_layer(parameter, layer, has_lengths)) {
        if (is_worth_a_warning(parameter) && filter(name, value)) {
          unknown.push_back(name);
        }
      } else if (!taken.contains(place_of(value)) && filter(offered.emplace_back(name), value)) {
        seen.insert(value.unsafeGetTensorImpl());
        // Zeros in a model are meant to add nothing, as in LoRA's second factor.
        result.taggings.push_back({.weight = value,
                                   .constraint = constraint_for(parameter, layer, has_lengths),
                                   .name = name,
                                   .needs_directions = true});
        check_weight(value, result.taggings.back().constraint);
      }
    }
  }
  TORCH_CHECK(!result.taggings.empty(), "there is no weight to tag: ",
              !offered.empty()
                  ? c10::str("the filter accepts none of the module's ", offered.size(),
                             ", of which the first is \"", offered.front(), "\"")
                  : "the module has no linear, convolutional, recurrent or attention layer "
                    "with a weight that trains and is not tied to an embedding. Tag any "
                    "other matrix by itself");
  if (!unknown.empty()) {
    result.warning =
        c10::str("these matrices belong to no known kind of layer, and stay free: ",
                 c10::Join(", ", unknown), ". Tag each by itself, or leave it out with the filter");
  }
  return result;
}

} // namespace liestack::detail
