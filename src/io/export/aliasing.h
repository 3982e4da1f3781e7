#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace liestack::detail {

/// Whether the same operations may give other values on other strides: `trace` addresses memory
/// directly, or uses a tensor after a write that reaches it only if a `reshape` or the like made a
/// view and not a copy.
bool values_follow_strides(const torch::jit::Graph& trace);

} // namespace liestack::detail
