#pragma once

#include "backend/cpu/scratch.h"

#include <vector>

/// Equal tensors as one, with a new first dimension, and back.
namespace liestack::detail {

at::DimVector sizes_of_all(int64_t count, const at::Tensor& each);

/// A single tensor is returned as it is. The result is a view if they follow each other in memory.
at::Tensor gather(const std::vector<at::Tensor>& tensors, Scratch& scratch);

/// Writes `all` to `tensors`.
void scatter(const at::Tensor& all, const std::vector<at::Tensor>& tensors);

/// `count` tensors of zeros, like `like` but of `type`, for which `gather` needs no copy.
std::vector<at::Tensor> zeros_in_a_row(int64_t count, const at::Tensor& like, at::ScalarType type);

} // namespace liestack::detail
