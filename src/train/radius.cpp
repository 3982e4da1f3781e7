#include "train/radius.h"

#include "liestack/stiefel/tag.h"
#include "support/fail.h"

#include <ATen/TensorOperators.h>

#include <span>

namespace liestack::detail {

void check_is_certifiable(const Stack& stack, std::string_view purpose) {
  if (stack->kind() != StackKind::Classifier) {
    fail<NotCertifiableError>(purpose, " needs a classifier");
  }
  for (size_t number = 1; const Dense& layer : stack->layers()) {
    const bool is_head = number == stack->layers().size();
    const char* flaw =
        layer->categories > 0                             ? "takes states, which have no distances"
        : layer->input_activation != Activation::Identity ? "inverts an activation"
        : layer->output_scaling.defined()                 ? "scales its outputs"
        : is_head ? layer->activation != Activation::Identity ? "has an activation" : nullptr
        : !is_tagged_orthonormal(layer->weight) ? "is not orthonormal"
        : layer->gain.defined()                 ? "has a gain"
                                                : nullptr;
    if (flaw != nullptr) {
      fail<NotCertifiableError>(
          purpose, " needs hidden layers that stretch no distance, under a linear head, but layer ",
          number, " ", flaw,
          ": use Lie layers with gain(false) and keep them orthonormal, or in Python set a radius");
    }
    ++number;
  }
}

at::Tensor stretch_apart_from_weights(const Stack& stack) {
  at::Tensor stretch = stack->layers().back()->weight.new_ones({}, at::kDouble);
  for (const Dense& layer : stack->layers()) {
    if (layer->input_scaling.defined()) {
      stretch = stretch / layer->input_scaling[1].abs().min();
    }
    if (layer->activation == Activation::Sigmoid) {
      stretch = stretch / 4;
    }
  }
  return stretch;
}

at::Tensor distances_between_rows(const DenseImpl& head, const at::Tensor& classes) {
  const at::Tensor weight = head.weight.to(at::kDouble);
  const at::Tensor rows = head.gain.defined() ? weight * head.gain.unsqueeze(1) : weight;
  const at::Tensor products = rows.mm(rows.t());
  const at::Tensor squares = products.diagonal() + products.diagonal().unsqueeze(1) - 2 * products;
  return squares.index_select(0, classes)
      .scatter(1, classes.unsqueeze(1), 1)
      .clamp_min(1e-30)
      .sqrt();
}

at::Tensor radius_logits(const Stack& stack, const at::Tensor& logits, const at::Tensor& labels,
                         double radius, double softness) {
  const at::Tensor label = labels.unsqueeze(1);
  const at::Tensor reach =
      distances_between_rows(*stack->layers().back(), labels) * stretch_apart_from_weights(stack);
  const at::Tensor radii = (logits.gather(1, label) - logits) / reach;
  return ((1 - radii / radius) / softness).scatter(1, label, 0).to(logits.dtype());
}

} // namespace liestack::detail
