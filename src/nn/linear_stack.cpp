#include "nn/linear_stack.h"

#include "backend/exact_scope.h"
#include "liestack/stiefel/geometry.h"
#include "nn/dense_math.h"
#include "stiefel/tag/tag_storage.h"
#include "support/float_types.h"

#include <cmath>

namespace liestack::detail {
namespace {

// An orthonormal weight near `weight` whose rows span those of `slopes`.
at::Tensor spanning(const at::Tensor& weight, const at::Tensor& slopes) {
  return weight.size(0) >= weight.size(1)
             ? nearest_orthonormal(weight)
             : std::get<0>(at::linalg_qr(at::cat({slopes, weight.slice(0, slopes.size(0))}).t()))
                   .t();
}

// For each unit, an input around which the layer's activation is linear.
at::Tensor linear_points(const DenseImpl& layer) {
  const at::Tensor points =
      at::full({layer.outputs()}, is_bounded(layer.activation) ? 0 : 1, at::kDouble);
  if (layer.activation == Activation::MaxMin) {
    points.slice(0, 1, std::nullopt, 2).neg_();
  }
  return points;
}

} // namespace

bool can_be_made_linear(const Stack& stack) {
  const Dense& head = stack->layers().back();
  const auto suits = [&](const Dense& layer) {
    const bool is_first = layer.get() == stack->layers().front().get();
    const Constraint tag = constraint_of(layer->weight);
    return (!tag || (tag.matrices == 1 && layer->gain.defined() && layer.get() != head.get())) &&
           layer->weight.element_size() >= 4 && layer->outputs() >= head->outputs() &&
           layer->input_activation == Activation::Identity &&
           (is_first || !layer->input_scaling.defined()) &&
           (layer.get() == head.get() || !layer->output_scaling.defined());
  };
  return stack->kind() == StackKind::Regressor && head->activation == Activation::Identity &&
         std::ranges::all_of(stack->layers(), suits) &&
         std::ranges::all_of(stack->parameters(), &at::Tensor::requires_grad);
}

// Each hidden layer hands on what the slopes need, so faintly that its activation does not bend it.
void set_to_ridge(const Stack& stack, const Examples& examples) {
  const ExactScope scope;
  const auto& [features, targets, shares] = examples;
  at::Tensor slopes = Ridge(examples, features.std(0, /*unbiased=*/false)).best_slopes();
  const auto exact = [](const at::Tensor& tensor) { return tensor.to(at::kCPU, at::kDouble); };
  at::Tensor x = features;
  for (const Dense& layer : stack->layers()) {
    const bool is_head = &layer == &stack->layers().back();
    const at::Tensor weight = is_head ? slopes : spanning(exact(layer->weight), slopes);
    const at::Tensor mean = shares.matmul(exact(x));
    const auto reach = (exact(x) - mean).mm(weight.t()).abs().max().item<double>();
    // Here the errors from bending and from rounding are about equal. A tanh bends sooner than a
    // sigmoid, and its outputs near 0 round less.
    const double width =
        std::cbrt(epsilon(x.scalar_type())) / (layer->activation == Activation::Tanh ? 8 : 1);
    const double factor = is_head || reach == 0 ? 1 : width / reach;
    layer->weight.copy_(layer->gain.defined() ? weight : factor * weight);
    if (layer->gain.defined()) {
      layer->gain.fill_(factor);
    }
    if (layer->centre.defined()) {
      layer->centre.copy_(mean);
    }
    const at::Tensor at_mean = is_head ? shares.matmul(exact(targets)) : linear_points(*layer);
    layer->bias.copy_(layer->centre.defined() ? at_mean : at_mean - factor * weight.mv(mean));
    slopes =
        slopes.mm(weight.t()) / (layer->activation == Activation::Sigmoid ? factor / 4 : factor);
    x = output_of(*layer, training_preactivation(*layer, x));
  }
}

bool leave_linear_range(const Stack& stack, const at::Tensor& sample) {
  constexpr double kFaint = 0.02;
  const ExactScope scope;
  const auto hidden = std::span(stack->layers()).first(stack->depth());
  const auto spread_of = [](const at::Tensor& rows) {
    return rows.var(0, /*unbiased=*/false).mean().sqrt().item<double>();
  };
  bool is_faint = !hidden.empty();
  walk(hidden, sample, [&](const Dense& layer, const at::Tensor& x) {
    const double spread = spread_of(training_preactivation(*layer, x));
    is_faint = is_faint && spread > 0 && spread < kFaint;
    return x;
  });
  if (!is_faint) {
    return false;
  }
  walk(hidden, sample, [&](const Dense& layer, const at::Tensor& x) {
    const at::Tensor& scale = constraint_of(layer->weight) ? layer->gain : layer->weight;
    scale.div_(spread_of(training_preactivation(*layer, x)));
    layer->bias.sub_(training_preactivation(*layer, x).mean(0));
    return x;
  });
  stack->layers().back()->weight.zero_();
  stack->layers().back()->bias.zero_();
  return true;
}

} // namespace liestack::detail
