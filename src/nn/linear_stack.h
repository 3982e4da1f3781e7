#pragma once

#include "liestack/nn/stack.h"
#include "nn/ridge.h"

/// A regressor as a linear function, with its layers, activations and tags as they are.
namespace liestack::detail {

/// Whether `stack` is a regressor whose parameters are free enough for that.
bool can_be_made_linear(const Stack& stack);

/// Makes `stack` compute the best ridge regression of the `examples`, also far past their range.
void set_to_ridge(const Stack& stack, const Examples& examples);

/// A stack whose units all stay in their linear range cannot learn a curve. This enlarges each such
/// layer and shrinks the next, so that the outputs for `sample` change little.
void leave_linear_range(const Stack& stack, const at::Tensor& sample);

} // namespace liestack::detail
