#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// Each pair of neighbours along `dim`, with the larger first. An odd last entry
/// stays.
at::Tensor max_min(const at::Tensor& input, int64_t dim = -1);

} // namespace liestack::detail
