#pragma once

#include "liestack/optim/stiefel_optimizer.h"
#include "optim/adapters.h"
#include "step/roster.h"
#include "stiefel/tag/tag_storage.h"

namespace liestack::detail {

/// What a Stiefel optimizer keeps beside torch's groups and state.
struct OptimizerMemory : StepMemory {
  Masters masters;
  Retraction retraction = Retraction::Geodesic;
};

/// In an optimizer's archive.
constexpr const char* kChecksumKey = "liestack_checksum";

using Groups = std::vector<torch::optim::OptimizerParamGroup>;

/// Calls `visit(parameter, group, index)` once for each parameter, however often its group lists
/// it.
template <typename Visit> void for_each_parameter(const Groups& groups, const Visit& visit) {
  ska::flat_hash_map<void*, size_t> group_of;
  for (size_t group = 0; group < groups.size(); ++group) {
    const std::vector<at::Tensor>& parameters = groups[group].params();
    group_of.reserve(group_of.size() + parameters.size());
    for (size_t index = 0; index < parameters.size(); ++index) {
      const auto [entry, is_new] = group_of.emplace(parameters[index].unsafeGetTensorImpl(), group);
      TORCH_CHECK(entry->second == group, in_words(parameters[index], c10::str("index ", index)),
                  " is in groups ", entry->second, " and ", group, ": list it in one of them");
      if (is_new) {
        visit(parameters[index], group, index);
      }
    }
  }
}

} // namespace liestack::detail
