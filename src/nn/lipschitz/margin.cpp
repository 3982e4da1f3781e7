#include "nn/lipschitz/margin.h"

#include <ATen/TensorOperators.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

namespace liestack::detail {

at::Tensor with_margin(const at::Tensor& logits, const at::Tensor& inputs, const at::Tensor& labels,
                       double margin) {
  const at::Tensor label = labels.unsqueeze(1);
  // The lead is the label's logit less the others', each weighted by its share among them.
  const at::Tensor rivals = logits.detach().scatter(1, label, -HUGE_VAL).softmax(1);
  const at::Tensor slope = torch::autograd::grad({logits}, {inputs}, {rivals.scatter(1, label, -1)},
                                                 /*retain_graph=*/true, /*create_graph=*/true)[0];
  return logits.scatter_add(1, label, -margin * slope.norm(2, 1, true));
}

} // namespace liestack::detail
