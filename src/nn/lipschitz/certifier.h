#pragma once

#include "liestack/nn/stack.h"

#include <functional>

namespace liestack::detail {

/// A function from float64 rows to their certified radii, for a `classifier` that
/// `check_is_certifiable` accepts.
std::function<at::Tensor(const at::Tensor&)> make_certifier(const Stack& classifier);

} // namespace liestack::detail
