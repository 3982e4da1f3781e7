#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// Each pair of neighbours along the last dimension, with the larger first. An odd last entry
/// stays.
at::Tensor max_min(const at::Tensor& input);

} // namespace liestack::detail
