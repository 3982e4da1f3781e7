#pragma once

#include "nn/closed_form.h"

#include <torch/optim/optimizer.h>

namespace liestack::detail {

/// The step that `sgd` would take by these gradients of untagged parameters, with only the weight
/// decaying. The weight's gradient goes straight into its momentum, or into the weight itself.
void step_by_closed_form(torch::optim::Optimizer& sgd, double lr, const ClosedForm& gradients);

} // namespace liestack::detail
