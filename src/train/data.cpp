#include "train/data.h"

#include "nn/checks.h"

#include <cmath>

namespace liestack::detail {

at::Tensor checked_inputs(const at::Tensor& inputs, const Dense& first) {
  TORCH_CHECK(inputs.defined() && inputs.is_floating_point(),
              "inputs must be floating-point: convert and scale them, such as pixels to [0, 1]");
  at::Tensor rows = inputs.detach().to(first->weight.device(), first->weight.scalar_type());
  check_batch("the first layer", rows, first->inputs(), first->weight);
  check_range("the first layer", rows, -HUGE_VAL, HUGE_VAL);
  return rows;
}

at::Tensor checked_labels(const at::Tensor& labels, int64_t rows, const Dense& head) {
  TORCH_CHECK(labels.sizes() == at::IntArrayRef{rows}, "labels must have shape [", rows,
              "], one per row of inputs, got ", labels.sizes());
  TORCH_CHECK(at::isIntegralType(labels.scalar_type(), /*includeBool=*/true),
              "labels must be integers, got ", labels.scalar_type());
  at::Tensor classes = labels.to(head->weight.device(), at::kLong);
  const auto least = classes.min().item<int64_t>();
  const auto most = classes.max().item<int64_t>();
  TORCH_CHECK(least >= 0 && most < head->outputs(), "labels must lie in [0, ", head->outputs() - 1,
              "] for ", head->outputs(), " classes, got ", least < 0 ? least : most);
  return classes;
}

} // namespace liestack::detail
