#include "nn/new_stack.h"

#include "backend/exact_scope.h"
#include "nn/dense_math.h"
#include "nn/random/initialize.h"
#include "nn/scaling.h"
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
  return stack->kind() != StackKind::Autoencoder && head->centre.defined() &&
         head->gain.defined() && head->is_untrained();
}

void fit_open_scalings(const Stack& stack, const Columns& inputs, const Columns& targets) {
  const Dense& first = stack->layers().front();
  const Dense& last = stack->layers().back();
  const bool reconstructs = stack->kind() == StackKind::Autoencoder;
  if (is_open(first->input_scaling) && first->is_untrained() &&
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
  walk(std::span(stack->layers()).first(stack->depth()), sample,
       [&](const Dense& layer, const at::Tensor& x) {
         if (is_bounded(layer->activation) && !layer->gain.defined() &&
             !is_tagged_orthonormal(layer->weight) && layer->weight.requires_grad() &&
             layer->bias.requires_grad()) {
           const at::Tensor input = training_preactivation(*layer, x);
           const double factor = std::clamp(1 / spread_of(input), 1.0, kLargestFactor);
           layer->bias.mul_(factor).sub_(input.mean(0), factor - 1);
           layer->weight.mul_(factor);
         }
         return x;
       });
}

void calibrate_head(const Stack& stack, at::Tensor codes, double random_share) {
  // A step moves a bounded code by about the rate, however little the data does. A head that
  // magnified fainter codes would turn those steps into noise.
  constexpr double kFaintest = 0.02;
  const Dense& head = stack->layers().back();
  codes = codes.to(at::toOpMathType(head->weight.scalar_type()));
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
