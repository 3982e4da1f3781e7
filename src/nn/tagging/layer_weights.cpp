#include "nn/tagging/layer_weights.h"

#include "stiefel/tag/tag_storage.h"
#include "stiefel/tag/tagging.h"

#include <unordered_set>

namespace liestack::detail {
namespace {

Constraint constraint_by_layer(const LayerParameter& parameter, bool has_lengths) {
  const auto& [path, value, kind, blocks] = parameter;
  const std::string name = path.substr(path.rfind('.') + 1);
  switch (kind) {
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
  return value.has_storage() && !value.is_meta() ? value.const_data_ptr()
                                                 : value.unsafeGetTensorImpl();
}

} // namespace

std::vector<std::string> tag_weights(const std::vector<LayerParameter>& parameters,
                                     bool has_lengths, const WeightFilter& filter) {
  // A weight that is tied to an embedding is an embedding.
  std::unordered_set<const void*> taken;
  for (const LayerParameter& parameter : parameters) {
    if (!constraint_by_layer(parameter, has_lengths)) {
      taken.insert(place_of(parameter.value));
    }
  }
  std::unordered_set<const void*> seen;
  std::vector<std::string> offered;
  std::vector<Tagging> taggings;
  for (const LayerParameter& parameter : parameters) {
    const at::Tensor& value = parameter.value;
    if (value.numel() == 0 || !value.requires_grad() || taken.contains(place_of(value)) ||
        seen.contains(value.unsafeGetTensorImpl())) {
      continue;
    }
    offered.push_back(parameter.name);
    if (filter(parameter.name, value)) {
      seen.insert(value.unsafeGetTensorImpl());
      // A stack that the user chose stays. That of the other kind of tag does not.
      Constraint constraint = constraint_of(value);
      if (!constraint ||
          constraint.matrices == constraint_by_layer(parameter, constraint.has_lengths).matrices) {
        constraint = constraint_by_layer(parameter, has_lengths);
      }
      constraint.has_lengths = has_lengths;
      taggings.push_back({value, constraint, parameter.name});
      taggings.back().check();
      // Zeros in a model are meant to add nothing, as in LoRA's second factor.
      if (!has_lengths) {
        taggings.back().check_directions();
      }
    }
  }
  TORCH_CHECK(!taggings.empty(), "there is no weight to tag: ",
              !offered.empty()
                  ? c10::str("the filter accepts none of the module's ", offered.size(),
                             ", of which the first is \"", offered.front(), "\"")
                  : "the module has no linear, convolutional, recurrent or attention layer "
                    "with a weight that trains and is not tied to an embedding. Tag any "
                    "other matrix by itself");
  std::vector<std::string> names;
  for (const Tagging& tagging : taggings) {
    tagging.apply();
    names.push_back(tagging.name);
  }
  return names;
}

} // namespace liestack::detail
