#pragma once

#include "liestack/nn/stack.h"
#include "nn/ridge.h"

/// A regressor as a linear function, with its layers, activations and tags as they are.
namespace liestack::detail {

/// Whether `stack` is a regressor whose parameters are free enough for that.
bool can_be_made_linear(const Stack& stack);

/// Makes `stack` compute the best ridge regression of the `examples`, also far past their range.
void set_to_ridge(const Stack& stack, const Examples& examples);

/// A stack whose units all stay in their linear range for `sample` cannot learn a curve. If so,
/// this enlarges its layers, clears its head, and returns true.
bool leave_linear_range(const Stack& stack, const at::Tensor& sample);

} // namespace liestack::detail
