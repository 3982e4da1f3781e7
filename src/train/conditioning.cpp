#include "train/conditioning.h"

#include "backend/exact_scope.h"
#include "backend/products.h"
#include "liestack/stiefel/tag.h"
#include "nn/dense_math.h"
#include "train/snapshot.h"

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

bool inherits_scale(const Stack& stack) {
  const auto passes_it_on = [](const Dense& layer) {
    return !layer->gain.defined() && !is_bounded(layer->activation) &&
           is_tagged_orthonormal(layer->weight);
  };
  return stack->depth() > 0 && stack->kind() != StackKind::Autoencoder &&
         std::ranges::all_of(std::span(stack->layers()).first(stack->depth()), passes_it_on);
}

double inherited_scale(const Stack& stack, const at::Tensor& sample) {
  constexpr double kUsualSpread = 0.25; // That of pixels in [0, 1].
  int64_t widest = 1;
  for (const Dense& layer : std::span(stack->layers()).first(stack->depth())) {
    widest = std::max(widest, layer->outputs());
  }
  const at::Tensor x = features_of(*stack->layers().front(), sample).to(at::kDouble);
  const auto variance = x.var(0, /*unbiased=*/false).sum().item<double>();
  return variance > 0 ? std::sqrt(variance / static_cast<double>(widest)) / kUsualSpread : 1;
}

std::vector<ParameterSet> parameter_sets(std::span<const Dense> layers,
                                         std::optional<double> by_width,
                                         std::optional<double> scale) {
  std::vector<ParameterSet> sets{{{}, 1}, {{}, kGainLrFactor}};
  for (const Dense& layer : layers) {
    if (by_width && is_free(layer)) {
      sets.push_back({layer->parameters(), narrowness_of(layer->inputs()) / *by_width});
      continue;
    }
    const bool is_head = layer.get() == layers.back().get();
    for (const at::Tensor& parameter : layer->parameters()) {
      if (scale && parameter.is_same(is_head ? layer->gain : layer->bias)) {
        sets.push_back({{parameter}, is_head ? kGainLrFactor / *scale : *scale});
      } else {
        sets[layer->gain.defined() && parameter.dim() == 1 ? 1 : 0].parameters.push_back(parameter);
      }
    }
  }
  return sets;
}

Centring::Centring(const Stack& stack) : stack_(stack) {
  for (const Dense& layer : stack->layers()) {
    // In half precision, shifting the bias there and back would round it away.
    const bool suits = !layer->gain.defined() && !layer->centre.defined() &&
                       layer->weight.element_size() >= 4 && layer->weight.requires_grad() &&
                       layer->bias.requires_grad();
    means_.push_back(suits ? layer->weight.new_zeros({layer->weight.size(1)}) : at::Tensor());
  }
}

NamedTensors Centring::tensors() const {
  NamedTensors named;
  for (size_t i = 0; i < means_.size(); ++i) {
    if (means_[i].defined()) {
      named[c10::str(kTrainingPrefix, i, ".input_mean")] = means_[i];
    }
  }
  return named;
}

void Centring::calibrate(const at::Tensor& sample) const {
  const ExactScope scope;
  at::Tensor x = sample;
  for (size_t i = 0; const Dense& layer : stack_->layers()) {
    x = features_of(*layer, x);
    if (const at::Tensor& mean = means_[i++]; mean.defined()) {
      mean.copy_(x.mean(0));
    }
    x = output_of(*layer, training_preactivation(*layer, x));
  }
}

// W·x + b = W·(x − mean) + (b + W·mean)
void Centring::around(const std::function<void()>& step) const {
  const auto shift_biases = [&](double sign) {
    const ExactScope scope;
    for (size_t i = 0; const Dense& layer : stack_->layers()) {
      if (const at::Tensor& mean = means_[i++]; mean.defined()) {
        layer->bias.addmv_(layer->weight, mean, 1, sign);
        if (sign > 0) {
          add_product(layer->weight.grad(), 1, -1, layer->bias.grad().unsqueeze(1),
                      mean.unsqueeze(0));
        }
      }
    }
  };
  shift_biases(1);
  step();
  shift_biases(-1);
}

} // namespace liestack::detail
