#pragma once

#include "liestack/nn/dense.h"

namespace liestack::detail {

/// The spread of the noise to add to each scaled input of a model that has only this many `rows`.
/// `sample` holds some of them, with their labels or real `targets`.
at::Tensor jitter_for(const Dense& first, const at::Tensor& sample, const at::Tensor& targets,
                      int64_t rows);

/// The share of its hidden units that a classifier with this many `rows` should drop.
double dropout_for(int64_t rows);

} // namespace liestack::detail
