#include "train/plan/rates.h"

#include "liestack/stiefel/tag.h"
#include "nn/dense_math.h"

#include <cmath>

namespace liestack::detail {
namespace {

// Gains and biases are of order 1, the entries of an orthonormal weight of order 1 / √inputs.
constexpr double kGainLrFactor = 5;

double narrowness_of(int64_t inputs) {
  constexpr double kUsualWidth = 784;
  return std::max(1.0, std::sqrt(kUsualWidth / static_cast<double>(inputs)));
}

bool is_free(const Dense& layer) {
  return !layer->gain.defined() && !is_tagged_orthonormal(layer->weight);
}

} // namespace

double narrowness(const Stack& stack) {
  int64_t widest = 16;
  for (const Dense& layer : stack->layers()) {
    widest = std::max(widest, layer->inputs());
  }
  return narrowness_of(widest);
}

double unit_size(const Stack& stack, const at::Tensor& sample) {
  constexpr double kUsualSpread = 0.25; // That of pixels in [0, 1].
  int64_t widest = 0;
  for (const Dense& layer : std::span(stack->layers()).first(stack->depth())) {
    if (layer->gain.defined() || is_bounded(layer->activation) ||
        !is_tagged_orthonormal(layer->weight)) {
      return 0;
    }
    widest = std::max(widest, layer->outputs());
  }
  if (widest == 0 || stack->kind() == StackKind::Autoencoder) {
    return 0;
  }
  const at::Tensor x = features_of(*stack->layers().front(), sample).to(at::kDouble);
  const auto variance = x.var(0, /*unbiased=*/false).sum().item<double>();
  return variance > 0 ? std::sqrt(variance / static_cast<double>(widest)) / kUsualSpread : 1;
}

std::vector<ParameterSet> parameter_sets(const Stack& stack, std::span<const Dense> layers,
                                         const Plan& plan) {
  std::vector<ParameterSet> sets{{{}, 1}, {{}, kGainLrFactor}};
  for (const Dense& layer : layers) {
    if (plan.layer_rates && is_free(layer)) {
      sets.push_back({layer->parameters(), narrowness_of(layer->inputs()) / narrowness(stack)});
      continue;
    }
    const bool is_head = &layer == &layers.back();
    for (const at::Tensor& parameter : layer->parameters()) {
      if (plan.unit_size > 0 && parameter.is_same(is_head ? layer->gain : layer->bias)) {
        sets.push_back({{parameter}, is_head ? kGainLrFactor / plan.unit_size : plan.unit_size});
      } else {
        sets[layer->gain.defined() && parameter.dim() == 1 ? 1 : 0].parameters.push_back(parameter);
      }
    }
  }
  return sets;
}

} // namespace liestack::detail
