#pragma once

#include "io/export/axes.h"

namespace liestack::detail {

/// Makes `graph` refuse inputs that are not of the example's kind or lie outside `axes`. It returns
/// the rules for their dimensions in words, one a line.
std::string add_guards(torch::jit::Graph& graph, const SampleInputs& inputs,
                       const std::vector<Axis>& axes, const std::vector<SumLimit>& sum_limits);

} // namespace liestack::detail
