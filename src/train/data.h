#pragma once

#include "liestack/nn/dense.h"

namespace liestack::detail {

/// `inputs`, checked, in the type and on the device of the `first` layer.
at::Tensor checked_inputs(const at::Tensor& inputs, const Dense& first);

/// `labels`, checked against `rows` and the `head`, as int64 on the head's device.
at::Tensor checked_labels(const at::Tensor& labels, int64_t rows, const Dense& head);

} // namespace liestack::detail
