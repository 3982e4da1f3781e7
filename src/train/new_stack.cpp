#include "train/new_stack.h"

#include "backend/exact_scope.h"
#include "nn/dense_math.h"
#include "nn/initialize.h"
#include "nn/scalings.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>

#include <span>

namespace liestack::detail {
namespace {

bool is_open(const at::Tensor& scaling) {
  return scaling.defined() && is_identity(scaling);
}

// The root of the columns' mean variance.
double spread_of(const at::Tensor& rows) {
  return rows.var(0, /*unbiased=*/false).mean().sqrt().item<double>();
}

} // namespace

bool has_new_head(const Stack& stack) {
  const Dense& head = stack->layers().back();
  return stack->depth() + 1 == stack->layers().size() && stack->kind() != StackKind::Autoencoder &&
         head->centre.defined() && head->gain.defined() && !is_set(head->centre) &&
         !is_set(head->bias);
}

void fit_open_scalings(const Stack& stack, const Columns& inputs, const Columns& targets) {
  const Dense& first = stack->layers().front();
  const Dense& last = stack->layers().back();
  const bool reconstructs = stack->kind() == StackKind::Autoencoder;
  if (is_open(first->input_scaling) && !is_set(first->bias) &&
      (reconstructs || has_new_head(stack))) {
    const Scale scale = !reconstructs                             ? Scale::Standard
                        : last->activation == Activation::Sigmoid ? Scale::UnitInterval
                        : last->activation == Activation::Tanh    ? Scale::SignedInterval
                                                                  : Scale::FromZero;
    fit_scaling(first->input_scaling, inputs, scale);
    if (reconstructs && is_open(last->output_scaling)) {
      fit_scaling(last->output_scaling, inputs, scale);
    }
  }
  if (stack->kind() == StackKind::Regressor && is_open(last->output_scaling) &&
      has_new_head(stack)) {
    fit_scaling(last->output_scaling, targets, Scale::Standard);
  }
}

void amplify_faint_layers(const Stack& stack, const at::Tensor& sample) {
  // Past this factor, what varies in a layer is hardly the data.
  constexpr double kLargestFactor = 100;
  const ExactScope scope;
  at::Tensor x = sample;
  for (const Dense& layer : std::span(stack->layers()).first(stack->depth())) {
    x = features_of(*layer, x);
    if (is_bounded(layer->activation) && !layer->gain.defined() &&
        !is_tagged_orthonormal(layer->weight) && layer->weight.requires_grad() &&
        layer->bias.requires_grad()) {
      const at::Tensor input = training_preactivation(*layer, x);
      const double factor = std::clamp(1 / spread_of(input), 1.0, kLargestFactor);
      layer->bias.mul_(factor).sub_(input.mean(0), factor - 1);
      layer->weight.mul_(factor);
    }
    x = output_of(*layer, training_preactivation(*layer, x));
  }
}

void calibrate_head(const Stack& stack, const Rows& inputs, const Selection& selection,
                    double random_share) {
  constexpr int64_t kSample = 10000;
  // A step moves a bounded code by about the rate, however little the data does. A head that
  // magnified fainter codes would turn those steps into noise.
  constexpr double kFaintest = 0.02;
  const Dense& head = stack->layers().back();
  const at::Tensor codes =
      inputs.mapped([&](const at::Tensor& rows) { return stack->encode(rows); }, head->inputs())
          .sample(selection, kSample * std::max(inputs.width(), head->inputs()))
          .to(at::toOpMathType(head->weight.scalar_type()));
  const Activation below =
      stack->depth() > 0 ? stack->layers().rbegin()[1]->activation : Activation::Identity;
  const double floor = is_bounded(below)
                           ? kFaintest
                           : 16 * epsilon(codes.scalar_type()) * codes.abs().max().item<double>();
  const double spread = std::max(floor, spread_of(codes));
  const bool is_random = is_set(head->weight);
  head->centre.copy_(codes.mean(0));
  head->gain.detach().fill_((spread > 0 ? 1 / spread : 1) * (is_random ? random_share : 1));
}

} // namespace liestack::detail
