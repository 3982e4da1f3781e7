#include "liestack/nn/rbm.h"

#include "nn/checks.h"
#include "nn/random/initialize.h"
#include "nn/rbm/gradients.h"
#include "nn/rbm/second_moment.h"
#include "nn/rbm/tempering.h"
#include "nn/scaling.h"
#include "support/interrupt.h"

#include <torch/utils.h>

#include <array>
#include <cmath>

namespace liestack {
namespace {

bool has_probabilities(Units units) {
  return units == Units::Bernoulli || units == Units::Categorical;
}

detail::Scale scale_for(Units units) {
  using detail::Scale;
  return units == Units::Gaussian ? Scale::Standard
         : units == Units::Tanh   ? Scale::SignedInterval
         : units == Units::ReLU   ? Scale::FromZero
                                  : Scale::UnitInterval;
}

} // namespace

RBMImpl::RBMImpl(const RBMOptions& options) : Cloneable("liestack::RBM"), options(options) {
  RBMImpl::reset();
}

void RBMImpl::reset() {
  const bool persistent = detail::is_persistent(options.rule());
  detail::check_widths(name(), options.visible(), options.hidden());
  TORCH_CHECK(options.k() >= 1, "k must be at least 1, got ", options.k());
  const int64_t count = options.chains().value_or(options.rule() == RBMRule::Tempered ? 32 : 100);
  TORCH_CHECK(count >= 1, "chains must be at least 1, got ", count);
  TORCH_CHECK(options.rule() != RBMRule::REBA || !options.centred(),
              "centred(true) needs another rule than REBA");
  TORCH_CHECK(!options.binarize() || options.visible_units() == Units::Bernoulli,
              "binarize(true) needs Bernoulli visible units");
  const bool categorical = options.visible_units() == Units::Categorical;
  TORCH_CHECK(options.hidden_units() != Units::Categorical,
              "only visible units can be categorical");
  TORCH_CHECK(categorical ? options.categories() >= 2 : options.categories() == 0,
              "categorical visible units need categories of at least 2, and other units none, got ",
              options.categories());
  TORCH_CHECK(!persistent || states() == States::Sampled,
              "persistent chains must sample both sides: leave states unset");
  TORCH_CHECK(
      !persistent || options.visible_units() != Units::Gaussian ||
          options.hidden_units() != Units::Gaussian,
      "with Gaussian units on both sides, persistent chains grow without bound: use CD or REBA");
  if (states() == States::Sampled) {
    detail::check_stochastic(options, "sampling");
  }
  TORCH_CHECK(states() == States::MeanField || detail::is_stochastic(options.hidden_units()),
              "tanh and ReLU hidden units cannot be sampled: use States::MeanField");

  const int64_t width = options.visible() * (categorical ? options.categories() : 1);
  weight = register_parameter("weight", 0.01 * detail::normal_start(options.hidden(), width));
  visible_bias = register_parameter("visible_bias", weight.new_zeros({width}));
  hidden_bias = register_parameter("hidden_bias", weight.new_zeros({options.hidden()}));
  if (!categorical) {
    input_scaling =
        register_buffer("input_scaling", detail::identity_scaling(width).to(weight.dtype()));
  }
  if (options.learns_variance() && options.visible_units() == Units::Gaussian &&
      options.rule() != RBMRule::REBA && states() == States::Sampled) {
    log_variance = register_parameter("log_variance", weight.new_zeros({width}));
  }
  base_bias = register_buffer("base_bias", weight.new_zeros({width}));
  if (options.rule() == RBMRule::Tempered) {
    // The distance between a model and independent units grows about as the root of their number.
    const int64_t temperatures = options.temperatures().value_or(
        std::max<int64_t>(10, std::llround(std::sqrt(options.visible()))));
    TORCH_CHECK(temperatures >= 2, "temperatures must be at least 2, got ", temperatures);
    const auto start =
        detail::Tempering::start(temperatures, count, 1, options.hidden(), weight.options());
    chains = register_buffer("chains", start.hidden);
    inverse_temperatures = register_buffer("inverse_temperatures", start.betas.flatten().clone());
    swap_rates = register_buffer("swap_rates", start.rates.flatten().clone());
    swap_directions = register_buffer("swap_directions", start.directions);
  } else if (persistent) {
    chains = register_buffer("chains", weight.new_zeros({count, options.hidden()}));
  }
  if (options.centred() || options.rule() == RBMRule::Tempered) {
    visible_offset =
        register_buffer("visible_offset", decode(torch::zeros_like(hidden_bias)).detach());
    hidden_offset =
        register_buffer("hidden_offset", encode(torch::zeros_like(visible_bias)).detach());
  }
}

States RBMImpl::states() const {
  if (detail::is_persistent(options.rule())) {
    return options.states().value_or(States::Sampled);
  }
  const bool sampled = options.rule() == RBMRule::CD &&
                       detail::is_stochastic(options.hidden_units()) &&
                       detail::is_stochastic(options.visible_units());
  return options.states().value_or(sampled ? States::SampledHidden : States::MeanField);
}

void RBMImpl::pretty_print(std::ostream& stream) const {
  constexpr std::array kRules{"CD", "REBA", "PCD", "tempered"};
  constexpr std::array kStates{"mean-field", "sampled hidden", "sampled"};
  stream << name() << "(" << options.visible() << " "
         << detail::name_of_mean(options.visible_units())
         << (options.categories() > 0 ? c10::str(" of ", options.categories()) : "") << ", "
         << options.hidden() << " " << name_of(detail::activation_of(options.hidden_units()))
         << ", " << kRules.at(static_cast<size_t>(options.rule())) << "-" << options.k() << ", "
         << kStates.at(static_cast<size_t>(states())) << (options.binarize() ? ", binarised" : "")
         << (options.scaled() ? "" : ", unscaled") << (options.centred() ? ", centred)" : ")");
}

torch::Tensor RBMImpl::forward(const torch::Tensor& visible) const {
  return decode(encode(visible));
}

torch::Tensor RBMImpl::encode(const torch::Tensor& visible) const {
  // Values past the ends that a scaling has seen are not clamped here, since `encoder()` is linear.
  const torch::Tensor x = detail::visible_states(*this, visible, /*clamps=*/false);
  return detail::mean_of(detail::hidden_side(options), torch::linear(x, weight, hidden_bias));
}

torch::Tensor RBMImpl::decode(const torch::Tensor& hidden) const {
  detail::check_input(name(), hidden, options.hidden(), weight);
  return detail::raw_of_means(*this,
                              detail::mean_of(detail::visible_side(options),
                                              torch::linear(hidden, weight.t(), visible_bias)));
}

torch::Tensor RBMImpl::gibbs(const torch::Tensor& visible, int64_t steps,
                             const Noise& noise) const {
  detail::check_stochastic(options, "Gibbs sampling");
  TORCH_CHECK(steps >= 0, "steps must not be negative, got ", steps);
  const torch::NoGradGuard no_grad;
  torch::Tensor states = detail::visible_rows(*this, visible);
  const detail::Conditionals given(*this, states.size(0) * std::min<int64_t>(steps, INT32_MAX));
  for (int64_t step = 0; step < steps; ++step) {
    detail::allow_interrupt();
    const torch::Tensor hidden = given.upward(states, noise.fork(2 * step)).state;
    states = given.downward(hidden, noise.fork((2 * step) + 1)).state;
  }
  const torch::Tensor raw = detail::raw_of_states(*this, states);
  return options.categories() > 0 && visible.is_floating_point() ? raw.to(visible.dtype()) : raw;
}

ReconstructionErrors RBMImpl::reconstruction_errors(const torch::Tensor& batch) const {
  const torch::NoGradGuard no_grad;
  const auto [x, y] = detail::run_chain(*this, detail::visible_rows(*this, batch),
                                        States::MeanField, Noise(0), true);
  const auto total = [&](const std::vector<detail::Activity>& side, const auto& error) {
    double sum = 0;
    for (size_t p = 1; p < side.size(); ++p) {
      sum += error(side[p].mean, side[p - 1].mean).sum().template item<double>();
    }
    return sum / static_cast<double>(batch.size(0));
  };
  const auto squared = [](const auto& now, const auto& before) {
    return (now - before).square() / 2;
  };
  const auto binary = [](const auto& now, const auto& before) {
    return torch::binary_cross_entropy(now, before, {}, at::Reduction::Sum);
  };
  const auto categorical = [](const auto& now, const auto& before) { return -before.xlogy(now); };
  ReconstructionErrors errors{total(x, squared) + total(y, squared), std::nullopt};
  if (options.hidden_units() == Units::Bernoulli && has_probabilities(options.visible_units())) {
    errors.cross_entropy =
        (options.categories() > 0 ? total(x, categorical) : total(x, binary)) + total(y, binary);
  }
  return errors;
}

torch::Tensor RBMImpl::objective(const torch::Tensor& batch, const Noise& noise) {
  return detail::rule_of(*this, batch, noise).as_loss();
}

bool RBMImpl::was_changed_by_hand() const {
  return detail::is_set(visible_bias);
}

bool RBMImpl::awaits_scaling() const {
  return options.scaled() && input_scaling.defined() && is_untrained() &&
         detail::is_identity(input_scaling);
}

void RBMImpl::fit_scaling(const Columns& columns) {
  const torch::Tensor ends = detail::ends_of(columns, weight);
  const bool are_probabilities = options.binarize() && ends.equal(ends.clamp(0, 1));
  if (awaits_scaling() && !are_probabilities) {
    detail::fit_scaling(input_scaling, columns, scale_for(options.visible_units()));
  }
  detail::visible_rows(*this, ends); // It throws for values that the units cannot take.
}

void RBMImpl::prepare(const torch::Tensor& inputs) {
  const torch::NoGradGuard no_grad;
  const torch::Tensor x = detail::visible_rows(*this, inputs);
  if (!is_untrained()) {
    return;
  }
  visible_bias.copy_(detail::bias_for_mean(detail::visible_side(options), x));
  base_bias.copy_(detail::base_bias_for(*this, visible_bias));
  if (visible_offset.defined()) {
    visible_offset.copy_(x.mean(0));
  }
}

Schedule RBMImpl::schedule(const torch::Tensor& inputs) const {
  const RBMRule rule = options.rule();
  const bool sigmoid_visible = has_probabilities(options.visible_units());
  double lr = detail::is_persistent(rule) ? 0.02 : 0.05;
  if (!sigmoid_visible || options.hidden_units() != Units::Bernoulli) {
    // Nothing bounds the other units, so the data's strongest direction limits the rate. Persistent
    // chains lag behind the model, and swing ever wider unless it is slower still.
    const double reach = !detail::is_persistent(rule)                ? 0.3
                         : options.hidden_units() == Units::Gaussian ? 0.04
                                                                     : 0.1;
    lr = std::min(0.02, reach / detail::largest_second_moment(detail::visible_rows(*this, inputs)));
  }
  const auto is_unbounded = [](Units units) {
    return units == Units::Gaussian || units == Units::ReLU;
  };
  if (is_unbounded(options.visible_units()) && is_unbounded(options.hidden_units())) {
    lr /=
        static_cast<double>(options.k()); // Each step of the chain multiplies by the weight again.
  }
  if (rule == RBMRule::REBA && sigmoid_visible) {
    lr *= 6; // The sigmoid's slope shrinks the gradient by about that much.
  }
  return {.lr = lr, .weight_decay = rule == RBMRule::CD ? 1e-4 : 0, .least_steps = 2000};
}

Dense RBMImpl::encoder() const {
  return Dense(
      DenseOptions(weight, hidden_bias)
          .activation(detail::activation_of(options.hidden_units()))
          .categories(options.categories())
          .input_scaling(detail::to_hand_on(detail::whole_scaling(*this), awaits_scaling()))
          .untrained(is_untrained()));
}

Dense RBMImpl::decoder() const {
  TORCH_CHECK(options.categories() == 0,
              "an RBM with categorical units cannot be unrolled into an "
              "autoencoder: use its decode(), which gives each state's probability");
  return Dense(
      DenseOptions(weight.t(), visible_bias)
          .activation(detail::activation_of(options.visible_units()))
          .output_scaling(detail::to_hand_on(detail::whole_scaling(*this), awaits_scaling()))
          .untrained(is_untrained()));
}

} // namespace liestack
