#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

/// A list of the weights in this process that have been tagged. It keeps none of them alive.
namespace liestack::detail {

void remember_tagged(const at::Tensor& weight);

/// Those that are alive. Some may have been untagged since.
std::vector<at::Tensor> remembered_weights();

} // namespace liestack::detail
