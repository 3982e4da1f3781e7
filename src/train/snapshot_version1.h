#pragma once

#include "liestack/train/options.h"
#include "liestack/train/run_description.h"

namespace liestack::detail {

/// The description of the run in a snapshot of format version 1, which held each setting, and each
/// hash, as a float64. Where that number is the one that `ours` and its `data` would have given,
/// the setting is ours. It hashed the inputs in the model's `type`.
RunDescription::Text description_in_version1(const Snapshot& snapshot, const RunDescription& ours,
                                             const std::vector<at::Tensor>& data,
                                             at::ScalarType type);

} // namespace liestack::detail
