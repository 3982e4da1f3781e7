#pragma once

#include "io/export/forms.h"

namespace liestack::detail {

/// Makes `graph` refuse inputs that are not in one of `forms` or lie outside `region`. It returns
/// the rules for their dimensions and strides in words, one a line.
std::string add_guards(torch::jit::Graph& graph, const SampleInputs& inputs, const Region& region,
                       const AcceptedForms& forms);

} // namespace liestack::detail
