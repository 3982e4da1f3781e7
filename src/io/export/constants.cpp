#include "io/export/constants.h"

#include "io/export/hollow.h"
#include "io/export/rehearsal.h"

#include <ATen/TracerMode.h>
#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/ir/ir.h>

namespace liestack::detail {

void Constants::introduce(const at::Tensor& tensor) {
  const auto& state = torch::jit::tracer::getTracingState();
  if (!state || !at::tracer::impl::is_dispatch_enabled() || state->hasValue(tensor) ||
      tensor.requires_grad() || tensor.layout() != at::kStrided) {
    return;
  }
  if (is_hollow(tensor)) { // As from data(). It has no values to copy.
    throw LeftTheScript();
  }
  const at::tracer::impl::NoTracerDispatchMode untraced;
  const auto known = std::ranges::find_if(copies_, [&](const at::Tensor& copy) {
    return copy.options().type_equal(tensor.options()) && copy.device() == tensor.device() &&
           copy.equal(tensor);
  });
  const at::Tensor copy = known != copies_.end() ? *known : copies_.emplace_back(tensor.clone());
  state->setValue(tensor, state->graph->insertConstant(copy));
}

} // namespace liestack::detail
