#include "liestack/nn/rbm.h"

#include "nn/checks.h"
#include "nn/initialize.h"
#include "nn/rbm_rules.h"

#include <torch/utils.h>

#include <array>
#include <cmath>

namespace liestack {
namespace {

// The largest eigenvalue of mean xxᵀ, roughly: by power iteration on some of the rows.
double largest_second_moment(const torch::Tensor& inputs) {
  const int64_t count = inputs.size(0);
  const torch::Tensor rows = inputs.slice(0, 0, count, 1 + (count / 2000)).to(torch::kDouble);
  torch::Tensor direction = Noise(0).normal_like(rows[0]);
  for (int i = 0; i < 20; ++i) {
    direction = rows.t().mv(rows.mv(direction / direction.norm().clamp_min(1e-300))) / rows.size(0);
  }
  return direction.norm().item<double>();
}

} // namespace

RBMImpl::RBMImpl(const RBMOptions& options) : Cloneable("liestack::RBM"), options(options) {
  RBMImpl::reset();
}

void RBMImpl::reset() {
  const bool persistent = options.rule() == RBMRule::PCD;
  detail::check_widths(name(), options.visible(), options.hidden());
  TORCH_CHECK(options.k() >= 1, "k must be at least 1, got ", options.k());
  TORCH_CHECK(options.chains() >= 1, "chains must be at least 1, got ", options.chains());
  TORCH_CHECK(options.rule() != RBMRule::REBA || !options.centred(),
              "centred(true) needs the rule CD or PCD");
  TORCH_CHECK(!options.binarize() || options.visible_units() == Units::Bernoulli,
              "binarize(true) needs Bernoulli visible units");
  TORCH_CHECK(!persistent || states() == States::Sampled,
              "persistent chains must sample both sides: leave states unset with PCD");
  TORCH_CHECK(
      !persistent || options.visible_units() != Units::Gaussian ||
          options.hidden_units() != Units::Gaussian,
      "with Gaussian units on both sides, persistent chains grow without bound: use CD or REBA");
  if (states() == States::Sampled) {
    detail::check_stochastic(options, "sampling");
  }
  TORCH_CHECK(states() == States::MeanField || detail::is_stochastic(options.hidden_units()),
              "tanh and ReLU hidden units cannot be sampled: use States::MeanField");

  weight = register_parameter("weight", 0.01 * torch::randn({options.hidden(), options.visible()}));
  visible_bias = register_parameter("visible_bias", torch::zeros({options.visible()}));
  hidden_bias = register_parameter("hidden_bias", torch::zeros({options.hidden()}));
  if (persistent) {
    chains = register_buffer("chains", torch::zeros({options.chains(), options.hidden()}));
  }
  if (options.centred()) {
    visible_offset =
        register_buffer("visible_offset", decode(torch::zeros_like(hidden_bias)).detach());
    hidden_offset =
        register_buffer("hidden_offset", encode(torch::zeros_like(visible_bias)).detach());
  }
}

States RBMImpl::states() const {
  if (options.rule() == RBMRule::PCD) {
    return options.states().value_or(States::Sampled);
  }
  const bool sampled = options.rule() == RBMRule::CD &&
                       detail::is_stochastic(options.hidden_units()) &&
                       detail::is_stochastic(options.visible_units());
  return options.states().value_or(sampled ? States::SampledHidden : States::MeanField);
}

void RBMImpl::check_visible(const torch::Tensor& batch) const {
  detail::check_batch(name(), batch, options.visible(), weight);
  switch (options.visible_units()) {
  case Units::Bernoulli:
    detail::check_range("an RBM with Bernoulli visible units", batch, 0, 1);
    break;
  case Units::Tanh:
    detail::check_range("an RBM with tanh visible units", batch, -1, 1);
    break;
  case Units::ReLU:
    detail::check_range("an RBM with ReLU visible units", batch, 0, HUGE_VAL);
    break;
  case Units::Gaussian:
    detail::check_range("an RBM with Gaussian visible units", batch, -HUGE_VAL, HUGE_VAL);
    break;
  }
}

void RBMImpl::pretty_print(std::ostream& stream) const {
  constexpr std::array kRules{"CD", "REBA", "PCD"};
  constexpr std::array kStates{"mean-field", "sampled hidden", "sampled"};
  stream << name() << "(" << options.visible() << " "
         << name_of(detail::activation_of(options.visible_units())) << ", " << options.hidden()
         << " " << name_of(detail::activation_of(options.hidden_units())) << ", "
         << kRules.at(static_cast<size_t>(options.rule())) << "-" << options.k() << ", "
         << kStates.at(static_cast<size_t>(states())) << (options.binarize() ? ", binarised" : "")
         << (options.centred() ? ", centred)" : ")");
}

torch::Tensor RBMImpl::forward(const torch::Tensor& visible) const {
  return decode(encode(visible));
}

torch::Tensor RBMImpl::encode(const torch::Tensor& visible) const {
  detail::check_input(name(), visible, options.visible(), weight);
  if (visible.numel() > 0) {
    check_visible(visible.detach().reshape({-1, options.visible()}));
  }
  return activate(detail::activation_of(options.hidden_units()),
                  torch::linear(visible, weight, hidden_bias));
}

torch::Tensor RBMImpl::decode(const torch::Tensor& hidden) const {
  detail::check_input(name(), hidden, options.hidden(), weight);
  return activate(detail::activation_of(options.visible_units()),
                  torch::linear(hidden, weight.t(), visible_bias));
}

torch::Tensor RBMImpl::gibbs(const torch::Tensor& visible, int64_t steps,
                             const Noise& noise) const {
  detail::check_stochastic(options, "Gibbs sampling");
  TORCH_CHECK(steps >= 0, "steps must not be negative, got ", steps);
  check_visible(visible);
  const torch::NoGradGuard no_grad;
  torch::Tensor states = visible;
  for (int64_t step = 0; step < steps; ++step) {
    const torch::Tensor hidden = detail::upward(*this, states, noise.fork(2 * step)).state;
    states = detail::downward(*this, hidden, noise.fork((2 * step) + 1)).state;
  }
  return states;
}

ReconstructionErrors RBMImpl::reconstruction_errors(const torch::Tensor& batch) const {
  check_visible(batch);
  const torch::NoGradGuard no_grad;
  const auto [x, y] = detail::run_chain(*this, batch, States::MeanField, Noise(0), true);
  const auto total = [&, &x = x, &y = y](const auto& error) {
    double sum = 0;
    for (size_t p = 1; p < x.size(); ++p) {
      const torch::Tensor both =
          error(x[p].mean, x[p - 1].mean).sum() + error(y[p].mean, y[p - 1].mean).sum();
      sum += both.item<double>();
    }
    return sum / static_cast<double>(batch.size(0));
  };
  ReconstructionErrors errors;
  errors.squared =
      total([](const auto& now, const auto& before) { return (now - before).square() / 2; });
  if (options.visible_units() == Units::Bernoulli && options.hidden_units() == Units::Bernoulli) {
    errors.cross_entropy = total([](const auto& now, const auto& before) {
      return torch::binary_cross_entropy(now, before, {}, at::Reduction::Sum);
    });
  }
  return errors;
}

torch::Tensor RBMImpl::objective(const torch::Tensor& batch, const Noise& noise) {
  check_visible(batch);
  const auto [value, products, visible_gradient, hidden_gradient] = [&] {
    const torch::NoGradGuard no_grad;
    const torch::Tensor data =
        options.binarize() ? noise.fork(-2).uniform_like(batch).lt_(batch) : batch.detach();
    switch (options.rule()) {
    case RBMRule::REBA:
      return detail::reba(*this, data, noise);
    case RBMRule::PCD:
      return detail::persistent_divergence(*this, data, noise);
    default:
      return detail::contrastive_divergence(*this, data, noise);
    }
  }();
  return detail::with_gradients(value, weight, products,
                                {{visible_bias, visible_gradient}, {hidden_bias, hidden_gradient}});
}

void RBMImpl::prepare(const torch::Tensor& inputs) {
  check_visible(inputs);
  if (detail::is_set(visible_bias)) {
    return;
  }
  const torch::NoGradGuard no_grad;
  const torch::Tensor mean = inputs.mean(0);
  visible_bias.copy_(options.visible_units() == Units::Bernoulli ? detail::log_odds_of_mean(inputs)
                     : options.visible_units() == Units::Tanh    ? mean.clamp(-0.95, 0.95).atanh()
                                                                 : mean);
  if (options.centred()) {
    visible_offset.copy_(mean);
  }
}

Schedule RBMImpl::schedule(const torch::Tensor& inputs) const {
  const RBMRule rule = options.rule();
  const bool sigmoid_visible = options.visible_units() == Units::Bernoulli;
  double lr = rule == RBMRule::PCD ? 0.02 : 0.05;
  if (!sigmoid_visible || options.hidden_units() != Units::Bernoulli) {
    // Nothing bounds the other units, so the data's strongest direction limits the rate. Persistent
    // chains through Gaussian hidden units need a slower model still.
    const bool fragile = rule == RBMRule::PCD && options.hidden_units() == Units::Gaussian;
    lr = std::min(0.02, (fragile ? 0.04 : 0.3) / largest_second_moment(inputs));
  }
  if (rule == RBMRule::REBA && sigmoid_visible) {
    lr *= 6; // The sigmoid's slope shrinks the gradient by about that much.
  }
  return {.lr = lr, .weight_decay = rule == RBMRule::CD ? 1e-4 : 0};
}

Dense RBMImpl::encoder() const {
  return Dense(
      DenseOptions(weight, hidden_bias).activation(detail::activation_of(options.hidden_units())));
}

Dense RBMImpl::decoder() const {
  return Dense(DenseOptions(weight.t(), visible_bias)
                   .activation(detail::activation_of(options.visible_units())));
}

} // namespace liestack
