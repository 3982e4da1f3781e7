#include "nn/rbm/units.h"

#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/random/initialize.h"
#include "nn/random/sampling.h"
#include "nn/rbm/kernels.h"
#include "nn/scaling.h"

#include <ATen/OpMathType.h>

#include <cmath>
#include <numbers>

namespace liestack::detail {
namespace {

at::Tensor by_site(Side side, const at::Tensor& entries) {
  return entries.unflatten(-1, {entries.size(-1) / side.categories, side.categories});
}

at::Tensor learnt_spread(const RBMImpl& rbm) {
  return rbm.log_variance.mul(0.5).exp();
}

} // namespace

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

std::string_view name_of_mean(Units units) {
  return units == Units::Categorical ? "softmax" : name_of(activation_of(units));
}

void check_stochastic(const RBMOptions& options, std::string_view purpose) {
  TORCH_CHECK(is_stochastic(options.visible_units()) && is_stochastic(options.hidden_units()),
              purpose,
              " needs Bernoulli, categorical or Gaussian units: tanh and ReLU units define no "
              "distribution, and train by mean-field CD or REBA");
}

void check_has_distribution(const RBMImpl& rbm, std::string_view purpose) {
  check_stochastic(rbm.options, purpose);
  if (rbm.options.visible_units() == Units::Gaussian &&
      rbm.options.hidden_units() == Units::Gaussian) {
    const auto norm = at::linalg_matrix_norm(rbm.weight.detach().to(at::kDouble), 2).item<double>();
    TORCH_CHECK(norm < 1,
                "with Gaussian units on both sides, Z is finite only for a weight of "
                "spectral norm below 1, got ",
                norm);
  }
}

at::Tensor visible_states(const RBMImpl& rbm, const at::Tensor& raw, bool clamps) {
  const Units units = rbm.options.visible_units();
  const bool is_profile = raw.dim() > 0 && raw.size(-1) == rbm.weight.size(1);
  if (units == Units::Categorical && !is_profile) {
    return one_hot_states(rbm.name(), raw, rbm.options.categories(), rbm.weight);
  }
  check_input(rbm.name(), raw, rbm.weight.size(1), rbm.weight);
  const auto within = [&](std::string_view owner, double low, double high) {
    return scaled_within(owner, raw, rbm.input_scaling, low, high, clamps);
  };
  switch (units) {
  case Units::Bernoulli:
    return within("an RBM with Bernoulli visible units", 0, 1);
  case Units::Tanh:
    return within("an RBM with tanh visible units", -1, 1);
  case Units::ReLU:
    return within("an RBM with ReLU visible units", 0, HUGE_VAL);
  case Units::Gaussian: {
    const at::Tensor scaled = within("an RBM with Gaussian visible units", -HUGE_VAL, HUGE_VAL);
    return rbm.log_variance.defined() ? scaled / learnt_spread(rbm) : scaled;
  }
  default:
    check_range("an RBM that is given the probabilities of its categories", raw, 0, 1);
    return raw;
  }
}

at::Tensor visible_rows(const RBMImpl& rbm, const at::Tensor& raw) {
  check_rows(rbm.name(), raw, rbm.options.visible());
  return visible_states(rbm, raw);
}

at::Tensor raw_of_states(const RBMImpl& rbm, const at::Tensor& states) {
  return rbm.options.categories() > 0 ? by_site(visible_side(rbm.options), states).argmax(-1)
                                      : raw_of_means(rbm, states);
}

at::Tensor raw_of_means(const RBMImpl& rbm, const at::Tensor& means) {
  return to_raw(rbm.log_variance.defined() ? means * learnt_spread(rbm) : means, rbm.input_scaling);
}

at::Tensor whole_scaling(const RBMImpl& rbm) {
  return rbm.log_variance.defined()
             ? at::stack({rbm.input_scaling[0], rbm.input_scaling[1] * learnt_spread(rbm)}).detach()
             : rbm.input_scaling;
}

at::Tensor mean_of(Side side, const at::Tensor& input) {
  return side.units == Units::Categorical ? by_site(side, input).softmax(-1).flatten(-2)
                                          : activate(activation_of(side.units), input);
}

at::Tensor bias_for_mean(Side side, const at::Tensor& states) {
  switch (side.units) {
  case Units::Bernoulli:
    return log_odds_of_mean(states);
  case Units::Tanh:
    return states.mean(0).clamp(-0.95, 0.95).atanh();
  case Units::Categorical:
    return states.mean(0).clamp_min(1e-3 / static_cast<double>(side.categories)).log();
  default:
    return states.mean(0);
  }
}

at::Tensor base_bias_for(const RBMImpl& rbm, const at::Tensor& bias) {
  if (rbm.options.visible_units() == Units::Gaussian) {
    return rbm.log_variance.defined() ? bias * learnt_spread(rbm) : bias;
  }
  // Units with the data's very means would favour its commonest mode in every column, so that
  // chains would hardly ever come down in another. Uniform ones would make the path much longer.
  return bias / 2;
}

Activity fire(Side side, const at::Tensor& input, const at::Tensor& bias,
              const std::optional<Noise>& noise, const at::Tensor& factors) {
  if (side.units == Units::Bernoulli && noise) {
    return {input, sigmoid_and_sample(*noise, input, bias, factors)};
  }
  if (factors.defined()) {
    input.mul_(factors.unsqueeze(1));
  }
  if (side.units == Units::Categorical) {
    const at::Tensor uniform =
        noise
            ? noise->uniform_like(input.new_empty({input.size(0), input.size(1) / side.categories},
                                                  at::toOpMathType(input.scalar_type())))
            : at::Tensor();
    return {input, softmax_and_sample(input, bias, side.categories, uniform)};
  }
  if (side.units == Units::Bernoulli) {
    add_and_sigmoid(input, bias);
    return {input, input};
  }
  const at::Tensor mean = mean_of(side, input.add_(bias));
  return {mean, noise ? noise->normal_like(mean).add_(mean) : mean};
}

Activity Conditionals::upward(const at::Tensor& visible, const std::optional<Noise>& noise) const {
  return fire(hidden_side(rbm.options), couplings.to_hidden(visible), rbm.hidden_bias, noise);
}

Activity Conditionals::downward(const at::Tensor& hidden, const std::optional<Noise>& noise) const {
  return fire(visible_side(rbm.options), couplings.to_visible(hidden), rbm.visible_bias, noise);
}

at::Tensor slope_times_change(Side side, const at::Tensor& mean, const at::Tensor& previous) {
  at::Tensor change = mean - previous;
  switch (side.units) {
  case Units::Bernoulli:
    return at::sigmoid_backward_out(change, change, mean);
  case Units::Tanh:
    return at::tanh_backward_out(change, change, mean);
  case Units::ReLU:
    return change.mul_(mean > 0);
  case Units::Categorical: { // F′ = diag(mean) − mean·meanᵀ at each site.
    const at::Tensor sites = by_site(side, change.mul_(mean));
    return sites.addcmul(by_site(side, mean), sites.sum(-1, true), -1).flatten(-2);
  }
  default:
    return change;
  }
}

at::Tensor log_normalizer(Side side, const at::Tensor& input) {
  if (side.units == Units::Categorical) {
    return by_site(side, input).logsumexp(-1).sum(-1);
  }
  // softplus is linear past its threshold, where that is exact even in float64.
  return (side.units == Units::Bernoulli ? at::softplus(input, 1, 40)
                                         : (input.square() + std::log(2 * std::numbers::pi)) / 2)
      .sum(-1);
}

at::Tensor own_energy(Units units, const at::Tensor& states, const at::Tensor& bias) {
  const at::Tensor linear = -states.matmul(bias);
  return units == Units::Gaussian ? linear + states.square().sum(-1) / 2 : linear;
}

} // namespace liestack::detail
