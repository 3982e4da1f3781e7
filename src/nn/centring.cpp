#include "nn/centring.h"

#include "backend/exact_scope.h"
#include "backend/products.h"
#include "nn/dense_math.h"

namespace liestack::detail {

Centring::Centring(const Stack& stack) : stack_(stack) {
  for (const Dense& layer : stack->layers()) {
    // In half precision, shifting the bias there and back would round it away.
    const bool suits = !layer->gain.defined() && !layer->centre.defined() &&
                       layer->weight.element_size() >= 4 && layer->weight.requires_grad() &&
                       layer->bias.requires_grad();
    means_.push_back(suits ? layer->weight.new_zeros({layer->weight.size(1)}) : at::Tensor());
  }
}

void Centring::calibrate(const at::Tensor& sample) const {
  const ExactScope scope;
  size_t i = 0;
  walk(stack_->layers(), sample, [&](const Dense& /*layer*/, const at::Tensor& x) {
    if (const at::Tensor& mean = means_[i++]; mean.defined()) {
      mean.copy_(x.mean(0));
    }
    return x;
  });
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
