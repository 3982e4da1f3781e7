#include "nn/lipschitz/radius.h"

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

at::Tensor rows_with_gains(const DenseImpl& head) {
  const at::Tensor weight = head.weight.to(at::kDouble);
  return head.gain.defined() ? weight * head.gain.unsqueeze(1) : weight;
}

at::Tensor squared_distances(const at::Tensor& rows, const at::Tensor& classes) {
  // All pairs, unless there are more of those than are asked for.
  const bool takes_all = rows.size(0) <= classes.size(0);
  const at::Tensor from = takes_all ? rows : rows.index_select(0, classes);
  const at::Tensor squares =
      rows.square().sum(1) + from.square().sum(1, true) - 2 * from.mm(rows.t());
  return takes_all ? squares.index_select(0, classes) : squares;
}

at::Tensor radius_logits(const at::Tensor& head_rows, const at::Tensor& stretch,
                         const at::Tensor& logits, const at::Tensor& labels, double radius,
                         double softness) {
  const at::Tensor label = labels.unsqueeze(1);
  const at::Tensor squares = squared_distances(head_rows, labels);
  // Equal rows, as in a head that starts at zero, would give an infinite gradient.
  const at::Tensor distances =
      squares.masked_fill(squares.le(1e-30).scatter_(1, label, true), 1).sqrt();
  const at::Tensor reach = distances * stretch;
  const at::Tensor radii = (logits.gather(1, label) - logits) / reach;
  return ((1 - radii / radius) / softness).scatter(1, label, 0).to(logits.dtype());
}

void check_radius(double radius, double softness) {
  TORCH_CHECK(radius > 0 && softness > 0 && std::isfinite(radius * softness),
              "radius and radius_softness must be positive and finite, got ", radius, " and ",
              softness);
}

at::Tensor mean_radius_loss(const at::Tensor& head_rows, const at::Tensor& stretch,
                            const at::Tensor& logits, const at::Tensor& labels, double radius,
                            double softness) {
  check_radius(radius, softness);
  TORCH_CHECK(labels.sizes() == logits.sizes().slice(0, 1) &&
                  at::isIntegralType(labels.scalar_type(), false),
              "labels must be one integer for each of ", logits.size(0), " rows, got ",
              labels.scalar_type(), labels.sizes());
  const at::Tensor classes = labels.to(at::kLong);
  TORCH_CHECK(!classes.is_cpu() || (classes.min().item<int64_t>() >= 0 &&
                                    classes.max().item<int64_t>() < logits.size(1)),
              "labels must lie between 0 and ", logits.size(1) - 1);
  return at::cross_entropy_loss(
      radius_logits(head_rows, stretch, logits, classes, radius, softness), classes);
}

} // namespace liestack::detail
