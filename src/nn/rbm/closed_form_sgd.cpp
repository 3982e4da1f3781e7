#include "nn/rbm/closed_form_sgd.h"

#include "backend/cpu/vectorize.h"
#include "backend/exact_scope.h"

#include <torch/csrc/autograd/variable.h>
#include <torch/optim/sgd.h>

namespace liestack::detail {
namespace {

// The rest of torch's SGD step once the gradient is in the `buffer`; on the CPU in one pass.
void decay_and_descend(const at::Tensor& weight, const at::Tensor& buffer, double decay,
                       double lr) {
  if (decay == 0 || !is_plain(weight) || !is_plain(buffer) ||
      weight.strides() != buffer.strides()) {
    weight.sub_(decay == 0 ? buffer : buffer.add_(weight, decay), lr);
    return;
  }
  with_element_type(weight, [&]<typename T>(T) {
    T* values = weight.data_ptr<T>();
    T* steps = buffer.data_ptr<T>();
    for_each_chunk(weight.numel(), [=, share = static_cast<T>(decay),
                                    rate = static_cast<T>(lr)](int64_t begin, int64_t end) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        steps[i] += share * values[i];
        values[i] -= rate * steps[i];
      }
    });
  });
}

} // namespace

void step_by_closed_form(torch::optim::Optimizer& sgd, double lr, const ClosedForm& gradients) {
  const ExactScope scope;
  const auto& options = static_cast<torch::optim::SGDOptions&>(sgd.defaults());
  const double momentum = options.momentum();
  const auto buffer_of = [&](const at::Tensor& parameter) {
    auto& state = sgd.state()[parameter.unsafeGetTensorImpl()];
    if (!state) {
      state = std::make_unique<torch::optim::SGDParamState>(
          torch::optim::SGDParamState().momentum_buffer(at::zeros_like(parameter)));
    }
    return static_cast<torch::optim::SGDParamState&>(*state).momentum_buffer();
  };
  const at::Tensor& weight = gradients.weight;
  if (momentum == 0) {
    add_outer_products(weight, 1 - (lr * options.weight_decay()), -lr, gradients.products);
  } else {
    const at::Tensor buffer = buffer_of(weight);
    add_outer_products(buffer, momentum, 1, gradients.products);
    decay_and_descend(weight, buffer, options.weight_decay(), lr);
  }
  torch::autograd::impl::bump_version(weight);
  for (const auto& [bias, gradient] : gradients.others) {
    bias.sub_(momentum == 0 ? gradient : buffer_of(bias).mul_(momentum).add_(gradient), lr);
    torch::autograd::impl::bump_version(bias);
  }
}

} // namespace liestack::detail
