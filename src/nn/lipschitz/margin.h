#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// `logits`, with each row's label lowered by all the lead over its rivals that moving the row of
/// `inputs` by `margin` could cost it, to first order. `logits` must be computed from `inputs`.
at::Tensor with_margin(const at::Tensor& logits, const at::Tensor& inputs, const at::Tensor& labels,
                       double margin);

} // namespace liestack::detail
