#include "nn/rbm_units.h"

#include "backend/products.h"
#include "nn/sampling.h"

#include <cmath>
#include <numbers>

namespace liestack::detail {

Activation activation_of(Units units) {
  switch (units) {
  case Units::Bernoulli:
    return Activation::Sigmoid;
  case Units::Tanh:
    return Activation::Tanh;
  case Units::ReLU:
    return Activation::ReLU;
  default:
    return Activation::Identity;
  }
}

void check_stochastic(const RBMOptions& options, std::string_view purpose) {
  TORCH_CHECK(is_stochastic(options.visible_units()) && is_stochastic(options.hidden_units()),
              purpose,
              " needs Bernoulli or Gaussian units: tanh and ReLU units define no "
              "distribution, and train by mean-field CD or REBA");
}

Activity fire(Units units, const at::Tensor& input, const at::Tensor& bias,
              const std::optional<Noise>& noise) {
  if (noise && units == Units::Bernoulli) {
    return {input, sigmoid_and_sample(*noise, input, bias)};
  }
  input.add_(bias);
  const at::Tensor mean =
      units == Units::Bernoulli ? input.sigmoid_() : activate(activation_of(units), input);
  return {mean, noise ? noise->normal_like(mean).add_(mean) : mean};
}

Activity upward(const RBMImpl& rbm, const at::Tensor& visible, const std::optional<Noise>& noise) {
  return fire(rbm.options.hidden_units(), matrix_product(visible, rbm.weight.t()), rbm.hidden_bias,
              noise);
}

Activity downward(const RBMImpl& rbm, const at::Tensor& hidden, const std::optional<Noise>& noise) {
  return fire(rbm.options.visible_units(), matrix_product(hidden, rbm.weight), rbm.visible_bias,
              noise);
}

at::Tensor slope_times_change(Units units, const at::Tensor& mean, const at::Tensor& previous) {
  at::Tensor change = mean - previous;
  switch (units) {
  case Units::Bernoulli:
    return at::sigmoid_backward_out(change, change, mean);
  case Units::Tanh:
    return at::tanh_backward_out(change, change, mean);
  case Units::ReLU:
    return change.mul_(mean > 0);
  default:
    return change;
  }
}

at::Tensor log_normalizer(Units units, const at::Tensor& input) {
  // softplus is linear past its threshold, where that is exact even in float64.
  return units == Units::Bernoulli ? at::softplus(input, 1, 40)
                                   : (input.square() + std::log(2 * std::numbers::pi)) / 2;
}

at::Tensor own_energy(Units units, const at::Tensor& states, const at::Tensor& bias) {
  const at::Tensor linear = -states.matmul(bias);
  return units == Units::Gaussian ? linear + states.square().sum(-1) / 2 : linear;
}

} // namespace liestack::detail
