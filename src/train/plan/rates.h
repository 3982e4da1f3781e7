#pragma once

#include "liestack/nn/stack.h"
#include "train/loop/scheduled_optimizer.h"

#include <span>

/// What makes one rate of fine-tuning suit layers of any width, and data of any size.
namespace liestack::detail {

/// Adam moves each entry by about the rate, and the entries of a narrow layer are larger. This is
/// the factor on the default rate that suits the widest of the stack's layers.
double narrowness(const Stack& stack);

/// Whether `stack` learns the sizes of its units apart, and so soon leaves its start behind.
inline bool has_gains(const Stack& stack) {
  return stack->layers().front()->gain.defined();
}

/// The spread of the hidden units over the usual one, if they are as large or small as the inputs
/// in this `sample`. It is 0 if a gain, a bounded activation or a free weight sets their size.
double unit_size(const Stack& stack, const at::Tensor& sample);

/// The last `layers` of `stack`, as parameters by their factors on the rate.
std::vector<ParameterSet> parameter_sets(const Stack& stack, std::span<const Dense> layers,
                                         const Plan& plan);

} // namespace liestack::detail
