#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// Says that the tagged `weight` is on the manifold now. A later backward pass that cannot rely on
/// that probes the weight, and throws if something else, such as a stock optimizer, has moved it
/// off.
void record_as_on_manifold(const at::Tensor& weight);

} // namespace liestack::detail
